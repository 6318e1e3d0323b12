//! Streams in pieces, cut short, and in the shapes that particular hosts give them.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tersec::Format;
use tersec::exchange::{Action, Event, Exchange};

use crate::agent::{Agent, Got, agents, eager, events};
use crate::provider::{Provider, history};

const SILENCE: Duration = Duration::from_secs(10);

pub fn looks_finished(text: &str) -> bool {
    let ends = [
        "\"stop_reason\"",
        "message_stop",
        "\"finish_reason\":\"",
        "[DONE]",
        "response.completed",
        "finishReason",
    ];
    ends.iter().any(|end| text.contains(end))
}

/// Runs `script`, with `change` applied to the body of each response by its number.
fn ask(
    agent: &mut Agent,
    script: &[&[&'static str]],
    mut change: impl FnMut(usize, &mut String),
) -> (Got, Provider) {
    let mut provider = Provider::default();
    let format = agent.format;
    let streams = agent.streams;
    provider.expect(script);
    let got = agent.ask_with(|request| {
        let mut answer = provider.answer(format, streams, request.body());
        change(provider.bodies.len(), &mut answer.body);
        answer
    });
    (got, provider)
}

fn streaming(format: Format) -> Agent {
    Agent { streams: true, ..Agent::new(format, eager()) }
}

fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

#[test]
fn a_reply_without_recalls_passes_byte_for_byte() {
    for mut agent in agents(eager()) {
        let mut sent = String::new();
        agent.piece = 1;
        let (got, _) = ask(&mut agent, &[&["fetch", "fetch"]], |_, body| {
            *body = body.replace("\"novelty\":1", "\"novelty\" : 1.50");
            sent.clone_from(body);
        });
        assert_eq!(got.text, sent);
    }
}

#[test]
fn where_a_response_is_split_makes_no_difference() {
    for mut agent in agents(eager()) {
        let script: &[&[&str]] = &[&["recall"], &["fetch", "recall", "fetch"]];
        let whole = ask(&mut agent, script, |_, _| {}).0.text;
        assert!(!agent.streams || whole.matches("novelty").count() >= 2);
        for piece in [1, 2, 3, 7, 64] {
            agent.piece = piece;
            assert_eq!(ask(&mut agent, script, |_, _| {}).0.text, whole);
        }
    }
}

#[test]
fn a_stream_cut_at_any_byte_shows_no_recall_and_never_looks_finished() {
    for mut agent in agents(eager()).filter(|agent| agent.streams) {
        let (beside, alone): (&[&str], &[&str]) = (&["recall", "fetch"], &["recall"]);
        for (script, round, step) in
            [(&[beside][..], 1, 1), (&[alone, beside], 1, 29), (&[alone, beside], 2, 29)]
        {
            let mut length = 0;
            ask(&mut agent, script, |number, body| {
                length = if number == round { body.len() } else { length }
            });
            for end in (0..length).rev().step_by(step) {
                let mut is_whole = false;
                let (got, provider) = ask(&mut agent, script, |number, body| {
                    if number == round {
                        body.truncate(body.floor_char_boundary(end));
                        is_whole = looks_finished(&json!(events(body)).to_string());
                    }
                });
                assert!(!got.text.contains("tersec_") && !got.text.contains("call_1_0"), "{}", got.text);
                assert_eq!(
                    (looks_finished(&got.text), got.outcome().complete),
                    (is_whole, is_whole),
                    "{}",
                    got.text
                );
                assert_eq!(provider.bodies.len(), if is_whole { script.len() } else { round });
                assert!(is_whole || round == 1 || got.text.contains("\"error\""));
            }
        }
    }
}

#[test]
fn text_passes_at_once_and_a_held_call_is_covered_by_a_ping() {
    for agent in agents(eager()).filter(|agent| agent.streams && agent.format != Format::Gemini) {
        let mut provider = Provider::default();
        provider.expect(&[&["fetch"]]);
        let now = SystemTime::UNIX_EPOCH;
        let mut exchange = agent.exchanger.clone().ping_after(SILENCE).begin(agent.request(), now);
        // What the caller gets until the exchange has to wait.
        let delivered = |exchange: &mut Exchange, event| {
            exchange.handle(event);
            let mut text = String::new();
            loop {
                match exchange.poll(now).unwrap() {
                    Action::Data(data) => text.push_str(str::from_utf8(&data).unwrap()),
                    Action::Wait(until) => break assert!(until > Some(now)),
                    _ => {}
                }
            }
            text
        };
        exchange.compute();
        let Some(Action::Send(request)) = exchange.poll(now) else { panic!("nothing to send") };
        let answer = provider.answer(agent.format, true, request.body());
        delivered(&mut exchange, Event::Head(answer.head()));
        let mut time = now;
        let mut much_later = || {
            time += SILENCE * 2;
            Event::Time(time)
        };
        for event in answer.body.split_inclusive("\n\n") {
            let passed = delivered(&mut exchange, Event::Data(event.to_owned().into()));
            if event.contains("call_1_0") {
                let ping = delivered(&mut exchange, much_later());
                // An SDK takes any copy of the response for all that there is so far.
                assert!(passed.is_empty() && !ping.is_empty() && !ping.contains("response"));
                // After that the silence is the provider's.
                assert_eq!(delivered(&mut exchange, much_later()), "");
                break;
            }
            assert_eq!(passed, event);
            assert_eq!(delivered(&mut exchange, much_later()), "");
        }
    }
}

#[test]
fn a_block_that_is_taken_back_is_left_out_and_its_index_used_again() {
    let block = |index, block: Value, incomplete| {
        [
            json!({"type": "content_block_start", "index": index, "content_block": block}),
            json!({"type": "content_block_stop", "index": index, "incomplete": incomplete}),
        ]
    };
    let call = |id| json!({"type": "tool_use", "id": id, "name": "tersec_recall", "input": {"id": "f0.0"}});
    let first = [
        &[json!({"type": "message_start", "message": {"content": []}})][..],
        &block(0, call("cut"), true),
        &block(0, json!({"type": "text", "text": "cut"}), true),
        &block(0, json!({"type": "fallback"}), false),
        &block(1, call("whole"), false),
        &[json!({"type": "message_stop"})],
    ];
    let (got, provider) = ask(&mut streaming(Format::Anthropic), &[], |number, body| {
        *body = if number == 1 { sse(&first.concat()) } else { body.clone() };
    });
    assert_eq!(history(&provider.bodies[1])[1]["content"], json!([{"type": "fallback"}, call("whole")]));
    let starts = events(&got.text).into_iter().filter(|event| event["type"] == "content_block_start");
    assert!(starts.map(|event| event["index"].clone()).eq([0, 0, 1, 2].map(Value::from)));
}

#[test]
fn calls_are_taken_from_their_own_events_where_the_last_has_no_output_and_none_a_number() {
    let (got, provider) =
        ask(&mut streaming(Format::OpenAiResponses), &[&["recall"], &["fetch"]], |_, body| {
            let mut all = events(body);
            for event in all.iter_mut().map(|event| event.as_object_mut().unwrap()) {
                event.retain(|key, _| key != "sequence_number" && key != "output_index");
                event.get_mut("response").into_iter().for_each(|response| response["output"] = json!([]));
            }
            *body = sse(&all);
        });
    assert!(provider.last().contains("call_1_0") && got.text.contains("call_2_0"));
    assert!(!got.text.contains("f0.0") && !got.text.contains("sequence_number"));
}

#[test]
fn calls_that_share_a_chunk_with_text_and_an_index_with_each_other_are_told_apart() {
    let call = |id, name| json!({"index": 0, "id": id, "function": {"name": name, "arguments": "{}"}});
    let delta = json!({"role": "assistant", "content": "So.", "tool_calls": [call("a", "tersec_recall"), call("b", "fetch")]});
    let chunk = json!({"choices": [{"delta": delta, "finish_reason": "tool_calls"}]});
    let (got, _) =
        ask(&mut streaming(Format::OpenAiChat), &[], |_, body| *body = sse(std::slice::from_ref(&chunk)));
    let shown = events(&got.text);
    assert_eq!(
        shown[0]["choices"][0]["delta"],
        json!({"role": "assistant", "content": "So.", "tool_calls": [call("b", "fetch")]})
    );
    assert_eq!(shown[1]["choices"][0], json!({"delta": {}, "finish_reason": "tool_calls"}));
}

#[test]
fn the_providers_own_error_in_a_stream_is_the_only_one() {
    for mut agent in agents(eager()).filter(|agent| agent.streams) {
        let error = sse(&[json!({"error": {"message": "Overloaded"}})]);
        let (got, _) = ask(&mut agent, &[&["recall"]], |number, body| {
            *body = if number == 2 { error.clone() } else { body.clone() }
        });
        assert!(got.text.ends_with(&error) && !got.outcome().complete);
    }
}
