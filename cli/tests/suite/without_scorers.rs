//! The default build, which has no image scorers.

use std::path::Path;

use serde_json::{Value, json};

use crate::{HELLO, tersec};

const CURE: &str = "--features scorers";
const RESEARCH: &str = include_str!("../../../examples/research.json");

#[test]
fn whatever_needs_scorers_is_refused_with_the_cure() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("own.toml"), "scorers.scorer = 'def score(message, image): return 1'")
        .unwrap();
    for line in [
        "score scorer.py --message a --description b",
        "models pull",
        "bench images labelled.jsonl",
        "compile --scorer scorer.py",
        "compile --config own.toml",
        "compile --sidecar http://127.0.0.1:1/v1 --sidecar-model small",
        "serve --data data --sidecar http://127.0.0.1:1/v1 --sidecar-model small",
        "choose --sidecar http://127.0.0.1:1/v1 --sidecar-model small --judge",
    ] {
        let (code, output, message) = tersec(folder.path(), line, HELLO.as_bytes());
        assert!(code == 2 && output.is_empty() && message.contains(CURE), "{line}: {message}");
    }
    for line in ["compile --models folder", "compile --inference-budget 9"] {
        let (code, output, message) = tersec(folder.path(), line, HELLO.as_bytes());
        assert!(code == 0 && output.trim() == HELLO && message.contains(CURE), "{line}: {message}");
    }
    // Counting has no use for a scorer, so a shared settings file does not stop it.
    assert_eq!(tersec(folder.path(), "count --config own.toml", HELLO.as_bytes()).0, 0);
}

#[test]
fn images_that_would_have_been_scored_get_a_warning() {
    let warns = |flags: &str, request: &str| {
        let (code, _, message) = tersec(Path::new("."), &format!("compile{flags}"), request.as_bytes());
        assert_eq!(code, 0, "{message}");
        message.contains(CURE)
    };
    let mut first_turn: Value = serde_json::from_str(RESEARCH).unwrap();
    first_turn["messages"].as_array_mut().unwrap().truncate(1);
    assert!(warns("", RESEARCH));
    assert!(!warns("", &first_turn.to_string()) && !warns("", HELLO));
    assert!(!warns(" --target none", RESEARCH) && !warns(" --recall off", RESEARCH));
}

#[test]
fn recalls_are_still_recorded() {
    let folder = tempfile::tempdir().unwrap();
    let fixture = |name| {
        let states =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/released/states/stubs-chat");
        serde_json::from_str::<Value>(&std::fs::read_to_string(states.join(name)).unwrap()).unwrap()
    };
    let originals = fixture("originals.json");
    let id = originals.as_object().unwrap().keys().next().unwrap();
    let function = json!({"name": "tersec_recall", "arguments": json!({"id": id}).to_string()});
    let mut request = fixture("request.json");
    request["messages"].as_array_mut().unwrap().extend([
        json!({"role": "assistant", "tool_calls": [{"id": "r", "type": "function", "function": function}]}),
        json!({"role": "tool", "tool_call_id": "r", "content": originals[id]}),
    ]);
    assert_eq!(tersec(folder.path(), "compile --records log", request.to_string().as_bytes()).0, 0);
    let summary: Value = serde_json::from_str(&tersec(folder.path(), "records log", b"").1).unwrap();
    assert_eq!(summary["recalls"], 1);
}
