//! The requests that tersec makes itself are ones that the same host accepts.

use bytes::Bytes;
use serde_json::{Value, json};
use tersec::{Exchanger, Format};

use crate::agent::{Agent, builder, exchanger};
use crate::provider::{Answer, Provider};

const JSON: &str = "application/json";

/// A Chat Completions host that recalls once, in a message with `members`, and answers 400 if `objects` has a reason.
/// Returns each message of its own that it was sent back, and its refusals.
fn recall_round(
    agent: &mut Agent,
    members: &Value,
    objects: impl Fn(&Value) -> Option<String>,
) -> (Vec<Value>, usize) {
    let mut sent_back = Vec::new();
    let mut refusals = 0;
    let streams = agent.streams;
    let got = agent.ask_with(|request| {
        let body: Value = serde_json::from_slice(request.body()).unwrap();
        let own =
            body["messages"].as_array().unwrap().iter().find(|message| message["tool_calls"].is_array());
        sent_back.extend(own.cloned());
        if let Some(reason) = own.and_then(&objects) {
            refusals += 1;
            return refusal(&reason);
        }
        let mut message = json!({"role": "assistant", "content": "Found it."});
        if own.is_none() {
            let function = json!({"name": "tersec_recall", "arguments": r#"{"find":"a"}"#});
            message = members.clone();
            message["role"] = json!("assistant");
            message["tool_calls"] =
                json!([{"id": "functions.tersec_recall:0", "type": "function", "function": function}]);
        }
        let finish = if own.is_none() { "tool_calls" } else { "stop" };
        let key = if streams { "delta" } else { "message" };
        let reply = json!({"id": "r", "choices": [{"index": 0, key: message, "finish_reason": finish}]});
        let body = if streams { format!("data: {reply}\n\ndata: [DONE]\n\n") } else { reply.to_string() };
        Answer { status: 200, content_type: if streams { "text/event-stream" } else { JSON }, body }
    });
    assert!(got.status == 200 && got.text.contains("Found it."), "{}", got.text);
    (sent_back, refusals)
}

fn refusal(message: &str) -> Answer {
    Answer { status: 400, content_type: JSON, body: json!({"error": {"message": message}}).to_string() }
}

fn chat(exchanger: Exchanger, streams: bool) -> Agent {
    let mut agent = Agent::new(Format::OpenAiChat, exchanger);
    agent.streams = streams;
    agent
}

#[test]
fn an_unknown_host_gets_back_what_it_wrote_less_what_only_replies_carry() {
    let members =
        json!({"content": null, "reasoning_content": "", "own": 1, "channel": "analysis", "annotations": []});
    for streams in [false, true] {
        let (sent_back, _) = recall_round(&mut chat(exchanger(""), streams), &members, |_| None);
        let mut keys: Vec<_> = sent_back[0].as_object().unwrap().keys().collect();
        keys.sort();
        assert_eq!(keys, ["content", "own", "reasoning_content", "role", "tool_calls"]);
    }
}

#[test]
fn a_hosts_file_says_what_must_be_sent_back_and_what_must_not() {
    let compiler =
        builder().hosts("[mine]\nneeds = ['reasoning_content']\nrefuses = ['own']").build().unwrap();
    let (sent_back, _) =
        recall_round(&mut chat(Exchanger::new(compiler), true), &json!({"own": 1}), |_| None);
    assert_eq!((&sent_back[0]["reasoning_content"], sent_back[0].get("own")), (&json!(""), None));
    assert_eq!(sent_back[0].get("content"), Some(&Value::Null));

    let other = builder().hosts("[other]\nservers = ['elsewhere.test']\nrefuses = ['own']").build().unwrap();
    assert_eq!(
        recall_round(&mut chat(Exchanger::new(other), true), &json!({"own": 1}), |_| None).0[0]["own"],
        1
    );
    let error = builder().hosts("[mine]\nrefuse = []").build().err().unwrap().to_string();
    assert!(error.starts_with("[mine]: unknown field `refuse`"), "{error}");
}

#[test]
fn a_member_that_the_host_refuses_is_left_out_from_then_on() {
    for streams in [false, true] {
        let shared = exchanger("");
        let members = json!({"content": "", "trace": "t", "reasoning": "kept"});
        let objects =
            |own: &Value| own.get("trace").map(|_| format!("in {own}: property 'trace' is unsupported"));
        let refusals = [0, 1].map(|user| {
            let mut agent = chat(shared.clone(), streams);
            agent.say(&format!("I am user {user}."));
            let (sent_back, refusals) = recall_round(&mut agent, &members, objects);
            assert_eq!(sent_back.last().unwrap()["reasoning"], "kept");
            refusals
        });
        assert_eq!(refusals, [1, 0]);
    }
}

#[test]
fn markers_or_the_recall_tool_are_given_up_if_the_host_refuses_them() {
    for extra in ["cache_control", "tersec_recall"] {
        let mut agent = Agent::new(Format::Anthropic, exchanger(""));
        let mut provider = Provider::default();
        let mut refusals = 0;
        agent.say(&"Mind the details. ".repeat(600));
        for _ in 0..3 {
            provider.expect(&[&["fetch"]]);
            let got = agent.ask_with(|request| {
                if holds(request, extra) {
                    refusals += 1;
                    return refusal(&format!("{extra}: Extra inputs are not permitted"));
                }
                provider.answer(Format::Anthropic, false, request.body())
            });
            assert_eq!(got.status, 200);
            agent.take(&got.text);
        }
        assert_eq!(refusals, 1, "{extra}");
    }
}

#[test]
fn one_tersec_in_front_of_another_gets_its_recalls_answered() {
    for format in [Format::Anthropic, Format::OpenAiChat, Format::OpenAiResponses, Format::Gemini] {
        let mut front = Agent::new(format, crate::agent::eager());
        let mut back = Agent::new(format, crate::agent::eager());
        let mut provider = Provider::default();
        for step in 0..12 {
            provider.expect(if step == 10 { &[&["recall"], &["fetch"]] } else { &[&["fetch"]] });
            let got = front.ask_with(|request| {
                let got =
                    back.send(request.clone(), |request| provider.answer(format, false, request.body()));
                Answer { status: got.status, content_type: JSON, body: got.text }
            });
            assert!(got.status == 200 && !got.text.contains("tersec_recall"), "{format:?}");
            front.take(&got.text);
        }
        assert_eq!(provider.last().matches("A [tersec] note").count(), 1, "{format:?}");
        assert!(
            provider.last().contains(&json!(crate::agent::page("call_1_0")).to_string()[1..200]),
            "{format:?}"
        );
        assert_eq!(provider.refusals, 0);
    }
}

fn holds(request: &http::Request<Bytes>, text: &str) -> bool {
    str::from_utf8(request.body()).unwrap().contains(text)
}
