//! Old reasoning is counted, and dropped only where that is allowed, pays, and is rare.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tersec::{Builder, Past, Reasoning, Request, Target};

use crate::common::*;

const REQUESTS: usize = 60;
/// The user speaks at every so many requests.
const TURN: usize = 4;

fn body(messages: &[Value]) -> String {
    let tools = json!([{"name": "fetch", "input_schema": {"type": "object"}}]);
    json!({"model": "claude-opus-5-5", "max_tokens": 9, "tools": tools, "messages": messages}).to_string()
}

fn thought(number: usize, characters: usize) -> Value {
    json!({"type": "thinking", "thinking": "", "signature": format!("{number:0characters$}")})
}

/// The requests that drop reasoning, in a session whose cache is cold at each turn of the user's.
fn drops(builder: Builder, result_lines: usize, seal: usize) -> Vec<usize> {
    let mut conversation = builder.past(Past::Replay).build().unwrap().conversation();
    let mut messages = vec![json!({"role": "user", "content": "Begin."})];
    let mut drops = Vec::new();
    let mut thoughts = 0;
    for number in 1..=REQUESTS {
        let id = format!("call_{number}");
        let mut said = json!({"type": "tool_use", "id": id, "name": "fetch", "input": {"page": number}});
        let mut given =
            json!({"type": "tool_result", "tool_use_id": id, "content": prose(number, result_lines)});
        if number % TURN == 0 {
            said = json!({"type": "text", "text": "Done."});
            given = json!({"type": "text", "text": "Go on."});
        }
        messages.push(json!({"role": "assistant", "content": [thought(number, seal), said]}));
        messages.push(json!({"role": "user", "content": [given]}));
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs((number / TURN * 7200 + number) as u64);
        let compiled = conversation.compile(Request::from(&body(&messages)).at(time)).unwrap();
        let sent = compiled.body().matches("signature").count();
        assert_eq!(compiled.dropped_reasoning().is_some(), sent <= thoughts, "each drop is told");
        if sent <= thoughts {
            let rewrite = compiled.report().rewrite.as_ref().unwrap();
            assert!(rewrite.rethinking_dollars > 0.0, "thinking again is part of what a drop costs");
            drops.push(number);
        }
        thoughts = sent;
    }
    drops
}

fn may_drop() -> Builder {
    builder().reasoning(Reasoning::MayDrop)
}

#[test]
fn reasoning_is_counted_by_the_length_of_its_seal() {
    let count = |characters| {
        let reply = json!({"role": "assistant", "content": [thought(1, characters)]});
        let asks = json!({"role": "user", "content": "Go on."});
        builder().build().unwrap().count(&body(&[asks.clone(), reply, asks])).unwrap()
    };
    assert!((2500..3000).contains(&(count(10_000) - count(10))));
}

#[test]
fn it_is_dropped_at_a_users_turn_and_never_at_each() {
    let drops = drops(may_drop(), 300, 4000);
    assert!(drops.len() >= 2 && drops.iter().all(|number| number % TURN == 0), "{drops:?}");
    assert!(drops[0] >= 15 && drops.windows(2).all(|pair| pair[1] - pair[0] >= 15), "{drops:?}");
}

#[test]
fn much_reasoning_is_dropped_for_its_own_size() {
    assert!(!drops(may_drop(), 1, 8000).is_empty());
}

#[test]
fn it_stays_where_thinking_again_would_cost_more() {
    assert!(drops(may_drop(), 1, 300).is_empty());
}

#[test]
fn quality_never_drops_it_and_compile_does_only_if_asked() {
    assert!(drops(may_drop().target(Target::QUALITY), 300, 4000).is_empty());
    assert!(drops(builder(), 300, 4000).is_empty());
}

#[test]
fn a_system_message_is_still_followed_by_a_reply_that_was_only_reasoning() {
    let mut conversation = may_drop().past(Past::Replay).build().unwrap().conversation();
    let call = json!({"type": "tool_use", "id": "a", "name": "fetch", "input": {}});
    let result = json!({"type": "tool_result", "tool_use_id": "a", "content": prose(0, 300)});
    let mut messages = vec![
        json!({"role": "user", "content": "Begin."}),
        json!({"role": "assistant", "content": [call]}),
        json!({"role": "user", "content": [result]}),
    ];
    let mut sent = Value::Null;
    for number in 1..=20 {
        messages.push(json!({"role": "system", "content": format!("Note {number}.")}));
        messages.push(json!({"role": "assistant", "content": [thought(number, 20_000)]}));
        messages.push(json!({"role": "user", "content": "Go on."}));
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(7200 * number as u64);
        sent = parsed(conversation.compile(Request::from(&body(&messages)).at(time)).unwrap().body());
    }
    assert!(sent.to_string().matches("signature").count() < 20);
    let roles = |messages: &[Value]| messages.iter().map(|it| it["role"].clone()).collect::<Vec<_>>();
    assert_eq!(roles(sent["messages"].as_array().unwrap()), roles(&messages));
}
