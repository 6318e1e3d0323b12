//! The two whole bills of an exchange: the provider's for all its rounds, and the plain one of the caller alone.

use std::sync::Arc;

use tersec_backends::{Catalogue, Charges, Lowered, Meter, Response};
use tersec_ir::{Profile, Tokens, Usage};

use super::outcome::{Billed, Mode, Outcome};
use crate::compile::compiled::Compiled;
use crate::read::prepared::Model;
use crate::report::account::thought_again;
use crate::report::counterfactual::{Counterfactual, Inputs};

pub(super) struct Billing {
    model: Model,
    /// The model that the caller named, if another was chosen in its place.
    callers_model: Option<Model>,
    /// For any other model that a reply is billed for.
    catalogue: Catalogue,
    /// `None` until the conversation is found.
    pub counterfactual: Option<Counterfactual>,
    /// What the last round's output cost, and what it adds to the plain bill.
    last_output_dollars: f64,
    plain_output_dollars: f64,
}

/// What the provider has said in one round.
pub(super) struct Reply {
    response: Response,
    /// Our count of the output that had come, if the reply was cut short.
    cut_after: Option<Tokens>,
}

impl Reply {
    pub fn whole(text: &str) -> Self {
        Self { response: Response::parse(text).unwrap_or_default(), cut_after: None }
    }

    pub fn part(text: &str, messages: &[String], compiled: Option<&Compiled>) -> Self {
        let output = compiled.and_then(|compiled| count(messages, compiled)).unwrap_or_default();
        Self { cut_after: Some(output), ..Self::whole(text) }
    }

    /// The input of the request alone, unless that is missing or is summed over the server's own steps.
    fn request_usage(&self) -> Option<Usage> {
        self.response.usage.filter(|usage| self.response.prompt == Some(usage.total()))
    }
}

impl Billing {
    pub fn new(model: Model, catalogue: Catalogue) -> Self {
        Self {
            model,
            callers_model: None,
            catalogue,
            counterfactual: None,
            last_output_dollars: 0.0,
            plain_output_dollars: 0.0,
        }
    }

    /// The rounds go to another model. The plain bill stays that of the caller's.
    pub fn switch_to(&mut self, name: &str) {
        let chosen = Model::find(name, self.model.format, &self.catalogue);
        let replaced = std::mem::replace(&mut self.model, chosen);
        self.callers_model.get_or_insert(replaced);
    }

    /// Adds a round to `outcome`. `compiled` is its request, if that was compiled.
    pub fn add(&mut self, outcome: &mut Outcome, reply: &Reply, compiled: Option<&Compiled>) {
        let Model { profile, format, .. } = &self.model;
        let is_first_round = outcome.rounds == 0;
        let inputs = match (&mut self.counterfactual, compiled) {
            (Some(counterfactual), Some(compiled)) if is_first_round && outcome.mode != Mode::Renewal => {
                Some(counterfactual.send(compiled, reply.request_usage()))
            }
            _ => None,
        };
        let assumed = inputs.as_ref().map(|inputs| inputs.sent).or(compiled.map(|it| it.account.step.usage));
        let usage = reply.response.usage.or(assumed).unwrap_or_default();
        let mut charges = match reply.response.usage {
            Some(_) => reply.response.charges.clone(),
            None => Charges::assumed(usage),
        };
        charges.output_at_least(reply.cut_after.unwrap_or_default());
        let cost = charges.cost(profile, &self.catalogue, *format);
        let output = charges.output();

        outcome.billed.add(charges.input(), output, cost.total());
        outcome.billed.estimated |= reply.response.usage.is_none() || reply.cut_after.is_some();
        outcome.billed.guessed = profile.price.is_guess && !charges.is_stated();
        outcome.rounds += 1;
        if outcome.mode == Mode::Renewal {
            outcome.saved_dollars = -outcome.billed.dollars;
            return;
        }
        let is_compiled = outcome.mode == Mode::Compiled;
        outcome.is_bound =
            is_compiled && profile.binds_reasoning && compiled.is_some_and(differs_from_callers);

        if is_first_round {
            outcome.plain_tokens = charges.input().total().0;
            outcome.plain_dollars = cost.request;
            // The caller's model is taken to have read and written as many tokens.
            if let Some(own) = &self.callers_model {
                outcome.plain_dollars += listed(&own.profile, &charges) - listed(profile, &charges);
            }
        } else {
            outcome.recall_dollars += self.last_output_dollars + cost.request;
        }
        if let (Some(Inputs { sent, unsent }), Some(compiled)) = (inputs, compiled) {
            // It would have been served the same way, and so at the same multiple of the listed prices.
            let more = share(cost.request, profile.dollars(usage))
                * (profile.dollars(unsent) - profile.dollars(sent));
            if is_compiled {
                outcome.plain_tokens = (charges.input().total() + unsent.total() - sent.total()).0;
                outcome.plain_dollars += more;
            } else if outcome.mode == Mode::Shadow {
                outcome.saved_dollars -= more + compiled.account.summary().expected_recall_dollars;
            }
        }

        // The caller alone would have paid for the last round's output, and for what the server read by itself.
        let thought_again = thought_again(Tokens(outcome.dropped_reasoning)).min(output);
        let plain_output =
            cost.output * (1.0 - share(thought_again.float(), output.float())) + cost.other_input;
        outcome.plain_dollars += plain_output - self.plain_output_dollars;
        if outcome.mode != Mode::Shadow {
            outcome.saved_dollars = outcome.plain_dollars - outcome.billed.dollars - outcome.sidecar_dollars;
        }
        self.plain_output_dollars = plain_output;
        self.last_output_dollars = cost.output + cost.other_input;
        if let Some(counterfactual) = &mut self.counterfactual {
            counterfactual.reply(output, thought_again, is_first_round);
        }
    }
}

impl Billed {
    fn add(&mut self, input: Usage, output: Tokens, dollars: f64) {
        self.input = self.input.saturating_add(input.total().0);
        self.read = self.read.saturating_add(input.read.0);
        self.written = self.written.saturating_add((input.written + input.written_long).0);
        self.output = self.output.saturating_add(output.0);
        self.dollars += dollars;
    }
}

/// What `charges` come to at a model's listed prices.
fn listed(profile: &Profile, charges: &Charges) -> f64 {
    profile.dollars(charges.input()) + profile.output_dollars(charges.output(), charges.input().total())
}

/// Our count of the `messages` that answer a compiled request.
fn count(messages: &[String], compiled: &Compiled) -> Option<Tokens> {
    let model = &compiled.account.request.model;
    let meter = Meter::new(&compiled.account.options.tokenizer, &model.profile);
    let messages: Vec<Arc<str>> = messages.iter().map(|message| message.as_str().into()).collect();
    let lowered = Lowered::stretch(&messages, model.format, &meter).ok()?;
    Some(lowered.fragments.iter().map(|fragment| fragment.tokens - fragment.framing).sum())
}

/// Whether a request holds more than markers that its caller did not send.
fn differs_from_callers(compiled: &Compiled) -> bool {
    let plan = &compiled.account.plan;
    plan.recall && !compiled.account.request.recall.is_given || plan.renderings.iter().any(Option::is_some)
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
