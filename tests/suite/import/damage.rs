//! Files as people save them, and files that are damaged.

use super::*;

fn import_bytes(server: &mut Server, session: &str, bytes: &[u8]) -> Result<Value, Value> {
    let path = server.folder.path("mes données/été 1.jsonl");
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, bytes).unwrap();
    server.try_call("session.import", json!({"sessionId": session, "path": path, "nowMs": 5}))
}

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    let mut server = Server::new();
    import(&mut server, "s", PI);
    let log = export(&mut server, "s");
    for (number, clean) in FIXTURES.into_iter().chain([log.as_str()]).enumerate() {
        let forms = [
            clean.into(),
            clean.replace('\n', "\r\n").into_bytes(),
            format!("\u{feff}{clean}").into(),
            format!("\n \n{}", clean.replace('\n', "\n\n")).into(),
            clean.trim_end().into(),
            format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ];
        let logs = forms.iter().enumerate().map(|(form, bytes)| {
            let session = format!("{number}-{form}");
            import_bytes(&mut server, &session, bytes).unwrap();
            export(&mut server, &session).split_once('\n').unwrap().1.to_owned()
        });
        let logs: Vec<_> = logs.collect();
        logs.iter().for_each(|log| assert_eq!(*log, logs[0]));
    }
}

#[test]
fn a_damaged_line_loses_only_itself() {
    let mut server = Server::new();
    let clean = first_lines(SAMPLE, 8);
    import(&mut server, "clean", &clean);
    let whole = history(&mut server, "clean");
    let deep = format!(
        r#"{{"type":"message","message":{{"role":"user","content":{}{}}}}}"#,
        "[".repeat(9999),
        "]".repeat(9999)
    );
    for index in 0..8 {
        let line = clean.lines().nth(index).unwrap().as_bytes();
        let not_utf8 = [&line[..10], b"\xE9", &line[10..]].concat();
        for (kind, damaged) in
            [&line[..line.len() / 2], &not_utf8, b"\0\0\0", b"42", deep.as_bytes()].into_iter().enumerate()
        {
            let (mut lines, session): (Vec<_>, _) =
                (clean.lines().map(str::as_bytes).collect(), format!("{index}-{kind}"));
            lines[index] = damaged;
            let result = import_bytes(&mut server, &session, &lines.join(&b'\n')).unwrap();
            assert_eq!(skipped_lines(&result), [index as u64 + 1]);
            let others = whole.iter().zip(1..).filter(|&(_, line)| line != index).map(|(message, _)| message.clone());
            assert_eq!(history(&mut server, &session), others.collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_compaction_keeps_its_tail_when_the_first_kept_line_is_damaged() {
    let mut server = Server::new();
    let content =
        PI.replace(r#""firstKeptEntryId":"u2""#, r#""firstKeptEntryId":"b1""#).replace(r#""fromId":"x1","#, "{");
    import(&mut server, "s", &content);
    assert!(view(&mut server, "s").contains(&json!({"role": "user", "content": "Which is savoury?"})));
}

#[test]
fn half_an_emoji_or_a_damaged_item_costs_an_array_nothing_else() {
    let mut server = Server::new();
    let result =
        import(&mut server, "s", &MESSAGES.replace("rain", r"rain \ud83c").replace(r#""system","#, r#""system";"#));
    assert_eq!((skipped_lines(&result), &result["added"]), (vec![2], &json!(3)));
    assert_eq!(history(&mut server, "s")[2]["content"], "rain \u{fffd}");
}

/// Changes one value, anywhere inside `value`.
fn mutate_value(value: &mut Value, random: &mut fastrand::Rng) {
    let odd =
        json!([null, true, 0, 1, 2, 3, 5, 9, 12, -1, 4294967294u32, u64::MAX, 1e300, "", "a2", "user", [], {}, [[]]]);
    let mut children: Vec<&mut Value> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if children.is_empty() {
        *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
        return;
    }
    // Most of what can go wrong is deep inside.
    let picks = [(); 2].map(|()| random.usize(..children.len()));
    let child = children.swap_remove(picks.into_iter().max_by_key(|&pick| children[pick].is_object()).unwrap());
    if random.u8(..12) == 0 {
        *child = random.choice(odd.as_array().unwrap()).unwrap().clone()
    } else {
        mutate_value(child, random)
    }
}

fn mutate(content: &str, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut lines: Vec<Vec<u8>> = content.lines().map(Into::into).collect();
    for _ in 0..random.usize(1..5) {
        let (one, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
        let at = random.usize(..=lines[one].len());
        match (random.u8(..12), serde_json::from_slice::<Value>(&lines[one])) {
            (0, _) => lines.swap(one, other),
            (1, _) => lines.insert(other, lines[one].clone()),
            (2, _) => lines[one].truncate(at),
            (3, _) | (_, Err(_)) => lines[one].insert(at, random.choice(*b"{}[]\",\\\n\xFF0").unwrap()),
            (_, Ok(mut value)) => {
                mutate_value(&mut value, random);
                lines[one] = value.to_string().into();
            }
        }
    }
    lines.join(&b'\n')
}

/// `IMPORT_FUZZ_ROUNDS` makes it run longer.
#[test]
fn no_mutation_panics_or_leaves_a_session_that_cannot_be_used() {
    let mut server = Server::new();
    export::eventful_session(&mut server, PI);
    let log = export(&mut server, "s");
    let rounds = std::env::var("IMPORT_FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let mut imported = 0;
    for seed in 0..rounds {
        let mut random = fastrand::Rng::with_seed(seed);
        let bytes = mutate(FIXTURES.get(random.usize(..10)).unwrap_or(&log.as_str()), &mut random);
        let session = format!("fuzz-{seed}");
        if let Err(error) = import_bytes(&mut server, &session, &bytes) {
            assert!(
                ["invalidMessage", "invalidParams"].map(Value::from).contains(&error["data"]["kind"]),
                "{seed}: {error}"
            );
            continue;
        }
        imported += 1;
        assert_eq!(
            import_bytes(&mut server, &session, &bytes).map(|again| again["added"].clone()),
            Ok(json!(0)),
            "{seed}"
        );
        for (method, mut params) in [
            ("session.open", json!({})),
            ("status", json!({})),
            ("context.detail", json!({})),
            ("session.export", json!({})),
            ("context.assemble", json!({})),
            ("compact", json!({"keepRecentTokens": 0})),
            ("session.reset", json!({})),
            ("session.rewind", json!({"to": 0})),
        ] {
            params["sessionId"] = session.as_str().into();
            if let Err(error) = server.try_call(method, params) {
                let kind = &error["data"]["kind"];
                assert!(kind == "unknownWindow" || kind == "doesNotFit", "{seed}, {method}: {error}");
            }
        }
    }
    assert!(imported > rounds / 2);
}
