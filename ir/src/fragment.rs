//! The pieces that a request is made of.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Citation, Digest, Notes, Source, Tokens};

/// The smallest piece of a request that can be rendered on its own. Immutable once lowered.
#[derive(Clone, Debug, Default)]
pub struct Fragment {
    /// What it is.
    pub kind: Kind,
    /// Who it comes from.
    pub role: Role,
    /// Equal for fragments that are the same to the provider's cache.
    pub digest: Digest,
    /// The verbose rendering: the text, a call's arguments or a tool's definition.
    pub text: Arc<str>,
    /// Its size as the caller gave it, `framing` included.
    pub tokens: Tokens,
    /// What the provider adds around any rendering of it, a dropped one included.
    pub framing: Tokens,
    /// The tool that it defines, calls or loads.
    pub tool: Option<String>,
    /// The group that a called tool is in, where the format names it apart. Digests do not cover it.
    pub namespace: Option<String>,
    /// The id that pairs a call with its results.
    pub call_id: Option<String>,
    /// A surer id for that, in a format where either side may lack it.
    pub exact_id: Option<String>,
    /// What is known of a tool that could be deferred.
    pub function: Option<Box<Function>>,
    /// What is known of an image.
    pub picture: Option<Picture>,
    /// What is known of a document that the provider numbers.
    pub source: Option<Box<Source>>,
    /// What it cites of such documents.
    pub citations: Vec<Citation>,
    /// A result that reports a failure.
    pub failed: bool,
    /// The wire format has no safe way to write it otherwise.
    pub sealed: bool,
    /// Its message has fields that are not understood, so it must not be left out.
    pub has_unknown: bool,
    /// A cache marker may follow it.
    pub markable: bool,
    /// The model no longer reads it: the provider has compacted, cleared or discarded it. It has no tokens.
    pub unseen: bool,
    /// Its message holds signed reasoning that is no fragment of its own, and that lies just ahead of it.
    pub carries_reasoning: bool,
    /// It opens a message, in a format where one reply is one message.
    pub opens_message: bool,
    /// What the caller said about it.
    pub notes: Notes,
}

impl Fragment {
    /// Whether it is signed reasoning, or carries some.
    pub fn has_reasoning(&self) -> bool {
        self.kind == Kind::Reasoning || self.carries_reasoning
    }

    /// Whether the model may cite it, by places in the text as it is sent.
    pub fn is_citable(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.is_citable)
    }

    /// The tool's name with its namespace, as an agent spells it where a format has no namespaces.
    pub fn qualified_tool(&self) -> Option<String> {
        let tool = self.tool.as_deref()?;
        Some(match self.namespace.as_deref() {
            Some(namespace) => {
                format!("{}__{}", namespace.trim_end_matches('_'), tool.trim_start_matches('_'))
            }
            None => tool.to_owned(),
        })
    }

    /// The ids that pair a call with its results, the surest first.
    pub fn call_keys(&self) -> impl Iterator<Item = &str> {
        self.exact_id.iter().filter(|id| !id.is_empty()).chain(&self.call_id).map(String::as_str)
    }
}

/// A fragment's place in its history, written `f12` everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FragmentId(u32);

impl FragmentId {
    /// The id of the fragment at `index`.
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    /// The index into a history or a side table.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for FragmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("f{}", self.0))
    }
}

/// What a fragment is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A tool's definition.
    Tool,
    /// System or developer text.
    Prompt,
    /// A few-shot example.
    Example,
    /// A value, table or document.
    Data,
    /// The user's or the model's words.
    Message,
    /// A call of a tool.
    Call,
    /// Text that a tool returned.
    Result,
    /// An image.
    Image,
    /// The model's signed or encrypted reasoning.
    Reasoning,
    /// Something that is passed through without being understood.
    #[default]
    Opaque,
}

impl Kind {
    /// The name in reports and the text form. Digests cover it, so it must never change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::Example => "example",
            Self::Data => "data",
            Self::Message => "message",
            Self::Call => "call",
            Self::Result => "result",
            Self::Image => "image",
            Self::Reasoning => "reasoning",
            Self::Opaque => "opaque",
        }
    }
}

/// Who a fragment comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The application.
    System,
    /// The user.
    #[default]
    User,
    /// The model.
    Assistant,
    /// A tool.
    Tool,
}

impl Role {
    /// The name in reports and the text form. Digests cover it, so it must never change.
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

/// A tool that the caller defines and runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// What it is for.
    pub description: String,
    /// The provider holds its arguments to its schema.
    pub is_strict: bool,
}

/// What is known of an image without looking at it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Picture {
    /// Width and height, unless the image is behind a URL or a file id.
    pub size: Option<(u32, u32)>,
    /// The bytes that it takes in the request.
    pub bytes: usize,
}
