//! Where tools are declared, how one more is added, and how they are narrowed.

use serde_json::{Value, json};
use tersec_backends::{Catalogue, Emission, Lowered, Meter, Tokenizer, ToolSpec};
use tersec_ir::{Digest, History, Plan};

use crate::{emit, lower};

/// The request with the tool `extra` added, and narrowed to `allowed` if that names any.
fn with_extra(body: &Value, allowed: &[&str]) -> Value {
    let tool = ToolSpec { name: "extra".into(), description: None, schema: None, strict: false };
    let allowed: Vec<_> = allowed.iter().map(|&name| name.to_owned()).collect();
    let allowed = Some(&allowed[..]).filter(|names| !names.is_empty());
    emit(&lower(body), &Plan::default(), Emission { tool: Some(&tool), allowed, ..Emission::default() })
}

#[test]
fn additional_tools_are_tools() {
    let tools = json!([{"type": "namespace", "name": "fs", "tools": [{"type": "custom", "name": "run"}]}]);
    let item = json!({"type": "additional_tools", "role": "developer", "tools": tools});
    let mut body =
        json!({"model": "gpt-6-sol", "input": [item, {"role": "developer", "content": "Be kind."}]});
    let request = lower(&body);
    assert!(request.frame.has_loop && request.tool_names().eq(["fs", "run"]));
    assert_eq!(request.declared_tool(|_, json| json.starts_with(r#"{"type":"custom""#)).unwrap(), "run");
    assert_eq!(request.fragments.iter().cloned().collect::<History>().preamble(), 2);
    let at_top = json!({"model": "gpt-6-sol", "tools": tools, "input": [body["input"][1]]});
    assert_eq!(request.tokens(), lower(at_top).tokens());

    let sent = with_extra(&body, &["run", "extra"]);
    assert_eq!(sent["input"][0]["tools"][1]["name"], "extra");
    assert!(sent.get("tools").is_none() && sent.get("tool_choice").is_none());
    body["tools"] = json!([{"type": "web_search"}]);
    let sent = with_extra(&body, &[]);
    assert_eq!((&sent["tools"][1]["name"], &sent["input"]), (&json!("extra"), &body["input"]));
}

#[test]
fn a_full_list_has_no_room() {
    let chat = |count| json!({"tools": vec![json!({"function": {"name": "f"}}); count], "messages": []});
    let gemini = |count| json!({"tools": [{"functionDeclarations": vec![json!({"name": "f"}); count]}], "contents": []});
    let room =
        [chat(127), chat(128), gemini(511), gemini(512)].map(|body| lower(body).frame.has_room_for_tool);
    assert_eq!(room, [true, false, true, false]);
}

#[test]
fn allowed_tools_keep_their_types_and_hosted_ones_stay() {
    let (custom, shell) = (json!({"type": "custom", "name": "sql"}), json!({"type": "shell"}));
    let (search, mcp) = (json!({"type": "web_search"}), json!({"type": "mcp", "server_label": "wiki"}));
    let tools =
        json!([search, custom, {"type": "function", "name": "rm"}, shell, {"type": "apply_patch"}, mcp]);
    let sent = with_extra(&json!({"tools": tools, "input": []}), &["sql", "shell", "extra"]);
    assert_eq!(
        sent["tool_choice"]["tools"],
        json!([custom, shell, {"type": "function", "name": "extra"}, search, mcp])
    );

    let chat = json!({"tools": [{"type": "custom", "custom": {"name": "sql"}}], "messages": []});
    assert!(lower(&chat).frame.has_loop);
    assert_eq!(with_extra(&chat, &["sql"])["tool_choice"]["allowed_tools"]["tools"], chat["tools"]);
}

#[test]
fn a_deferred_tool_is_a_fragment_only_where_a_stored_conversation_planned_it() {
    let tools = json!([{"name": "rare", "input_schema": {}, "defer_loading": true}]);
    let given = lower(json!({"model": "claude-sonnet-5", "tools": tools, "messages": []}));
    let to_plan = |planned: &[Digest]| {
        let profile = Catalogue::default().find("claude-sonnet-5", given.format()).profile;
        let tokenizer = Tokenizer::default();
        let meter = Meter::new(&tokenizer, &profile);
        Lowered::to_plan(given.document().clone(), given.format(), &meter, None, planned).unwrap()
    };
    assert!(to_plan(&[]).fragments.is_empty() && to_plan(&[]).frame.has_loop);
    assert_eq!(to_plan(&[given.fragments[0].digest]).fragments.len(), 1);
}
