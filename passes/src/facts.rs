//! What is known of a fragment besides its text.

use std::ops::Range;
use std::sync::Arc;

use tersec_ir::{FragmentId, Rendering, Score};

use crate::call::Call;
use crate::split::Split;

/// Every line of a text.
pub(crate) const ALL_LINES: Range<usize> = 0..u32::MAX as usize;

/// What the history shows of one fragment, and the passes' offers for it.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Its sort of content.
    pub subject: Subject,
    /// The number of replies before the model could see it.
    pub turn: usize,
    /// The number of the user's turns before it.
    pub user_turn: usize,
    /// The last turn at which a call quoted it, or else `turn`.
    pub quoted: usize,
    /// The number of turns at which one did.
    pub quotes: usize,
    /// For an image, its description.
    pub label: String,
    /// The other ways to send it, whatever else is sent.
    pub offers: Vec<Arc<Rendering>>,
    /// How it is sent if its round is folded, unless it stays as it is.
    pub folded: Option<Arc<Rendering>>,
    /// The last result of its round, if that can be folded.
    pub folds_with: Option<FragmentId>,
    /// The policy's rule that applies to it.
    pub rule: Option<usize>,
    /// It is always sent verbatim.
    pub pinned: bool,
    /// It is what the recall tool returned.
    pub recalled: bool,
    /// It was recalled, and can be cited only where it first stood. So it must be whole there again.
    pub is_wanted_whole: bool,
    /// For a document, the leading bytes that hold all that replies have cited.
    pub(crate) cited: usize,
    /// For a tool that could be deferred, the chance that a request needs its definition.
    pub(crate) chance_of_call: Option<f32>,
    /// An image's latest score, and the turn at which it was given.
    pub score: Option<(Score, usize)>,
    /// The later messages that an image was scored for.
    pub scored: usize,
    /// Those of them that needed it.
    pub wanted: usize,
    /// The call that it is, or answers.
    pub(crate) call: Option<Arc<Call>>,
    /// For a part of a result, where the tool's output lies in it.
    pub(crate) split: Option<Box<Split>>,
    /// For a part of a result, the fragments of all the parts.
    pub(crate) parts: Range<usize>,
    /// Its lines are those of its form as data, not its own.
    pub(crate) is_data: bool,
}

impl Facts {
    /// Parts a fragment's `text` into what passes may write otherwise, and what the agent put after that.
    pub(crate) fn body_and_tail<'a>(&self, text: &'a str) -> (&'a str, &'a str) {
        text.split_at(self.split.as_ref().map_or(text.len(), |split| split.output.end))
    }

    /// Whether `next` shows all that a note could have pointed to while it was sent as `current`.
    pub fn stays_citable(&self, current: Option<&Arc<Rendering>>, next: Option<&Arc<Rendering>>) -> bool {
        self.literal(current).iter().all(|lines| {
            self.literal(next).iter().any(|shown| shown.start <= lines.start && lines.end <= shown.end)
        })
    }

    /// The lines that can be read letter for letter if it is sent as `rendering`.
    pub(crate) fn literal<'a>(&self, rendering: Option<&'a Arc<Rendering>>) -> &'a [Range<usize>] {
        match rendering {
            Some(rendering) => &rendering.literal,
            None if self.is_data => &[],
            None => std::slice::from_ref(&ALL_LINES),
        }
    }
}

/// The sorts of content that differ in how long a model goes on needing them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    /// A file, or what any other tool looked up.
    Read,
    /// What a command or a search of files printed.
    Output,
    /// What the model wrote into a call.
    Written,
    /// A document or data that came with a message of the user's.
    Document,
    /// Anything else.
    #[default]
    Words,
}
