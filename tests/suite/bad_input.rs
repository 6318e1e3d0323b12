//! Bad input is refused with its cause and its place.

use tersec::{ErrorKind, Format};

use crate::common::*;

fn check(body: &str, kind: ErrorKind, expected: &str) {
    let error = builder().from(Format::Anthropic).build().unwrap().compile(body).unwrap_err();
    assert!(error.kind() == kind && error.to_string().starts_with(expected), "{error}");
}

fn with_block(block: &str) -> String {
    format!(r#"{{"messages":[{{"role":"user","content":[{{"type":"text","text":"Hi"}},{block}]}}]}}"#)
}

#[test]
fn each_fault_has_its_path() {
    let image = |data| {
        with_block(&format!(
            r#"{{"type":"image","source":{{"type":"base64","media_type":"image/gif","data":"{data}"}}}}"#
        ))
    };
    check("", ErrorKind::Input, "$: the request is empty");
    check("[1]", ErrorKind::Input, "$: this is not a request; wrap the messages");
    check(
        r#"{"messages":[{"role":"user","content":"a"},{"role":}]}"#,
        ErrorKind::Input,
        "$.messages[1]: broken JSON",
    );
    check(r#"{"contents":[]}"#, ErrorKind::Input, "$.messages: a request in the anthropic format needs");
    check(
        r#"{"messages":[{"role":"tool","content":""}]}"#,
        ErrorKind::Input,
        "$.messages[0].role: the anthropic format",
    );
    check(
        &with_block(r#"{"type":"tool_result","tool_use_id":"x"}"#),
        ErrorKind::Input,
        "$.messages[0].content[1]: this result answers \"x\"",
    );
    check(&image("AAAA"), ErrorKind::Input, "$.messages[0].content[1]: corrupt image");
    check(
        &image("R0lGODlh/////4AAAAAAAP///ywAAAAAAQABAAACAkQBADs="),
        ErrorKind::Limit,
        "$.messages[0].content[1]: the image is 65535x65535",
    );
    check(
        &with_block(&("[".repeat(9999) + &"]".repeat(9999))),
        ErrorKind::Limit,
        "$.messages[0]: nested deeper",
    );
    check(&" ".repeat(tersec::MAX_REQUEST_BYTES + 1), ErrorKind::Limit, "$: the request is over the limit");
}

#[test]
fn a_refusal_leaves_the_conversation_as_it_was() {
    let mut conversation = builder().budget(3000).build().unwrap().conversation();
    conversation.compile(&Agent::fetches(3, 20).body(FORMATS[0])).unwrap();
    let before = conversation.save();
    assert!(
        conversation
            .compile(&Agent::new().push(tersec::Piece::user(prose(0, 900))).body(FORMATS[0]))
            .is_err()
    );
    let body = Agent::fetches(4, 20).body(FORMATS[0]);
    assert!(conversation.compile(tersec::Request::from(&body).bundle("unheard of")).is_err());
    assert_eq!(conversation.save(), before);
    assert!(conversation.within_bundle("fetch"));
}

#[test]
fn a_damaged_or_newer_state_is_refused() {
    let compiler = builder().build().unwrap();
    let mut conversation = compiler.conversation();
    conversation.compile(include_str!("../../examples/coding.json")).unwrap();
    let refusal =
        |from, to| compiler.restore(&conversation.save().replacen(from, to, 1)).err().unwrap().to_string();
    assert!(
        refusal("ORD-", "ORX-").contains("damaged")
            && refusal("\"version\":3", "\"version\":4").contains("newer")
    );
    assert!(compiler.restore(&serde_json::to_string_pretty(&parsed(&conversation.save())).unwrap()).is_ok());
}
