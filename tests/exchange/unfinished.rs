//! Turns that go on after a pause, a prefill or a token, and rounds that must be the last.

use serde_json::{Value, json};
use tersec::Format::{self, Anthropic, Gemini, OpenAiChat, OpenAiResponses};

use crate::agent::{Agent, Got, agents, eager, exchanger};
use crate::provider::{Answer, Provider, extends, history};

/// Runs `script`, and lets `change` amend each plain reply by its number.
fn ask(
    agent: &mut Agent,
    provider: &mut Provider,
    script: &[&[&'static str]],
    change: impl Fn(usize, &mut Value),
) -> Got {
    let format = agent.format;
    provider.expect(script);
    agent.ask_with(|request| {
        let answer = provider.answer(format, false, request.body());
        let mut reply = serde_json::from_str(&answer.body).unwrap();
        change(provider.bodies.len(), &mut reply);
        Answer { body: reply.to_string(), ..answer }
    })
}

fn reply(got: &Got) -> Value {
    serde_json::from_str(&got.text).unwrap()
}

#[test]
fn what_the_model_said_ahead_of_a_recall_is_in_the_reply() {
    for mut agent in agents(eager()) {
        agent.run(&mut Provider::default(), &[&["recall"], &["fetch"]]);
        let kept = json!(agent.history).to_string();
        let ends = ["y 1.", "y 2."].map(|end| kept.find(end).expect(end));
        assert!(ends[0] < ends[1], "{kept}");
    }
}

#[test]
fn a_paused_turn_keeps_its_hidden_rounds_however_the_caller_holds_its_pieces() {
    for is_one_message in [false, true] {
        let mut agent = Agent::new(Anthropic, exchanger(""));
        let mut provider = Provider::default();
        let scripts: [&[&[&str]]; 4] = [&[&["recall"], &[]], &[&[]], &[&["recall"], &[]], &[&[]]];
        for script in scripts {
            let content = reply(&ask(&mut agent, &mut provider, script, |_, _| {}))["content"].take();
            match agent.history.last_mut().filter(|last| is_one_message && last["role"] == "assistant") {
                Some(last) => {
                    last["content"].as_array_mut().unwrap().extend_from_slice(content.as_array().unwrap())
                }
                None => agent.history.push(json!({"role": "assistant", "content": content})),
            }
        }
        agent.say("And then?");
        agent.step(&mut provider);
        let sent: Vec<_> = provider.bodies.iter().map(blocks).collect();
        assert!(sent.windows(2).all(|pair| pair[1].starts_with(&pair[0])), "{sent:#?}");
        assert_eq!(provider.last().matches("Réply").count(), 6);
    }
}

/// The blocks of a Messages request, since neighbouring messages of one role are one turn.
fn blocks(body: &Value) -> Vec<String> {
    let names = |block: &Value| {
        ["text", "signature", "id", "tool_use_id"].iter().find_map(|key| block.get(key).cloned())
    };
    let of_message = |message: &Value| match message["content"].as_array() {
        Some(blocks) => blocks.iter().filter_map(names).collect(),
        None => vec![message["content"].clone()],
    };
    history(body).iter().flat_map(of_message).map(|name| name.to_string()).collect()
}

#[test]
fn a_reply_that_is_joined_to_its_prefill_keeps_its_hidden_round() {
    for format in [Anthropic, OpenAiChat] {
        let mut agent = Agent::new(format, exchanger(""));
        let mut provider = Provider::default();
        agent.history.push(json!({"role": "assistant", "content": "Well:"}));
        ask(&mut agent, &mut provider, &[&["recall"], &[]], |_, _| {});
        agent.history[1]["content"] = json!("Well:Réply 1.Réply 2.");
        agent.say("And then?");
        agent.step(&mut provider);
        assert!(extends(&provider.bodies[2], &provider.bodies[1]));
        assert_eq!(provider.last().matches("Réply").count(), 2);
    }
}

#[test]
fn a_token_gets_the_request_that_earned_it_and_is_spent_there() {
    for (format, member) in [(Anthropic, "fallback_credit_token"), (Gemini, "continuationToken")] {
        let mut agent = Agent::new(format, exchanger(""));
        let mut provider = Provider::default();
        ask(&mut agent, &mut provider, &[&["recall"], &[]], |number, reply| match (number, format) {
            (2, Anthropic) => reply["stop_details"] = json!({member: "token"}),
            (2, _) => reply["candidates"][0][member] = json!("token"),
            _ => {}
        });
        agent.extra = json!({member: "token"});
        ask(&mut agent, &mut provider, &[&["recall"], &[]], |_, _| {});
        let [_, earning, presenting, later] = &provider.bodies[..] else {
            panic!("{}", provider.bodies.len())
        };
        assert!(
            extends(presenting, earning) && extends(earning, presenting) && presenting[member] == "token"
        );
        assert!(extends(later, presenting) && later.get(member).is_none());
    }
}

#[test]
fn a_reply_that_was_continued_by_a_token_is_found_whole() {
    let mut agent = Agent::new(Gemini, exchanger(""));
    let mut provider = Provider::default();
    let first = ask(&mut agent, &mut provider, &[&["recall"], &[]], |_, reply| {
        reply["candidates"][0]["continuationToken"] = json!("token");
    });
    agent.extra = json!({"continuationToken": "token"});
    ask(&mut agent, &mut provider, &[&[]], |_, _| {});
    agent.extra = json!({});
    agent.history.push(json!({"role": "model", "parts": [{"text": "Réply 1.Réply 2.Réply 3."}]}));
    agent.say("And then?");
    assert_eq!(agent.step(&mut provider).outcome().conversation, first.outcome().conversation);
    assert!(
        extends(&provider.bodies[3], &provider.bodies[2]) && provider.last().contains("Réply 2.Réply 3.")
    );
}

#[test]
fn a_container_is_carried_to_the_next_round_and_to_the_caller() {
    let mut provider = Provider::default();
    let got =
        ask(&mut Agent::new(Anthropic, eager()), &mut provider, &[&["recall"], &[]], |number, reply| {
            if number == 1 {
                reply["container"] = json!({"id": "box"});
            }
        });
    assert!(provider.bodies[1]["container"] == "box" && reply(&got)["container"]["id"] == "box");
}

#[test]
fn a_refusal_ends_the_turn_and_is_shown() {
    for mut agent in agents(eager()) {
        let (own, refusal) = match agent.format {
            Anthropic => (r#""stop_reason":"tool_use""#, r#""stop_reason":"refusal""#),
            OpenAiChat => (r#""finish_reason":"tool_calls""#, r#""finish_reason":"content_filter""#),
            OpenAiResponses => {
                (r#""usage":"#, r#""incomplete_details":{"reason":"content_filter"},"usage":"#)
            }
            _ => (r#""STOP""#, r#""SAFETY""#),
        };
        let mut provider = Provider::default();
        provider.expect(&[&["recall"]]);
        let format = agent.format;
        let streams = agent.streams;
        let got = agent.ask_with(|request| {
            let answer = provider.answer(format, streams, request.body());
            Answer { body: answer.body.replace("\": ", "\":").replace(own, refusal), ..answer }
        });
        assert!(
            provider.bodies.len() == 1 && got.text.contains(refusal) && !got.text.contains("tersec_recall")
        );
    }
}

#[test]
fn a_recall_is_answered_at_once_only_if_nothing_beside_it_waits_for_the_caller() {
    let shell = json!([{"type": "shell_call", "call_id": "sh"}, {"type": "shell_call_output", "call_id": "sh", "output": []}]);
    let approval = json!([{"type": "mcp_approval_request", "id": "ask", "name": "x", "arguments": "{}"}]);
    let search = json!([{"type": "tool_search_call", "call_id": "own", "execution": "client"}]);
    for (items, rounds) in [(shell, 2), (approval, 1), (search, 1)] {
        let mut agent = Agent::new(OpenAiResponses, eager());
        let mut bodies = Vec::new();
        let recall =
            json!({"type": "function_call", "call_id": "r", "name": "tersec_recall", "arguments": "{}"});
        let mut outputs = vec![json!([]), json!([items.as_array().unwrap(), &[recall][..]].concat())];
        let mut answer = |request: &http::Request<bytes::Bytes>| {
            bodies.push(String::from_utf8_lossy(request.body()).into_owned());
            let body = json!({"output": outputs.pop().unwrap_or(json!([]))}).to_string();
            Answer { status: 200, content_type: "application/json", body }
        };
        let got = agent.ask_with(&mut answer);
        assert_eq!((got.outcome().rounds, &reply(&got)["output"]), (rounds, &items));
        if rounds == 2 {
            agent.history.extend_from_slice(items.as_array().unwrap());
            agent.say("And then?");
            agent.ask_with(&mut answer);
            assert_eq!(["shell_call_output", "\"r\""].map(|text| bodies[2].matches(text).count()), [1, 2]);
        }
    }
}

#[test]
fn a_recall_that_the_server_holds_open_is_answered_with_the_callers_results() {
    let mut agent = Agent::new(Format::OpenAiResponses, exchanger("recall = 'on'"));
    agent.extra = json!({"store": true});
    ask(&mut agent, &mut Provider::default(), &[&["recall", "fetch"]], |_, _| {});
    let result = json!({"type": "function_call_output", "call_id": "call_1_1", "output": "Sun."});
    agent.extra = json!({"previous_response_id": "reply_1", "input": [result]});
    for (key, answers) in [("other", 0), ("key", 1)] {
        agent.key = key;
        agent.ask_with(|request| {
            assert_eq!(String::from_utf8_lossy(request.body()).matches("call_1_0").count(), answers);
            Answer { status: 200, content_type: "application/json", body: json!({"output": []}).to_string() }
        });
    }
}

#[test]
fn of_two_exchanges_in_a_row_the_one_that_hid_a_text_answers_its_recall() {
    let mut own = Agent::new(Anthropic, eager());
    let mut team = Agent::new(Anthropic, exchanger("pin_tools = ['fetch']"));
    let mut provider = Provider::default();
    provider.expect(&[&["fetch"], &["fetch"], &["recall"], &[]]);
    for _ in 0..3 {
        let got = own.ask_with(|request| {
            let got = team.send(request.clone(), |request| provider.answer(Anthropic, false, request.body()));
            Answer { status: got.status, content_type: "application/json", body: got.text }
        });
        own.take(&got.text);
    }
    assert!(provider.last().contains(&crate::agent::page("call_1_0")));
}
