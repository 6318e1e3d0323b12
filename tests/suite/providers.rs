//! What providers do to a history on their side, and what they demand of the next request.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tersec::{Compiled, Format, Piece, Request, Target};

use crate::common::*;

fn compile(request: &Value) -> Compiled {
    builder().build().unwrap().compile(&request.to_string()).unwrap()
}

#[test]
fn no_note_points_to_what_the_server_may_have_removed() {
    let mut agent = Agent::new();
    agent
        .call("fetch", json!({"page": "a"}), prose(0, 40))
        .push(Piece::assistant("SUMMARY"))
        .push(Piece::user("Again."));
    let plain = parsed(&agent.call("fetch", json!({"page": "a"}), prose(0, 40)).body(FORMATS[0]));
    let (mut compacted, mut clearing) = (plain.clone(), plain.clone());
    compacted["messages"][3]["content"] = json!([{"type": "compaction", "content": "So far."}]);
    clearing["context_management"] = json!({"edits": [{"type": "clear_tool_uses_20250919"}]});
    assert_eq!(
        [&plain, &compacted, &clearing].map(|request| compile(request).body().contains("same as")),
        [true, false, false]
    );
    assert!(compile(&compacted).report().sent.tokens < compile(&clearing).report().sent.tokens - 400);

    // A note that was sent before clearing was asked for goes too.
    let mut conversation = builder().build().unwrap().conversation();
    conversation.compile(&plain.to_string()).unwrap();
    assert!(!conversation.compile(&clearing.to_string()).unwrap().body().contains("same as"));
}

#[test]
fn a_request_that_must_repeat_the_last_one_does() {
    let cases = [
        (FORMATS[0], "resumption", json!({"token": "t"})),
        (FORMATS[0], "fallback_credit_token", json!("t")),
        (FORMATS[3], "continuationToken", json!("t")),
    ];
    for (format, key, token) in cases {
        let repeats = |has_token| {
            let (mut request, mut conversation) = (
                parsed(&Agent::fetches(9, 200).body(format)),
                for_format(format).horizon(2).build().unwrap().conversation(),
            );
            let mut send = |request: &Value, at| {
                conversation
                    .compile(
                        Request::from(&request.to_string())
                            .at(SystemTime::UNIX_EPOCH + Duration::from_secs(at)),
                    )
                    .unwrap()
            };
            let first = send(&request, 0);
            request[if has_token { key } else { "other" }] = token.clone();
            extends(&send(&request, 9000), &first)
        };
        assert_eq!([repeats(true), repeats(false)], [true, false], "{key}");
    }
}

#[test]
fn the_recall_tool_is_never_one_too_many() {
    let with_tools = |count: usize| {
        let mut request = parsed(&Agent::fetches(12, 60).body(FORMATS[1]));
        request["tools"] = (0..count)
            .map(|at| json!({"type": "function", "function": {"name": format!("t{at}")}}))
            .collect();
        builder().target(Target::SPEED).build().unwrap().compile(&request.to_string()).unwrap()
    };
    let (roomy, full) = (with_tools(127), with_tools(128));
    assert_eq!(
        [&roomy, &full].map(|compiled| parsed(compiled.body())["tools"].as_array().unwrap().len()),
        [128, 128]
    );
    assert!(
        roomy.warnings().is_empty()
            && full.warnings()[0].contains("leave room")
            && !full.body().contains("tersec")
    );
}

#[test]
fn discarded_reasoning_is_known_to_cost_the_cache() {
    let read = |model| {
        let (mut agent, mut conversation) =
            (Agent::new(), builder().without("stub").build().unwrap().conversation());
        let mut send = |agent: &Agent| {
            let thinking =
                r#"{"type":"thinking","thinking":"Let me see.","signature":"s"},{"type":"tool_use""#;
            conversation
                .compile(&agent.body((Format::Anthropic, model)).replace(r#"{"type":"tool_use""#, thinking))
                .unwrap()
        };
        send(agent.fetch(400));
        send(agent.push(Piece::assistant("Done.")).push(Piece::user("Next."))).report().sent.read
    };
    assert!(read("claude-haiku-4-5") == 0 && read("claude-sonnet-5") > 4000);
}

#[test]
fn the_requests_own_lifetime_is_priced_and_believed() {
    let format = (Format::OpenAiResponses, "gpt-6.2-sol");
    let after_pause = |options: Value| {
        let (mut request, mut conversation) =
            (parsed(&Agent::fetches(1, 400).body(format)), builder().build().unwrap().conversation());
        request["prompt_cache_options"] = options;
        let body = request.to_string();
        [0, 2700].map(|at| {
            conversation
                .compile(Request::from(&body).at(SystemTime::UNIX_EPOCH + Duration::from_secs(at)))
                .unwrap()
                .report()
                .sent
        })
    };
    let (short, long) = (after_pause(json!({})), after_pause(json!({"ttl": "12h"})));
    assert!(long[0].dollars > 1.5 * short[0].dollars && long[1].read > 4000 && short[1].read == 0);
}

#[test]
fn an_unknown_model_takes_after_its_family_and_the_warning_names_the_cure() {
    let warnings = compile(&parsed(&Agent::new().body((Format::Anthropic, "claude-opus-9")))).warnings();
    assert!(
        warnings[0].contains("guessed from \"claude-opus-5") && warnings[0].contains("--catalogue"),
        "{warnings:?}"
    );
}
