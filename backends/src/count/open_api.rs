//! A function as Gemini's models are shown it: without empty members or what its schemas cannot say.

use serde_json::{Value, json};

use crate::draft::ToolSpec;

/// Google unrolls a cyclic definition to a depth that it does not state. This one rests on a single schema.
const UNROLLED: usize = 9;

pub(super) fn function(tool: &ToolSpec) -> String {
    let mut declaration =
        json!({"name": tool.name, "description": tool.description, "parameters": tool.parsed_schema()});
    prune(&mut declaration);
    let definitions = declaration["parameters"]["$defs"].as_object().into_iter().flatten();
    let cyclic = definitions
        .map(|(name, definition)| (format!("\"#/$defs/{name}\""), definition.to_string()))
        .filter(|(reference, definition)| definition.contains(reference));
    cyclic.fold(declaration.to_string(), |text, (_, definition)| text + &definition.repeat(UNROLLED - 1))
}

/// What Vertex AI counts of a function.
pub(super) fn words(tool: &ToolSpec) -> String {
    let schema = tool.parsed_schema();
    let mut words = Vec::from_iter([&tool.name].into_iter().chain(&tool.description).map(String::as_str));
    gather(&schema, &mut words);
    words.join(" ")
}

fn gather<'a>(schema: &'a Value, words: &mut Vec<&'a str>) {
    match schema {
        Value::String(text) => words.push(text),
        Value::Array(items) => items.iter().for_each(|item| gather(item, words)),
        Value::Object(members) => {
            let properties = members.get("properties").and_then(Value::as_object);
            words.extend(properties.into_iter().flat_map(|properties| properties.keys()).map(String::as_str));
            members.values().for_each(|value| gather(value, words));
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
            members.values_mut().for_each(prune);
        }
        Value::Array(items) => items.iter_mut().for_each(prune),
        _ => {}
    }
}
