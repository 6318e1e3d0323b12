//! The sidecar's requests and replies, in the two APIs that it can be served by.

use serde_json::{Value, json};

use crate::client::Prompt;

pub(crate) fn anthropic_body(model: &str, prompt: &Prompt, schema: Option<&Value>, max_tokens: u32) -> Value {
    let image = prompt.image.map(|(media_type, data)| {
        json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}})
    });
    let messages = messages(&prompt.turns, image);
    let mut body =
        json!({"model": model, "max_tokens": max_tokens, "system": prompt.system, "messages": messages});
    if let Some(schema) = schema {
        body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
    }
    body
}

pub(crate) fn openai_body(model: &str, prompt: &Prompt, schema: Option<&Value>, max_tokens: u32) -> Value {
    let image = prompt.image.map(|(media_type, data)| {
        json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{data}")}})
    });
    let mut messages = messages(&prompt.turns, image);
    messages.insert(0, json!({"role": "system", "content": prompt.system}));
    let mut body = json!({"model": model, "max_completion_tokens": max_tokens, "messages": messages});
    if let Some(schema) = schema {
        body["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
    }
    body
}

/// The turns as messages, with the block of an image ahead of the first one's text.
fn messages(turns: &[String], image: Option<Value>) -> Vec<Value> {
    let roles = ["user", "assistant"].into_iter().cycle();
    let mut messages: Vec<_> =
        roles.zip(turns).map(|(role, text)| json!({"role": role, "content": text})).collect();
    if let Some(image) = image
        && let Some(first) = messages.first_mut()
    {
        first["content"] = json!([image, {"type": "text", "text": first["content"]}]);
    }
    messages
}

pub(crate) fn text_of(reply: &Value) -> Option<String> {
    let mut blocks = reply["content"].as_array().into_iter().flatten();
    let anthropic = blocks.find_map(|block| block["text"].as_str());
    let text = anthropic.or(reply["choices"][0]["message"]["content"].as_str())?;
    if text.trim().is_empty() { None } else { Some(text.to_owned()) }
}
