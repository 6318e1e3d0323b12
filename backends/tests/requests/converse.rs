//! Converse, whose cache points are blocks of their own.

use serde_json::{Value, json};
use tersec_backends::{Emission, Format, Response, ToolSpec};
use tersec_ir::{Body, CacheKind, FragmentId, Lifetime, Loss, Marker, Plan, Rendering, Tokens};

use crate::{emit, lower};

fn request(after_tool: &[Value], after_result: &[Value]) -> Value {
    let tool = json!({"toolSpec": {"name": "read", "inputSchema": {"json": {}}}});
    let result = json!({"toolResult": {"toolUseId": "a", "content": [{"json": {"ok": true}}]}});
    let tools = [&[tool], after_tool].concat();
    let results = [&[result], after_result].concat();
    json!({"modelId": "us.anthropic.claude-sonnet-5", "toolConfig": {"tools": tools}, "messages": [
        {"role": "user", "content": [{"text": "Hi"}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "a", "name": "read", "input": {}}}]},
        {"role": "user", "content": results},
    ]})
}

#[test]
fn a_cache_point_marks_the_block_ahead_of_it_and_is_no_fragment() {
    let long = [json!({"cachePoint": {"type": "default", "ttl": "1h"}})];
    let short = [json!({"cachePoint": {"type": "default"}})];
    let markers = vec![
        Marker { after: FragmentId::new(0), lifetime: Lifetime::Long },
        Marker { after: FragmentId::new(3), lifetime: Lifetime::Short },
    ];
    let marked = lower(request(&long, &short));
    let plain = lower(request(&[], &[]));
    assert_eq!((marked.format(), &marked.frame.markers), (Format::BedrockConverse, &markers));
    assert!(marked.fragments.iter().map(|it| it.digest).eq(plain.fragments.iter().map(|it| it.digest)));

    let plan = Plan { markers, ..Plan::default() };
    let emission = Emission { cache: CacheKind::Marked, ..Emission::default() };
    assert_eq!(emit(&plain, &plan, emission), request(&long, &short));
}

#[test]
fn a_tool_is_added_with_or_without_others() {
    let tool = ToolSpec { name: "more".into(), description: None, schema: None, strict: false };
    let emission = Emission { tool: Some(&tool), ..Emission::default() };
    let mut without = request(&[], &[]);
    without.as_object_mut().unwrap().remove("toolConfig");
    for (body, place) in [(request(&[], &[]), 1), (without, 0)] {
        let sent = emit(&lower(body), &Plan::default(), emission);
        assert_eq!(sent["toolConfig"]["tools"][place]["toolSpec"]["name"], "more");
        assert!(sent.get("tools").is_none());
    }
}

#[test]
fn usage_tells_the_lifetimes_apart() {
    let details = json!([{"ttl": "1h", "inputTokens": 20}, {"ttl": "5m", "inputTokens": 10}]);
    let usage = json!({"inputTokens": 5, "cacheReadInputTokens": 100, "cacheWriteInputTokens": 30, "cacheDetails": details});
    for reply in [json!({"usage": usage}), json!([{"messageStop": {}}, {"metadata": {"usage": usage}}])] {
        let usage = Response::parse(&reply.to_string()).unwrap().usage.unwrap();
        assert_eq!(
            [usage.read, usage.written, usage.written_long, usage.plain],
            [100, 10, 20, 5].map(Tokens)
        );
    }
}

#[test]
fn roles_still_alternate_without_a_reply_that_was_only_reasoning() {
    let asks = json!({"role": "user", "content": [{"text": "Hi"}]});
    let thought = json!({"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "s"}}});
    let messages = json!([asks, {"role": "assistant", "content": [thought]}, asks]);
    let lowered = lower(json!({"modelId": "us.anthropic.claude-opus-5-5", "messages": messages}));
    let dropped = Rendering::new(Body::Dropped, Tokens(0), Loss::Waived);
    let plan = Plan { renderings: vec![None, Some(dropped.into()), None], ..Plan::default() };
    let sent = emit(&lowered, &plan, Emission::default());
    assert!(sent["messages"][1]["role"] == "assistant" && !sent.to_string().contains("Hm."), "{sent}");
}
