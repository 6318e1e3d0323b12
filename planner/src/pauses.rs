//! How long a conversation keeps the provider waiting, and whether it comes back at all.
//!
//! A forecast starts from the numbers' guess. The user's other conversations correct that, and its own pauses correct
//! the result.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::numbers::{Numbers, PauseGuess};

/// A shorter wait outlasts no cache, and so is no pause.
const SHORTEST_PAUSE: u64 = 300;
/// Pauses are counted by how often their length has doubled from the shortest.
const DOUBLINGS: usize = 7;
/// The waits that an earlier belief counts for, beside those that were seen since.
const BELIEF_WEIGHT: f64 = 20.0;

/// What a conversation waits for after a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// The results of calls.
    Tool,
    /// A person who has had no answer before. Many conversations end here.
    Newcomer,
    /// A person who has come back before.
    Person,
}

impl Wait {
    /// All that there are.
    pub const ALL: [Self; 3] = [Self::Tool, Self::Newcomer, Self::Person];
}

/// The name that it has in JSON.
impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The waits that have been seen, by their kind and length.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pauses([Counts; Wait::ALL.len()]);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Counts {
    /// The waits that ended in a request.
    ended: u32,
    /// Those of them that lasted the shortest pause, twice that, and so on.
    lasted: [u32; DOUBLINGS],
    /// The waits that no request followed.
    abandoned: u32,
}

/// What to expect of one wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Forecast {
    /// The chance that no request follows.
    pub abandoned: f64,
    /// If one does, the chances that it comes after the shortest pause, after twice that, and so on.
    lasts: [f64; DOUBLINGS],
}

impl Pauses {
    /// A conversation that has been silent for so many seconds counts as abandoned.
    pub const LONGEST: u64 = SHORTEST_PAUSE << DOUBLINGS;

    /// Counts a wait of so many seconds.
    pub fn add(&mut self, wait: Wait, seconds: u64) {
        let counts = &mut self.0[wait as usize];
        if seconds >= Self::LONGEST {
            counts.abandoned += 1;
            return;
        }
        counts.ended += 1;
        for (doublings, lasted) in counts.lasted.iter_mut().enumerate() {
            *lasted += u32::from(seconds >= SHORTEST_PAUSE << doublings);
        }
    }

    /// The waits of one kind that ended in a request.
    pub(crate) fn ended(&self, wait: Wait) -> u32 {
        self.0[wait as usize].ended
    }

    /// Those of any kind that are known to have lasted so many seconds.
    pub(crate) fn outlasting(&self, seconds: u64) -> u32 {
        let Some(doublings) = (0..DOUBLINGS).find(|doublings| SHORTEST_PAUSE << doublings >= seconds) else {
            return 0;
        };
        self.0.iter().map(|counts| counts.lasted[doublings]).sum()
    }

    /// Those that were pauses.
    pub(crate) fn paused(&self) -> u32 {
        self.outlasting(SHORTEST_PAUSE)
    }
}

impl Forecast {
    /// From the `habits` of the user's other conversations, and the pauses that are this one's `own`.
    pub fn new(wait: Wait, numbers: &Numbers, habits: &Pauses, own: &Pauses) -> Self {
        let PauseGuess { pauses, abandoned } = match wait {
            Wait::Tool => numbers.tool,
            Wait::Newcomer => numbers.newcomer,
            Wait::Person => numbers.person,
        };
        let habits = habits.0[wait as usize];
        let own = own.0[wait as usize];
        let lasts = std::array::from_fn(|doublings| {
            let guess = pauses * numbers.pause_doubles.powi(doublings as i32);
            let usual = corrected(guess, habits.lasted[doublings], habits.ended);
            corrected(usual, own.lasted[doublings], own.ended)
        });
        // A conversation that is still going has nothing to say on how often they are abandoned.
        Self { abandoned: corrected(abandoned, habits.abandoned, habits.abandoned + habits.ended), lasts }
    }

    /// The chance that the next request comes, and later than `seconds`.
    pub fn comes_after(&self, seconds: u64) -> f64 {
        let doublings = (seconds as f64 / SHORTEST_PAUSE as f64).log2().max(0.0);
        let lasts = |doublings: usize| self.lasts.get(doublings).copied().unwrap_or(0.0);
        let before = lasts(doublings as usize);
        let after = lasts(doublings as usize + 1);
        (1.0 - self.abandoned) * (before + (after - before) * doublings.fract())
    }
}

/// A share that was `believed`, after it has been seen in `cases` of `all`.
pub(crate) fn corrected(believed: f64, cases: u32, all: u32) -> f64 {
    (believed * BELIEF_WEIGHT + f64::from(cases)) / (BELIEF_WEIGHT + f64::from(all))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(wait: Wait, seconds: u64, times: usize) -> Pauses {
        let mut pauses = Pauses::default();
        for _ in 0..times {
            pauses.add(wait, seconds);
        }
        pauses
    }

    #[test]
    fn a_forecast_learns_from_its_own_kind_of_wait_only() {
        let none = Pauses::default();
        let chance =
            |wait, habits, own| Forecast::new(wait, &Numbers::default(), habits, own).comes_after(600);
        let slow_tools = seen(Wait::Tool, 900, 60);
        assert!(chance(Wait::Tool, &none, &none) < 0.02);
        assert!(chance(Wait::Tool, &slow_tools, &none) > 0.7);
        assert!(chance(Wait::Tool, &none, &slow_tools) > 0.7);
        assert_eq!(chance(Wait::Person, &slow_tools, &slow_tools), chance(Wait::Person, &none, &none));
    }

    #[test]
    fn only_other_conversations_tell_how_often_one_is_abandoned() {
        let none = Pauses::default();
        let abandoned = |habits, own| Forecast::new(Wait::Person, &Numbers::default(), habits, own).abandoned;
        let gone = seen(Wait::Person, Pauses::LONGEST, 200);
        let quick = seen(Wait::Person, 10, 200);
        assert!(abandoned(&gone, &none) > 0.9);
        assert_eq!(abandoned(&none, &quick), abandoned(&none, &none));
    }
}
