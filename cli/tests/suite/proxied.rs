//! `bench --proxy` must agree with the proxy's ledger, or say that it does not.

use serde_json::{Value, json};

use crate::logs::{bench, text};
use crate::tersec;

const TURNS: usize = 6;
/// What the provider counts for each turn, which is less than tersec's estimate.
const TURN_TOKENS: usize = 1500;

/// The last request of an agent that marks its prompt and its last message for an hour.
fn last_request() -> Value {
    let marked =
        |text| json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral", "ttl": "1h"}}]);
    let mut messages = Vec::new();
    for turn in 1..TURNS {
        messages.push(json!({"role": "user", "content": text(turn)}));
        messages.push(json!({"role": "assistant", "content": "On."}));
    }
    messages.push(json!({"role": "user", "content": marked(text(TURNS))}));
    json!({"model": "claude-sonnet-5", "max_tokens": 9, "tools": [{"name": "read", "input_schema": {"type": "object"}}], "system": marked(text(0)), "messages": messages})
}

/// The figures for a ledger that has that request, and so many `exchanges` with a `pause` in seconds between them.
fn bench_ledger(exchanges: usize, pause: u32, is_subscription: bool) -> Value {
    let folder = tempfile::tempdir().unwrap();
    // This makes an empty ledger.
    tersec(folder.path(), "stats --data .", b"");
    let ledger = rusqlite::Connection::open(folder.path().join("ledger.sqlite")).unwrap();
    let record =
        "INSERT INTO requests (conversation, time, model, body) VALUES ('c', 0, 'claude-sonnet-5', ?)";
    ledger.execute(record, [last_request().to_string().into_bytes()]).unwrap();
    let add = "INSERT INTO outcomes
        (time, conversation, model, mode, subscription, complete, input, read, output, dollars, saved_dollars)
        VALUES (?1, 'c', 'claude-sonnet-5', 'compiled', ?3, 1, ?2, 0, 100, ?2 * 4e-6 + 100 * 1e-5, 0)";
    for turn in 1..=exchanges {
        ledger
            .execute(add, (pause * turn as u32, (TURN_TOKENS * (turn + 1)) as u32, is_subscription))
            .unwrap();
    }
    let (code, output, messages) = tersec(folder.path(), "bench --proxy --data . --json --target cost", b"");
    assert_eq!(code, 0, "{messages}");
    serde_json::from_str(&output).unwrap()
}

#[test]
fn earlier_requests_get_the_marker_of_the_last() {
    let lifetimes = &bench(last_request().to_string()).0["levers"][0];
    assert!(lifetimes["bill"].as_f64() > Some(0.999), "{lifetimes}");
}

#[test]
fn the_ledger_gives_the_times_the_sizes_and_the_subscription() {
    let figures = bench_ledger(TURNS, 7200, true);
    let (plain, billed) = (&figures["policies"][0], &figures["billed"]);
    let agreement = plain["dollars"].as_f64().unwrap() / billed["dollars"].as_f64().unwrap();
    assert!(billed["requests"] == TURNS && (agreement - 1.0).abs() < 0.01, "{figures}");
    assert!(plain["cached_tokens"] == 0 && plain["subscription_requests"] == TURNS, "{plain}");
    assert!(figures["sentences"][0].as_str().unwrap().contains("nobody pays"));
    assert_eq!(figures["levers"][0]["why_idle"], "5 pauses outlasted the longest lifetime on offer");
    assert_eq!(figures["levers"][1]["why_idle"], "a subscription gets none");
}

#[test]
fn nothing_is_renewed_at_the_end_if_the_proxy_renewed_nothing() {
    assert_eq!(bench_ledger(TURNS, 1, false)["policies"][2]["renewals"], 0);
}

#[test]
fn what_the_proxy_never_saw_is_not_billed() {
    assert_eq!(bench_ledger(2, 1, true)["policies"][0]["requests"], 2);
}

#[test]
fn a_ledger_that_does_not_fit_the_history_is_named() {
    let warnings = &bench_ledger(TURNS + 1, 1, true)["warnings"];
    assert!(warnings[0].as_str().unwrap().contains("may not agree with `tersec stats`"), "{warnings}");
}
