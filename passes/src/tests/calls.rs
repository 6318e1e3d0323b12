//! What a call is taken to be for, and what later calls show of it.

use serde_json::json;
use tersec_ir::FragmentId;

use super::{Round, Session, shell};
use crate::Status;

/// Where the first of `rounds` stands after the last.
fn status(rounds: &[Round]) -> Status {
    let Session { history, analysis, .. } = Session::of(rounds);
    analysis.status(&history, FragmentId::new(2))
}

fn read(path: &str) -> Round<'static> {
    ("read_file", json!({"path": path}), "text")
}

#[test]
fn answers_instructions_plans_and_schemas_stand() {
    let standing = [
        ("AskUserQuestion", json!({}), "Never push."),
        ("request_user_input", json!({}), "Never push."),
        ("mcp__chat__ask_followup_question", json!({}), "Never push."),
        ("Edit", json!({}), "The user doesn't want to proceed, and said: use tabs."),
        ("load_skill", json!({}), "Steps"),
        ("TodoWrite", json!({}), "Noted"),
        ("route", json!({}), "- tool_name: a\n  inputSchema: {}"),
        read("/repo/AGENTS.md"),
        read("docs/SPEC.md"),
        shell("cd /repo && sed -n '1,90p' skills/a/SKILL.md", "Steps"),
    ];
    for round in standing {
        assert!(status(&[round.clone(), read("other.md")]).is_standing, "{round:?}");
    }
    for round in [
        read("README.md"),
        ("get_task", json!({}), "text"),
        ("get_user_details", json!({}), "text"),
        shell("make", "ok"),
    ] {
        assert!(!status(std::slice::from_ref(&round)).is_standing, "{round:?}");
    }
}

#[test]
fn a_newer_plan_replaces_the_old_and_a_second_answer_does_not() {
    let twice = |tool| status(&[(tool, json!({}), "a"), (tool, json!({}), "b")]).is_standing;
    assert_eq!(["update_plan", "ask_user"].map(twice), [false, true]);
}

#[test]
fn a_call_is_superseded_by_the_same_again_or_by_a_new_file() {
    let write = |key: &str| ("edit", json!({"path": "/repo/src/a.rs", key: "x"}), "ok");
    let after = |later| status(&[read("src/a.rs"), later]).is_superseded;
    assert_eq!(
        [read("src/a.rs"), write("content"), write("new_string"), read("src/b.rs")].map(after),
        [true, true, false, false]
    );
}

#[test]
fn a_search_is_opened_by_reading_one_of_its_hits() {
    let after = |path| status(&[shell("rg fee", "src/a.rs:1:fee"), read(path)]).is_opened;
    assert_eq!(["/repo/src/a.rs", "b.rs"].map(after), [true, false]);
}
