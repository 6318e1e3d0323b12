//! Logs as people keep them, and one set of figures for each.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use ::tersec::report::Dollars;
use serde_json::{Value, json};

use crate::tersec;

const TURNS: usize = 5;

pub fn text(turn: usize) -> String {
    (0..150).map(|line| format!("shard {turn} waited {} ms on queue {line}\n", line * 37 % 101)).collect()
}

/// The messages of the request at `turn`.
fn messages(turn: usize) -> Vec<Value> {
    let round = |turn| {
        [
            json!({"role": "assistant", "content": format!("Step {turn}.")}),
            json!({"role": "user", "content": text(turn)}),
        ]
    };
    [json!({"role": "user", "content": "Find the slow shard."})]
        .into_iter()
        .chain((0..turn).flat_map(round))
        .collect()
}

fn body(turn: usize) -> Value {
    json!({"model": "gpt-5.4", "messages": messages(turn)})
}

pub fn lines(values: impl IntoIterator<Item = Value>) -> String {
    values.into_iter().map(|value| value.to_string() + "\n").collect()
}

/// The figures of a log on standard input, and the messages.
pub fn bench(log: impl AsRef<[u8]>) -> (Value, String) {
    let (code, output, messages) = tersec(Path::new("."), "bench - --json --target cost", log.as_ref());
    assert_eq!(code, 0, "{messages}");
    (serde_json::from_str(&output).unwrap(), messages)
}

fn plain(figures: &Value) -> (usize, u64, u64) {
    let figure = |name: &str| figures["policies"][0][name].as_u64().unwrap();
    (figures["conversations"].as_array().unwrap().len(), figure("requests"), figure("tokens"))
}

#[test]
fn every_wrapping_of_the_same_requests_gives_the_same_bill() {
    let whole = plain(&bench(body(TURNS).to_string()).0);
    assert_eq!((whole.0, whole.1), (1, TURNS as u64 + 1));
    let each = |wrap: fn(Value) -> Value| lines((0..=TURNS).map(body).map(wrap));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(each(|body| body).as_bytes()).unwrap();
    let logs = [
        lines((0..=TURNS).rev().map(body)),
        format!("\u{feff}{}", each(|body| body).replace('\n', "\r\n\r\n")),
        each(|body| json!({"custom_id": "a", "url": "/v1/chat/completions", "body": body})),
        each(|body| json!({"custom_id": "a", "params": body})),
        each(|body| json!({"request": {"body": body.to_string()}, "response": {}})),
        format!("{:#}", Value::from_iter((0..=TURNS).map(body))),
        (0..=TURNS).map(|turn| format!("{:#}\n", body(turn))).collect(),
    ];
    for (index, log) in logs.map(String::into_bytes).into_iter().chain([gzip.finish().unwrap()]).enumerate() {
        let (figures, messages) = bench(log);
        assert_eq!((plain(&figures), &*messages), (whole, ""), "{index}");
    }
    assert_eq!(plain(&bench(json!(messages(TURNS)).to_string()).0).1, whole.1);

    let folder = tempfile::tempdir().unwrap();
    (0..=TURNS).for_each(|turn| {
        std::fs::write(folder.path().join(format!("{turn}.json")), body(turn).to_string()).unwrap()
    });
    assert_eq!(plain(&serde_json::from_str(&tersec(folder.path(), "bench . --json", b"").1).unwrap()), whole);
}

#[test]
fn a_fork_is_billed_once_and_what_cannot_be_read_is_named() {
    let mut fork = body(3);
    fork["messages"][6]["content"] = "Never mind.".into();
    let (figures, messages) = bench(lines((0..=3).map(body)) + "not JSON\n" + &lines([fork]));
    assert!(
        matches!(plain(&figures), (2, 5, _))
            && messages.contains("skipped standard input: line 5: broken JSON"),
        "{messages}"
    );
    for empty in [r#"{"type": "summary"}"#, r#"{"model": "gpt-5.4", "messages": []}"#, ""] {
        assert_eq!(tersec(Path::new("."), "bench -", empty.as_bytes()).0, 2, "{empty}");
    }
}

#[test]
fn times_and_billed_usage_are_taken_from_pairs_and_from_telemetry() {
    let pair = |turn: usize| json!({"time": 1_700_000_000_000 + turn * 90_000_000, "request": body(turn), "response": {"usage": {"prompt_tokens": 1000}}});
    let span = |turn: usize| {
        let message =
            |it: &Value| json!({"role": it["role"], "parts": [{"type": "text", "content": it["content"]}]});
        let messages = Value::from_iter(messages(turn).iter().map(message)).to_string();
        let attributes = json!([
            {"key": "gen_ai.request.model", "value": {"stringValue": "gpt-5.4"}},
            {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "1000"}},
            {"key": "gen_ai.input.messages", "value": {"stringValue": messages}},
        ]);
        let time = format!("{}000000000", 1_700_000_000 + turn * 90_000);
        json!({"resourceSpans": [{"scopeSpans": [{"spans": [{"startTimeUnixNano": time, "attributes": attributes}]}]}]})
    };
    for log in [lines((0..=TURNS).map(pair)), lines((0..=TURNS).map(span))] {
        let (figures, _) = bench(log);
        assert!(matches!(plain(&figures), (1, 6, _)) && figures["policies"][0]["cached_tokens"] == 0);
        assert!((figures["billed"]["dollars"].as_f64().unwrap() - 0.015).abs() < 1e-9);
        assert_eq!(figures["billed"]["simulated_dollars"], figures["policies"][0]["dollars"]);
        assert!(
            figures["sentences"][1].as_str().unwrap().contains("usage of 6 requests"),
            "{}",
            figures["sentences"]
        );
    }
}

fn rollout() -> String {
    let entry = |kind: &str, payload: Value| json!({"timestamp": "2026-04-24T18:52:37Z", "type": kind, "payload": payload});
    let round = |turn: usize| {
        let usage =
            json!({"input_tokens": 1500 * turn + 100, "cached_input_tokens": 1500 * turn.saturating_sub(1)});
        [
            entry(
                "response_item",
                json!({"type": "function_call", "name": "shell", "arguments": "{}", "call_id": turn.to_string()}),
            ),
            entry(
                "response_item",
                json!({"type": "function_call_output", "call_id": turn.to_string(), "output": text(turn)}),
            ),
            entry("event_msg", json!({"type": "token_count", "info": {"last_token_usage": usage}})),
        ]
    };
    let user = json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Go."}]});
    let start = [entry("turn_context", json!({"model": "gpt-5.4"})), entry("response_item", user.clone())];
    let compacted = [entry("compacted", json!({"replacement_history": [user]}))];
    lines(start.into_iter().chain((0..3).flat_map(round)).chain(compacted).chain((3..40).flat_map(round)))
}

#[test]
fn codex_sessions_are_found_and_every_front_gives_the_same_figures() {
    let folder = tempfile::tempdir().unwrap();
    let (path, run) = (|name: &str| folder.path().join(name), |line| tersec(folder.path(), line, b"").1);
    std::fs::create_dir(path("sessions")).unwrap();
    std::fs::write(path("sessions/r.jsonl"), rollout()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tersec"));
    let output =
        command.args(["bench", "--codex", "--json"]).env("CODEX_HOME", folder.path()).output().unwrap();
    let figures: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(matches!(plain(&figures), (2, 40, _)) && figures["billed"]["requests"] == 40);
    assert!(figures["tools"]["shell"]["sent_tokens"].as_u64() < figures["tools"]["shell"]["tokens"].as_u64());

    let outcomes = &figures["conversations"][1]["outcomes"];
    let replay = &serde_json::from_str::<Value>(&run("inspect sessions/r.jsonl --json")).unwrap()["replay"];
    assert_eq!(
        [&replay["plain"]["dollars"], &replay["compiled"]["dollars"]],
        [&outcomes[0]["dollars"], &outcomes[2]["dollars"]]
    );
    run("inspect sessions/r.jsonl --html page.html");
    let (summary, page) =
        (run("inspect sessions/r.jsonl"), std::fs::read_to_string(path("page.html")).unwrap());
    let sentence = summary.split("\n\n").next().unwrap().replace('\n', " ");
    assert!(
        page.contains(&sentence)
            && sentence.contains(&format!("bill is {}", Dollars(outcomes[2]["dollars"].as_f64().unwrap())))
    );
}

#[cfg(unix)]
#[test]
fn reports_get_the_usual_mode_and_state_stays_private() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("usual"), "").unwrap();
    tersec(folder.path(), "compile --state state --report report", body(0).to_string().as_bytes());
    let mode = |name| folder.path().join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("report"), mode("state")], [mode("usual"), 0o600]);
}

#[test]
fn a_damaged_entry_costs_only_itself_and_is_named() {
    let good = lines((0..=3).map(body));
    let logs = [
        (format!("{{\"model\": \"gp\n{good}"), "line 1"),
        (format!("{good}{{\"req\": 1}}\n"), "line 5: this is no request"),
        (format!("{good}{{\"mod"), "cut short"),
        (Value::from_iter((0..=3).map(body).chain([json!({"note": 1})])).to_string(), "item 5"),
    ];
    for (log, complaint) in logs {
        let (figures, messages) = bench(log);
        assert!(
            matches!(plain(&figures), (1, 4, _)) && messages.contains(complaint),
            "{complaint}: {messages}"
        );
    }
    let entry = |(at, message): (usize, Value)| json!({"type": message["role"], "uuid": at.to_string(), "parentUuid": at.checked_sub(1).map(|it| it.to_string()), "message": message});
    assert_eq!(
        plain(&bench(lines(messages(TURNS).into_iter().enumerate().filter(|it| it.0 != 7).map(entry))).0).1,
        5
    );
}

#[test]
fn the_page_names_what_was_skipped() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("good.json"), body(1).to_string()).unwrap();
    std::fs::write(folder.path().join("bad.json"), "{]").unwrap();
    tersec(folder.path(), "bench . --target cost --html page.html", b"");
    let page = std::fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert!(page.lines().any(|line| line.contains("<p>skipped") && line.contains("bad.json")));
}

#[test]
fn each_logged_request_counts_once() {
    let prefilled = |turn| json!({"request": {"model": "gpt-5.4", "messages": messages(turn)[..2 * turn]}});
    assert_eq!(plain(&bench(lines((1..=4).map(prefilled))).0).1, 4);
    assert_eq!(plain(&bench(lines([0; 3].map(body))).0).1, 3);
}
