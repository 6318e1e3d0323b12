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
