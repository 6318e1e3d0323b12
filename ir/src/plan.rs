//! How a history is sent. These types are stored in a conversation's state.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{FragmentId, History, Tokens};

/// The name of the pass that offers the caller's own shorter forms, which alone may change words.
pub const TERSE: &str = "terse";

/// A side table over a [`History`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// For each fragment, what is sent in its place; `None` is the fragment itself.
    pub renderings: Vec<Option<Arc<Rendering>>>,
    /// Omitted images that are shown again further on.
    pub reshown: Vec<Reshown>,
    /// Cache markers in order, the caller's own among them.
    pub markers: Vec<Marker>,
    /// The recall tool is declared.
    pub recall: bool,
}

impl Plan {
    /// What is sent in place of a fragment, if anything is.
    pub fn rendering(&self, id: FragmentId) -> Option<&Arc<Rendering>> {
        self.renderings.get(id.index())?.as_ref()
    }

    /// Whether the model can read all of a fragment from the request.
    pub fn shows(&self, id: FragmentId) -> bool {
        self.rendering(id).is_none_or(|rendering| rendering.loss == Loss::Nothing)
    }

    /// Whether a fragment is left out with nothing in its place.
    pub fn drops(&self, id: FragmentId) -> bool {
        self.rendering(id).is_some_and(|rendering| rendering.body == Body::Dropped)
    }

    /// The images that are shown again just ahead of a fragment.
    pub fn reshown_at(&self, id: FragmentId) -> impl Iterator<Item = &Reshown> {
        self.reshown.iter().filter(move |reshown| reshown.ahead_of == id)
    }

    /// The size of a fragment as sent, with the images that are shown again at it.
    pub fn tokens(&self, history: &History, id: FragmentId) -> Tokens {
        let own = self.rendering(id).map_or(history[id].tokens, |rendering| rendering.tokens);
        own + self.reshown_at(id).map(|reshown| reshown.tokens).sum()
    }
}

/// Another way to send a fragment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rendering {
    /// The pass that offered it. States hold these names, so a pass is never renamed.
    pub pass: Cow<'static, str>,
    /// What is sent.
    pub body: Body,
    /// Its size, framing included.
    pub tokens: Tokens,
    /// What it leaves out.
    pub loss: Loss,
    /// Earlier fragments that it refers to, which must be shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<FragmentId>,
}

/// What a rendering sends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// Text; for a call, its arguments as a JSON object.
    Text(String),
    /// A smaller image.
    Image {
        /// Such as `image/png`.
        media_type: String,
        /// The file in base64.
        data: String,
    },
    /// Nothing. Only reasoning and tool definitions are ever dropped.
    Dropped,
}

/// What a rendering leaves out, in the terms that decide how likely the model is to miss it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// It decodes to the original.
    Nothing,
    /// Detail that each request needs with a chance that the pass knows.
    Detail {
        /// From 0 to 1.
        chance: f32,
    },
    /// The body of the text.
    Text {
        /// The share of the identifiers that it introduced which go too.
        names: f32,
    },
    /// What a file held before this edit.
    Replaced,
    /// The pixels of an image.
    Pixels,
    /// Something that the caller asked to do without, so recall is not required.
    Waived,
}

impl Loss {
    /// Whether the model must be able to ask for the original.
    pub fn needs_recall(self) -> bool {
        !matches!(self, Self::Nothing | Self::Waived)
    }
}

/// An omitted image that is sent after all, at the message that wants it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reshown {
    /// The image.
    pub image: FragmentId,
    /// The user's message that it is put in.
    pub ahead_of: FragmentId,
    /// Its size with its caption.
    pub tokens: Tokens,
}

impl Reshown {
    /// The text that goes ahead of the image.
    pub fn caption(image: FragmentId) -> String {
        format!("[tersec: image {image} from earlier, shown again]")
    }
}

/// The end of a cache entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    /// The last fragment of the entry.
    pub after: FragmentId,
    /// How long the entry lives.
    pub lifetime: Lifetime,
}

/// How long a cache entry lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Lifetime {
    /// The provider's default, such as five minutes.
    Short,
    /// The dearer option, such as an hour.
    Long,
}
