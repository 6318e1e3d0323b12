//! Budgets hold by the provider's count, and the one that an error names does fit.

use serde_json::json;
use tersec::{ErrorKind, Format, Overflow, Past};

use crate::common::*;

fn thinking(turns: usize) -> String {
    let body = Agent::fetches(turns, 60).body((Format::Anthropic, "claude-opus-5-5"));
    body.replace(
        r#"{"type":"tool_use""#,
        r#"{"type":"thinking","thinking":"hm","signature":"s"},{"type":"tool_use""#,
    )
}

#[test]
fn the_budget_that_an_error_names_fits_a_replay_too() {
    let compile =
        |budget| builder().past(Past::Replay).budget(budget).build().unwrap().compile(&thinking(20));
    let named = compile(500).unwrap_err().to_string().rsplit(' ').next().unwrap().parse().unwrap();
    assert!(compile(named).unwrap().report().sent.tokens <= named);
}

#[test]
fn a_message_still_counts_when_its_reasoning_is_dropped() {
    let compiler = builder()
        .past(Past::Replay)
        .overflow(Overflow::DropReasoning)
        .without("fold")
        .budget(6000)
        .build()
        .unwrap();
    let compiled = compiler.compile(&thinking(40)).unwrap();
    assert!(compiled.report().sent.tokens.abs_diff(compiler.count(compiled.body()).unwrap()) <= 4);
}

#[test]
fn usage_that_is_not_the_size_of_the_request_does_not_move_the_budget() {
    let body = Agent::fetches(3, 60).body(FORMATS[0]);
    let size_after = |usage| {
        let mut conversation = builder().build().unwrap().conversation();
        let before = conversation.compile(&body).unwrap().report().sent.tokens;
        conversation.observe(&json!({"usage": usage}).to_string()).unwrap();
        let after = builder().build().unwrap().restore(&conversation.save()).unwrap().compile(&body).unwrap();
        after.report().sent.tokens.cmp(&before)
    };
    assert!(
        size_after(json!({"input_tokens": 9000})).is_gt() && size_after(json!({"input_tokens": 0})).is_eq()
    );
    assert!(size_after(json!({"input_tokens": 9000, "server_tool_use": {"web_search_requests": 3}})).is_eq());
}

#[test]
fn a_result_too_large_to_take_apart_is_sent_whole_and_too_many_blocks_are_refused() {
    let compiler = builder().build().unwrap();
    let body =
        Agent::new().call("read", json!({"path": "a.rs"}), "\n".repeat(300_000) + "end").body(FORMATS[1]);
    assert!(
        compiler
            .compile(&body)
            .unwrap()
            .report()
            .fragments
            .iter()
            .all(|fragment| fragment.rendering == "verbatim")
    );
    let crowd = format!(
        r#"{{"model":"gpt-5.4","messages":[{{"role":"user","content":[{}{{}}]}}]}}"#,
        "{},".repeat(200_000)
    );
    assert_eq!(compiler.compile(&crowd).unwrap_err().kind(), ErrorKind::Limit);
}
