//! One module for each wire format, behind one trait.

mod anthropic;
mod chat;
mod detect;
mod gemini;
mod openai;
mod responses;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tersec_ir::{Error, ErrorKind, Lifetime, Result};

use crate::document::Document;
use crate::draft::{Call, Draft, Part, ToolChoice, ToolSpec};
use crate::json::{Json, Object, Raw, object, object_of};
use crate::lower::Header;
use crate::lowering::Lowering;
use crate::picture::ImageSource;
pub use anthropic::joined_content;
pub(crate) use gemini::declaration as gemini_declaration;

/// A provider's request format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// Anthropic Messages.
    #[serde(rename = "anthropic")]
    Anthropic,
    /// OpenAI Chat Completions.
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    /// OpenAI Responses.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Gemini `generateContent`.
    #[serde(rename = "gemini")]
    Gemini,
}

impl Format {
    const ALL: [Self; 4] = [Self::Anthropic, Self::OpenAiChat, Self::OpenAiResponses, Self::Gemini];

    /// The name on the command line, such as `openai-chat`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
            Self::Gemini => "gemini",
        }
    }

    /// The member of a request that holds the conversation.
    #[doc(hidden)]
    pub fn messages_key(self) -> &'static str {
        match self {
            Self::Anthropic | Self::OpenAiChat => "messages",
            Self::OpenAiResponses => "input",
            Self::Gemini => "contents",
        }
    }

    pub(crate) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Anthropic => &anthropic::Anthropic,
            Self::OpenAiChat => &chat::Chat,
            Self::OpenAiResponses => &responses::Responses,
            Self::Gemini => &gemini::Gemini,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;
    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|format| format.name() == name).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::new(ErrorKind::Settings, format!("unknown format {name:?}; the formats are {names}"))
        })
    }
}

/// A part of a request that lowers to fragments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    Tools,
    System,
    Messages,
}

/// The paths at which a format keeps the settings that formats share. Empty means nowhere.
#[derive(Default)]
pub(crate) struct SettingPaths {
    pub max_tokens: &'static [&'static [&'static str]],
    pub temperature: &'static [&'static str],
    pub top_p: &'static [&'static str],
    pub stop: &'static [&'static str],
    pub stream: &'static [&'static str],
    pub effort: &'static [&'static str],
    /// The object that holds an output schema's `name` and `strict`, where a format has those.
    pub schema_options: &'static [&'static str],
    /// What [`Dialect::header`] reads and [`Dialect::write`] writes, or a conversion can do without.
    pub carried: &'static [&'static [&'static str]],
}

/// How one format is read and written.
pub(crate) trait Dialect {
    /// The members that lower to fragments, in the order in which the cache reads them.
    fn sections(&self) -> &'static [(&'static str, Section)];
    /// The members whose change forfeits the cached messages.
    fn prefix_settings(&self) -> &'static [&'static str];
    fn setting_paths(&self) -> SettingPaths;

    fn header<'a>(&self, document: &'a Document) -> Header<'a>;
    fn lower<'a>(&self, section: Section, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()>;
    fn tool_spec(&self, block: &Object) -> Option<ToolSpec>;
    fn call(&self, block: &Object) -> Option<Call>;
    fn image_source(&self, block: &Object) -> Option<ImageSource>;

    /// A block of input text. The text is its last member.
    fn text_block(&self, text: &str) -> Raw;
    fn image_block(&self, source: &ImageSource) -> Raw;
    /// The member that marks a block for the cache.
    fn marker(&self, lifetime: Lifetime) -> &'static str;
    fn tools(&self, tools: &[&ToolSpec]) -> Vec<Raw>;
    fn messages(&self, parts: &[Part]) -> Vec<Raw>;
    fn write(&self, draft: &Draft) -> Raw;
}

impl Draft {
    /// The request body in `format`.
    pub fn to_json(&self, format: Format) -> String {
        format.dialect().write(self).to_string()
    }

    /// The parts alone, as messages or items that can be appended to a request.
    pub fn messages(&self, format: Format) -> Vec<Raw> {
        format.dialect().messages(&self.parts)
    }

    fn tools_in(&self, dialect: &dyn Dialect) -> Option<Vec<Raw>> {
        (!self.tools.is_empty()).then(|| dialect.tools(&self.tools.iter().collect::<Vec<_>>()))
    }
}

impl Document {
    /// Limits calls to the tools `names` without touching the cached prefix, where `format` can.
    pub fn allow_only(&mut self, format: Format, names: Vec<String>) {
        let choice = if names.is_empty() { ToolChoice::Forbidden } else { ToolChoice::Allowed(names) };
        match format {
            Format::Anthropic => {}
            Format::Gemini => {
                let (given, ours) =
                    (self.get("toolConfig").and_then(Json::object), gemini::write_choice(&choice));
                let kept = given.iter().flat_map(|config| config.others(&["functionCallingConfig"]));
                let ours =
                    ours.iter().filter_map(|ours| Json(ours.get()).object()).flat_map(|ours| ours.members);
                let config = object_of(
                    kept.chain(ours).map(|(key, value)| (key.word().unwrap_or_default(), value.to_raw())),
                );
                self.set("toolConfig", &config);
            }
            _ => self.set("tool_choice", &openai::write_choice(&choice, format == Format::OpenAiChat)),
        }
    }

    /// Asks Anthropic to clear old results above `trigger` tokens, and returns the beta that this needs.
    pub fn ask_for_clearing(&mut self, trigger: u32) -> &'static str {
        let trigger = object!("type": "input_tokens", "value": trigger);
        let edits = [object!("type": "clear_tool_uses_20250919", "trigger": trigger)];
        if self.get("context_management").is_none() {
            self.set("context_management", &object!("edits": edits));
        }
        "context-management-2025-06-27"
    }
}

impl ToolSpec {
    /// The definition as an element of a request's `tools`.
    pub fn to_json(&self, format: Format) -> String {
        format.dialect().tools(&[self])[0].to_string()
    }

    fn read(function: &Object, schema_key: &str) -> Option<Self> {
        let schema = function.get(schema_key).map(Json::to_raw);
        Some(Self {
            name: function.string("name")?,
            description: function.string("description"),
            schema,
            strict: function.get("strict").is_some_and(Json::is_true),
        })
    }

    /// The schema for a format that demands one.
    fn schema_or_empty(&self) -> Raw {
        self.schema.clone().unwrap_or_else(|| Json(r#"{"type":"object","properties":{}}"#).to_raw())
    }
}

impl Call {
    /// Reads a tool call as a reply holds it: a block, an element of `tool_calls`, an item or a part.
    pub fn parse(json: &str, format: Format) -> Option<Self> {
        let json: &serde_json::value::RawValue = serde_json::from_str(json).ok()?;
        format.dialect().call(&Json(json.get()).object()?)
    }
}
