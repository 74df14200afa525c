//! Makes the day on which a message was written searchable, so that "what did we decide on 7 May?" finds that day.

use std::sync::LazyLock;

use regex::Regex;

use crate::log::{Day, date_of};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// The terms of a day: its year, its month, and its day of that month. No word has an `@`.
pub fn terms_of(day: Day) -> Vec<String> {
    date_of(day).map_or(Vec::new(), |date| terms(Some(date.year()), date.month(), Some(date.day())))
}

fn terms(year: Option<i16>, month: i8, day: Option<i8>) -> Vec<String> {
    let all =
        [year.map(|year| format!("@{year}")), Some(format!("@m{month}")), day.map(|day| format!("@m{month}d{day}"))];
    all.into_iter().flatten().collect()
}

/// The terms of the first date that a question names.
pub fn named_in(question: &str) -> Vec<String> {
    static FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let (months, day) = (MONTHS.join("|"), "[0-9]{1,2}");
        let in_words = format!(
            r"(?-u)\b(?:(?<day>{day})(?:st|nd|rd|th)? (?:of )?)?(?<name>{months})\b(?: (?<later_day>{day})(?:st|nd|rd|th)?\b)?(?:,? (?<year>[0-9]{{4}})\b)?"
        );
        let in_numbers = format!(
            r"(?<year>[0-9]{{4}})-(?<month>{day})-(?<day>{day})|(?<local_month>{day}) ?[月월](?: ?(?<later_day>{day}))?"
        );
        [in_words, in_numbers].map(|form| Regex::new(&form).expect("the pattern compiles"))
    });
    // "May I ask" names no month.
    let is_date = |found: &regex::Captures| found.get_match().start() > 0 || found.get_match().as_str() != "May";
    let Some(found) = FORMS.iter().find_map(|form| form.captures_iter(question).find(is_date)) else {
        return Vec::new();
    };
    let number = |names: [&str; 2]| names.iter().find_map(|name| found.name(name)?.as_str().parse::<i8>().ok());
    let by_name =
        found.name("name").and_then(|name| MONTHS.iter().zip(1..).find(|(month, _)| **month == name.as_str()));
    let month = by_name.map(|(_, month)| month).or(number(["month", "local_month"]));
    let year = found.name("year").and_then(|year| year.as_str().parse().ok());
    month.map_or(Vec::new(), |month| terms(year, month, number(["day", "later_day"])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_read_in_its_usual_forms() {
        for (question, terms) in [
            ("What broke on 7 May, 2031?", "@2031 @m5 @m5d7"),
            ("on May 7th", "@m5 @m5d7"),
            ("in June 2031", "@2031 @m6"),
            ("since 2031-05-07", "@2031 @m5 @m5d7"),
            ("5月7日に何を決めた", "@m5 @m5d7"),
            ("May I ask what you may do in 2031?", ""),
        ] {
            assert_eq!(named_in(question).join(" "), terms, "{question}");
        }
        assert_eq!(terms_of(365).join(" "), "@1971 @m1 @m1d1");
    }
}
