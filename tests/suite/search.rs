//! `history.search`, and the recall tools with which a model searches and fetches by itself.

use serde_json::{Value, json};

use crate::support::Server;

fn open(server: &mut Server, id: &str) {
    let setup = json!({"sessionId": id, "format": "openai-chat", "model": "openai/gpt-4o", "contextWindow": 20_000});
    server.call("session.open", setup);
}

fn append(server: &mut Server, id: &str, messages: Vec<Value>) {
    server.call("session.append", json!({"sessionId": id, "messages": messages}));
}

fn said(texts: &[impl AsRef<str>]) -> Vec<Value> {
    let roles = ["user", "assistant"].into_iter().cycle();
    texts.iter().zip(roles).map(|(text, role)| json!({"role": role, "content": text.as_ref()})).collect()
}

fn tool_use(name: &str, arguments: Value, result: &str) -> Vec<Value> {
    let call = json!({"id": "c", "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
    vec![
        json!({"role": "assistant", "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": "c", "content": result}),
    ]
}

/// A server whose session "s" holds these texts.
fn holding(texts: &[impl AsRef<str>]) -> Server {
    let mut server = Server::new();
    open(&mut server, "s");
    append(&mut server, "s", said(texts));
    server
}

fn hits(server: &mut Server, query: &str) -> Vec<Value> {
    server.call("history.search", json!({"sessionId": "s", "query": query}))["hits"].as_array().unwrap().clone()
}

fn seqs(server: &mut Server, query: &str) -> Vec<u64> {
    hits(server, query).iter().map(|hit| hit["seq"].as_u64().unwrap()).collect()
}

fn recall(server: &mut Server, id: &str, name: &str, arguments: Value) -> String {
    let result = server.call("history.call", json!({"sessionId": id, "name": name, "arguments": arguments}));
    assert_eq!(result["isError"], false, "{result}");
    result["text"].as_str().unwrap().to_owned()
}

fn build_log(lines: usize) -> String {
    (0..lines).map(|line| format!("étape {line}: 编译 src/unit_{line}.c ok\n")).collect()
}

#[test]
fn a_question_finds_its_answer_in_other_words_scripts_and_accents() {
    let mut server = holding(&[
        "What is it that we are to do with this?",
        "We migrated the invoices on Tuesday.",
        "Le café de Zoë est à Besançon.",
        "Die Straße in Łódź",
        "我们明天在北京开会，记得带猫。",
        "京都のホテルを予約しました。",
        "Then call parseConfigFile again.",
        "Ёлка стоит в зале",
        "서울에서 만나요",
    ]);
    for (query, seq) in [
        ("When did we migrate an invoice?", 2),
        ("zoe besancon", 3),
        ("CAFE\u{301}", 3),
        ("strasse", 4),
        ("lodz", 4),
        ("在哪里开会？", 5),
        ("猫", 5),
        ("どこのホテルですか", 6),
        ("ﾎﾃﾙ", 6),
        ("を", 6),
        ("where is the config parsed", 7),
        ("ЕЛКА", 8),
        ("서울", 9),
        ("that we are", 1),
    ] {
        assert_eq!(seqs(&mut server, query).first(), Some(&seq), "{query}");
    }
    assert!(seqs(&mut server, "what about the giraffes").is_empty());
}

#[test]
fn a_match_among_others_on_its_subject_comes_first_and_then_another_place() {
    let mut texts = vec!["Carry on."; 60];
    (texts[5], texts[6], texts[50]) = ("The battery is small.", "Its price is too high.", "A battery came by post.");
    assert_eq!(seqs(&mut holding(&texts), "battery price"), [7, 6, 51]);
    texts[6] = "Its battery is heavy.";
    assert_eq!(seqs(&mut holding(&texts), "batteries"), [7, 51, 6]);
}

#[test]
fn the_message_with_the_exact_string_comes_first() {
    let mut texts = vec!["Edit src/billing/invoice_total.rs at 9fceb02d0ae598e95dc9, the connection was refused"];
    texts.extend(["total invoice billing src rs: billing/total_invoice.rs, refused connection"; 40]);
    let mut server = holding(&texts);
    for query in [
        "src/billing/invoice_total.rs",
        "billing/invoice_total",
        "ling/invoice_to",
        "`invoice_total`",
        "9fceb02",
        "connection was refused",
        "ection was refused",
    ] {
        assert_eq!(seqs(&mut server, query).first(), Some(&1), "{query}");
    }
    append(&mut server, "s", said(&["What was in 9fceb02?"]));
    assert_eq!(seqs(&mut server, "9fceb02"), [42, 1]);
    assert_eq!(seqs(&mut server, "total_invoice.rs"), [41, 40, 39, 38, 37, 6, 5, 4, 3, 2]);
}

#[test]
fn a_snippet_shows_the_match_deep_in_a_huge_result_and_says_where_it_is() {
    let mut server = holding(&["Build it."]);
    let log = format!("{0}fatal: the linker lost ORD-77123-X\n{0}", build_log(5000));
    append(&mut server, "s", tool_use("shell", json!({"command": "make"}), &log));
    for query in ["ORD-77123-X", "what did the linkers lose?"] {
        let hit = hits(&mut server, query).remove(0);
        let snippet = hit["snippet"].as_str().unwrap();
        assert!(snippet.contains("lost ORD-77123-X") && snippet.chars().count() <= 300, "{snippet}");
        assert_eq!((&hit["seq"], &hit["role"]), (&json!(3), &json!("tool")));
        let range = json!({"sessionId": "s", "from": 3, "offset": hit["offset"], "length": snippet.chars().count()});
        assert_eq!(server.call("history.get", range)["range"]["text"], snippet);
    }
}

#[test]
fn no_query_is_syntax() {
    let queries =
        ["a AND NOT b", "NEAR(x y)", "tokens:x", "\"open", "x*", "^", "'); DROP--", "%", "a\0b", "🙂", "\u{345}"];
    let mut server = holding(&queries.map(|query| format!("see {query} here")));
    for (query, seq) in queries.into_iter().zip(1..) {
        assert_eq!(seqs(&mut server, query).first(), Some(&seq), "{query}");
    }
}

#[test]
fn any_text_can_be_stored_and_any_piece_of_it_found() {
    let mut random = fastrand::Rng::with_seed(1);
    let letters: Vec<char> = "abZ9_/.\"\\ \n\u{3000}é\u{301}ß中文かﾎﾟก้🙂".chars().collect();
    let mut text = |length| (0..length).map(|_| *random.choice(&letters).unwrap()).collect::<String>();
    let pieces: Vec<String> = (0..40).map(|_| text(12)).collect();
    let texts: Vec<String> = pieces.iter().map(|piece| format!("{} {piece} {}", text(400), text(400))).collect();
    let mut server = holding(&texts);
    for (piece, seq) in pieces.iter().zip(1..) {
        assert_eq!(seqs(&mut server, piece).first(), Some(&seq), "{piece:?}");
    }
}

#[test]
fn a_bad_search_is_refused_with_its_cause() {
    let mut server = holding(&["Hello."]);
    for (params, cause) in [
        (json!({"sessionId": "s", "query": " "}), "1 to 2000 characters"),
        (json!({"sessionId": "s", "query": "x".repeat(2001)}), "1 to 2000 characters"),
        (json!({"sessionId": "s", "query": "x", "limit": 101}), "1 to 100"),
        (json!({"sessionId": "nobody", "query": "x"}), "nobody"),
    ] {
        let error = server.try_call("history.search", params).unwrap_err();
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
    let result = server.call("history.call", json!({"sessionId": "s", "name": "history_search", "arguments": "{"}));
    assert_eq!(result["isError"], true);
}

#[test]
fn rewound_and_excluded_messages_are_never_found() {
    let mut server = holding(&["walrus key_10", "walrus key_10", "walrus key_10", "walrus key_10"]);
    assert_eq!(seqs(&mut server, "key_10").len(), 4);
    server.call("session.rewind", json!({"sessionId": "s", "to": 2}));
    for (mark, shown) in [("excluded", vec![1]), ("normal", vec![2, 1])] {
        server.call("history.mark", json!({"sessionId": "s", "seq": 2, "as": mark}));
        for query in ["key_10", "ey_1", "walrus", "any walruses?"] {
            assert_eq!(seqs(&mut server, query), shown, "{query}");
        }
    }
}

#[test]
fn processes_share_one_index_and_sessions_do_not() {
    let mut first = holding(&["The otter."]);
    let mut second = Server::in_folder(&first.folder);
    open(&mut second, "other");
    append(&mut second, "other", said(&["otter"; 3]));
    append(&mut second, "s", said(&["Filler."; 1500]));
    append(&mut second, "s", said(&["Two otters."]));
    second.send("history.search", json!({"sessionId": "s", "query": "an otter?"}));
    assert_eq!(seqs(&mut first, "an otter?"), [1502, 1]);
    assert_eq!(second.receive()["result"]["hits"].as_array().unwrap().len(), 2);
}

#[test]
fn recalled_text_does_not_crowd_out_its_original() {
    let mut server = holding(&["The ticket is TCK-4471."]);
    for (name, arguments) in
        [("history_search", json!({"query": "TCK-4471"})), ("history_get", json!({"handle": "#1"}))]
    {
        let answer = recall(&mut server, "s", name, arguments.clone());
        assert!(answer.contains("TCK-4471"));
        append(&mut server, "s", tool_use(name, arguments, &answer));
    }
    assert_eq!(seqs(&mut server, "TCK-4471"), [1]);
    assert_eq!(seqs(&mut server, "which ticket?"), [1]);
}

#[test]
fn a_model_pages_through_a_huge_message_within_its_bound() {
    let (mut server, log) = (holding(&["Build it."]), build_log(2000));
    append(&mut server, "s", tool_use("shell", json!({"command": "make"}), &log));
    let prompt = server.call("context.assemble", json!({"sessionId": "s"}));
    assert!(prompt["messages"].to_string().contains("#3"));
    let (mut read, mut offset) = (String::new(), Some(0));
    while let Some(at) = offset {
        let answer = recall(&mut server, "s", "history_get", json!({"handle": "#3", "offset": at}));
        assert!(compactd::testing::count_tokens(&answer) <= 2000);
        let page = answer.strip_prefix("#3 (tool):\n").unwrap();
        let (text, more) = page.split_once("\n[This was").unwrap_or((page, ""));
        read += text;
        offset = more.trim_end_matches(".]").rsplit(' ').next().unwrap().parse::<u64>().ok();
    }
    assert_eq!(read, log);
}

#[test]
fn a_model_finds_and_fetches_what_came_before_a_reset() {
    let mut server = holding(&["Start.".to_owned(), format!("{}The code is ZX-991.", build_log(500))]);
    let mut id = "s".to_owned();
    for handle in ["prev#2", "prev2#2"] {
        id = server.call("session.reset", json!({"sessionId": id}))["sessionId"].as_str().unwrap().to_owned();
        append(&mut server, &id, said(&["Is it ZX or 991?"]));
        let answer = recall(&mut server, &id, "history_search", json!({"query": "ZX-991"}));
        let best = answer.lines().nth(1).unwrap().strip_prefix(&format!("{handle} (assistant, offset ")).unwrap();
        let offset: u64 = best.split_once(')').unwrap().0.parse().unwrap();
        let fetched = recall(&mut server, &id, "history_get", json!({"handle": handle, "offset": offset}));
        assert!(fetched.ends_with("The code is ZX-991.") && fetched.len() < 400, "{fetched}");
    }
}

#[test]
fn a_models_search_fits_a_small_window() {
    let mut server = holding(&vec![build_log(20); 10]);
    server.call("session.open", json!({"sessionId": "s", "contextWindow": 4000}));
    let answer = recall(&mut server, "s", "history_search", json!({"query": "unit_7.c"}));
    assert!(answer.contains("unit_7.c") && compactd::testing::count_tokens(&answer) <= 400, "{answer}");
}

#[test]
fn deleting_a_session_leaves_no_word_of_it_in_the_files() {
    let (mut server, mut random) = (holding(&["Hello."]), fastrand::Rng::with_seed(2));
    open(&mut server, "gone");
    for round in 0..300 {
        for (id, word) in [("gone", "Quokkas"), ("s", "wombat")] {
            append(&mut server, id, said(&[format!("{word} n{round} ").repeat(random.usize(1..200))]));
            if round % 30 == 29 {
                server.call("history.search", json!({"sessionId": id, "query": word}));
            }
        }
    }
    let secret: Vec<u8> = rusqlite::Connection::open(server.folder.path("store.db"))
        .and_then(|store| {
            store.query_row("SELECT index_secret FROM sessions WHERE name = 'gone'", [], |row| row.get(0))
        })
        .unwrap();
    let traces = |server: &Server| {
        let bytes = ["store.db", "store.db-wal"].map(|name| std::fs::read(server.folder.path(name)).unwrap()).concat();
        [b"uokka".as_slice(), &secret].map(|trace| memchr::memmem::find(&bytes, trace).is_some())
    };
    assert_eq!(traces(&server), [true, true]);
    server.call("session.delete", json!({"sessionId": "gone"}));
    assert_eq!(traces(&server), [false, false]);
    assert_eq!(seqs(&mut server, "n123"), [125]);
}

#[test]
fn an_idle_server_indexes_without_being_asked() {
    let server = holding(&["Filler."; 1000]);
    let store = rusqlite::Connection::open(server.folder.path("store.db")).unwrap();
    let is_indexed = || store.query_row("SELECT indexed_seq = 1000 FROM sessions", [], |row| row.get(0)).unwrap();
    let pause = || std::thread::sleep(std::time::Duration::from_millis(20));
    assert!(std::iter::repeat_with(pause).take(3000).any(|()| is_indexed()));
}
