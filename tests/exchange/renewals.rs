//! A cache is kept alive through a pause, with an API key only, and only while that is safe and pays.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::StatusCode;
use serde_json::{Value, json};
use tersec::Format::{Anthropic, OpenAiResponses};
use tersec::exchange::{Exchanger, Mode, Renewal};
use tersec::store::MemoryStore;

use crate::agent::{Agent, Got, exchanger};
use crate::provider::{Answer, Provider};

const PURE_READ: &str =
    r#"{"usage": {"input_tokens": 2, "cache_read_input_tokens": 9000, "output_tokens": 0}}"#;

fn renewing() -> Exchanger {
    exchanger("").renewals(true)
}

fn with_key(exchanger: Exchanger) -> Agent {
    Agent { key: "Bearer sk-ant-api03-test", streams: true, ..Agent::new(Anthropic, exchanger) }
}

fn provider() -> Provider {
    Provider { cache: Some(Default::default()), ..Provider::default() }
}

/// The last of a few exchanges, after which the agent waits for a tool.
fn work(agent: &mut Agent, provider: &mut Provider) -> Got {
    agent.run(provider, &[&["fetch"], &["fetch"], &["fetch"]]).pop().unwrap()
}

fn renewal(agent: &mut Agent) -> Option<Renewal> {
    work(agent, &mut provider()).exchange.renewal()
}

/// The body of the renewal that is due.
fn begin(renewal: &mut Renewal) -> Option<Value> {
    let request = renewal.begin(renewal.due()?)?;
    Some(serde_json::from_slice(request.body()).unwrap())
}

#[test]
fn a_renewal_is_the_last_request_again_for_no_output() {
    let openai = Agent::new(OpenAiResponses, renewing());
    let openai = Agent { key: "Bearer sk-proj-test", model: "gpt-6-sol", streams: true, ..openai };
    let cases = [
        (with_key(renewing()), "max_tokens", json!(0)),
        (openai, "prompt_cache_options", json!({"prewarm": true})),
    ];
    for (mut agent, key, value) in cases {
        let mut provider = provider();
        work(&mut agent, &mut provider);
        provider.expect(&[&["fetch"]]);
        let format = agent.format;
        let got = agent.ask_with(|request| {
            let answer = provider.answer(format, true, request.body());
            let cached = r#""input_tokens_details":{"cached_tokens":2000},"total_tokens""#;
            Answer { body: answer.body.replace(r#""total_tokens""#, cached), ..answer }
        });
        let mut renewal = got.exchange.renewal().unwrap();
        let mut expected = provider.bodies.pop().unwrap();
        expected.as_object_mut().unwrap().shift_remove("stream");
        expected[key] = value;
        if format == OpenAiResponses {
            expected["max_output_tokens"] = json!(16);
        }
        assert_eq!(begin(&mut renewal), Some(expected));
    }
}

#[test]
fn none_is_sent_unasked_or_for_a_login_a_gateway_a_subagent_a_shadow_or_a_hold_out() {
    for exchanger in [exchanger(""), renewing().shadow(true), renewing().holdout(1.0)] {
        assert!(renewal(&mut with_key(exchanger)).is_none());
    }
    assert!(renewal(&mut with_key(exchanger("target = 'none'").renewals(true))).is_none());
    for key in ["Bearer sk-ant-oat01-test", "Bearer some-gateways-key", ""] {
        assert!(renewal(&mut Agent { key, ..with_key(renewing()) }).is_none(), "{key}");
    }

    let mut agent = with_key(renewing());
    let mut provider = provider();
    work(&mut agent, &mut provider);
    for is_subagent in [false, true] {
        let mut request = agent.request();
        if is_subagent {
            request.headers_mut().insert("x-claude-code-agent-id", "helper".parse().unwrap());
        }
        let answered = agent.send(request, |request| provider.answer(Anthropic, true, request.body()));
        assert_eq!(answered.exchange.renewal().is_none(), is_subagent);
    }
}

#[test]
fn each_counts_as_a_loss_and_they_end_by_themselves() {
    let mut renewal = renewal(&mut with_key(renewing())).unwrap();
    let mut sent = 0;
    while begin(&mut renewal).is_some() {
        let (outcome, warning) = renewal.end(StatusCode::OK, PURE_READ);
        assert_eq!((outcome.mode, outcome.billed.read, warning), (Mode::Renewal, 9000, None));
        assert!(outcome.billed.dollars > 0.0 && outcome.saved_dollars == -outcome.billed.dollars);
        sent += 1;
    }
    assert!((2..=12).contains(&sent), "a write costs 12 reads: {sent}");
}

#[test]
fn anything_but_a_pure_read_ends_them() {
    let wrote =
        PURE_READ.replace("\"input_tokens\": 2", "\"input_tokens\": 2, \"cache_creation_input_tokens\": 50");
    let spoke = PURE_READ.replace("\"output_tokens\": 0", "\"output_tokens\": 7");
    for (status, body, is_for_good) in [
        (200, &*wrote, false),
        (529, "{}", false),
        (200, &spoke, true),
        (400, "max_tokens: too low", true),
        (400, "{}", false),
    ] {
        let mut agent = with_key(renewing());
        let mut first = renewal(&mut agent).unwrap();
        begin(&mut first).unwrap();
        let (_, warning) = first.end(StatusCode::from_u16(status).unwrap(), body);
        assert_eq!(first.due(), None, "{status} {body}");
        assert_eq!(renewal(&mut agent).is_none(), is_for_good, "{status} {body}");
        assert_eq!(warning.is_some(), is_for_good || status == 400, "{status} {body}");
    }
}

#[test]
fn one_that_gets_no_answer_is_counted_as_a_read() {
    let mut renewal = renewal(&mut with_key(renewing())).unwrap();
    begin(&mut renewal).unwrap();
    let outcome = renewal.end_unanswered();
    assert!(outcome.billed.estimated && outcome.saved_dollars < 0.0 && renewal.due().is_none());
}

#[test]
fn a_cache_that_has_expired_is_not_written_again() {
    let mut renewal = renewal(&mut with_key(renewing())).unwrap();
    assert!(renewal.begin(SystemTime::UNIX_EPOCH + Duration::from_secs(301)).is_none());
}

#[test]
fn a_newer_request_on_any_worker_ends_them_and_finds_the_cache_warm() {
    let store = Arc::new(MemoryStore::default());
    let mut agent = with_key(renewing().store(Arc::clone(&store)));
    let mut provider = provider();
    let mut renewal = work(&mut agent, &mut provider).exchange.renewal().unwrap();
    begin(&mut renewal).unwrap();
    renewal.end(StatusCode::OK, PURE_READ);

    agent.exchanger = renewing().store(store);
    agent.seconds = 500;
    let got = agent.step(&mut provider);
    assert!(got.exchange.compiled()[0].report().sent.read > 2000);
    assert_eq!(begin(&mut renewal), None);
}

#[test]
fn the_callers_own_keep_alive_is_sent_as_the_request_that_it_repeats() {
    let mut agent = with_key(exchanger("horizon = 5"));
    let mut provider = provider();
    work(&mut agent, &mut provider);
    work(&mut agent, &mut provider);
    let mut keep_alive = agent.clone();
    agent.run(&mut provider, &[&["fetch"]]);
    let last = provider.last();
    for seconds in [240, 480, 720] {
        keep_alive.seconds = seconds;
        let got = keep_alive.ask(&mut provider);
        assert!(
            provider.last() == last && got.exchange.compiled()[0].report().sent.written == 0,
            "{seconds}"
        );
    }
    agent.seconds = 900;
    assert!(agent.step(&mut provider).exchange.compiled()[0].report().sent.read > 2000);
}
