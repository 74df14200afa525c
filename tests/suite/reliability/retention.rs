//! Which sessions expire, and deleting by scope or by age.

use super::*;

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

fn with_retention(retention: Value) -> Folder {
    Folder::new(&json!({"store": {"durability": "process", "retention": retention}}))
}

/// Has `context.fit` store a conversation in a scope, and returns the session's id.
fn fitted(server: &mut Server, scope: &str, messages: &[Value]) -> String {
    let request = json!({"model": "gpt-4o", "messages": messages});
    let params = json!({"format": "openai-chat", "model": "openai/gpt-4o", "contextWindow": 8192, "scope": scope, "request": request});
    server.call("context.fit", params)["sessionId"].as_str().expect("the conversation is stored").to_owned()
}

/// Moves every time of a session back.
fn age(folder: &Folder, session: &str, days: i64) {
    let (ms, id) = (days * DAY_MS, format!("(SELECT id FROM sessions WHERE name = '{session}')"));
    let sql = format!(
        "BEGIN IMMEDIATE;
         UPDATE sessions SET created_ms = created_ms - {ms}, used_ms = used_ms - {ms} WHERE id = {id};
         UPDATE messages SET time_ms = time_ms - {ms} WHERE id >> 32 = {id};
         UPDATE decisions SET time_ms = time_ms - {ms} WHERE id >> 32 = {id};
         COMMIT"
    );
    database(folder).execute_batch(&sql).unwrap();
}

fn listed(server: &mut Server, filter: Value) -> Vec<String> {
    let list = server.call("session.list", filter);
    let ids =
        list["sessions"].as_array().unwrap().iter().map(|session| session["sessionId"].as_str().unwrap().to_owned());
    let mut ids = Vec::from_iter(ids);
    ids.sort();
    ids
}

fn sorted(ids: &[&str]) -> Vec<String> {
    let mut ids = Vec::from_iter(ids.iter().map(|id| id.to_string()));
    ids.sort();
    ids
}

#[test]
fn by_default_a_server_deletes_only_fitted_sessions_after_thirty_days() {
    let mut server = serving(&folder(), 2);
    let [old, recent] = ["ann", "bob"].map(|scope| fitted(&mut server, scope, &notes(0..41)));
    let folder = server.folder.clone();
    drop(server);
    for (session, days) in [("s", 4000), (&old, 31), (&recent, 29)] {
        age(&folder, session, days);
    }
    let mut server = Server::in_folder(&folder);
    wait_until(|| !listed(&mut server, json!({})).contains(&old));
    assert_eq!(listed(&mut server, json!({})), sorted(&["s", &recent]));
}

#[test]
fn a_sessions_age_counts_from_its_last_use_by_the_real_clock() {
    let mut server = serving(&with_retention(json!({"days": 7, "fitDays": null})), 2);
    let folder = server.folder.clone();
    let expired = |server: &mut Server| {
        server.call("session.purge", json!({"expired": true, "dryRun": true}))["sessionIds"].take()
    };
    // A replay or an import carries old times.
    server.call(
        "session.open",
        json!({"sessionId": "replay", "format": "openai-chat", "model": "openai/gpt-4o", "nowMs": 1000}),
    );
    let same_request_again = fitted(&mut server, "", &notes(0..41));
    for session in ["s", &same_request_again] {
        age(&folder, session, 6);
    }
    server.call("session.append", appending("s", &[note(2)]));
    assert_eq!(fitted(&mut server, "", &notes(0..41)), same_request_again);
    for session in ["s", &same_request_again] {
        age(&folder, session, 6);
    }
    assert_eq!(expired(&mut server), json!([]));
    age(&folder, "s", 2);
    server.call("session.purge", json!({"expired": true}));
    assert_eq!(listed(&mut server, json!({})), sorted(&["replay", &same_request_again]));
}

#[test]
fn past_their_size_the_longest_unused_fitted_sessions_go_first() {
    let mut server = serving(&folder(), 2);
    // Each conversation has about 400 kB, so two of them fit in a megabyte.
    let padded =
        |number| json!({"role": note(number)["role"], "content": note(number)["content"], "name": "x".repeat(10_000)});
    let messages = Vec::from_iter((0..41).map(padded));
    server.call("session.append", appending("s", &messages));
    let sessions = ["a", "b", "c", "d"].map(|scope| fitted(&mut server, scope, &messages));
    let folder = server.folder.clone();
    drop(server);
    for (session, days) in sessions.iter().zip([1, 4, 2, 3]) {
        age(&folder, session, days);
    }
    std::fs::write(folder.path("config.json"), json!({"store": {"retention": {"fitMegabytes": 1}}}).to_string())
        .unwrap();
    let output = folder.command().args(["delete", "--expired", "--yes", "--json"]).output().unwrap();
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(result["sessionIds"], json!([sessions[1], sessions[3]]));
    assert_eq!(listed(&mut Server::in_folder(&folder), json!({})), sorted(&["s", &sessions[0], &sessions[2]]));
}

#[test]
fn a_scope_is_listed_and_purged_apart_from_the_others() {
    let mut server = serving(&folder(), 2);
    let [ann, bob] = ["ann", "bob"].map(|scope| fitted(&mut server, scope, &notes(0..41)));
    let branch_messages = [notes(0..40), vec![note(100)]].concat();
    let branch = fitted(&mut server, "ann", &branch_messages);
    assert_eq!(listed(&mut server, json!({"scope": "ann"})), sorted(&[&ann, &branch]));
    assert_eq!(listed(&mut server, json!({"scope": ""})), sorted(&[]));

    for session in [&ann, &bob] {
        age(&server.folder, session, 10);
    }
    let old_ones = json!({"scope": "ann", "olderThanDays": 9});
    assert_eq!(server.call("session.purge", old_ones)["sessionIds"], json!([ann]));
    assert_eq!(history(&mut server, &branch), branch_messages);

    let foretold = server.call("session.purge", json!({"scope": "ann", "dryRun": true}));
    assert_eq!(foretold, json!({"sessions": 1, "sessionIds": [branch], "dryRun": true}));
    assert_eq!(server.call("session.purge", json!({"scope": "ann"}))["sessionIds"], foretold["sessionIds"]);
    assert_eq!(listed(&mut server, json!({})), sorted(&["s", &bob]));
    server.call("session.purge", json!({"scope": "bob"}));
    server.call("session.delete", json!({"sessionId": "s"}));
    let tables = "SELECT name FROM pragma_table_list WHERE type != 'shadow' AND name NOT LIKE 'sqlite%'";
    let store = database(&server.folder);
    for table in store.prepare(tables).unwrap().query_map([], |row| row.get::<_, String>(0)).unwrap().flatten() {
        let rows: i64 = store.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap();
        assert_eq!(rows, 0, "{table}");
    }
}

#[test]
fn a_limit_of_zero_is_refused_and_not_taken_to_mean_everything() {
    let output = with_retention(json!({"days": 0})).command().arg("sessions").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("store.retention.days: must be 1 or more, or null"));
    let mut server = serving(&folder(), 2);
    for params in
        [json!({}), json!({"dryRun": false}), json!({"olderThanDays": 0}), json!({"expired": true, "scope": ""})]
    {
        assert_eq!(server.try_call("session.purge", params).unwrap_err()["data"]["kind"], "invalidParams");
    }
    assert_eq!(listed(&mut server, json!({})), ["s"]);
}
