//! A function as Gemini's models are shown it: without empty members or what its schemas cannot say.

use serde_json::{Value, json};

use crate::draft::ToolSpec;

/// Google unrolls a cyclic definition to a depth that it does not state. This one rests on a single schema.
const UNROLLED: usize = 9;

pub(super) fn function(tool: &ToolSpec) -> String {
    let mut declaration =
        json!({"name": tool.name, "description": tool.description, "parameters": tool.parsed_schema()});
    prune(&mut declaration);
    let mut text = declaration.to_string();
    for (name, definition) in declaration["parameters"]["$defs"].as_object().into_iter().flatten() {
        let definition = definition.to_string();
        let refers_to_itself = definition.contains(&format!("\"#/$defs/{name}\""));
        if refers_to_itself {
            text += &definition.repeat(UNROLLED - 1);
        }
    }
    text
}

/// What Vertex AI counts of a function.
pub(super) fn words(tool: &ToolSpec) -> String {
    let schema = tool.parsed_schema();
    let mut words = Vec::from_iter([&tool.name].into_iter().chain(&tool.description).map(String::as_str));
    gather(&schema, &mut words);
    words.join(" ")
}

/// Adds the names of properties, and every string.
fn gather<'a>(schema: &'a Value, words: &mut Vec<&'a str>) {
    match schema {
        Value::String(text) => words.push(text),
        Value::Array(items) => {
            for item in items {
                gather(item, words);
            }
        }
        Value::Object(members) => {
            let properties = members.get("properties").and_then(Value::as_object);
            words.extend(properties.into_iter().flat_map(|properties| properties.keys()).map(String::as_str));
            for value in members.values() {
                gather(value, words);
            }
        }
        _ => {}
    }
}

fn prune(schema: &mut Value) {
    let is_empty = |value: &Value| [Value::Null, json!(""), json!([]), json!({})].contains(value);
    match schema {
        Value::Object(members) => {
            members
                .retain(|key, value| key != "additionalProperties" && key != "$schema" && !is_empty(value));
            for value in members.values_mut() {
                prune(value);
            }
        }
        Value::Array(items) => {
            for item in items {
                prune(item);
            }
        }
        _ => {}
    }
}
