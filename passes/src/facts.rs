//! What is known of a fragment besides its text.

use std::sync::Arc;

use tersec_ir::{Rendering, Score};

/// What the history shows of one fragment, and the passes' offers for it.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Its sort of content.
    pub subject: Subject,
    /// The number of replies before the model could see it.
    pub turn: usize,
    /// The last turn at which a call quoted it, or else `turn`.
    pub quoted: usize,
    /// The number of turns at which one did.
    pub quotes: usize,
    /// The path that it is about.
    pub path: Option<Arc<str>>,
    /// What a note calls it; for an image, its description.
    pub label: String,
    /// The other ways to send it, whatever else is sent.
    pub offers: Vec<Arc<Rendering>>,
    /// The policy's rule that applies to it.
    pub rule: Option<usize>,
    /// It is always sent verbatim.
    pub pinned: bool,
    /// It is what the recall tool returned.
    pub recalled: bool,
    /// An image's latest score, and the turn at which it was given.
    pub score: Option<(Score, usize)>,
}

/// The sorts of content that differ in how long a model goes on needing them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    /// A file that a tool read.
    File,
    /// Any other result.
    #[default]
    Output,
    /// The arguments of a call that wrote to a file.
    Written,
    /// Any other arguments.
    Arguments,
}
