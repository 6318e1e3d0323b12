//! The chance that the model needs what a rendering leaves out.
//!
//! Each sort of content has a curve over its age. What has happened since then moves it: the user
//! went on, or the call was made again. See `docs/planner.md`.

use std::cell::Cell;

use tersec_ir::{FragmentId, History, Horizon, Kind, Loss, Role, Score, THRESHOLD, Tokens};
use tersec_passes::{Action, Analysis, Status, Subject};

use crate::input::Settings;

/// About so much of any text can still be read in its stub, or in its line of an index.
const STAYS_IN_SIGHT: Tokens = Tokens(30);

pub(crate) struct Need<'a> {
    pub history: &'a History,
    pub analysis: &'a Analysis,
    pub settings: &'a Settings,
    pub horizon: Horizon,
    /// The model is to sum up the history, and what it does not see now is gone for good.
    pub wants_all: bool,
    /// The last text that was worked out. Each of its renderings asks in turn.
    pub last: Cell<Option<(FragmentId, f64)>>,
}

impl Need<'_> {
    /// The recalls to expect over the horizon if `id` is sent with `loss`.
    pub fn recalls(&self, id: FragmentId, loss: Loss) -> f64 {
        let age = self.history.turns() - self.analysis[id].turn;
        let expected = match loss {
            Loss::Nothing | Loss::Waived | Loss::Nuance { .. } => return 0.0,
            Loss::Detail { chance } => f64::from(chance) * (1.0 + self.horizon.requests().ln()),
            _ if self.wants_all || self.is_unread(id) => return self.horizon.requests(),
            _ if self.is_released(id, age) => return 0.0,
            Loss::Pixels if self.is_wanted(id) => return self.horizon.requests(),
            Loss::Pixels => self.image(id, age),
            Loss::Replaced => 0.0,
            Loss::Text { .. } => match self.analysis.status(self.history, id) {
                Status { is_standing: true, .. } => return self.horizon.requests(),
                status => {
                    let known = self.last.get().filter(|&(last, _)| last == id);
                    let (_, need) = known.unwrap_or_else(|| (id, self.text(id, age, status)));
                    self.last.set(Some((id, need)));
                    self.settings.numbers.reader * need
                }
            },
        };
        expected * self.caution()
    }

    /// The share of a fragment that only distracts the model.
    pub fn idleness(&self, id: FragmentId) -> f64 {
        let needs = match self.history[id].kind {
            // An image is idle on each request that does not need it; text, only once it is done with.
            Kind::Image => self.recalls(id, Loss::Pixels) / self.horizon.requests(),
            _ => self.recalls(id, Loss::Text { names: 1.0 }),
        };
        (1.0 - needs).max(0.0)
    }

    /// Whether the model has yet to see it.
    pub fn is_unread(&self, id: FragmentId) -> bool {
        self.analysis[id].turn == self.history.turns() && self.history[id].role != Role::Assistant
    }

    /// Whether this request's message needs an image, by its score.
    pub fn is_wanted(&self, image: FragmentId) -> bool {
        let score = self.analysis[image].score.as_ref();
        score.is_some_and(|(score, turn)| *turn == self.history.turns() && score.value >= THRESHOLD)
    }

    /// The chance that any one later request wants an image shown, by its scores so far. Without scores none does.
    pub fn demand(&self, image: FragmentId) -> f64 {
        let facts = &self.analysis[image];
        let numbers = &self.settings.numbers;
        let Some((score, _)) = &facts.score else { return 0.0 };
        if score.by == "caller" && self.trusts_caller() {
            return f64::from(score.value >= THRESHOLD);
        }
        let guess = numbers.images_a_message / self.analysis.images.len() as f64;
        let of_messages = (facts.wanted as f64 + numbers.guess_weight * guess)
            / (facts.scored as f64 + numbers.guess_weight);
        of_messages * ((self.analysis.user_turns + 1) as f64 / (self.history.turns() + 1) as f64)
    }

    /// A caller that scores its images, and gives the horizon or asks for quality, is taken to know that an idle one is
    /// done with, until one comes back.
    pub fn trusts_caller(&self) -> bool {
        (self.settings.horizon.is_some() || self.settings.target.favours_quality())
            && !self.analysis.has_come_back
    }

    /// The share of the horizon that passes before an image is wanted.
    pub fn absence(&self, image: FragmentId) -> f64 {
        let demand = self.demand(image);
        let requests = self.horizon.requests();
        if demand > 0.0 { (1.0 - (1.0 - demand).powf(requests)) / (demand * requests) } else { 1.0 }
    }

    /// The chance that any later request within the horizon does.
    pub fn comes_back(&self, image: FragmentId) -> f64 {
        1.0 - (1.0 - self.demand(image)).powf(self.horizon.later())
    }

    /// The chance that the message that an image was scored for needs it.
    pub fn chance(&self, score: &Score) -> f64 {
        match score.value {
            THRESHOLD.. => 1.0,
            _ if self.settings.threshold => 0.0,
            value => f64::from(value / 100.0).powi(self.settings.numbers.score_power),
        }
    }

    fn is_released(&self, id: FragmentId, age: usize) -> bool {
        let action = self.analysis[id].rule.map(|rule| self.settings.policy.rules[rule].action);
        matches!(action, Some(Action::Shorten { after }) if age >= after as usize)
    }

    /// The needs to expect of a text that an extract stands in for.
    fn text(&self, id: FragmentId, age: usize, status: Status) -> f64 {
        let facts = &self.analysis[id];
        let numbers = &self.settings.numbers;
        let peak = match facts.subject {
            Subject::Read | Subject::Document => numbers.read,
            Subject::Output => numbers.output,
            Subject::Written => numbers.written,
            Subject::Words => return 0.0,
        };
        let idle = (self.history.turns() - facts.quoted.max(status.named)) as f64;
        let felt_age =
            (idle + 1.0).powf(numbers.recency) * (age as f64 + 1.0).powf(1.0 - numbers.recency) - 1.0;
        let hidden = self.history[id].tokens - self.history[id].framing - STAYS_IN_SIGHT;
        let size = (hidden.float() / numbers.typical_size).powf(numbers.size_power);
        let popularity = 1.0 + numbers.each_quote * facts.quotes as f64;
        let mut needs = self.fading(peak, felt_age) * self.events(id, status);
        if facts.subject == Subject::Document {
            needs = self.analysis.documents.needs(facts.turn, needs, self.horizon);
        }
        needs * size * popularity
    }

    /// The share of its need that a text keeps after what has happened since.
    fn events(&self, id: FragmentId, status: Status) -> f64 {
        let numbers = &self.settings.numbers;
        let is_outdated = status.is_superseded && !self.analysis[id].recalled;
        let unrepeated = if is_outdated { 0.0 } else { self.analysis.unrepeated(id) };
        let task =
            if self.analysis.user_turns > self.analysis[id].user_turn { numbers.moved_on } else { 1.0 };
        task * (numbers.superseded + (1.0 - numbers.superseded) * unrepeated)
    }

    /// The needs to expect over the horizon of something whose chance falls from `peak` in step with its age.
    fn fading(&self, peak: f64, age: f64) -> f64 {
        peak * (self.horizon.requests() / (age + 0.6)).ln_1p()
    }

    fn image(&self, id: FragmentId, age: usize) -> f64 {
        let peak = if self.analysis.images.last() == Some(&id) {
            self.settings.numbers.newest_image
        } else {
            self.settings.numbers.older_image
        };
        let Some((score, turn)) = &self.analysis[id].score else {
            return self.fading(peak, age as f64);
        };
        // A score is for one message. It fades as the model works on, and says little of later ones.
        let now = self.chance(score) / (1 + self.history.turns() - turn) as f64;
        // The caller knows when to ask for it again. A scorer will sometimes miss that.
        now + if score.by == "caller" || self.settings.threshold {
            0.0
        } else {
            self.settings.numbers.later_message
        } * self.horizon.later()
    }

    /// Recalls that did happen show that this model, on this task, looks back more than most.
    fn caution(&self) -> f64 {
        1.0 + self.settings.numbers.each_recall * self.analysis.recalls as f64
            / (self.history.turns() + 10) as f64
    }
}
