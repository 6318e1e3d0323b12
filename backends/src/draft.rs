//! A request in no format yet: what the builder, conversions and recall answers write from.

use serde::{Deserialize, Serialize};
use tersec_ir::Role;

use crate::json::{Json, Object, Raw};
use crate::picture::ImageSource;

/// The content and common settings of a request.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// The model's name.
    pub model: Option<String>,
    /// The caller's tools.
    pub tools: Vec<ToolSpec>,
    /// Everything else, in order.
    pub parts: Vec<Part>,
    /// The most tokens to generate.
    pub max_tokens: Option<u64>,
    pub(crate) choice: ToolChoice,
    pub(crate) schema: Option<Raw>,
    pub(crate) schema_name: Option<String>,
    pub(crate) schema_is_strict: bool,
    pub(crate) json: bool,
    pub(crate) effort: Option<Raw>,
    pub(crate) temperature: Option<Raw>,
    pub(crate) top_p: Option<Raw>,
    pub(crate) stop: Option<Vec<String>>,
    pub(crate) stream: Option<bool>,
}

/// One piece of a conversation.
#[derive(Clone, Debug)]
pub enum Part {
    /// Text from the system, the user or the model.
    Text(Role, String),
    /// An image from the user.
    Image(ImageSource),
    /// The model's call of a tool.
    Call(Call),
    /// A tool's answer.
    Result(ToolResult),
    /// What follows starts a new message, even if it has the same role.
    Break,
}

/// A tool that the caller answers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolSpec {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// The JSON Schema of its arguments.
    pub schema: Option<Raw>,
    /// The provider is to hold the arguments to that schema.
    pub strict: bool,
}

impl ToolSpec {
    pub(crate) fn read(function: &Object, schema_key: &str) -> Option<Self> {
        let schema = function.get(schema_key).map(Json::to_raw);
        Some(Self {
            name: function.string("name")?,
            description: function.string("description"),
            schema,
            strict: function.get("strict").is_some_and(Json::is_true),
        })
    }

    /// The schema for a format that demands one.
    pub(crate) fn schema_or_empty(&self) -> Raw {
        self.schema.clone().unwrap_or_else(|| Json(r#"{"type":"object","properties":{}}"#).to_raw())
    }

    /// Names the tool if its name has more than letters, digits, `_` and `-`, which most APIs refuse.
    pub(crate) fn unplain_name(&self) -> Option<String> {
        let is_plain = self.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        if is_plain { None } else { Some(format!("the tool name {:?}", self.name)) }
    }

    pub(crate) fn parsed_schema(&self) -> serde_json::Value {
        self.schema.as_ref().and_then(|schema| serde_json::from_str(schema.get()).ok()).unwrap_or_default()
    }
}

/// A call of a tool.
#[derive(Clone, Debug)]
pub struct Call {
    /// The id that its result names; Gemini may give none.
    pub id: Option<String>,
    /// The tool's name.
    pub name: String,
    /// The arguments as JSON text, which a model can get wrong.
    pub arguments: String,
    /// The tool is a custom one, whose arguments are free text.
    pub is_custom: bool,
}

/// A tool's answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolResult {
    /// The id of the call.
    pub id: Option<String>,
    /// The tool's name.
    pub name: String,
    /// What it returned.
    pub text: String,
    /// Images that it returned.
    pub images: Vec<ImageSource>,
    /// Deferred tools that the provider is to show in place of the text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// It reports a failure.
    pub failed: bool,
    /// The id is as the host gave it, and must go back so even if the API's own rules forbid it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_hosts_id: bool,
    /// It answers a custom tool.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_custom: bool,
}

/// Which tools a request lets the model call.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ToolChoice {
    /// Any, or none.
    #[default]
    Auto,
    /// Any, but one must be called.
    Any,
    /// None.
    Forbidden,
    /// One of these, or none.
    Allowed(Vec<String>),
    /// One of these must be called.
    Forced(Vec<String>),
}

impl ToolChoice {
    /// Whether the model may call `tool`.
    pub fn allows(&self, tool: &str) -> bool {
        match self {
            Self::Auto | Self::Any => true,
            Self::Forbidden => false,
            Self::Allowed(names) | Self::Forced(names) => names.iter().any(|name| name == tool),
        }
    }
}

impl Part {
    fn role(&self) -> Option<Role> {
        match self {
            Self::Text(role, _) => Some(*role),
            Self::Image(_) => Some(Role::User),
            Self::Call(_) => Some(Role::Assistant),
            Self::Result(_) => Some(Role::Tool),
            Self::Break => None,
        }
    }
}

impl Call {
    /// The arguments for a format that takes an object; anything else is wrapped in one.
    pub(crate) fn object(&self) -> Raw {
        match serde_json::from_str::<Raw>(&self.arguments) {
            Ok(json) if json.get().starts_with('{') => json,
            _ if self.arguments.trim().is_empty() => Json("{}").to_raw(),
            _ => crate::json::object!("input": self.arguments),
        }
    }
}

/// The leading system text, and the parts after it.
pub(crate) fn split_system(parts: &[Part]) -> (Vec<&str>, &[Part]) {
    let system = parts.iter().map_while(|part| match part {
        Part::Text(Role::System, text) => Some(text.as_str()),
        _ => None,
    });
    let system: Vec<_> = system.collect();
    let rest = &parts[system.len()..];
    (system, rest)
}

/// Runs of parts that share a message, in a format that knows each role as `name` says.
pub(crate) fn turns(
    parts: &[Part],
    name: fn(Role) -> &'static str,
) -> impl Iterator<Item = (&'static str, &[Part])> {
    let runs = parts.chunk_by(move |a, b| a.role().map(name) == b.role().map(name));
    runs.filter_map(move |run| Some((name(run[0].role()?), run)))
}
