use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::{
    Api, Brief, Candidate, Check, Client, Gate, Pick, Prompt, Question, Record, Sidecar, Summary,
    UncheckedChoice, write_scorer,
};

const NOW: &str = "retry-after: 0";
const NO_HEADER: &str = "x-none: 0";
const TIMEOUT: Duration = Duration::from_millis(1500);

/// A loopback server that gives each reply once, and the bodies that it was sent. Status 0 never answers.
fn scripted(api: Api, replies: Vec<(u16, &'static str, String)>) -> (Client, Receiver<Value>) {
    let (server, (sender, seen)) = (Server::http("127.0.0.1:0").unwrap(), channel());
    let url = format!("http://{}/v1", server.server_addr());
    std::thread::spawn(move || {
        let mut unanswered = Vec::new();
        for ((status, header, body), mut request) in replies.into_iter().zip(server.incoming_requests()) {
            let _ = sender.send(serde_json::from_reader(request.as_reader()).unwrap());
            match status {
                0 => unanswered.push(request),
                _ => request
                    .respond(
                        Response::from_string(body)
                            .with_status_code(status)
                            .with_header(header.parse::<Header>().unwrap()),
                    )
                    .unwrap(),
            }
        }
    });
    // Cargo sets this variable for tests, so it stands in for a key.
    (Sidecar::new(api, &url, "small").key_variable("CARGO_PKG_NAME").timeout(TIMEOUT).client(), seen)
}

fn says(text: &str) -> (u16, &'static str, String) {
    (
        200,
        NO_HEADER,
        json!({"content": [{"text": text}], "choices": [{"message": {"content": text}}]}).to_string(),
    )
}

fn question(candidates: &[Candidate]) -> Question {
    Question {
        purpose: "tools",
        task: "task".into(),
        candidates: candidates.to_vec(),
        pick: Pick::One,
        fallback: "all tools".into(),
        standing: Some("a".into()),
    }
}

fn hello() -> Prompt<'static> {
    Prompt { system: "Be brief.", turns: vec!["Hello".into()], image: None }
}

#[test]
fn slow_overloaded_and_rate_limited_replies_are_retried() {
    for api in [Api::Anthropic, Api::OpenAi] {
        let (client, seen) =
            scripted(api, vec![(429, NOW, String::new()), (529, NOW, String::new()), says("Hi")]);
        assert_eq!((client.ask(&hello()).unwrap().as_str(), seen.try_iter().count()), ("Hi", 3));
    }
    assert_eq!(
        scripted(Api::OpenAi, vec![(0, NO_HEADER, String::new()), says("Hi")]).0.ask(&hello()).unwrap(),
        "Hi"
    );
}

#[test]
fn what_will_not_clear_is_not_retried_and_never_shows_the_key() {
    let cases = [
        (Api::Anthropic, (429, NO_HEADER, "spend cap".into()), "HTTP 429"),
        (Api::OpenAi, (429, NOW, "insufficient_quota".into()), "HTTP 429"),
        (Api::OpenAi, (500, "x-should-retry: false", String::new()), "HTTP 500"),
        (Api::OpenAi, (401, NO_HEADER, "bad key tersec-sidecar".into()), "HTTP 401: bad key ***"),
        (Api::OpenAi, (200, NO_HEADER, "{\"choices\": [".into()), "the reply is not JSON"),
    ];
    for (api, reply, expected) in cases {
        let (client, seen) = scripted(api, vec![reply, says("unreached")]);
        assert!(client.ask(&hello()).unwrap_err().to_string().starts_with(expected), "{expected}");
        assert_eq!(seen.try_iter().count(), 1);
    }
}

#[test]
fn a_wait_in_milliseconds_is_honoured() {
    let (client, _) = scripted(Api::Anthropic, vec![(429, "retry-after-ms: 80", String::new()), says("Hi")]);
    assert_eq!(client.ask(&hello()).unwrap(), "Hi");
}

#[test]
fn a_reply_that_is_cut_off_is_asked_for_again_with_more_room() {
    let cases = [
        (Api::Anthropic, "max_tokens", json!({"content": [{"thinking": "Hm"}], "stop_reason": "max_tokens"})),
        (
            Api::OpenAi,
            "max_completion_tokens",
            json!({"choices": [{"message": {"content": "H"}, "finish_reason": "length"}]}),
        ),
    ];
    for (api, limit, reply) in cases {
        let cut = (200, NO_HEADER, reply.to_string());
        let (client, seen) = scripted(api, vec![cut.clone(), says("Hi"), cut.clone(), cut]);
        assert_eq!(client.ask(&hello()).unwrap(), "Hi");
        assert!(seen.try_iter().map(|body| body[limit].as_u64()).is_sorted_by(|a, b| a < b));
        assert!(client.ask(&hello()).unwrap_err().to_string().contains("cut off"));
    }
}

#[test]
fn drafts_are_sent_back_a_bounded_number_of_times() {
    let (client, seen) = scripted(Api::Anthropic, vec![says("bad"); 4]);
    let written = write_scorer(&client, "Write.", &Brief::default(), |_, _| Err("line 1: no".into()));
    assert!(written.scorer.unwrap_err().to_string().ends_with("line 1: no"));
    assert_eq!(seen.try_iter().count(), 3);
}

#[test]
fn only_a_checked_choice_counts_as_the_models() {
    let candidates = |ids: &[&str]| {
        ids.iter()
            .map(|id| Candidate { id: id.to_string(), description: "private".into() })
            .collect::<Vec<_>>()
    };
    let (minute, both) = (Duration::from_secs(60), candidates(&["a", "b"]));
    let record = |reply, valid_for, current: &[Candidate]| {
        let (client, _) = scripted(Api::OpenAi, vec![reply]);
        let mut record = UncheckedChoice::ask(Some(&client), question(&both), valid_for).check(current);
        record.succeeded = Some(true);
        record
    };
    let records = [
        record(says(r#"{"answer": "b"}"#), minute, &both),
        record(says(r#"{"answer": "private"}"#), minute, &both),
        record(says(r#"{"answer": null}"#), minute, &both),
        record(says(r#"{"answer": "b"}"#), minute, &candidates(&["b"])),
        record(says(r#"{"answer": "b"}"#), Duration::ZERO, &both),
        record((404, NO_HEADER, String::new()), minute, &both),
        record(says(r#"{"answer": ["b"]}"#), minute, &both),
        UncheckedChoice::ask(None, question(&both), minute).check(&both),
    ];
    let checks = [
        Check::Passed,
        Check::UnknownId,
        Check::Abstained,
        Check::Stale,
        Check::Expired,
        Check::Failed,
        Check::Failed,
        Check::NeverAsked,
    ];
    assert_eq!(records.each_ref().map(|record| record.check), checks);
    assert!(records[0].chosen == ["b"] && records[1..].iter().all(|record| record.chosen.is_empty()));
    let summary = Summary::of(&records);
    assert_eq!(
        [
            summary.model_successes,
            summary.fallback_successes,
            summary.abstained,
            summary.refused,
            summary.never_asked
        ],
        [1, 6, 1, 5, 1]
    );

    let lines = records.each_ref().map(|record| json!(record).to_string()).join("\r\n");
    assert!(!lines.contains("private"));
    assert_eq!(Record::read_lines(&lines).unwrap(), records);
    assert!(
        Record::read_lines(&lines.replace("\"version\":1", "\"version\":2"))
            .unwrap_err()
            .to_string()
            .contains("version 2")
    );
}

#[test]
fn a_passive_verdict_is_reused_until_its_key_changes_or_a_review_is_due() {
    let mut gate = Gate::default();
    gate.remember("f1", "k".into(), 10.0);
    assert_eq!(gate.reuse("f1", "other"), None);
    assert_eq!((0..20).map_while(|_| gate.reuse("f1", "k")).count(), 8);
    gate.remember("f1", "k".into(), 10.0);
    gate.forget("f1");
    assert_eq!((gate.reuse("f1", "k"), gate.avoided), (None, 8));
}

#[test]
fn only_an_answer_that_changes_nothing_spares_the_next_question() {
    let candidates = ["a", "b"].map(|id| Candidate { id: id.into(), description: String::new() });
    for (answer, fresh) in [("null", 1), (r#""a""#, 1), (r#""b""#, 3), ("{", 3)] {
        let (client, seen) = scripted(Api::OpenAi, vec![says(&format!(r#"{{"answer": {answer}}}"#)); 3]);
        for _ in 0..3 {
            UncheckedChoice::ask(Some(&client), question(&candidates), TIMEOUT);
        }
        let gate = client.take_activity(&Default::default()).gate;
        assert_eq!((gate.fresh, gate.reused, seen.try_iter().count() as u32), (fresh, 3 - fresh, fresh));
    }
}

#[test]
fn a_request_waits_once_for_a_sidecar_that_stalls() {
    let (client, seen) = scripted(Api::OpenAi, vec![(0, NO_HEADER, String::new()), says("Hi")]);
    assert!(client.hurried().ask(&hello()).is_err());
    assert!(client.hurried().ask(&hello()).unwrap_err().to_string().contains("stalled"));
    assert!(seen.try_iter().count() <= 1 && client.take_activity(&Default::default()).warning.is_some());
}

#[test]
fn the_end_of_a_task_holds_for_the_choices_of_its_own_conversation_before_it() {
    let choice = |conversation: &str, check| {
        let mut record = Record::new("tools", Vec::new(), Default::default(), check);
        record.conversation = Some(conversation.into());
        record
    };
    let summary = Summary::of(&[
        choice("a", Check::Passed),
        choice("b", Check::Passed),
        choice("a", Check::Abstained),
        Record::task("a", true),
        choice("a", Check::Failed),
        Record::task("b", false),
    ]);
    let Summary { model_successes, model_failures, fallback_successes, fallback_failures, unknown, .. } =
        summary;
    assert_eq!(
        [model_successes, model_failures, fallback_successes, fallback_failures, unknown],
        [1, 1, 1, 0, 1]
    );
}
