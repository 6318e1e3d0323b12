//! The chance that the model needs what a rendering leaves out.
//!
//! The curves are rounded from how often recorded agents went on to quote a line or an identifier,
//! by the sort of content and its age. See `docs/planner.md`.

use tersec_ir::{FragmentId, History, Horizon, Kind, Loss, Role};

use super::Settings;
use crate::policy::Action;
use crate::scoring::THRESHOLD;
use crate::study::{Study, Subject};
use crate::tune;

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

fn lines(subject: Subject) -> Curve {
    match subject {
        Subject::File => Curve { peak: tune("FP", 0.075), floor: tune("FF", 0.001) },
        Subject::Written => Curve { peak: tune("WP", 0.4), floor: tune("WF", 0.002) },
        Subject::Output => Curve { peak: tune("OP", 0.06), floor: tune("OF", 0.0005) },
        Subject::Arguments => Curve { peak: tune("AP", 0.3), floor: tune("AF", 0.002) },
    }
}

fn names() -> Curve {
    Curve { peak: tune("NP", 0.5), floor: tune("NF", 0.005) }
}
/// The size in tokens for which the curves hold. Larger content is needed more, but not in proportion.
const TYPICAL_SIZE: f64 = 1500.0;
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
            Loss::Pixels => self.image(id, age),
            Loss::Text { names: hidden } => {
                let size = (self.history[id].tokens.float() / TYPICAL_SIZE).powf(tune("SZ", 0.3));
                let idle = self.study.idle(id, turns) as f64;
                let mix = (idle + tune("MIX", 0.7) * (age as f64 - idle)) as usize;
                let soon = Horizon::new(self.horizon.requests().min(tune("K", 99.0)));
 let unrepeated = tune("UF", 0.2) + (1.0 - tune("UF", 0.2)) * self.study.reuse.unrepeated(id);
                let lines =
                    lines(facts.subject).expected(mix, soon) * self.horizon.requests() / soon.requests() * unrepeated * self.habit(facts.subject);
                size * (lines + f64::from(hidden) * names().expected(age, self.horizon)) * tune("ALL", 1.0) * self.aversion()
            }
        };
        expected * self.caution()
    }

    /// Early on, one recall can cost more than all that hiding would save if the conversation then ends.
    fn aversion(&self) -> f64 {
        let is_hedged = self.settings.horizon.is_none() && self.settings.target.favours_cost();
        if is_hedged { 1.0 + (tune("EARLY", 0.0) / (1 + self.history.turns()) as f64).powi(4) } else { 1.0 }
    }

    /// How much more than most this conversation's calls quote content of a sort.
    fn habit(&self, subject: Subject) -> f64 {
        let (usual, prior) = (tune("US", 0.12), tune("PR", 45.0));
        (self.study.quotes[subject as usize] as f64 / usual + prior) / (self.history.turns() as f64 + prior)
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

    fn image(&self, id: FragmentId, age: usize) -> f64 {
        let by_age = if self.study.images.last() == Some(&id) { NEWEST_IMAGE } else { OLDER_IMAGE };
        let Some((score, turn)) = &self.study[id].score else { return by_age.expected(age, self.horizon) };
        if self.settings.threshold {
            return f64::from(u8::from(score.value >= THRESHOLD));
        }
        // A score is for one message. It fades as the model works on, and says little of later ones.
        let chance = if score.value >= THRESHOLD { 1.0 } else { f64::from(score.value / 100.0).powi(SCORE_POWER) };
        let now = chance / (1 + self.history.turns() - turn) as f64;
        // The caller knows what is to come, so its score stands until it gives another.
        now + if score.by == "caller" { now } else { LATER_MESSAGE } * self.horizon.later()
    }

    /// Recalls that did happen show that this model, on this task, looks back more than most.
    fn caution(&self) -> f64 {
        1.0 + 20.0 * self.study.recalls as f64 / (self.history.turns() + 10) as f64
    }
}
