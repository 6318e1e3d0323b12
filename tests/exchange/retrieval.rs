//! Callers that retrieve passages, or otherwise change their history: only what recurs is written to the cache.

use serde_json::{Value, json};
use tersec::Format::Anthropic;
use tersec::exchange::Exchanger;
use tersec::report::MissCause;

use crate::agent::{Agent, Got, exchanger, page};
use crate::provider::{Answer, Provider, history};

/// Sends a request without tools, and returns the indexes of the messages that went out with a marker.
fn ask(exchanger: &Exchanger, system: &[&str], messages: &[Value]) -> (Vec<usize>, Got) {
    let system: Vec<_> = system.iter().map(|text| json!({"type": "text", "text": page(text)})).collect();
    let extra = json!({"tools": [], "system": system, "messages": messages});
    let mut provider = Provider { greeting: Some("Noted."), ..Provider::default() };
    let got = Agent { extra, ..Agent::new(Anthropic, exchanger.clone()) }.ask(&mut provider);
    let sent = history(&provider.bodies[0]);
    ((0..sent.len()).filter(|&index| sent[index].to_string().contains("cache_control")).collect(), got)
}

fn user(text: String) -> Value {
    json!({"role": "user", "content": text})
}

/// The questions and answers of `turns`, and then `last`.
fn chat(name: &str, turns: std::ops::Range<usize>, last: String) -> Vec<Value> {
    let answer = |turn| json!({"role": "assistant", "content": format!("Answer {turn} for {name}.")});
    let turns = turns.flat_map(|turn| [user(question(name, turn)), answer(turn)]);
    turns.chain([user(last)]).collect()
}

fn question(name: &str, turn: usize) -> String {
    format!("Question {turn} of {name}?")
}

#[test]
fn passages_in_the_last_message_are_not_written_but_the_history_ahead_of_them_is() {
    let exchanger = exchanger("");
    for turn in 0..6 {
        for name in ["Ada", "Ben", "Cy"] {
            let last = page(&format!("{name}{turn}")) + &question(name, turn);
            let (marked, got) = ask(&exchanger, &["policy"], &chat(name, 0..turn, last));
            if turn >= 3 {
                assert_eq!(marked.last(), Some(&(2 * turn - 1)), "{name} at {turn}");
                assert!(!got.warned("each request"));
            }
        }
    }
}

#[test]
fn passages_in_the_system_prompt_are_not_written_and_no_saving_is_claimed() {
    let exchanger = exchanger("");
    for turn in 0..4 {
        let messages = chat("Ada", 0..turn, question("Ada", turn));
        let (marked, got) = ask(&exchanger, &["policy", &format!("found{turn}")], &messages);
        if turn >= 1 {
            assert!(marked.is_empty() && got.warned("changes the system prompt"), "{turn}");
            assert_eq!(got.outcome().saved_dollars, 0.0);
        }
    }
}

#[test]
fn a_history_of_the_last_steps_is_not_written_once_it_slides() {
    let exchanger = exchanger("");
    let step = |turn: usize| {
        ask(&exchanger, &["policy"], &chat("Ada", turn.saturating_sub(3)..turn, question("Ada", turn)))
    };
    let steps: Vec<_> = (0..7).map(step).collect();
    assert_eq!(steps[3].0.last(), Some(&6));
    assert!(steps[5..].iter().all(|(marked, got)| marked.is_empty() && got.warned("sliding window")));
}

#[test]
fn single_questions_are_written_only_as_far_as_they_are_alike() {
    let exchanger = exchanger("");
    let marked = |turn| ask(&exchanger, &["policy"], &[user(page("manual")), user(question("Ada", turn))]).0;
    assert_eq!((0..4).map(marked).collect::<Vec<_>>(), [[1], [1], [0], [0]]);
}

#[test]
fn a_new_chat_is_written_whole_where_its_siblings_went_on() {
    let exchanger = exchanger("");
    for name in ["Ada", "Ben", "Cy", "Di"] {
        for turn in 0..2 {
            let (marked, _) = ask(&exchanger, &["policy"], &chat(name, 0..turn, question(name, turn)));
            assert_eq!(marked.last(), Some(&(2 * turn)), "{name}");
        }
    }
}

#[test]
fn tools_in_another_order_are_named_as_the_cause_of_a_miss() {
    let mut agent = Agent::new(Anthropic, exchanger(""));
    let mut provider = Provider::default();
    let tool = |name| json!({"name": name, "description": page(name), "input_schema": {"type": "object"}});
    agent.extra = json!({"tools": [tool("fetch"), tool("read"), tool("write")]});
    agent.run(&mut provider, &[&["fetch"]]);
    agent.extra = json!({"tools": [tool("fetch"), tool("write"), tool("read")]});
    let got = agent.step(&mut provider);
    assert!(got.warned("another order") && got.outcome().miss == Some(MissCause::ToolOrder));
}

#[test]
fn a_marked_prompt_that_counts_unlike_the_passages_after_it_shows_no_saving() {
    let policy = json!({"type": "text", "text": page("policy"), "cache_control": {"type": "ephemeral"}});
    let extra = json!({"tools": [], "system": [policy, {"type": "text", "text": page("found")}]});
    let mut agent = Agent { extra, ..Agent::new(Anthropic, exchanger("markers = 'off'")) };
    let usage = json!({"input_tokens": 1500, "cache_creation_input_tokens": 6000, "output_tokens": 1});
    let reply = json!({"role": "assistant", "content": [{"type": "text", "text": "Yes."}], "usage": usage});
    let got =
        agent.ask_with(|_| Answer { status: 200, content_type: "application/json", body: reply.to_string() });
    assert!(
        got.outcome().billed.dollars > 0.0 && got.outcome().saved_dollars.abs() < 1e-9,
        "{}",
        got.outcome()
    );
}
