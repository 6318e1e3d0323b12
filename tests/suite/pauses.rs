//! Pauses decide how long the cache lives, and when renewing it pays.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tersec::{Builder, Compiled, Conversation, Lifetime, Request, Target};

use crate::common::*;

const MINUTE: u64 = 60;

/// A coding agent that marks its prompt and the end of its history, and whose user speaks every fifth request.
struct Session {
    conversation: Conversation,
    messages: Vec<Value>,
    marker: Value,
    seconds: u64,
    renews: bool,
}

impl Session {
    fn new(builder: Builder) -> Self {
        Self {
            conversation: builder.build().unwrap().conversation(),
            messages: vec![json!({"role": "user", "content": [{"type": "text", "text": "Begin."}]})],
            marker: json!({"type": "ephemeral", "scope": "global"}),
            seconds: 0,
            renews: false,
        }
    }

    fn body(&self) -> Value {
        let mut messages = self.messages.clone();
        messages.last_mut().unwrap()["content"][0]["cache_control"] = self.marker.clone();
        json!({
            "model": "claude-opus-5-5",
            "max_tokens": 9,
            "tools": [{"name": "fetch", "input_schema": {"type": "object"}}],
            "system": [{"type": "text", "text": prose(0, 100), "cache_control": self.marker}],
            "messages": messages,
        })
    }

    fn grow(&mut self) {
        let id = format!("call_{}", self.messages.len());
        let mut said = json!({"type": "tool_use", "id": id, "name": "fetch", "input": {}});
        let mut given =
            json!({"type": "tool_result", "tool_use_id": id, "content": prose(self.messages.len(), 4)});
        if self.messages.len() % 10 == 9 {
            said = json!({"type": "text", "text": "Done."});
            given = json!({"type": "text", "text": "Go on."});
        }
        self.messages.push(json!({"role": "assistant", "content": [said]}));
        self.messages.push(json!({"role": "user", "content": [given]}));
    }

    fn send(&mut self, body: &Value) -> Compiled {
        let body = body.to_string();
        let request = Request::from(&body).at(time(self.seconds));
        self.conversation.compile(if self.renews { request.renewable() } else { request }).unwrap()
    }

    /// Makes so many requests, with `pause` seconds before each of the user's, and returns the last.
    fn run(&mut self, requests: usize, pause: u64) -> Compiled {
        let mut next = || {
            self.grow();
            self.seconds += if self.messages.len() % 10 == 1 { pause } else { 10 };
            self.send(&self.body())
        };
        (0..requests).map(|_| next()).last().unwrap()
    }
}

fn time(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

/// The markers of a request, and how many of them last an hour.
fn markers(compiled: &Compiled) -> [usize; 2] {
    ["cache_control", r#""ttl":"1h""#].map(|words| compiled.body().matches(words).count())
}

#[test]
fn the_callers_own_markers_last_an_hour_once_its_user_has_paused() {
    for target in [Target::COST, Target::QUALITY, Target::SPEED] {
        let mut session = Session::new(builder().target(target));
        assert_eq!(markers(&session.run(12, MINUTE))[1], 0);
        let paused = session.run(5, 20 * MINUTE);
        let [all, long] = markers(&paused);
        assert!(all == long && paused.body().matches(r#""scope":"global","ttl":"1h""#).count() == 2);

        let report = session.run(3, 20 * MINUTE).report().clone();
        assert!(report.sent.read > 2000 && report.plain.read == 0, "{target}: {report}");
    }
}

#[test]
fn a_whole_history_is_not_written_at_the_long_price_on_a_bet() {
    let mut session = Session::new(builder());
    session.run(14, 10);
    let cold = session.run(1, 20 * MINUTE);
    assert_eq!((cold.report().sent.read, markers(&cold)[1]), (0, 0));
    let [all, long] = markers(&session.run(1, 10));
    assert_eq!(all, long);
}

#[test]
fn a_conversation_whose_every_request_is_cold_gets_the_long_lifetime_all_the_same() {
    let mut session = Session::new(builder());
    let mut reads = Vec::new();
    for _ in 0..6 {
        session.grow();
        session.seconds += 20 * MINUTE;
        reads.push(session.send(&session.body()).report().sent.read);
    }
    assert!(reads[1] == 0 && reads[5] > 0, "{reads:?}");
}

#[test]
fn a_lifetime_that_was_asked_for_is_kept() {
    let none = builder().target(Target::NONE);
    for builder in [none, builder().lifetime(Lifetime::Short)] {
        assert_eq!(markers(&Session::new(builder).run(17, 20 * MINUTE))[1], 0);
    }
    let [all, long] = markers(&Session::new(builder().lifetime(Lifetime::Long)).run(1, 0));
    assert_eq!(all, long);
}

#[test]
fn a_marker_at_the_top_level_follows_and_one_that_is_out_of_reach_stops_the_change() {
    let mut session = Session::new(builder());
    session.run(17, 20 * MINUTE);
    session.grow();
    let mut body = session.body();
    let last = body["messages"].as_array_mut().unwrap().last_mut().unwrap();
    let marker = last["content"][0].as_object_mut().unwrap().shift_remove("cache_control").unwrap();
    body["cache_control"] = marker.clone();
    assert_eq!(parsed(session.send(&body).body())["cache_control"]["ttl"], "1h");

    session.grow();
    let mut body = session.body();
    let unknown = json!({"type": "novel", "parts": [{"cache_control": marker}]});
    body["messages"].as_array_mut().unwrap().last_mut().unwrap()["content"]
        .as_array_mut()
        .unwrap()
        .push(unknown);
    assert_eq!(markers(&session.send(&body))[1], 0);
}

#[test]
fn twelve_hours_are_not_bought_for_one_long_pause() {
    let mut conversation = for_format(FORMATS[2]).build().unwrap().conversation();
    let mut agent = Agent::new();
    for turn in 0..40 {
        let body = agent.fetch(20).body(FORMATS[2]);
        let seconds = 10 * turn + if turn < 10 { 0 } else { 70 * MINUTE };
        let compiled = conversation.compile(Request::from(&body).at(time(seconds)).renewable()).unwrap();
        assert!(!compiled.body().contains("12h"), "{turn}");
    }
}

#[test]
fn renewals_come_within_the_lifetime_and_stop_before_they_cost_a_write() {
    assert_eq!(Session::new(builder()).run(3, 0).renewals(), None);
    let mut session = Session { renews: true, ..Session::new(builder()) };
    let renewals = session.run(12, MINUTE).renewals().unwrap();
    assert!(renewals.every.as_secs() > 4 * MINUTE && renewals.every < renewals.lifetime);
    let break_even = ((1.25 - 0.05) / 0.05) as u32;
    assert!([renewals.after_calls, renewals.after_answer].iter().all(|most| (1..=break_even).contains(most)));

    for (key, value) in [("thinking", json!({"type": "enabled"})), ("tool_choice", json!({"type": "any"}))] {
        let mut body = session.body();
        body[key] = value;
        assert_eq!(session.send(&body).renewals(), None, "the provider refuses to renew with {key}");
    }
}

#[test]
fn a_question_asked_once_is_not_renewed() {
    let mut session = Session { renews: true, ..Session::new(builder()) };
    let mut body = session.body();
    body.as_object_mut().unwrap().shift_remove("tools");
    assert_eq!(session.send(&body).renewals().unwrap().after_answer, 0);
}

#[test]
fn a_renewed_cache_is_read_and_its_renewals_are_paid_for() {
    let mut session = Session::new(builder());
    let before = session.run(3, 0).report().clone();
    session.grow();
    let body = session.body().to_string();
    let request = Request::from(&body).at(time(15 * MINUTE)).renewed(3, time(13 * MINUTE));
    let report = session.conversation.compile(request).unwrap().report().clone();
    assert!(report.sent.read == before.sent.tokens && report.plain.read == 0);
    let renewing = report.conversation_dollars - before.conversation_dollars - report.sent.dollars;
    assert!((renewing - 3.0 * 0.05 * 4e-6 * f64::from(before.sent.tokens)).abs() < 1e-9);
}
