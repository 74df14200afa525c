//! How rare each word is among some texts.

use rustc_hash::FxHashMap;

use crate::text::words::each_word;

/// A number or an id is nearly always rare, so it says little about how unusual a text is. Its rarity is held to this.
const NUMBERS_RARITY: f32 = 0.5;

pub struct Rarity {
    /// For each stem, how many texts have it, and the last of them.
    holders: FxHashMap<u64, (u32, u32)>,
    /// By the number of holders, from 1 for a word of one text down to nearly 0 for a word of all.
    by_holders: Vec<f32>,
}

impl Rarity {
    pub fn among<'a>(texts: impl Iterator<Item = &'a str>) -> Rarity {
        let (mut holders, mut count) = (FxHashMap::default(), 0);
        for text in texts {
            count += 1;
            each_word(text, |_, word| {
                let (texts, last) = holders.entry(stem(word)).or_insert((0, 0));
                *texts += u32::from(*last != count);
                *last = count;
            });
        }
        let rarity =
            |holders: u32| ((count + 1) as f32 / holders.max(1) as f32).ln() / ((count + 1) as f32).ln().max(0.1);
        Rarity { holders, by_holders: (0..=count).map(rarity).collect() }
    }

    /// The mean rarity of a text's words, from 0 to 1.
    pub fn of(&self, text: &str) -> f32 {
        let (mut sum, mut words) = (0.0, 0.0_f32);
        each_word(text, |_, word| (sum, words) = (sum + self.of_word(word), words + 1.0));
        // A text counts as at least four words, so that a heading of two rare ones does not beat a whole sentence.
        sum / words.max(4.0)
    }

    /// As [`Self::of`], but the opening counts as much as all the rest, since routine requests tend to start alike.
    pub fn unusualness(&self, text: &str) -> f32 {
        let opening = text.split_inclusive(' ').take(4).map(str::len).sum::<usize>();
        (self.of(text) + self.of(&text[..text.floor_char_boundary(opening.min(24))])) / 2.0
    }

    fn of_word(&self, word: &str) -> f32 {
        let rarity = self.by_holders[self.holders.get(&stem(word)).map_or(0, |&(texts, _)| texts as usize)];
        if word.bytes().any(|byte| byte.is_ascii_digit()) { rarity.min(NUMBERS_RARITY) } else { rarity }
    }
}

/// A word's first eight bytes in lower case. That joins most forms of a long word, in any language.
fn stem(word: &str) -> u64 {
    word.bytes().take(8).fold(0, |stem, byte| stem << 8 | u64::from(byte.to_ascii_lowercase()))
}
