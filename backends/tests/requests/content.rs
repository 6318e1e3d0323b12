//! What the fragments of unusual content say.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tersec_backends::Emission;
use tersec_ir::{FragmentId, Plan};

use crate::{emit, lower, those};

#[test]
fn half_a_surrogate_pair_seals_nothing() {
    let request = lower(
        r#"{"model":"gpt-6-sol","input":[
        {"type":"function_call","call_id":"a","name":"say","arguments":"{\"word\":\"\ud83d\"}"},
        {"type":"function_call_output","call_id":"a","output":"one\ntwo \ud83d"}]}"#,
    );
    let read: Vec<_> = request.fragments.iter().map(|fragment| (&*fragment.text, fragment.sealed)).collect();
    assert_eq!(read, [("{\"word\":\"\u{fffd}\"}", false), ("one\ntwo \u{fffd}", false)]);
}

#[test]
fn a_pdf_is_counted_by_its_pages() {
    let data = BASE64_STANDARD.encode(format!("%PDF-1.4 <</Count 30>> {}", "<</Type/Page>>".repeat(30)));
    let url = format!("data:application/pdf;base64,{data}");
    let user = |block| json!([{"role": "user", "content": [block]}]);
    let document = json!({"type": "document", "source": {"type": "base64", "data": data}});
    let fetched = json!({"type": "web_fetch_tool_result", "content": {"content": document}});
    let cases = [
        (json!({"model": "claude-opus-5", "messages": user(document)}), 2300),
        (json!({"model": "claude-opus-5", "system": [], "messages": user(fetched)}), 2300),
        (
            json!({"model": "gpt-5.4", "messages": user(json!({"type": "file", "file": {"file_data": url}}))}),
            1500,
        ),
        (json!({"model": "gpt-5.4", "input": user(json!({"type": "input_file", "file_data": url}))}), 1500),
        (json!({"contents": [{"parts": [{"inline_data": {"data": data}}]}]}), 560),
    ];
    for (body, page) in cases {
        let request = lower(&body);
        assert_eq!((request.tokens().0 / page, request.frame.warnings.len()), (30, 0), "{body}");
    }
}

#[test]
fn text_is_text_whatever_it_mentions_and_an_absent_file_is_a_guess() {
    let with = |source| {
        let content = [json!({"type": "document", "source": source})];
        lower(json!({"model": "claude-opus-5", "messages": [{"role": "user", "content": content}]}))
    };
    let text = with(json!({"type": "text", "data": "Send application/pdf. ".repeat(2000)}));
    assert!(text.tokens().0 > 8000 && text.frame.warnings.is_empty());
    let absent = with(json!({"type": "file", "file_id": "file_1"}));
    assert!(absent.frame.warnings[0].contains("$.messages[0].content[0]"));
}

#[test]
fn signed_reasoning_in_a_chat_message_is_flagged_and_can_be_left_out() {
    let request = lower(json!({"model": "claude-opus-5-5", "max_tokens": 9, "messages": [
        {"role": "assistant", "content": "A", "reasoning_details": [{"type": "reasoning.text", "text": "Hm."}]},
        {"role": "assistant", "thinking_blocks": [{"signature": "s"}], "content": "B"},
        {"role": "assistant", "content": "C", "thinking_blocks": [{"data": "d"}], "reasoning_details": [{"data": "d"}]},
    ]}));
    assert_eq!(those(&request, |fragment| fragment.carries_reasoning), [1, 2]);
    let plan = Plan { stripped: vec![FragmentId::new(2)], ..Plan::default() };
    let sent = &emit(&request, &plan, Emission::default())["messages"];
    assert!(sent[1]["thinking_blocks"].is_array());
    assert_eq!(sent[2], json!({"role": "assistant", "content": "C"}));
}

#[test]
fn vertex_counts_only_the_words_of_a_function() {
    let schema = json!({"type": "OBJECT", "properties": {"city": {"type": "STRING"}}, "required": ["city"]});
    let tools = json!([{"functionDeclarations": [{"name": "time", "description": "Tells the time", "parameters": schema}]}]);
    let tokens = |model| lower(json!({"model": model, "tools": tools, "contents": []})).tokens().0;
    assert!(tokens("publishers/google/models/gemini-2.5-pro") < 12);
    assert!(tokens("gemini-2.5-pro") > 30);
}
