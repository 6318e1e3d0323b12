//! Recalls are answered out of the caller's sight.

use serde_json::json;
use tersec::Format;
use tersec::exchange::{Mode, Usage};

use crate::agent::{Agent, agents, eager, exchanger, page};
use crate::provider::{OUTPUT, Provider, extends, input_tokens};

#[test]
fn recalls_are_answered_unseen_and_put_back() {
    for mut agent in agents(eager()) {
        let mut provider = Provider::default();
        let got =
            agent.run(&mut provider, &[&["fetch"], &["fetch"], &["recall"], &[], &["recall", "fetch"], &[]]);
        let holds_page = |index: usize| provider.bodies[index].to_string().contains(&page("call_1_0"));
        assert!(!holds_page(2) && holds_page(3));
        assert!(["call_3_0", "call_5_0"].iter().all(|id| provider.last().contains(id)));
        assert!(got.iter().all(|got| !got.text.contains("tersec") && got.exchange.warnings().is_empty()));
        assert!(got[3].text.contains("call_5_1"));
        assert!(got.iter().map(|got| got.outcome().recalls).eq([0, 0, 1, 1, 0]));
    }
}

#[test]
fn a_hidden_round_is_the_same_plain_and_streamed() {
    let rounds: Vec<_> = agents(eager())
        .map(|mut agent| {
            let mut provider = Provider::default();
            agent.run(&mut provider, &[&["recall", "recall"], &[]]);
            assert!(provider.last().contains("\"sig"));
            crate::provider::history(&provider.bodies[1]).to_vec()
        })
        .collect();
    rounds.chunks(2).for_each(|pair| assert_eq!(pair[0], pair[1]));
}

#[test]
fn bound_reasoning_stays_valid_across_hidden_rounds() {
    for streams in [false, true] {
        let mut agent =
            Agent { streams, model: "claude-opus-5-5", ..Agent::new(Format::Anthropic, exchanger("")) };
        let mut provider = Provider { binds: true, ..Provider::default() };
        agent.run(&mut provider, &[&["fetch"], &["recall"], &["fetch", "recall"], &["fetch"], &[]]);
        assert!(provider.refusals == 0 && provider.bodies.windows(2).all(|pair| extends(&pair[1], &pair[0])));
    }
}

#[test]
fn a_call_that_copies_a_note_is_not_the_callers() {
    for mut agent in agents(eager()) {
        let mut provider = Provider::default();
        let got = agent.run(&mut provider, &[&["copy"], &["fetch"]]).remove(0);
        assert!(!got.text.contains("call_1_0") && provider.last().contains("call_1_0"));
        assert_eq!((got.outcome().rounds, got.outcome().recalls), (2, 0));
    }
}

#[test]
fn usage_is_the_sum_or_has_the_last_input() {
    for usage in [Usage::Sum, Usage::LastRound] {
        for mut agent in agents(eager().usage(usage)) {
            let mut provider = Provider::default();
            let got = agent.run(&mut provider, &[&["recall"], &[]]).remove(0);
            let [first, last] = [0, 1].map(|round| input_tokens(&provider.bodies[round]));
            let input = if usage == Usage::Sum { first + last } else { last };
            assert_eq!(got.count(["input_tokens", "prompt_tokens", "promptTokenCount"]), input);
            assert_eq!(got.count(["output_tokens", "completion_tokens", "candidatesTokenCount"]), 2 * OUTPUT);
            if agent.format != Format::Anthropic {
                assert_eq!(got.count(["total_tokens", "totalTokenCount", ""]), input + 2 * OUTPUT);
            }
            let billed = got.outcome().billed;
            assert_eq!([billed.input, billed.output].map(u64::from), [first + last, 2 * OUTPUT]);
        }
    }
}

#[test]
fn the_recall_after_the_last_is_refused_and_other_tools_stay_callable() {
    for mut agent in agents(eager().max_recalls(1)) {
        let mut provider = Provider::default();
        let got = agent.run(&mut provider, &[&["recall"], &["recall"], &["fetch"]]).remove(0);
        assert_eq!(provider.last().matches("No more recalls").count(), 1);
        assert!(got.text.contains("call_3_0") && got.outcome().recalls == 1);
    }
}

#[test]
fn a_model_that_recalls_after_the_refusal_gives_an_error() {
    for mut agent in agents(eager().max_recalls(1)) {
        let mut provider = Provider::default();
        provider.expect(&[&["recall"], &["recall"], &["recall"]]);
        let got = agent.ask(&mut provider);
        assert_eq!(got.status, if agent.streams { 200 } else { 422 });
        assert!(got.text.contains("cut short") && !got.outcome().complete);
        assert!(!crate::streams::looks_finished(&got.text), "{}", got.text);
    }
}

#[test]
fn an_error_in_a_later_round_reaches_the_caller() {
    for mut agent in agents(eager()) {
        let mut provider = Provider::default();
        provider.expect(&[&["recall"], &["529"]]);
        let got = agent.ask(&mut provider);
        assert_eq!((got.status, got.outcome().status), (if agent.streams { 200 } else { 529 }, Some(529)));
        assert!(got.text.contains("Overloaded") && !crate::streams::looks_finished(&got.text));
    }
}

#[test]
fn a_failed_compile_sends_the_prefix_as_last_sent_and_still_answers_recalls() {
    let mut agent = Agent::new(Format::OpenAiChat, eager());
    let mut provider = Provider::default();
    agent.run(&mut provider, &[&["fetch"], &["fetch"], &["fetch"]]);
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
    agent.history.push(json!({"role": "user", "content": [image]}));
    let got = agent.run(&mut provider, &[&["recall"], &[]]).remove(0);
    assert!(provider.bodies[2..].windows(2).all(|pair| extends(&pair[1], &pair[0])));
    assert!(provider.last().contains(&page("call_1_0")) && provider.last().contains("AAAA"));
    assert!(got.outcome().mode == Mode::Fallback && got.warned("corrupt image"));
}

#[test]
fn a_joined_stream_can_be_continued_by_its_id() {
    let mut agent =
        Agent { streams: true, ..Agent::new(Format::OpenAiResponses, exchanger("recall = 'on'")) };
    let mut provider = Provider::default();
    agent.extra = json!({"store": true});
    assert!(!agent.run(&mut provider, &[&["recall"], &[]])[0].text.contains("\"reply_2"));
    agent.extra = json!({"previous_response_id": "reply_1", "input": [{"role": "user", "content": "More."}]});
    agent.ask(&mut provider);
    assert_eq!(provider.bodies[2]["previous_response_id"], "reply_2");
}
