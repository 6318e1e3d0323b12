//! What a conversion cannot carry over to a particular model.

use serde_json::{Value, json};
use tersec_backends::{Catalogue, Format};

use crate::lower;

fn convert(body: &Value, format: Format, model: &str) -> (String, String) {
    let (draft, lost) = lower(body).draft_for(format, &Catalogue::default().find(model, format).profile);
    (draft.to_json(format), lost.join("; "))
}

#[test]
fn what_the_model_refuses_is_named() {
    let (tools, input) =
        (json!([{"type": "function", "name": "ls"}]), json!([{"role": "user", "content": "Hi"}]));
    let forced = json!({"tools": tools, "tool_choice": "required", "input": input});
    let (body, lost) = convert(&forced, Format::Anthropic, "claude-sonnet-5-5");
    assert!(lost.contains("forced tool choice") && !body.contains("tool_choice"));
    assert_eq!(convert(&forced, Format::Anthropic, "claude-sonnet-5").1, "");
    assert!(convert(&forced, Format::OpenAiChat, "gpt-6.2-sol").1.contains("the tools"));

    let prefilled = json!({"input": [input[0], {"role": "assistant", "content": "Dear"}]});
    assert!(convert(&prefilled, Format::Anthropic, "claude-sonnet-5").1.contains("the last turn"));
    assert_eq!(convert(&prefilled, Format::Anthropic, "claude-haiku-4-5").1, "");
}
