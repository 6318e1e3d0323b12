//! What the provider does with a request, beyond reading it.

use serde_json::{Value, json};
use tersec_backends::{Frame, Lowered};
use tersec_ir::Tokens;

use crate::{lower, those};

fn say(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

fn claude(model: &str, messages: &[Value]) -> Lowered {
    lower(json!({"model": model, "system": "Be kind.", "messages": messages}))
}

#[track_caller]
fn check_unseen(request: &Lowered, expected: &[usize]) {
    assert_eq!((&those(request, |f| f.unseen)[..], request.frame.unseen), (expected, expected.len()));
    assert_eq!(those(request, |f| f.unseen && (f.markable || f.tokens + f.framing > Tokens(0))), [0; 0]);
}

#[test]
fn compaction_hides_the_messages_ahead_of_it() {
    let summed_up = |content: Value| {
        let reply = json!([{"type": "text", "text": "Well."}, {"type": "compaction", "content": content}]);
        claude("claude-opus-5", &[say("user", "Hi"), say("assistant", reply), say("user", "And?")])
    };
    check_unseen(&summed_up("We met.".into()), &[1, 2]);
    check_unseen(&summed_up(Value::Null), &[]);
    let input =
        [say("developer", "Be kind."), say("user", "Hi"), json!({"type": "compaction"}), say("user", "And?")];
    check_unseen(&lower(json!({"model": "gpt-6-sol", "input": input})), &[1]);
}

#[test]
fn a_reminder_takes_no_marker_and_lasts_one_turn() {
    let reminder = json!({"role": "system", "clear_at": "next_user_message", "content": "Hurry."});
    let messages = [say("user", "Hi"), reminder, say("assistant", "Yes?"), say("user", "Go.")];
    let fresh = claude("claude-opus-5", &messages[..2]);
    assert_eq!((those(&fresh, |f| f.markable), fresh.frame.unseen), (vec![0, 1], 0));
    check_unseen(&claude("claude-opus-5", &messages), &[2]);
}

#[test]
fn older_models_discard_thinking_at_a_new_turn() {
    let thinking = json!({"type": "thinking", "thinking": "Let me see.", "signature": "s"});
    let call = json!({"type": "tool_use", "id": "a", "name": "ls", "input": {}});
    let result = say("user", json!([{"type": "tool_result", "tool_use_id": "a"}]));
    let mut messages =
        [say("user", "Hi"), say("assistant", json!([thinking, call])), result, say("user", "Go.")];
    check_unseen(&claude("claude-haiku-4-5", &messages[..3]), &[]);
    check_unseen(&claude("claude-opus-4-5", &messages), &[]);
    let discarded = claude("claude-haiku-4-5", &messages);
    check_unseen(&discarded, &[2]);
    messages[1] = say("assistant", json!([call]));
    assert_eq!(discarded.tokens(), claude("claude-haiku-4-5", &messages).tokens());
}

#[test]
fn what_a_program_parses_is_pinned_and_unmarked() {
    let call = json!({"type": "tool_use", "id": "a", "name": "ls", "input": {}, "caller": {"type": "code_execution_20260120"}});
    let result = json!({"type": "tool_result", "tool_use_id": "a", "content": "[]"});
    let input = json!([
        say("user", "Hi"),
        {"type": "function_call", "call_id": "a", "name": "ls", "arguments": "{}", "caller": {"type": "program"}},
        {"type": "function_call_output", "call_id": "a", "output": "[]"},
    ]);
    let anthropic = claude("claude-opus-5", &[say("assistant", json!([call])), say("user", json!([result]))]);
    for request in [anthropic, lower(json!({"model": "gpt-6-sol", "input": input}))] {
        assert_eq!(
            (those(&request, |f| f.notes.pinned), those(&request, |f| f.markable)),
            (vec![1, 2], vec![0])
        );
    }
}

#[test]
fn clearing_and_tokens_that_demand_a_repeat_are_noticed() {
    let frame = |start: &str, member: &str| -> Frame { lower(format!("{{{start},{member}}}")).frame };
    let (anthropic, responses) = (r#""system":"","messages":[]"#, r#""input":[]"#);
    assert!(
        frame(anthropic, r#""context_management":{"edits":[{"type":"clear_tool_uses_20250919"}]}"#)
            .server_clears
    );
    assert!(
        !frame(anthropic, r#""context_management":{"edits":[{"type":"clear_thinking_20251015"}]}"#)
            .server_clears
    );
    assert!(frame(responses, r#""context_management":[{"type":"compaction"}]"#).server_clears);
    assert!(frame(responses, r#""truncation":"auto""#).server_clears);
    assert!(frame(anthropic, r#""fallback_credit_token":"t""#).must_repeat);
    assert!(frame(anthropic, r#""resumption":{"token":"t"}"#).must_repeat);
    assert!(!frame(anthropic, r#""resumption":{"type":"enabled"}"#).must_repeat);
    assert!(frame(r#""contents":[]"#, r#""continuation_token":"t""#).must_repeat);
    assert!(frame(anthropic, r#""tools":[{"type":"browser_toolset_20260801"}]"#).has_loop);
    assert!(frame(responses, r#""tools":[{"type":"computer_use_preview"}]"#).has_loop);
}

#[test]
fn references_need_no_type_and_outputs_no_call() {
    let input = json!([{"id": "fc_1"}, {"type": "function_call_output", "call_id": "a", "output": "x"}]);
    assert!(lower(json!({"input": input})).frame.server_held);
    assert_eq!(
        &*lower(json!({"input": [{"type": "function_call_output", "output": "x"}]})).fragments[0].text,
        "x"
    );
}
