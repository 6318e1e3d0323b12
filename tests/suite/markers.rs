//! Markers earn their price, and the report shows the request as it was given.

use serde_json::json;
use tersec::{Format, Markers, Piece};

use crate::common::*;

const MARKED: [(Format, &str); 3] =
    [FORMATS[0], FORMATS[2], (Format::OpenAiChat, "anthropic/claude-sonnet-5")];

fn markers(body: &str) -> usize {
    body.matches("cache_control").count() + body.matches("prompt_cache_breakpoint").count()
}

#[test]
fn a_last_request_pays_for_no_write() {
    for format in MARKED {
        let body = Agent::new().push(Piece::user(prose(0, 300))).body(format);
        let [once, going_on] = [1, 5]
            .map(|horizon| for_format(format).horizon(horizon).build().unwrap().compile(&body).unwrap());
        assert!(
            once.report().sent.written == 0
                && markers(once.body()) == 0
                && going_on.report().sent.written > 3000,
            "{format:?}"
        );
    }
}

#[test]
fn a_conversation_that_goes_on_after_its_last_request_is_cached_again() {
    let mut conversation = builder().horizon(1).build().unwrap().conversation();
    let written = [1, 2].map(|turns| {
        conversation.compile(&Agent::fetches(turns, 200).body(FORMATS[0])).unwrap().report().sent.written
    });
    assert!(written[0] == 0 && written[1] > 2000);
}

#[test]
fn the_report_shows_what_the_request_would_cost_as_given() {
    let report = builder()
        .build()
        .unwrap()
        .compile(&Agent::fetches(3, 200).body(FORMATS[0]))
        .unwrap()
        .report()
        .clone();
    assert!(
        report.given.read + report.given.written == 0
            && report.given.tokens == report.plain.tokens
            && report.plain.read > 0
    );
    assert!(
        report.conversation_given_dollars > report.conversation_plain_dollars
            && report.to_string().contains("as given")
    );
}

#[test]
fn a_sliding_window_stops_paying_for_writes_and_is_told_so() {
    let mut conversation = builder().build().unwrap().conversation();
    let mut compile = |first: usize, last: usize| {
        let turns = (first..last).flat_map(|at| [("user", prose(at, 60)), ("assistant", "Noted.".into())]);
        let mut messages: Vec<_> = turns.map(|(role, text)| json!({"role": role, "content": text})).collect();
        messages.pop();
        let body = json!({"model": "claude-sonnet-5", "max_tokens": 9, "system": prose(99, 200), "messages": messages});
        conversation.compile(&body.to_string()).unwrap()
    };
    let sliding = (0..5).map(|first| compile(first, first + 4)).collect::<Vec<_>>().pop().unwrap();
    let report = sliding.report();
    assert!(
        report.sent.written == 0 && report.sent.read > 2000 && report.sent.dollars < report.given.dollars
    );
    assert!(sliding.warnings()[0].contains("sliding window") && compile(4, 9).report().sent.written > 0);
}

#[test]
fn markers_can_be_switched_off() {
    for format in MARKED {
        let body =
            Agent::fetches(6, 200).body(format).replace("Be exact.", &prose(0, 200).replace('\n', " "));
        let count = |setting| {
            markers(for_format(format).markers(setting).build().unwrap().compile(&body).unwrap().body())
        };
        assert!(count(Markers::On) > 0 && count(Markers::Off) == 0, "{format:?}");
    }
}

#[test]
fn a_result_that_is_about_to_be_hidden_has_a_marker_ahead_of_it_and_the_callers_on_it() {
    let compiler = builder().rules("shorten(tool='fetch', after=1)").horizon(50).build().unwrap();
    let mut conversation = compiler.conversation();
    let mut agent = Agent::new();
    agent.push(Piece::user(prose(0, 200)));
    let mut read = Vec::new();
    for _ in 0..3 {
        let mut body = parsed(&agent.fetch(200).body(FORMATS[0]));
        let last = body["messages"].as_array_mut().unwrap().last_mut().unwrap();
        last["content"][0]["cache_control"] = json!({"type": "ephemeral"});
        read.push(conversation.compile(&body.to_string()).unwrap().report().sent.read);
    }
    assert!(read[1] > 2000 && read[2] > read[1], "{read:?}");
}
