//! What a piece of a context says of itself.

use serde::Deserialize;
use tersec::{Error, ErrorKind, Piece};
use ts_rs::TS;

/// What can be said of any piece.
#[derive(Default, Deserialize, TS)]
#[serde(default, deny_unknown_fields)]
#[ts(optional_fields)]
pub struct Notes {
    /// A shorter text. It says the same, unless `loses` or `chance` is given.
    terse: Option<String>,
    /// The share of answers that the terse text makes worse.
    loses: Option<f32>,
    /// The chance that a request needs what the terse text leaves out, which the model can then recall.
    chance: Option<f32>,
    /// Always send it verbatim.
    pinned: bool,
    /// It differs at each request, so it goes last, and replaces its like from before the last reply.
    volatile: bool,
    /// What an image shows.
    description: Option<String>,
    /// How much this request needs an image, from 0 to 100.
    score: Option<f32>,
}

impl Notes {
    pub fn parse(json: &str) -> tersec::Result<Self> {
        serde_json::from_str(json).map_err(|cause| Error::new(ErrorKind::Input, cause))
    }

    pub fn apply(self, mut piece: Piece) -> Piece {
        piece = match (self.terse, self.chance) {
            (Some(text), Some(chance)) => piece.summary(chance, || text),
            (Some(text), None) => piece.terse(|| text),
            (None, _) => piece,
        };
        if let Some(share) = self.loses {
            piece = piece.loses(share);
        }
        if let Some(text) = self.description {
            piece = piece.description(&text);
        }
        if let Some(score) = self.score {
            piece = piece.score(score);
        }
        if self.pinned {
            piece = piece.pinned();
        }
        if self.volatile {
            piece = piece.volatile();
        }
        piece
    }
}
