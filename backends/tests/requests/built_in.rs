//! OpenAI's shell, patch and computer tools.

use std::sync::Arc;

use serde_json::{Value, json};
use tersec_backends::{Emission, Lowered};
use tersec_ir::{Body, FragmentId, History, Kind, Loss, Plan, Rendering, Tokens};

use crate::{PNG, emit, lower};

/// A call of `tool` and its output, which must pair.
fn exchange(tool: &str, output: Value) -> Lowered {
    let id = if tool == "local_shell" { "id" } else { "call_id" };
    let call = json!({"type": format!("{tool}_call"), "call_id": "a", "action": {"do": "it"}});
    let output = json!({"type": format!("{tool}_call_output"), id: "a", "output": output});
    let request = lower(json!({"model": "gpt-6-sol", "input": [call, output]}));
    let history: History = request.fragments.iter().cloned().collect();
    assert_eq!(history.tool_of(FragmentId::new(1)), Some(tool));
    assert_eq!((&*request.fragments[0].text, request.fragments[0].sealed), (r#"{"do":"it"}"#, true));
    request
}

/// The items, with the output rendered as `body`.
fn rendered(request: &Lowered, body: Body) -> Value {
    assert!(!request.fragments[1].sealed);
    let rendering = Rendering::new(body, Tokens(1), Loss::Waived);
    let plan = Plan { renderings: vec![None, Some(Arc::new(rendering))], ..Plan::default() };
    emit(request, &plan, Emission::default())["input"].take()
}

#[test]
fn an_output_is_rewritten_within_its_shape() {
    let chunks =
        |stderr| json!([{"stdout": "ok", "stderr": stderr, "outcome": {"type": "exit", "exit_code": 2}}]);
    let shell = exchange("shell", chunks("no such file"));
    assert_eq!((&*shell.fragments[1].text, shell.fragments[1].failed), ("no such file", true));
    assert_eq!(rendered(&shell, Body::Text("gone".into()))[1]["output"], chunks("gone"));
    for tool in ["local_shell", "apply_patch"] {
        assert_eq!(rendered(&exchange(tool, "log".into()), Body::Text("gone".into()))[1]["output"], "gone");
    }
    assert!(exchange("apply_patch", Value::Null).fragments[1].sealed);
}

#[test]
fn a_screenshot_is_an_image_and_stays_one() {
    let screenshot = |url| json!({"type": "computer_screenshot", "image_url": url, "detail": "original"});
    let request = exchange("computer", screenshot("https://example.com/a.png"));
    assert!(request.fragments[1].kind == Kind::Image && request.image(FragmentId::new(1)).is_some());
    assert!(exchange("computer", screenshot(PNG)).fragments[1].tokens < Tokens(10));

    let hidden = rendered(&request, Body::Text("hidden".into()));
    assert_eq!(
        (&hidden[1]["output"], &hidden[2]["content"][0]["text"]),
        (&screenshot(PNG), &json!("hidden"))
    );
    let smaller = rendered(&request, Body::Image { media_type: "image/png".into(), data: "AAAA".into() });
    assert_eq!(smaller[1]["output"], screenshot("data:image/png;base64,AAAA"));
}
