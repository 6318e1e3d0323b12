//! The table of formats, and what can be done with one without lowering a request.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersec_ir::{Error, ErrorKind, Result, Tokens};

use crate::anthropic::Anthropic;
use crate::bedrock_converse::Converse;
use crate::count::Meter;
use crate::dialect::{Dialect, Facts, Vendor};
use crate::document::{Document, MODEL_ID};
use crate::draft::{Call, Draft, ToolSpec};
use crate::gemini::Gemini;
use crate::json::{Json, Raw, raw};
use crate::openai_chat::Chat;
use crate::openai_responses::Responses;

/// A provider's request format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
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
    /// Amazon Bedrock's Converse.
    #[serde(rename = "bedrock-converse")]
    BedrockConverse,
}

impl Format {
    /// In the order in which they are tried on a request that several could hold.
    pub(crate) const ALL: [Self; 5] =
        [Self::Gemini, Self::Anthropic, Self::OpenAiChat, Self::OpenAiResponses, Self::BedrockConverse];
    /// The one that nearly every server takes.
    pub(crate) const COMMON: Self = Self::OpenAiChat;

    pub(crate) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Anthropic => &Anthropic,
            Self::OpenAiChat => &Chat,
            Self::OpenAiResponses => &Responses,
            Self::Gemini => &Gemini,
            Self::BedrockConverse => &Converse,
        }
    }

    pub(crate) fn facts(self) -> &'static Facts {
        self.dialect().facts()
    }

    /// The name on the command line, such as `openai-chat`.
    pub fn name(self) -> &'static str {
        self.facts().name
    }

    /// OpenTelemetry's name for whoever serves it.
    #[doc(hidden)]
    pub fn provider(self) -> &'static str {
        self.facts().provider
    }

    /// The member of a request that holds the conversation.
    #[doc(hidden)]
    pub fn messages_key(self) -> &'static str {
        self.facts().messages_key
    }

    /// Whose API this is, and the path of a request after a base URL that ends in its version.
    #[doc(hidden)]
    pub fn route(self, model: &str) -> (Vendor, String) {
        (self.facts().vendor, self.dialect().path(model))
    }

    /// Adds `answers` to the caller's own `results`, which answer other calls of the same reply.
    #[doc(hidden)]
    pub fn insert_answers(self, messages: &mut Vec<Arc<str>>, results: Range<usize>, answers: &[Arc<str>]) {
        self.dialect().insert_answers(messages, results, answers);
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
            let mut formats = Self::ALL;
            formats.sort_by_key(|&format| format as u8);
            let names = formats.map(Self::name).join(", ");
            Error::new(ErrorKind::Settings, format!("unknown format {name:?}; the formats are {names}"))
        })
    }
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
}

impl Document {
    /// Names the model, in a format whose body does.
    pub fn name_model(&mut self, format: Format, name: &str) {
        if format.facts().names_model {
            self.set("model", name);
        } else if self.has(MODEL_ID) {
            self.set(MODEL_ID, name);
        }
    }

    /// Makes `seal` the signature or encrypted content of the reasoning in the message at `index`.
    pub fn seal_reasoning(&mut self, format: Format, index: usize, seal: &str) {
        let message = self.list_mut(format.messages_key()).and_then(|messages| messages.get_mut(index));
        if let Some(message) = message
            && let Some(sealed) = format.dialect().with_seal(Json(message), raw(seal).get())
        {
            *message = sealed.into();
        }
    }

    /// Declares `tools` in a request that has none.
    pub fn declare(&mut self, format: Format, tools: &[ToolSpec]) {
        format.dialect().declare(self, tools);
    }

    /// The request with empty reasoning at the start of each reply, in a format that binds reasoning.
    #[must_use]
    pub fn with_empty_reasoning(mut self, format: Format) -> Self {
        if let Some(messages) = self.list_mut(format.messages_key()) {
            format.dialect().add_empty_reasoning(messages);
        }
        self
    }
}

impl ToolSpec {
    /// The definition as an element of a request's `tools`.
    pub fn to_json(&self, format: Format) -> String {
        format.dialect().tools(std::slice::from_ref(self))[0].to_string()
    }
}

impl Call {
    /// Reads a tool call as a reply holds it: a block, an element of `tool_calls`, an item or a part.
    pub fn parse(json: &str, format: Format) -> Option<Self> {
        let json: &serde_json::value::RawValue = serde_json::from_str(json).ok()?;
        format.dialect().call(&Json(json.get()).object()?)
    }
}

impl Meter<'_> {
    /// The tokens that declaring `tool` adds to a request. The first tool brings the hidden prompt.
    pub fn added_tool(&self, tool: &ToolSpec, format: Format, is_first: bool) -> Tokens {
        let declaration = self.tool(&tool.to_json(format), Some(tool));
        if is_first { declaration + self.rule().tool_prompt } else { declaration }
    }
}
