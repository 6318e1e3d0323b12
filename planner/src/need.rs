//! The chance that the model needs what a rendering leaves out.
//!
//! The curves follow how often recorded agents went on to quote a line or an identifier, by the sort
//! of content and its age. Their heights are tuned on the bill. See `docs/planner.md`.

use tersec_ir::{FragmentId, History, Horizon, Kind, Loss, Role, THRESHOLD};
use tersec_passes::{Action, Analysis, Subject};

use crate::input::Settings;

/// The model imitates its latest calls, so for this many replies they keep their exact form.
const EXEMPLARY: usize = 3;

pub(crate) struct Need<'a> {
    pub history: &'a History,
    pub analysis: &'a Analysis,
    pub settings: &'a Settings,
    pub horizon: Horizon,
}

impl Need<'_> {
    /// The recalls to expect over the horizon if `id` is sent with `loss`.
    pub fn recalls(&self, id: FragmentId, loss: Loss) -> f64 {
        let (facts, turns) = (&self.analysis[id], self.history.turns());
        let age = turns - facts.turn;
        let expected = match loss {
            Loss::Nothing | Loss::Waived => return 0.0,
            Loss::Detail { chance } => f64::from(chance) * (1.0 + self.horizon.requests().ln()),
            _ if self.is_unread(id) => return self.horizon.requests(),
            _ if self.is_released(id, age) => return 0.0,
            Loss::Replaced if age < EXEMPLARY => return self.horizon.requests(),
            Loss::Replaced => self.settings.numbers.replaced.expected(age, self.horizon),
            Loss::Pixels => self.image(id, age),
            Loss::Text { names } => self.text(id, age, f64::from(names)),
        };
        expected * self.caution()
    }

    /// How much more than most this conversation's calls quote content of a sort.
    fn habit(&self, subject: Subject) -> f64 {
        let quotes = self.analysis.quoting(subject) as f64;
        (quotes / self.settings.numbers.usual_quoting + self.settings.numbers.habit_forms)
            / (self.history.turns() as f64 + self.settings.numbers.habit_forms)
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
        self.analysis[id].turn == self.history.turns() && self.history[id].role != Role::Assistant
    }

    fn is_released(&self, id: FragmentId, age: usize) -> bool {
        let action = self.analysis[id].rule.map(|rule| self.settings.policy.rules[rule].action);
        matches!(action, Some(Action::Shorten { after }) if age >= after as usize)
    }

    /// `names` is the share of the text's identifiers that are hidden along with its lines.
    fn text(&self, id: FragmentId, age: usize, names: f64) -> f64 {
        let subject = self.analysis[id].subject;
        let idle = self.analysis.idle(id, self.history.turns()) as f64;
        let renewed = (idle + (1.0 - self.settings.numbers.renewal) * (age as f64 - idle)) as usize;
        let unrepeated = self.settings.numbers.superseded
            + (1.0 - self.settings.numbers.superseded) * self.analysis.unrepeated(id);
        let popularity =
            self.habit(subject) * (1.0 + self.settings.numbers.each_quote * self.analysis[id].quotes as f64);
        let numbers = &self.settings.numbers;
        let curve = match subject {
            Subject::File => numbers.file,
            Subject::Written => numbers.written,
            Subject::Output => numbers.output,
            Subject::Arguments => numbers.arguments,
        };
        let lines = curve.expected(renewed, self.horizon) * unrepeated * popularity;
        let size = (self.history[id].tokens.float() / self.settings.numbers.typical_size)
            .powf(self.settings.numbers.size_power);
        size * (lines + names * self.settings.numbers.names.expected(age, self.horizon))
    }

    fn image(&self, id: FragmentId, age: usize) -> f64 {
        let by_age = if self.analysis.images.last() == Some(&id) {
            self.settings.numbers.newest_image
        } else {
            self.settings.numbers.older_image
        };
        let Some((score, turn)) = &self.analysis[id].score else { return by_age.expected(age, self.horizon) };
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
