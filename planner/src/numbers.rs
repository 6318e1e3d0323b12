//! The numbers that were fitted to recorded conversations. Their values are in `numbers.toml`.

use std::sync::LazyLock;

use serde::Deserialize;
use tersec_ir::{Error, ErrorKind, Horizon, Result};

static FITTED: LazyLock<Numbers> =
    LazyLock::new(|| Numbers::parse(include_str!("numbers.toml")).expect("every test reads this file"));

/// The planner's fitted numbers.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Numbers {
    /// How often the lines of a file that was read are needed.
    pub(crate) file: Curve,
    /// How often the lines of a file that was written are needed.
    pub(crate) written: Curve,
    /// How often what a command or a search of files printed is needed.
    pub(crate) output: Curve,
    /// How often any other result is needed.
    pub(crate) answer: Curve,
    /// How often any other arguments are needed.
    pub(crate) arguments: Curve,
    /// How much more a text is needed with no extract in its place.
    pub(crate) bare: f64,
    /// The share of its need that text keeps once the model has answered and the user has replied.
    pub(crate) answered: f64,
    /// The same after a further turn of the user's.
    pub(crate) moved_on: f64,
    /// The share that a search keeps once a hit has been opened.
    pub(crate) opened: f64,
    /// What a real reader's recalls cost, over those that a recorded reply shows by quoting. Measured, not fitted.
    pub(crate) reader: f64,
    /// What giving up one piece of reasoning is charged, in plain input tokens. Chosen, not fitted.
    pub(crate) dropped_reasoning: f64,
    /// The size in tokens for which the curves hold. Larger content is needed more, but not in proportion.
    pub(crate) typical_size: f64,
    /// The power of its size by which larger content is needed more.
    pub(crate) size_power: f64,
    /// How much the time since text was last quoted, or its file named, counts beside its age.
    pub(crate) renewal: f64,
    /// How much more text is needed for each reply that has quoted it, as a plan or a file under edit is.
    pub(crate) each_quote: f64,
    /// The share of its need that text keeps once its call is made again, or later text repeats all its lines.
    pub(crate) superseded: f64,
    /// How often the newest image is needed, where it has no score.
    pub(crate) newest_image: Curve,
    /// The same for any other image.
    pub(crate) older_image: Curve,
    /// The chance that a later request needs an image although its scorer says no.
    pub(crate) later_message: f64,
    /// Scores are ranks more than chances: just under the threshold, about one image in six is needed.
    pub(crate) score_power: i32,
    /// The earlier images that a message needs, before a conversation has shown its own habit.
    pub(crate) images_a_message: f64,
    /// The messages that this guess counts for, beside those that an image was scored for.
    pub(crate) guess_weight: f64,
    /// How far leaving out idle images may take the bill above the plain one, under quality. Chosen, not fitted.
    pub(crate) image_regret: f64,
    /// The most requests that are counted on, unless the caller gives a horizon.
    pub(crate) longest_horizon: f64,
    /// A rewrite must earn this share of the cache that it forfeits over again, so that edits come in batches.
    pub(crate) patience: f64,
    /// How far a rewrite may leave the bill above the plain one, should the conversation end there.
    pub(crate) rewrite_regret: f64,
    /// How much further one recall may, which is far less likely than that end.
    pub(crate) recall_regret: f64,
    /// The replies over which that grows from nothing, since a short conversation has no time to earn a loss back.
    pub(crate) established: f64,
    /// What hiding something that is needed is charged under quality.
    pub(crate) miss: f64,
    /// And under any target, on a turn that cannot recall it.
    pub(crate) unmet_need: f64,
    /// How much a token of idle text distracts, beside one of an idle image.
    pub(crate) idle_text: f64,
    /// Anchors go ahead of these shares of what could still be hidden: nearly all of it, and its newer part.
    pub(crate) anchors: [f64; 2],
    /// The requests that a new conversation is expected to make.
    pub(crate) first_horizon: f64,
    /// The further requests to expect for each reply so far.
    pub(crate) horizon_growth: f64,
    /// How much more everything is needed, for each recall in a reply.
    pub(crate) each_recall: f64,
}

impl Numbers {
    /// The numbers in a file like `numbers.toml`.
    pub fn parse(toml: &str) -> Result<Self> {
        toml::from_str(toml).map_err(|cause| Error::new(ErrorKind::Settings, cause))
    }
}

impl Default for Numbers {
    fn default() -> Self {
        *FITTED
    }
}

/// A chance for each request that falls from `peak` towards `floor` with age.
#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct Curve {
    peak: f64,
    floor: f64,
}

impl Curve {
    /// The needs to expect over the horizon, from `age` on.
    pub fn expected(self, age: f64, horizon: Horizon) -> f64 {
        let age = age + 0.6;
        self.floor * horizon.requests() + self.peak * (horizon.requests() / age).ln_1p()
    }
}
