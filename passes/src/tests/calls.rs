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
        ("load_skill", json!({}), "Steps"),
        ("TodoWrite", json!({"todos": [{"content": "a", "status": "pending"}]}), "Noted"),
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
fn a_second_answer_does_not_withdraw_the_first() {
    assert!(status(&[("ask_user", json!({}), "a"), ("ask_user", json!({}), "b")]).is_standing);
}

#[test]
fn a_plan_stands_until_another_is_approved() {
    let plan = |text: &str, answer| ("ExitPlanMode", json!({"plan": text}), answer);
    let after = |answer| status(&[plan("a", "User has approved your plan."), plan("b", answer)]).is_standing;
    let answers =
        ["User has approved your plan.", "(flagged) No.", "Plan rejected. User feedback: no", "Später."];
    assert_eq!(answers.map(after), [false, true, true, true]);
}

#[test]
fn a_plan_in_a_file_stands_until_another_is_written() {
    let write =
        |name| ("write_file", json!({"path": format!(".gemini/tmp/plans/{name}.md"), "content": "a"}), "ok");
    assert!(status(&[write("a"), ("exit_plan_mode", json!({}), "Plan approved.")]).is_standing);
    assert!(!status(&[write("a"), write("b")]).is_standing);
}

#[test]
fn a_work_list_stands_while_one_of_its_items_is_open() {
    let item = |id: &str, state: &str| json!({"id": id, "content": "work", "status": state});
    let list = |items, answer| ("TodoWrite", json!({"todos": items}), answer);
    let close =
        |id| ("TodoWrite", json!({"merge": true, "todos": [{"id": id, "status": "completed"}]}), "ok");
    let after = |later: &[Round]| {
        status(&[&[list(json!([item("1", "pending"), item("2", "pending")]), "ok")], later].concat())
            .is_standing
    };
    assert!(after(&[list(json!("none"), "Wrong type")]));
    assert!(after(&[list(json!([item("3", "pending")]), "(flagged) No.")]));
    assert!(after(&[list(json!([]), "Error: the list is locked")]));
    assert!(after(&[("make_plan", json!({"steps": ["other work"]}), "ok")]));
    assert!(after(&[close("1")]));
    assert!(!after(&[close("1"), close("2")]));
    assert!(!after(&[list(json!([item("3", "pending")]), "ok")]));
}

#[test]
fn an_item_made_by_its_own_call_stands_until_it_is_closed() {
    let made = ("TaskCreate", json!({"subject": "Export"}), "Task #7 created successfully");
    let after =
        |id, state| status(&[made.clone(), ("TaskUpdate", json!({"taskId": id, "status": state}), "ok")]);
    let cases = [("7", "in_progress"), ("8", "completed"), ("7", "completed")];
    assert_eq!(cases.map(|(id, state)| after(id, state).is_standing), [true, true, false]);
    let update = |state| ("TaskUpdate", json!({"taskId": "7", "status": state}), "ok");
    assert!(status(&[made, update("completed"), update("in_progress")]).is_standing);
}

#[test]
fn instructions_outlast_a_write_to_another_file_that_was_read_with_them() {
    let write = ("Write", json!({"path": "src/a.py", "content": "x"}), "ok");
    assert!(status(&[shell("cat src/a.py AGENTS.md", "text"), write]).is_standing);
}

#[test]
fn a_script_stands_for_the_calls_that_it_makes() {
    let script = |code: &str| ("exec", json!({"code": code}), "text");
    assert!(status(&[script(r#"await tools.update_plan({plan: [{step: "a"}]})"#)]).is_standing);
    assert!(status(&[script(r#"text(await tools.exec_command({cmd: "cat db/AGENTS.md"}))"#)]).is_standing);
    assert!(
        !status(&[script(r#"text(await tools.exec_command({cmd: "echo 'tools.update_plan()'"}))"#)])
            .is_standing
    );
}

#[test]
fn an_answer_that_brings_nothing_supersedes_nothing() {
    for answer in ["File unchanged since last read.", "(flagged) It is locked.", "Error: it is locked"] {
        let again = ("read_file", json!({"path": "AGENTS.md"}), answer);
        let status = status(&[read("AGENTS.md"), again]);
        assert!(status.is_standing && !status.is_superseded, "{answer}");
    }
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
fn an_index_says_what_an_edit_changed() {
    let label = |tool, arguments: serde_json::Value| {
        crate::call::Call::read(tool, &arguments.to_string(), &crate::Agents::default()).label
    };
    let edit = json!({"path": "a.py", "old_string": "def f():\n    return 1", "new_string": "def f():\n    g()\n    return 2"});
    assert_eq!(label("Edit", edit), "a.py removing `return 1`, adding 2 lines with `g()`");
    let patch =
        json!({"input": "*** Begin Patch\n*** Update File: a.py\n@@\n def f():\n+    g()\n*** End Patch"});
    assert!(label("apply_patch", patch).starts_with("a.py adding `g()`"));
}
