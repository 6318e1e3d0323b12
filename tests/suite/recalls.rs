//! What the recall tool answers, and turns on which it cannot be called.

use serde_json::{Value, json};
use tersec::{Conversation, Format, Target};

use crate::common::*;

/// A conversation whose early results are hidden, and the ids in its notes.
fn hiding(agent: &mut Agent) -> (Conversation, Vec<String>) {
    (0..25).for_each(|_| _ = agent.fetch(40));
    let mut conversation = builder().target(Target::SPEED).horizon(200).build().unwrap().conversation();
    let prompt = conversation.compile(&agent.body(FORMATS[0])).unwrap().prompt();
    let ids =
        prompt.lines().filter(|line| line.contains("recall f")).map(|line| id_in(line).to_owned()).collect();
    (conversation, ids)
}

fn ask(conversation: &Conversation, arguments: Value) -> String {
    conversation.recall(&recall_call(Format::Anthropic, &arguments)).unwrap().text().to_owned()
}

#[test]
fn several_ids_are_answered_in_one_call() {
    let (conversation, ids) = hiding(&mut Agent::new());
    for id in [json!(format!("{}, f1.000001 {}", ids[0], ids[1])), json!([ids[0], "f1.000001", ids[1]])] {
        let text = ask(&conversation, json!({"id": id}));
        assert!(
            text.contains(&prose(0, 40))
                && text.contains(&prose(1, 40))
                && text.contains("=== f1.000001\nNo hidden")
        );
    }
}

#[test]
fn find_returns_the_matching_lines_of_what_is_hidden_with_their_neighbours() {
    let mut agent = Agent::new();
    agent.call(
        "fetch",
        json!({"of": "fares"}),
        prose(60, 20) + "one\ntwo\nflight HAT170 costs 240\nthree\nfour\n" + &prose(61, 20),
    );
    let (conversation, ids) = hiding(&mut agent);
    let expected = "(fetch fares) its result\nline 21: one\nline 22: two\nline 23: flight HAT170 costs 240\nline 24: three\nline 25: four\n";
    assert_eq!(ask(&conversation, json!({"find": "hat170"})), format!("=== {} {expected}", ids[0]));
    assert_eq!(ask(&conversation, json!({"id": ids[0], "lines": "23"})), "flight HAT170 costs 240");
    assert_eq!(ask(&conversation, json!({"id": ids[1], "find": "HAT170"})), "No hidden text holds that.");
    assert!(ask(&conversation, json!({"find": "the"})).len() < 13_000);
}

#[test]
fn the_lines_of_an_edit_come_from_each_of_its_strings_by_name() {
    let text = |word: &str| (1..40).map(|line| format!("{word} line {line}\n")).collect::<String>();
    let mut agent = Agent::new();
    agent.call("edit", json!({"path": "a", "old_string": text("old"), "new_string": text("the new")}), "ok");
    let (conversation, ids) = hiding(&mut agent);
    assert_eq!(
        ask(&conversation, json!({"id": ids[0], "lines": "2"})),
        "--- old_string\nold line 2\n--- new_string\nthe new line 2"
    );
}

#[test]
fn a_call_that_copies_a_note_is_answered_with_an_error_and_never_run() {
    let (conversation, ids) = hiding(&mut Agent::new());
    let input = json!({"content": format!("[tersec: 40 lines hidden but intact, recall {}]", ids[0])});
    assert!(conversation.intercepts("write", &input.to_string()) && !conversation.intercepts("write", "{}"));
    let call = json!({"type": "tool_use", "id": "w", "name": "write", "input": input});
    assert!(conversation.recall(&call.to_string()).unwrap().text().contains("This call was not run"));
}

#[test]
fn a_recalled_text_is_hidden_again_once_it_is_done_with() {
    let mut agent = Agent::new();
    agent.call("tersec_recall", json!({"id": "f9.000001"}), prose(90, 200));
    let shows = |agent: &Agent| {
        builder()
            .target(Target::SPEED)
            .horizon(200)
            .build()
            .unwrap()
            .compile(&agent.body(FORMATS[1]))
            .unwrap()
            .prompt()
            .contains(&prose(90, 200))
    };
    assert!(shows(agent.fetch(9).fetch(9).fetch(9)));
    (0..30).for_each(|_| _ = agent.fetch(9));
    assert!(!shows(&agent));
}

#[test]
fn a_turn_that_cannot_recall_gets_back_what_is_likely_needed_and_a_warning_of_the_rest() {
    for format in [FORMATS[0], FORMATS[1]] {
        let (mut agent, mut conversation) =
            (Agent::fetches(120, 40), builder().target(Target::SPEED).build().unwrap().conversation());
        let hidden = |compiled: &tersec::Compiled| {
            compiled.report().fragments.iter().filter(|it| it.lossy && it.kind == "result").count()
        };
        let before = conversation.compile(&agent.body(format)).unwrap();
        let mut last = parsed(&agent.fetch(1).body(format));
        last["tool_choice"] =
            if format.0 == Format::Anthropic { json!({"type": "none"}) } else { json!("none") };
        let after = conversation.compile(&last.to_string()).unwrap();
        assert!((1..hidden(&before)).contains(&hidden(&after)), "{} {}", hidden(&before), hidden(&after));
        assert!(before.warnings().is_empty() && after.warnings()[0].contains("cannot call the recall tool"));
    }
}

#[test]
fn an_answer_keeps_the_id_that_the_host_gave_its_call() {
    let call = json!({"type": "tool_use", "id": "functions.tersec_recall:0", "name": "tersec_recall", "input": {"find": "a"}});
    let answer =
        builder().build().unwrap().recall(&Agent::new().body(FORMATS[0]), &call.to_string()).unwrap();
    assert_eq!(answer.messages()[0]["content"][0]["tool_use_id"], call["id"]);
}
