//! How a history is sent. These types are stored in a conversation's state.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Fragment, FragmentId, History, Kind, Tokens};

/// The name of the pass that offers the caller's own shorter forms, which alone may change words.
pub const TERSE: &str = "terse";

/// The name of the pass that replaces whole rounds by an index, and alone may leave out calls and results.
///
/// The index is sent as the text of the rounds' last result, whose call stays, if perhaps without its long arguments.
pub const FOLD: &str = "fold";

/// A side table over a [`History`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// For each fragment, what is sent in its place; `None` is the fragment itself.
    pub renderings: Vec<Option<Arc<Rendering>>>,
    /// Omitted images that are shown again further on.
    pub reshown: Vec<Reshown>,
    /// Fragments that are sent without the reasoning that they carry, in order.
    pub stripped: Vec<FragmentId>,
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

    /// Whether a fragment is a tool that the model has to load.
    pub fn defers(&self, id: FragmentId) -> bool {
        self.rendering(id).is_some_and(|rendering| matches!(rendering.body, Body::Deferred { .. }))
    }

    /// Whether a fragment is left out for an index, or replaced by one.
    pub fn folds(&self, id: FragmentId) -> bool {
        self.rendering(id).is_some_and(|rendering| rendering.pass == FOLD)
    }

    /// Whether a fragment is reasoning, or carries some, that is still sent.
    pub fn sends_reasoning(&self, history: &History, id: FragmentId) -> bool {
        history[id].has_reasoning() && !self.drops(id) && self.stripped.binary_search(&id).is_err()
    }

    /// Whether the model finds `words` in a fragment as it is sent.
    pub fn finds(&self, history: &History, id: FragmentId, words: &str) -> bool {
        let text = match self.rendering(id).map(|rendering| &rendering.body) {
            None => &*history[id].text,
            Some(Body::Text(text)) => text,
            Some(_) => return false,
        };
        let escaped = || words.replace('\\', "\\\\").replace('"', "\\\"").replace('\t', "\\t");
        !history[id].unseen
            && (text.contains(words) || history[id].kind == Kind::Call && text.contains(&escaped()))
    }

    /// The images that are shown again just ahead of a fragment.
    pub fn reshown_at(&self, id: FragmentId) -> impl Iterator<Item = &Reshown> {
        self.reshown.iter().filter(move |reshown| reshown.ahead_of == id)
    }

    /// The size of a fragment as sent, with the images that are shown again at it.
    pub fn tokens(&self, history: &History, id: FragmentId) -> Tokens {
        Rendering::size(self.rendering(id), &history[id])
            + self.reshown_at(id).map(|reshown| reshown.tokens).sum()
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
    /// The words by which its notes point to those, each with the fragment in which they must be found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pointers: Vec<(FragmentId, String)>,
    /// The fragment's lines that it shows letter for letter, which later notes may therefore point to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub literal: Vec<Range<usize>>,
}

impl Rendering {
    /// A rendering that refers to nothing. The pass's name is filled in when it is offered.
    pub fn new(body: Body, tokens: Tokens, loss: Loss) -> Self {
        Self {
            pass: "".into(),
            body,
            tokens,
            loss,
            sources: Vec::new(),
            pointers: Vec::new(),
            literal: Vec::new(),
        }
    }

    /// Whether all of the fragment can be read from it alone.
    pub fn is_self_contained(&self) -> bool {
        self.loss == Loss::Nothing && self.sources.is_empty()
    }

    /// What `fragment` adds to a request if it is sent as `rendering`.
    pub fn size(rendering: Option<&Arc<Self>>, fragment: &Fragment) -> Tokens {
        match rendering {
            Some(_) if fragment.unseen => Tokens(0),
            // Its message is still there.
            Some(sent) if fragment.kind == Kind::Reasoning && sent.pass != FOLD => fragment.framing,
            Some(sent) => sent.tokens,
            None => fragment.tokens,
        }
    }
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
    /// An index that is sent as a message of its own. Only states of version 2 and earlier hold this.
    Index(String),
    /// A tool's name and one line, until the model loads its definition.
    Deferred {
        /// What the tool is for.
        line: String,
        /// Who keeps the definition back.
        by: Deferral,
    },
    /// Nothing: for reasoning, a tool's definition, or the rest of a folded round.
    Dropped,
}

/// A way to keep a tool's definition out of the model's sight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deferral {
    /// The tool is declared without it. Whoever reads the replies must stop a call that comes too early.
    ByName,
    /// The provider has it, and shows it where a result refers to the tool.
    ByProvider,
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
        /// 0 if an extract stands in for it, and 1 if no more than its outcome does.
        names: f32,
    },
    /// What a file held before this edit. Only states of version 1 hold this.
    Replaced,
    /// The pixels of an image.
    Pixels,
    /// Something that the caller asked to do without, so recall is not required.
    Waived,
    /// What the caller's terse form lacks. The model is not told, and so cannot recall it.
    Nuance {
        /// The share of answers that are the worse for it.
        share: f32,
    },
}

impl Loss {
    /// Whether the model must be able to ask for the original.
    pub fn needs_recall(self) -> bool {
        !matches!(self, Self::Nothing | Self::Waived | Self::Nuance { .. })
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
    /// It is expected to leave again, so it is first sent after the last cache marker.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub passing: bool,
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
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Lifetime {
    /// The provider's default, such as five minutes.
    Short,
    /// The dearer option, such as an hour.
    Long,
}
