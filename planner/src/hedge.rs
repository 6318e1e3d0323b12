//! Hedges against a conversation that ends sooner than expected. The bill then stays near the plain one.

use tersec_ir::Tokens;

use crate::choose::Chooser;
use crate::input::Settings;

impl Chooser<'_> {
    pub(crate) fn is_hedged(&self) -> bool {
        let Settings { horizon, target, .. } = self.env.settings;
        // A caller that scores its images and asks for quality wants idle ones gone, whatever the bill.
        let is_directed = target.favours_quality() && !self.input.scores.is_empty();
        horizon.is_none() && !target.favours_speed() && !is_directed
    }

    /// What may be spent before the bill passes the plain one, in plain input tokens.
    pub(crate) fn savings(&self) -> Option<f64> {
        let totals = self.pricer.state.totals;
        let dollars = totals.plain_dollars * (1.0 + self.regret(self.env.settings.numbers.rewrite_regret))
            - totals.dollars;
        self.is_hedged().then(|| self.in_tokens(dollars).max(0.0))
    }

    /// The largest text whose recall the savings so far would cover.
    pub(crate) fn insured(&self) -> Option<Tokens> {
        let (state, price, numbers) =
            (self.pricer.state, &self.env.profile.price, &self.env.settings.numbers);
        let context = state.upto(state.plan.renderings.len(), self.input).float();
        let regret = self.regret(numbers.recall_regret)
            * (state.history.turns() as f64 / numbers.established).min(1.0);
        let cover =
            self.savings()? + self.in_tokens(state.totals.plain_dollars) * regret - context * price.read;
        Some(Tokens((cover / price.write) as u32))
    }

    /// A target that weighs cost less has less to gain by risking a loss.
    fn regret(&self, for_cost: f64) -> f64 {
        for_cost * self.env.settings.target.cost
    }

    fn in_tokens(&self, dollars: f64) -> f64 {
        let each = self.env.profile.price.input.of(Tokens(1));
        if each > 0.0 { dollars / each } else { 0.0 }
    }
}
