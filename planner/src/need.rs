//! The chance that the model needs what a rendering leaves out.
//!
//! Each sort of content has a curve over its age. What has happened since then moves it: the user
//! went on, the call was made again, a hit was opened. See `docs/planner.md`.

use tersec_ir::{FragmentId, History, Horizon, Kind, Loss, Role, THRESHOLD, Tokens};
use tersec_passes::{Action, Analysis, Status, Subject};

use crate::input::Settings;

/// About so much of any text can still be read in its stub, or in its line of an index.
const STAYS_IN_SIGHT: Tokens = Tokens(30);

pub(crate) struct Need<'a> {
    pub history: &'a History,
    pub analysis: &'a Analysis,
    pub settings: &'a Settings,
    pub horizon: Horizon,
}

impl Need<'_> {
    /// The recalls to expect over the horizon if `id` is sent with `loss`.
    pub fn recalls(&self, id: FragmentId, loss: Loss) -> f64 {
        let age = self.history.turns() - self.analysis[id].turn;
        let expected = match loss {
            Loss::Nothing | Loss::Waived => return 0.0,
            Loss::Detail { chance } => f64::from(chance) * (1.0 + self.horizon.requests().ln()),
            _ if self.is_unread(id) => return self.horizon.requests(),
            _ if self.is_released(id, age) => return 0.0,
            Loss::Pixels => self.image(id, age),
            Loss::Replaced => 0.0,
            Loss::Text { names } => match self.analysis.status(self.history, id) {
                Status { is_standing: true, .. } => return self.horizon.requests(),
                status => self.settings.numbers.reader * self.text(id, age, status, f64::from(names)),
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

    fn is_released(&self, id: FragmentId, age: usize) -> bool {
        let action = self.analysis[id].rule.map(|rule| self.settings.policy.rules[rule].action);
        matches!(action, Some(Action::Shorten { after }) if age >= after as usize)
    }

    /// `bareness` is 0 where an extract stands in for the text, and 1 where none does.
    fn text(&self, id: FragmentId, age: usize, status: Status, bareness: f64) -> f64 {
        let (facts, numbers) = (&self.analysis[id], &self.settings.numbers);
        let curve = match facts.subject {
            Subject::File => numbers.file,
            Subject::Output => numbers.output,
            Subject::Answer => numbers.answer,
            Subject::Written => numbers.written,
            Subject::Arguments => numbers.arguments,
            Subject::Words => return 0.0,
        };
        let idle = (self.history.turns() - facts.quoted.max(status.named)) as f64;
        let renewed =
            (idle + 1.0).powf(numbers.renewal) * (age as f64 + 1.0).powf(1.0 - numbers.renewal) - 1.0;
        let hidden = self.history[id].tokens - self.history[id].framing - STAYS_IN_SIGHT;
        let size = (hidden.float() / numbers.typical_size).powf(numbers.size_power);
        let popularity = 1.0 + numbers.each_quote * facts.quotes as f64;
        curve.expected(renewed, self.horizon)
            * size
            * popularity
            * self.events(id, status)
            * (1.0 + numbers.bare * bareness)
    }

    /// The share of its need that a text keeps after what has happened since.
    fn events(&self, id: FragmentId, status: Status) -> f64 {
        let numbers = &self.settings.numbers;
        let is_outdated = status.is_superseded && !self.analysis[id].recalled;
        let unrepeated = if is_outdated { 0.0 } else { self.analysis.unrepeated(id) };
        let task = match self.analysis.user_turns - self.analysis[id].user_turn {
            0 => 1.0,
            1 => numbers.answered,
            _ => numbers.moved_on,
        };
        task * (numbers.superseded + (1.0 - numbers.superseded) * unrepeated)
            * if status.is_opened { numbers.opened } else { 1.0 }
    }

    fn image(&self, id: FragmentId, age: usize) -> f64 {
        let by_age = if self.analysis.images.last() == Some(&id) {
            self.settings.numbers.newest_image
        } else {
            self.settings.numbers.older_image
        };
        let Some((score, turn)) = &self.analysis[id].score else {
            return by_age.expected(age as f64, self.horizon);
        };
        if self.settings.threshold {
            return f64::from(u8::from(score.value >= THRESHOLD));
        }
        // A score is for one message. It fades as the model works on, and says little of later ones.
        let chance = if score.value >= THRESHOLD {
            1.0
        } else {
            f64::from(score.value / 100.0).powi(self.settings.numbers.score_power)
        };
        let now = chance / (1 + self.history.turns() - turn) as f64;
        // The caller knows what is to come, so its score stands until it gives another.
        now + if score.by == "caller" { now } else { self.settings.numbers.later_message }
            * self.horizon.later()
    }

    /// Recalls that did happen show that this model, on this task, looks back more than most.
    fn caution(&self) -> f64 {
        1.0 + self.settings.numbers.each_recall * self.analysis.recalls as f64
            / (self.history.turns() + 10) as f64
    }
}
