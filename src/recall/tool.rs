//! The recall tool: its name in a request, and its definition.

use serde::{Deserialize, Serialize};
use tersec_backends::{Format, Lowered, ToolSpec};
use tersec_ir::Plan;

use super::deferred;
use crate::read::prepared::Prepared;

const NAME: &str = "tersec_recall";
/// How every description of the tool has started, but for the first.
const OPENING: &str = "A [tersec] note stands for earlier text; never copy one.";
const USE: &str = "This returns hidden text, also from before a summary, and may go beside other calls.";

/// What the model is told of the tool. Caches and reasoning are bound to it, so a conversation keeps its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    description: String,
    /// As text, so that no store can respell it.
    schema: String,
}

impl Default for Definition {
    fn default() -> Self {
        Self {
            description: format!("{OPENING} {USE}"),
            schema: r#"{"type":"object","properties":{"id":{"type":"string","description":"one or more, space-separated"},"lines":{"type":"string","description":"e.g. 10-40: the text's own numbers, else from 1"},"find":{"type":"string","description":"text to search for"}}}"#.into(),
        }
    }
}

impl Definition {
    /// The definition in conversations whose state has version 1.
    pub fn first() -> Self {
        Self {
            description: "Returns what a [tersec] note hid. Recall before quoting it.".into(),
            schema: r#"{"type":"object","properties":{"id":{"type":"string"},"lines":{"type":"string","description":"e.g. 10-40"}},"required":["id"]}"#.into(),
        }
    }

    pub fn named(&self, name: &str) -> ToolSpec {
        let schema = serde_json::from_str(&self.schema).ok();
        ToolSpec { name: name.into(), description: Some(self.description.clone()), schema, strict: false }
    }

    /// The tool as `request` declares it under `plan`.
    pub fn declared(&self, request: &Prepared, plan: &Plan) -> ToolSpec {
        let mut tool = self.named(&request.recall.name);
        if let Some(guide) = deferred::guide(request, plan) {
            tool.description = Some(format!("{} {guide}", self.description));
        }
        tool
    }

    pub fn to_json(&self, format: Format) -> String {
        self.named(NAME).to_json(format)
    }
}

/// The recall tool's name in one request.
#[derive(Clone)]
pub(crate) struct Name {
    pub name: String,
    /// The caller has declared the tool itself.
    pub is_given: bool,
}

impl Default for Name {
    fn default() -> Self {
        Self { name: NAME.into(), is_given: false }
    }
}

impl Name {
    /// The name under which the caller declared the tool, or else one that none of its tools has.
    pub fn in_request(request: &Lowered) -> Self {
        let is_ours = |name: &str, json: &str| {
            name.contains(NAME)
                && [OPENING, &Definition::first().description].iter().any(|ours| json.contains(ours))
        };
        let given = request.declared_tool(is_ours);
        let mut name = NAME.to_owned();
        while request.tool_names().any(|other| other.ends_with(&name)) {
            name.push('_');
        }
        Self { is_given: given.is_some(), name: given.unwrap_or(name) }
    }

    /// Whether `tool` is this one, under any prefix that a host gave it.
    pub fn matches(&self, tool: &str) -> bool {
        tool.ends_with(&self.name)
    }
}
