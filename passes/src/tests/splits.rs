//! What an agent or its user added to a result is in every rendering of it.

use serde_json::json;

use super::{Session, offered, shell, text_of};
use crate::Agents;

const OUTPUT: &str = "\x1b[1mone\x1b[0m\ntwo\nthree\n118 passed";
const RULE: &str = "Never use a float for money.";

#[test]
fn every_offer_keeps_what_was_added_and_the_round_is_not_folded() {
    let results = [
        format!("{OUTPUT}\n\n<system-reminder>\nContents of CLAUDE.md:\n{RULE}\n</system-reminder>"),
        format!("{OUTPUT}\n<system-reminder>\nIt ends with </system-reminder>\n{RULE}\n</system-reminder>\n"),
        format!("<system-reminder>{RULE}</system-reminder>\n{OUTPUT}"),
        format!("{OUTPUT}\n\n--- Newly Discovered Project Context ---\n{RULE}\n--- End Project Context ---"),
        format!("{OUTPUT}\nUser hint: {RULE}"),
        format!("{OUTPUT}\n<note_of_unknown_agent>\n{RULE}\n</note_of_unknown_agent>"),
        format!("{OUTPUT}\n<user_message at=\"9:00\">{RULE}</user_message>\n{OUTPUT}"),
        format!("{OUTPUT}\n# AGENTS.md instructions for /repo/db\n{RULE}"),
        format!("The call was rejected. Feedback: {RULE}\n{OUTPUT}"),
        format!("The user rejected this call, with this feedback: {RULE}\n{OUTPUT}"),
        format!("(flagged) Abgelehnt. {RULE}\n{OUTPUT}"),
    ];
    for result in results {
        let session = Session::of(&[shell("pytest", &result)]);
        assert!(session.offers.iter().all(|offer| text_of(offer).contains(RULE)), "{result}");
        assert_eq!(session.offered("fold"), None, "{result}");
    }
}

#[test]
fn the_output_is_still_hidden_beside_what_was_added() {
    let result = format!("{OUTPUT}\n\n<system-reminder>\n{RULE}\n</system-reminder>");
    let stub = offered("stub", shell("pytest", &result)).unwrap();
    assert!(
        stub.ends_with(&format!(
            "it ends:\nthree\n118 passed\n\n<system-reminder>\n{RULE}\n</system-reminder>"
        ))
    );
    assert!(!stub.contains("two"));
}

#[test]
fn a_countdown_changes_no_note_and_stops_no_pass() {
    let countdown = "\n\n<system-reminder>\n<total_tokens>900 tokens left</total_tokens>\n</system-reminder>";
    let without_id = |note: String| note.replace(|c: char| c.is_ascii_digit(), "");
    for pass in ["stub", "fold"] {
        let counted = offered(pass, shell("pytest", &format!("{OUTPUT}{countdown}")));
        assert_eq!(counted.map(without_id), offered(pass, shell("pytest", OUTPUT)).map(without_id));
    }
    let rows = format!(r#"[{{"id": 1}}, {{"id": 2}}]{countdown}"#);
    assert_eq!(offered("data", ("orders", json!({}), &rows)).unwrap(), format!("[|id\n1\n2\n]{countdown}"));
}

#[test]
fn a_faulty_agents_file_is_refused_with_its_place() {
    let error = |toml| Agents::default().with(toml).unwrap_err().to_string();
    assert!(error("[mine]\nadded = ['(']").starts_with("[mine] added: regex parse error"));
    assert!(error("[mine]\naded = ['a']").starts_with("[mine] aded: there is no such key"));
    assert!(error("[mine]\nadded = 'a'").starts_with("[mine]: invalid type"));
    assert!(error("version = 2").contains("version 2"));
}
