//! The chance that the model needs what a rendering leaves out.
//!
//! The curves follow how often recorded agents went on to quote a line or an identifier, by the sort
//! of content and its age. Their heights are tuned on the bill. See `docs/planner.md`.

use tersec_ir::{FragmentId, History, Horizon, Kind, Loss, Role};

use super::Settings;
use crate::policy::Action;
use crate::scoring::THRESHOLD;
use crate::study::{Study, Subject};

/// A chance for each request that falls from `peak` towards `floor` with age.
#[derive(Clone, Copy)]
struct Curve {
    peak: f64,
    floor: f64,
}

impl Curve {
    /// The needs to expect over the horizon, from `age` on.
    fn expected(self, age: usize, horizon: Horizon) -> f64 {
        let age = age as f64 + 0.6;
        self.floor * horizon.requests() + self.peak * (horizon.requests() / age).ln_1p()
    }
}

/// How often the lines of a text are needed.
fn lines(subject: Subject) -> Curve {
    match subject {
        Subject::File => Curve { peak: 0.1, floor: 0.001 },
        Subject::Written => Curve { peak: 0.63, floor: 0.002 },
        Subject::Output => Curve { peak: 0.06, floor: 0.0005 },
        Subject::Arguments => Curve { peak: 0.5, floor: 0.002 },
    }
}

/// How often the identifiers that a text introduced are needed.
const NAMES: Curve = Curve { peak: 0.11, floor: 0.001 };
/// How often the text that an edit replaced is needed.
const REPLACED: Curve = Curve { peak: 0.03, floor: 0.0002 };
/// The model imitates its latest calls, so for this many replies they keep their exact form.
const EXEMPLARY: usize = 3;
/// The size in tokens for which the curves hold. Larger content is needed more, but not in proportion.
const TYPICAL_SIZE: f64 = 1500.0;
const SIZE_POWER: f64 = 0.3;
/// The share of its age that text sheds when it is quoted or its path is named.
const RENEWAL: f64 = 0.3;
/// How much more text is needed for each reply that has quoted it, as a plan or a file under edit is.
const EACH_QUOTE: f64 = 0.11;
/// The share of its need that text keeps once later text repeats all its lines.
const SUPERSEDED: f64 = 0.3;
/// The share of replies that usually quote content of one sort.
const USUAL_QUOTING: f64 = 0.12;
/// The replies after which a conversation's own rate of quoting counts as much as the usual one.
const HABIT_FORMS: f64 = 70.0;
const NEWEST_IMAGE: Curve = Curve { peak: 0.5, floor: 0.02 };
const OLDER_IMAGE: Curve = Curve { peak: 0.06, floor: 0.004 };
/// The chance that a later request comes back to an image that the user has been talking about.
const LATER_MESSAGE: f64 = 0.03;
/// Scores are ranks more than chances: just under the threshold, about one image in six is needed.
const SCORE_POWER: i32 = 4;

pub(super) struct Need<'a> {
    pub history: &'a History,
    pub study: &'a Study,
    pub settings: &'a Settings,
    pub horizon: Horizon,
}

impl Need<'_> {
    /// The recalls to expect over the horizon if `id` is sent with `loss`.
    pub fn recalls(&self, id: FragmentId, loss: Loss) -> f64 {
        let (facts, turns) = (&self.study[id], self.history.turns());
        let age = turns - facts.turn;
        let expected = match loss {
            Loss::Nothing | Loss::Waived => return 0.0,
            Loss::Detail { chance } => f64::from(chance) * (1.0 + self.horizon.requests().ln()),
            _ if self.is_unread(id) => return self.horizon.requests(),
            _ if self.is_released(id, age) => return 0.0,
            Loss::Replaced if age < EXEMPLARY => return self.horizon.requests(),
            Loss::Replaced => REPLACED.expected(age, self.horizon),
            Loss::Pixels => self.image(id, age),
            Loss::Text { names } => self.text(id, age, f64::from(names)),
        };
        expected * self.caution()
    }

    /// How much more than most this conversation's calls quote content of a sort.
    fn habit(&self, subject: Subject) -> f64 {
        let quotes = self.study.quotes[subject as usize] as f64;
        (quotes / USUAL_QUOTING + HABIT_FORMS) / (self.history.turns() as f64 + HABIT_FORMS)
    }

    /// The share of a fragment that only distracts the model.
    pub fn idleness(&self, id: FragmentId) -> f64 {
        let needs = match self.history[id].kind {
            // An image is idle on each request that does not need it; text, only once it is done with.
            Kind::Image => self.recalls(id, Loss::Pixels) / self.horizon.requests(),
            Kind::Result => self.recalls(id, Loss::Text { names: 1.0 }),
            _ => 1.0,
        };
        (1.0 - needs).max(0.0)
    }

    /// Whether the model has yet to see it.
    pub fn is_unread(&self, id: FragmentId) -> bool {
        self.study[id].turn == self.history.turns() && self.history[id].role != Role::Assistant
    }

    fn is_released(&self, id: FragmentId, age: usize) -> bool {
        let action = self.study[id].rule.map(|rule| self.settings.policy.rules[rule].action);
        matches!(action, Some(Action::Shorten { after }) if age >= after as usize)
    }

    /// `names` is the share of the text's identifiers that are hidden along with its lines.
    fn text(&self, id: FragmentId, age: usize, names: f64) -> f64 {
        let subject = self.study[id].subject;
        let idle = self.study.idle(id, self.history.turns()) as f64;
        let renewed = (idle + (1.0 - RENEWAL) * (age as f64 - idle)) as usize;
        let unrepeated = SUPERSEDED + (1.0 - SUPERSEDED) * self.study.reuse.unrepeated(id);
        let popularity = self.habit(subject) * (1.0 + EACH_QUOTE * self.study[id].quotes as f64);
        let lines = lines(subject).expected(renewed, self.horizon) * unrepeated * popularity;
        let size = (self.history[id].tokens.float() / TYPICAL_SIZE).powf(SIZE_POWER);
        size * (lines + names * NAMES.expected(age, self.horizon))
    }

    fn image(&self, id: FragmentId, age: usize) -> f64 {
        let by_age = if self.study.images.last() == Some(&id) { NEWEST_IMAGE } else { OLDER_IMAGE };
        let Some((score, turn)) = &self.study[id].score else { return by_age.expected(age, self.horizon) };
        if self.settings.threshold {
            return f64::from(u8::from(score.value >= THRESHOLD));
        }
        // A score is for one message. It fades as the model works on, and says little of later ones.
        let chance =
            if score.value >= THRESHOLD { 1.0 } else { f64::from(score.value / 100.0).powi(SCORE_POWER) };
        let now = chance / (1 + self.history.turns() - turn) as f64;
        // The caller knows what is to come, so its score stands until it gives another.
        now + if score.by == "caller" { now } else { LATER_MESSAGE } * self.horizon.later()
    }

    /// Recalls that did happen show that this model, on this task, looks back more than most.
    fn caution(&self) -> f64 {
        1.0 + 20.0 * self.study.recalls as f64 / (self.history.turns() + 10) as f64
    }
}
