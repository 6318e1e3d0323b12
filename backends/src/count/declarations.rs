//! A function as the type declaration that OpenAI's models are shown in place of its schema.

use serde_json::Value;

use crate::draft::ToolSpec;

pub(super) fn function(tool: &ToolSpec) -> String {
    let schema = tool.parsed_schema();
    let has_parameters = schema["properties"].as_object().is_some_and(|properties| !properties.is_empty());
    let parameters = if has_parameters { format!("_: {}", type_of(&schema)) } else { String::new() };
    let definitions: String = schema["$defs"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(_, definition)| type_of(definition))
        .collect();
    format!(
        "{}type {} = ({parameters}{definitions}) => any;\n\n",
        comment(tool.description.as_deref()),
        tool.name
    )
}

fn comment(description: Option<&str>) -> String {
    description.into_iter().flat_map(str::lines).map(|line| format!("// {line}\n")).collect()
}

fn type_of(schema: &Value) -> String {
    let union = |options: &[Value], show: fn(&Value) -> String| {
        options.iter().map(show).collect::<Vec<_>>().join(" | ")
    };
    if let Some(options) = schema["enum"].as_array() {
        return union(options, Value::to_string);
    }
    if let Some(options) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        return union(options, type_of);
    }
    if let Some(properties) = schema["properties"].as_object() {
        let required = |name: &str| {
            schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name))
        };
        let member = |(name, property): (&String, &Value)| {
            let optional = if required(name) { "" } else { "?" };
            format!("{}{name}{optional}: {},\n", comment(property["description"].as_str()), type_of(property))
        };
        return format!("{{\n{}}}", properties.iter().map(member).collect::<String>());
    }
    match schema["type"].as_str() {
        Some("array") => type_of(&schema["items"]) + "[]",
        Some("integer") => "number".to_owned(),
        name => name.unwrap_or("any").to_owned(),
    }
}

/// Takes out of an output schema what decoding enforces, which the model is not shown.
pub(super) fn without_constraints(schema: &mut Value) {
    match schema {
        Value::Object(members) => {
            members.retain(|key, _| key != "required" && key != "additionalProperties");
            for value in members.values_mut() {
                without_constraints(value);
            }
        }
        Value::Array(items) => {
            for item in items {
                without_constraints(item);
            }
        }
        _ => {}
    }
}
