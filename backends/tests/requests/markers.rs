//! The caller's cache markers, and those that are written.

use serde_json::{Value, json};
use tersec_backends::{Catalogue, Emission, Format};
use tersec_ir::Lifetime::{Long, Short};
use tersec_ir::{CacheKind, FragmentId, Lifetime, Marker, Plan};

use crate::{emit, lower};

fn marked(body: &Value, markers: &[(usize, Lifetime)], cache: CacheKind, implicit_off: bool) -> Value {
    let markers = markers.iter().map(|&(index, lifetime)| Marker { after: FragmentId::new(index), lifetime });
    let plan = Plan { markers: markers.collect(), ..Plan::default() };
    emit(&lower(body), &plan, Emission { cache, implicit_off, ..Emission::default() })
}

fn two_inputs() -> Value {
    json!({"model": "gpt-6-sol", "input": [{"role": "user", "content": "One"}, {"role": "user", "content": "Two"}]})
}

#[test]
fn claude_behind_a_gateway_gets_its_own_markers() {
    let model = "anthropic/claude-opus-5";
    let cache = Catalogue::default().profile(model, Format::OpenAiChat).unwrap().cache.kind;
    let marker = json!({"type": "ephemeral"});
    let body = json!({"model": model, "tools": [{"function": {"name": "ls"}, "cache_control": marker}], "messages": [
        {"role": "user", "content": "Hi", "cache_control": marker},
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "ls", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "a", "content": "x"},
    ]});
    assert_eq!(lower(&body).frame.markers.len(), 2);
    let sent = marked(&body, &[(3, Short)], cache, false);
    assert_eq!(
        sent["messages"][2]["content"],
        json!([{"type": "text", "text": "x", "cache_control": marker}])
    );
}

#[test]
fn no_marker_joins_the_callers_or_goes_to_an_automatic_cache() {
    let block = json!({"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}});
    let body = json!({"system": [block], "messages": []});
    assert_eq!(marked(&body, &[(0, Short)], CacheKind::Marked, false), body);
    let mut lasting = body.clone();
    lasting["system"][0]["cache_control"]["ttl"] = "1h".into();
    assert_eq!(marked(&body, &[(0, Long)], CacheKind::Marked, false), lasting);
    assert_eq!(marked(&two_inputs(), &[(0, Short)], CacheKind::Automatic, true), two_inputs());
}

#[test]
fn markers_inherit_the_lifetime_of_the_request() {
    let mut body = two_inputs();
    body["prompt_cache_options"] = json!({"ttl": "12h"});
    assert_eq!(marked(&body, &[(1, Long)], CacheKind::Implicit, true), body);
    let sent = marked(&body, &[(0, Short)], CacheKind::Implicit, false);
    assert_eq!(sent["input"][0]["content"][0]["prompt_cache_breakpoint"]["ttl"], "30m");

    body["input"][0]["content"] =
        json!([{"type": "input_text", "text": "One", "prompt_cache_breakpoint": {}}]);
    let frame = lower(&body).frame;
    assert_eq!((frame.lifetime, frame.markers[0].lifetime), (Some(Long), Long));
}

#[test]
fn without_the_implicit_marker_one_at_the_end_is_written() {
    let sent = marked(&two_inputs(), &[(1, Short)], CacheKind::Implicit, true);
    let explicit = json!({"mode": "explicit"});
    assert_eq!(
        [&sent["prompt_cache_options"], &sent["input"][1]["content"][0]["prompt_cache_breakpoint"]],
        [&explicit; 2]
    );
}
