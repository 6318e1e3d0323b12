//! The question that the planner puts to whoever judges images, and the answer.

use serde::{Deserialize, Serialize};

use crate::{Digest, FragmentId};

/// The score from which an image counts as wanted, where a plain threshold is used.
pub const THRESHOLD: f32 = 65.0;

/// Judges which earlier images a new message needs.
pub trait ImageScorer {
    /// Called for each request that brings a new message or image. Images may be left unscored.
    fn score(&mut self, turn: &Turn) -> Vec<Score>;
}

/// A user's turn, and the images of the conversation.
#[derive(Clone, Debug, Default)]
pub struct Turn<'a> {
    /// The user's new words; empty if only images arrived.
    pub message: String,
    /// The user's words before those.
    pub previous_message: &'a str,
    /// The model's last words.
    pub previous_reply: &'a str,
    /// The images from earlier requests, oldest first.
    pub earlier: Vec<ImageToScore<'a>>,
    /// The images that arrive with this request, which are always sent.
    pub arriving: Vec<ImageToScore<'a>>,
    /// The request is about to be sent, not being replayed.
    pub live: bool,
}

/// An image to be judged.
#[derive(Clone, Debug)]
pub struct ImageToScore<'a> {
    /// Its place in the history.
    pub id: FragmentId,
    /// Its identity.
    pub digest: Digest,
    /// What it shows, as far as is known.
    pub description: &'a str,
    /// The caller wrote the description.
    pub described: bool,
    /// The caller's scorer for it.
    pub scorer: Option<&'a str>,
    /// The replies since it arrived.
    pub age: usize,
    /// Its score at the last message.
    pub previous_score: Option<f32>,
}

/// How likely one message is to need one image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The image.
    pub image: FragmentId,
    /// From 0 to 100.
    pub value: f32,
    /// Who gave it.
    pub by: String,
    /// Why a better judge was not used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
    /// A better description than the one that was offered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}
