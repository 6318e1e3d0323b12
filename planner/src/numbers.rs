//! The numbers that were fitted, measured or chosen. Their values are in `numbers.toml`.

use std::sync::LazyLock;

use serde::Deserialize;
use tersec_ir::{Error, ErrorKind, Result};

static FITTED: LazyLock<Numbers> =
    LazyLock::new(|| Numbers::parse(include_str!("numbers.toml")).expect("every test reads this file"));

/// The planner's numbers.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Numbers {
    /// How often a file or a tool's answer is needed just after it has come.
    pub(crate) read: f64,
    /// The same for what a command or a search of files printed.
    pub(crate) output: f64,
    /// The same for what the model wrote into a call.
    pub(crate) written: f64,
    /// The share of its need that text keeps once the model has answered and the user has replied.
    pub(crate) moved_on: f64,
    /// What a real reader's recalls cost, over those that a recorded reply shows by quoting.
    pub(crate) reader: f64,
    /// The most output tokens that dropping reasoning is taken to cost, in thinking again and in finding the place.
    pub(crate) rethinking: f64,
    /// The size in tokens for which the curves hold. Larger content is needed more, but not in proportion.
    pub(crate) typical_size: f64,
    /// The power of its size by which larger content is needed more.
    pub(crate) size_power: f64,
    /// How much the time since text was last quoted, or its file named, counts beside its age.
    pub(crate) recency: f64,
    /// How much more text is needed for each reply that has quoted it, as a plan or a file under edit is.
    pub(crate) each_quote: f64,
    /// The share of its need that text keeps once its call is made again, or later text repeats all its lines.
    pub(crate) superseded: f64,
    /// How often the newest image is needed, where it has no score.
    pub(crate) newest_image: f64,
    /// The same for any other image.
    pub(crate) older_image: f64,
    /// The chance that a later request needs an image although its scorer says no.
    pub(crate) later_message: f64,
    /// Scores are ranks more than chances: just under the threshold, about one image in six is needed.
    pub(crate) score_power: i32,
    /// The earlier images that a message needs, before a conversation has shown its own habit.
    pub(crate) images_a_message: f64,
    /// The messages that this guess counts for, beside those that an image was scored for.
    pub(crate) guess_weight: f64,
    /// The fewest requests that are counted on, unless the caller gives a horizon.
    pub(crate) shortest_horizon: f64,
    /// The most. What would pay only after that can wait for a later rewrite.
    pub(crate) longest_horizon: f64,
    /// The same where reasoning is bound, so that a later rewrite may be far off.
    pub(crate) longest_bound_horizon: f64,
    /// The share of the plain bill that the budget for risk holds besides the savings.
    pub(crate) risk: f64,
    /// The same under quality.
    pub(crate) quality_risk: f64,
    /// What hiding something that is needed is charged under quality.
    pub(crate) miss: f64,
    /// And under any target, on a turn that cannot recall it.
    pub(crate) unmet_need: f64,
    /// How much a token of idle text distracts, beside one of an idle image.
    pub(crate) idle_text: f64,
    /// How much more everything is needed, for each recall in a reply.
    pub(crate) each_recall: f64,
    /// The share of replies that are answers, and so wait for a person.
    pub(crate) answers: f64,
    /// Waits for a tool.
    pub(crate) tool: PauseGuess,
    /// Waits after a first answer.
    pub(crate) newcomer: PauseGuess,
    /// Waits after a later one.
    pub(crate) person: PauseGuess,
    /// The chance that a pause lasts as long again.
    pub(crate) pause_doubles: f64,
}

/// What to expect of a kind of wait before any has been seen.
#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct PauseGuess {
    /// The chance that it is a pause, if it ends.
    pub pauses: f64,
    /// The chance that it never ends.
    pub abandoned: f64,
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
