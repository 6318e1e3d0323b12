//! The budget for risk. Every bet is paid from it, so a conversation that ends at once costs little more than a plain one.
//!
//! The budget is what has been saved so far, and a small share of the plain bill. A rewrite stakes what it adds to this
//! request's bill. Hiding a text stakes one recall of it, and hiding an image its coming back.

use tersec_ir::{FragmentId, Loss, Tokens};

use crate::choose::{Attempt, Chooser};
use crate::input::{Environment, Settings};
use crate::scope::Scope;
use crate::state::State;

/// The share of its images' coming back that must be covered, besides the tool itself, before a chat gets the tool.
const TOOL_RISK: f64 = 0.5;

/// What the requests so far have saved, in plain input tokens. A loss is negative.
pub(crate) fn savings(state: &State, env: &Environment) -> f64 {
    in_tokens(state.totals.plain_dollars - state.totals.dollars, env)
}

/// What may be staked after the requests so far, in the same measure.
pub(crate) fn budget(state: &State, env: &Environment) -> f64 {
    savings(state, env) + share_at_risk(env.settings) * in_tokens(state.totals.plain_dollars, env)
}

/// Cost mostly wins its bets back. Quality spends the budget on a cleaner context, and so gets less.
fn share_at_risk(Settings { numbers, target, .. }: &Settings) -> f64 {
    if target.favours_quality() { numbers.quality_risk } else { numbers.risk }
}

fn in_tokens(dollars: f64, env: &Environment) -> f64 {
    let each = env.profile.price.input.of(Tokens(1));
    if each > 0.0 { dollars / each } else { 0.0 }
}

impl Chooser<'_> {
    pub(crate) fn limits_risk(&self) -> bool {
        let Settings { horizon, target, .. } = self.env.settings;
        // A caller that scores its images and asks for quality wants idle ones gone, whatever the bill.
        let is_directed = !self.input.scores.is_empty() && self.pricer.need.trusts_caller();
        horizon.is_none() && !target.favours_speed() && !is_directed
    }

    /// What may be staked, in plain input tokens. A caller that gives the horizon, or asks for speed, has no such limit.
    pub(crate) fn risk_budget(&self) -> Option<f64> {
        if !self.limits_risk() {
            return None;
        }
        let state = self.pricer.state;
        let price = &self.env.profile.price;
        let context = self.pricer.context;
        let new = context - state.upto(state.plan.renderings.len(), self.input).float();
        let to_come = new * price.write + context * price.read * self.pricer.need.horizon.requests();
        // Quality gains at once by what it leaves out, and so may draw on the requests still expected.
        let advance = share_at_risk(self.env.settings) * to_come * self.env.settings.target.quality;
        Some((budget(state, self.env) + advance).max(0.0))
    }

    /// The largest text whose recall the budget covers.
    pub(crate) fn insured(&self) -> Option<Tokens> {
        let state = self.pricer.state;
        let price = &self.env.profile.price;
        let context = state.upto(state.plan.renderings.len(), self.input).float();
        Some(Tokens(((self.risk_budget()? - context * price.read) / price.write) as u32))
    }

    /// The shown images that must stay, since the budget would not cover their coming back as well as the others'.
    pub(crate) fn uninsured_images(&self, scope: &Scope) -> Vec<FragmentId> {
        let state = self.pricer.state;
        let need = &self.pricer.need;
        let images =
            || state.analysis.images.iter().copied().filter(|&image| state.analysis[image].score.is_some());
        let Some(budget) = self.risk_budget() else { return Vec::new() };
        let is_out = |&image: &FragmentId| {
            !state.shows_pixels(image) && scope.reshown.iter().all(|back| back.image != image || back.passing)
        };
        // The totals do not yet hold what this very request pays to show images again.
        let returning = scope.reshown.iter().filter(|back| !state.plan.reshown.contains(back));
        let spent = returning.map(|back| back.tokens).sum::<Tokens>().float() * self.pricer.rates.write;
        let at_risk: f64 = images().filter(is_out).map(|image| self.cost_of_return(image)).sum();
        let mut left = budget - spent - at_risk;
        let is_idle = |&image: &FragmentId| {
            state.shows_pixels(image)
                && !need.is_wanted(image)
                && !need.is_unread(image)
                && scope.held != Some(image)
        };
        // The newest come first, since hiding them forfeits the least cache.
        let mut uninsured = Vec::new();
        for image in images().rev().filter(is_idle) {
            let risk = self.cost_of_return(image);
            if risk <= left.max(0.0) {
                left -= risk;
            } else {
                uninsured.push(image);
            }
        }
        uninsured
    }

    /// What hiding an image puts at risk: writing it again. Quality counts the reads that are saved meanwhile against that.
    fn cost_of_return(&self, image: FragmentId) -> f64 {
        let need = &self.pricer.need;
        let price = &self.env.profile.price;
        let unread = need.absence(image) * need.horizon.requests() * self.env.settings.target.quality;
        let each = need.comes_back(image) * self.pricer.rates.write - unread * price.read;
        each.max(0.0) * self.pricer.state.history[image].tokens.float()
    }

    /// Whether an attempt declares the recall tool for a chat's attachments, at a cost and a risk that the budget does not cover.
    pub(crate) fn overspends_on_tool(&self, attempt: &Attempt, limit: f64) -> bool {
        let context = self.pricer.context;
        if !self.input.recall.for_attachments || !attempt.scope.declares || context > limit {
            return false;
        }
        let Some(budget) = self.risk_budget() else { return false };
        let state = self.pricer.state;
        let price = &self.env.profile.price;
        let read = self.read(state.history.len()).float();
        let outlay = (attempt.tokens - context + read) * price.write - read * price.read;
        let picks = state.history.ids().skip(attempt.priced.problem.first).zip(&attempt.solution.picks);
        let hidden = picks.filter(|&(_, &pick)| {
            attempt.priced.renderings[pick].is_some_and(|sent| sent.loss == Loss::Pixels)
        });
        let image_risk = hidden.map(|(image, _)| self.cost_of_return(image)).sum::<f64>() * TOOL_RISK;
        // Retrieved passages repay within a request or two, so they may stake as much again as this question brings.
        let sent = state.upto(state.plan.renderings.len(), self.input).float();
        let advance =
            if state.analysis.documents.are_retrieved() { (context - sent) * price.write } else { 0.0 };
        outlay + image_risk > budget + advance
    }

    /// Under quality, whether to declare that tool with the first images, while there is no cache to lose.
    ///
    /// The budget must cover an image's coming back too, or the tool would be paid for and never used.
    pub(crate) fn declares_early(&self) -> bool {
        let state = self.pricer.state;
        let recall = &self.input.recall;
        let write = self.pricer.rates.write;
        let is_possible =
            recall.for_attachments && self.env.settings.target.favours_quality() && !self.pricer.binds;
        if !is_possible {
            return false;
        }
        let Some(&image) = state.analysis.images.first() else { return false };
        let spared = |id: FragmentId| {
            let offers = state.analysis[id].offers.iter().filter(|offer| offer.is_self_contained());
            offers.map(|offer| state.history[id].tokens - offer.tokens).max()
        };
        let each = write + self.env.profile.price.read * self.pricer.need.horizon.later();
        let saved = state.history.ids().filter_map(spared).sum::<Tokens>().float() * each;
        let cost = (recall.tokens + state.history[image].tokens.scaled(TOOL_RISK)).float() * write;
        self.risk_budget().is_none_or(|budget| cost <= budget + saved)
    }
}
