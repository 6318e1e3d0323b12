//! Conversations go on from the state file that the released proxy wrote.

use std::time::Duration;

use serde_json::Value;
use tersec::Format;
use tersec::store::SqliteStore;

use crate::agent::{Agent, Got, exchanger};
use crate::provider::{Answer, extends, history};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/released/proxy");
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 86_400);
const REPLY: &str = r#"{"content": [{"type": "text", "text": "Done."}], "usage": {"input_tokens": 9},
    "choices": [{"message": {"role": "assistant", "content": "Done."}}],
    "output": [{"role": "assistant", "content": "Done."}]}"#;

/// Sends `body` through a new process that has the state in `folder`, and returns what went out.
fn send(folder: &std::path::Path, saved: &Value, body: &Value, key: Option<&str>) -> (Got, Value) {
    let store = SqliteStore::open(folder.join("state.sqlite")).unwrap().expiring_after(FOR_EVER);
    // Over one request, no rewrite pays but one that drops reasoning.
    let mut agent = Agent::new(Format::Anthropic, exchanger("horizon = 1\nreasoning = 'keep'").store(store));
    agent.seconds = saved["at"].as_u64().unwrap() + 10;
    let mut request = http::Request::post(saved["path"].as_str().unwrap());
    for (name, value) in saved["headers"].as_object().unwrap() {
        request = request.header(name, key.or(value.as_str()).unwrap());
    }
    let mut sent = Value::Null;
    let got = agent.send(request.body(body.to_string().into()).unwrap(), |request| {
        sent = serde_json::from_slice(request.body()).unwrap();
        Answer { status: 200, content_type: "application/json", body: REPLY.into() }
    });
    (got, sent)
}

#[test]
fn each_conversation_goes_on_with_its_hidden_rounds_and_needs_the_old_entries_only_once() {
    let all: Value =
        serde_json::from_slice(&std::fs::read(format!("{FOLDER}/conversations.json")).unwrap()).unwrap();
    assert_eq!(all.as_object().unwrap().len(), 4);
    for (name, saved) in all.as_object().unwrap() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.sqlite");
        std::fs::copy(format!("{FOLDER}/state.sqlite"), &path).unwrap();

        // Signatures prove a history. The other two have only counted ids.
        let (stranger, _) = send(folder.path(), saved, &saved["next"], Some("another key"));
        assert_eq!(
            *stranger.outcome().conversation == saved["conversation"],
            name.starts_with("bound"),
            "{name}"
        );
        std::fs::copy(format!("{FOLDER}/state.sqlite"), &path).unwrap();

        let (got, sent) = send(folder.path(), saved, &saved["next"], None);
        assert!(extends(&sent, &saved["sent"]) && got.exchange.warnings().is_empty(), "{name}");
        assert_eq!(Value::from(history(&sent)).to_string().matches("tersec_recall").count(), 2);

        let file = rusqlite::Connection::open(&path).unwrap();
        assert!(file.execute("DELETE FROM entries WHERE key LIKE 'state:%'", []).unwrap() > 30);
        let mut later = saved["next"].clone();
        let key = if later["input"].is_array() { "input" } else { "messages" };
        for (role, words) in [("assistant", "Done."), ("user", "Thanks.")] {
            later[key].as_array_mut().unwrap().push(serde_json::json!({"role": role, "content": words}));
        }
        let (got, sent_later) = send(folder.path(), saved, &later, None);
        assert!(
            extends(&sent_later, &sent) && *got.outcome().conversation == saved["conversation"],
            "{name}"
        );
    }
}
