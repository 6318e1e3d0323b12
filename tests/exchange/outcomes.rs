//! What an exchange says of itself.

use serde_json::{Value, json};
use tersec::Format;
use tersec::exchange::Mode;

use crate::agent::{Agent, agents, eager, exchanger};
use crate::provider::{Answer, Provider, extends, input_tokens};

const FETCHES: &[&[&str]] = &[&["fetch"], &["fetch"], &["fetch"], &["fetch"]];

#[test]
fn the_plain_estimate_agrees_with_a_run_without_tersec_and_a_recall_is_a_loss() {
    for mut agent in agents(eager()) {
        let mut plain = Agent { exchanger: eager().shadow(true), ..agent.clone() };
        let [compiled, plain] =
            [&mut agent, &mut plain].map(|it| it.run(&mut Provider::default(), FETCHES).remove(3));
        let compiled = compiled.outcome();
        let plain = plain.outcome();
        assert!(compiled.billed.input < compiled.plain_tokens / 2 && compiled.recall_dollars == 0.0);
        assert!(compiled.plain_dollars <= plain.billed.dollars * 1.15);
        assert!(
            (f64::from(compiled.plain_tokens) / f64::from(plain.billed.input) - 1.0).abs() < 0.15,
            "{compiled:?} {plain:?}"
        );

        let mut agent = Agent::new(agent.format, eager());
        let recalled = agent.run(&mut Provider::default(), &[&["recall"], &[]]).remove(0);
        assert!(recalled.outcome().saved_dollars <= -recalled.outcome().recall_dollars);
        assert!(recalled.outcome().recall_dollars > 0.0 && recalled.outcome().to_string().contains("lost $"));
    }
}

#[test]
fn a_streams_own_place_for_usage_and_its_tier_reach_both_bills() {
    let outcome = |last: Value| {
        let mut agent = Agent { extra: json!({"stream": true}), ..Agent::new(Format::OpenAiChat, eager()) };
        let mut chunk =
            json!({"choices": [{"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}]});
        chunk.as_object_mut().unwrap().extend(last.as_object().unwrap().clone());
        let body = format!("data: {chunk}\n\ndata: [DONE]\n\n");
        let answer = |_: &_| Answer { status: 200, content_type: "text/event-stream", body: body.clone() };
        agent.send(agent.request(), answer).outcome().clone()
    };
    let usage = json!({"prompt_tokens": 200, "completion_tokens": 3000});
    let standard = outcome(json!({"usage": usage}));
    let flex = outcome(json!({"x_groq": {"usage": usage}, "service_tier": "flex"}));
    assert_eq!((flex.billed.output, flex.billed.estimated), (3000, false));
    assert!((flex.billed.dollars / standard.billed.dollars - 0.5).abs() < 1e-9, "{flex:?}");
    assert!((flex.plain_dollars / standard.plain_dollars - 0.5).abs() < 1e-9, "{flex:?}");
}

#[test]
fn shadow_and_holdout_send_the_callers_own_bytes() {
    for (exchanger, mode) in [(eager().shadow(true), Mode::Shadow), (eager().holdout(1.0), Mode::Holdout)] {
        for mut agent in agents(exchanger) {
            let mut provider = Provider::default();
            let opening = agent.run(&mut provider, FETCHES).remove(0);
            // A conversation stays on its side when the share changes.
            agent.exchanger = agent.exchanger.holdout(0.0);
            let own = agent.request();
            let got = agent.ask(&mut provider);
            assert_eq!(provider.last().as_bytes(), own.body());
            let outcome = got.outcome();
            assert_eq!((outcome.mode, &outcome.conversation), (mode, &opening.outcome().conversation));
            assert_eq!(u64::from(outcome.billed.input), input_tokens(&provider.bodies[4]));
            assert_eq!(outcome.saved_dollars.abs() > 1e-9, mode == Mode::Shadow);
        }
    }
}

#[test]
fn a_share_of_conversations_is_held_out() {
    let mut agent = Agent::new(Format::OpenAiChat, eager().holdout(0.25));
    let held =
        (0..400).filter(|_| agent.ask(&mut Provider::default()).outcome().mode == Mode::Holdout).count();
    assert!((50..150).contains(&held), "{held}");
}

#[test]
fn an_outcome_names_a_miss_and_holds_no_content() {
    let mut agent = Agent::new(Format::Anthropic, exchanger(""));
    let mut provider = Provider::default();
    agent.run(&mut provider, FETCHES);
    agent.system = "The secret is out.";
    let got = agent.step(&mut provider);
    assert_eq!(got.outcome().miss, Some(tersec::report::MissCause::Changed));
    assert!(!json!(got.outcome()).to_string().contains("secret"));
}

#[test]
fn whatever_is_left_alone_says_why() {
    let check = |format,
                 extra: Value,
                 change: fn(&mut http::Request<bytes::Bytes>),
                 cause: &str,
                 cure: &str| {
        let mut agent = Agent { extra, ..Agent::new(format, eager()) };
        let mut request = agent.request();
        change(&mut request);
        let got =
            agent.send(request, |_| Answer { status: 200, content_type: "text/plain", body: "Fine".into() });
        assert_eq!(got.outcome().notice.as_ref().map(|notice| notice.cause.to_string()), Some(cause.into()));
        assert!(got.warned(cure) && got.text == "Fine", "{:?}", got.exchange.warnings());
    };
    check(
        Format::Anthropic,
        json!({"thread": {"type": "create"}}),
        |_| {},
        "history_on_server",
        "thread=False",
    );
    check(
        Format::OpenAiResponses,
        json!({"conversation": "c"}),
        |_| {},
        "history_on_server",
        "whole history",
    );
    check(Format::Anthropic, json!({"tools": []}), |_| {}, "no_tools", "`document`");
    check(Format::OpenAiChat, json!({"n": 2}), |_| {}, "unsupported", "`n`");
    check(Format::OpenAiResponses, json!({"background": true}), |_| {}, "unsupported", "background");
    check(Format::Gemini, json!({}), |it| *it.body_mut() = "{".into(), "unreadable", "not JSON");
    check(
        Format::Gemini,
        json!({}),
        |it| *it.uri_mut() = "/v1beta/interactions".parse().unwrap(),
        "unknown_api",
        "use",
    );
    let sign = |it: &mut http::Request<_>| {
        drop(it.headers_mut().insert("authorization", "AWS4-HMAC".parse().unwrap()))
    };
    check(Format::Anthropic, json!({}), sign, "signed", "after compiling");
}

#[test]
fn a_stream_without_usage_has_an_estimate() {
    let mut agent = Agent { streams: true, ..Agent::new(Format::OpenAiChat, eager()) };
    let mut provider = Provider::default();
    let got = agent.ask_with(|request| {
        let answer = provider.answer(Format::OpenAiChat, true, request.body());
        Answer { body: answer.body.replace("usage", "other"), ..answer }
    });
    assert!(got.outcome().billed.estimated && got.outcome().billed.input > 0);
}

#[test]
fn a_bill_that_differs_from_the_prediction_is_no_saving() {
    let mut agent = Agent::new(Format::Anthropic, exchanger(""));
    let mut provider = Provider::default();
    agent.say(&crate::agent::page("task"));
    let got = agent.ask_with(|request| {
        let answer = provider.answer(Format::Anthropic, false, request.body());
        Answer {
            body: answer.body.replace("\"usage\": {", "\"usage\": {\"cache_creation_input_tokens\": 1,"),
            ..answer
        }
    });
    assert!(got.outcome().billed.written == 1 && got.outcome().saved_dollars <= 0.0, "{:?}", got.outcome());
}

#[test]
fn what_is_not_worth_a_warm_cache_is_rewritten_once_that_has_expired() {
    let is_rewritten = |pause| {
        let mut agent = Agent::new(Format::Anthropic, exchanger("horizon = 3"));
        let mut provider = Provider::default();
        // Without usage, the cache is taken to work as predicted.
        provider.expect(&[&["fetch"][..]; 13]);
        for turn in 0..13 {
            agent.seconds = if turn == 12 { pause } else { 0 };
            let got = agent.ask_with(|request| {
                let answer = provider.answer(Format::Anthropic, false, request.body());
                Answer { body: answer.body.replace("usage", "other"), ..answer }
            });
            agent.take(&got.text);
        }
        !crate::provider::extends(&provider.bodies[12], &provider.bodies[11])
    };
    assert!(is_rewritten(7200) && !is_rewritten(10));
}

#[test]
fn shadow_leaves_the_history_that_reasoning_is_bound_to_as_it_was_sent() {
    let mut agent = Agent { model: "claude-opus-5-5", ..Agent::new(Format::Anthropic, eager()) };
    let mut provider = Provider { binds: true, ..Provider::default() };
    assert!(agent.run(&mut provider, &[&["fetch"], &["recall"], &["fetch"]])[0].outcome().is_bound);
    agent.exchanger = agent.exchanger.shadow(true);
    assert!(agent.run(&mut provider, FETCHES).iter().all(|got| got.status == 200 && got.warned("is bound")));
    assert_eq!(provider.refusals, 0);
    assert!(provider.bodies.windows(2).all(|pair| extends(&pair[1], &pair[0])));

    // After a summary, nothing is bound any more.
    agent.history.clear();
    agent.say("All that has been read so far was about the weather.");
    for got in agent.run(&mut provider, FETCHES) {
        assert_eq!((got.outcome().mode, got.outcome().is_bound), (Mode::Shadow, false));
    }
}

#[test]
fn loading_a_deferred_tool_changes_nothing_that_was_sent() {
    let tool = |name, is_deferred| json!({"name": name, "input_schema": {}, "defer_loading": is_deferred});
    let last_request = |loaded: &[Value]| {
        let (mut agent, mut provider) = (Agent::new(Format::Anthropic, eager()), Provider::default());
        agent.extra = json!({"tools": [tool("fetch", false)]});
        agent.run(&mut provider, &[&["fetch"], &["fetch"], &["recall"], &["fetch"]]);
        agent.extra["tools"].as_array_mut().unwrap().splice(..0, loaded.iter().cloned());
        assert_ne!(agent.step(&mut provider).outcome().miss, Some(tersec::report::MissCause::Changed));
        provider.bodies.pop().unwrap()
    };
    let (without, with) = (last_request(&[]), last_request(&[tool("search", true)]));
    assert_eq!(with["messages"], without["messages"]);
    assert_eq!(with["tools"][0], tool("search", true));
}
