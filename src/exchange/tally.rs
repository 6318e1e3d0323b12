//! What an exchange has to tell: its rounds added up beside the caller's own request, its warnings and its reports.

use std::sync::Arc;

use tersec_backends::{Catalogue, Charges, Format, Response, Round};
use tersec_ir::{Error, Kind, Tokens, Usage};

use super::notices::{self, Notice, NoticeCause};
use super::outcome::{Billed, Mode, Outcome};
use crate::compile::compiled::Compiled;
use crate::read::prepared::{Model, Prepared};

pub(super) struct Tally {
    pub outcome: Outcome,
    pub compiled: Vec<Arc<Compiled>>,
    warnings: Vec<String>,
    /// The request's model, and the catalogue for any other that a reply is billed for.
    prices: Option<(Model, Catalogue)>,
    /// What the model's output cost in the last round.
    last_output_dollars: f64,
}

impl Tally {
    pub fn new(format: Option<Format>) -> Self {
        let outcome = Outcome { format, ..Outcome::default() };
        Self { outcome, compiled: Vec::new(), warnings: Vec::new(), prices: None, last_output_dollars: 0.0 }
    }

    pub fn price_for(&mut self, model: Model, catalogue: &Catalogue) {
        self.outcome.model.clone_from(&model.name);
        self.prices = Some((model, catalogue.clone()));
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// The warnings, after the notice. That of a failure is left out where a warning gives the error itself.
    pub fn warnings(&self) -> Vec<String> {
        let is_news = |notice: &&Notice| notice.cause != NoticeCause::Failed || self.warnings.is_empty();
        let notice = self.outcome.notice.as_ref().filter(is_news).map(|notice| &notice.detail);
        notice.into_iter().chain(&self.warnings).cloned().collect()
    }

    pub fn unchanged(&mut self, notice: Notice) {
        self.outcome.mode = Mode::Unchanged;
        self.outcome.notice = Some(notice);
    }

    pub fn sending_compiled(&mut self, compiled: Arc<Compiled>, notice: Option<Notice>) {
        self.outcome.mode = Mode::Compiled;
        self.outcome.notice = notice;
        for warning in compiled.warnings() {
            self.warn(warning);
        }
        self.compiled.push(compiled);
    }

    pub fn sending_fallback(&mut self, error: &Error) {
        self.outcome.mode = Mode::Fallback;
        self.outcome.notice = Some(notices::failed(error));
        self.warn(format!("compiling failed, so the safest request is sent: {error}"));
    }

    /// Adds a round. `compiled` is its request, if that was compiled.
    pub fn add(&mut self, round: &Round, compiled: Option<&Compiled>) {
        let Some((Model { profile, format, .. }, catalogue)) = &self.prices else { return };
        let outcome = &mut self.outcome;
        let sent = if outcome.mode == Mode::Compiled { compiled } else { None };
        let predicted = sent.map(|it| it.account.step.usage).or(compiled.map(|it| it.account.step.plain));
        let response = Response::parse(&round.reply).unwrap_or_default();
        let usage = response.usage.or(predicted).unwrap_or_default();
        let charges = if response.usage.is_some() { response.charges } else { Charges::assumed(usage) };
        let cost = charges.cost(profile, catalogue, *format);
        let input_dollars = cost.request;
        // What the server read by itself is, like the output, no cheaper for a shorter request.
        let output_dollars = cost.output + cost.other_input;

        outcome.billed.add(charges.input(), charges.output());
        outcome.billed.dollars += input_dollars + output_dollars;
        outcome.billed.estimated |= response.usage.is_none();

        outcome.is_bound = profile.binds_reasoning && sent.is_some_and(differs_from_callers);

        if outcome.rounds == 0 {
            let plain = sent.map_or(usage, |compiled| plain(compiled, usage));
            outcome.plain_tokens = (plain.total() + charges.input().total() - usage.total()).0;
            // It would have been served the same way, and so at the same multiple of the listed prices.
            let listed = profile.dollars(usage);
            outcome.plain_dollars =
                if listed > 0.0 { input_dollars * (profile.dollars(plain) / listed) } else { 0.0 };
        } else {
            outcome.recall_dollars += self.last_output_dollars + input_dollars;
        }
        // Of all the output, the caller's own request would have paid for the last round's.
        outcome.plain_dollars += output_dollars - self.last_output_dollars;
        outcome.saved_dollars = match (outcome.mode, compiled) {
            (Mode::Shadow, Some(compiled)) => compiled.report().saved_dollars,
            _ => outcome.plain_dollars - outcome.billed.dollars,
        };
        outcome.rounds += 1;
        self.last_output_dollars = output_dollars;
    }
}

impl Billed {
    fn add(&mut self, input: Usage, output: Tokens) {
        self.input = self.input.saturating_add(input.total().0);
        self.read = self.read.saturating_add(input.read.0);
        self.written = self.written.saturating_add((input.written + input.written_long).0);
        self.output = self.output.saturating_add(output.0);
    }
}

/// The bill of the caller's own request, corrected by how the compiled one was `billed`.
fn plain(compiled: &Compiled, billed: Usage) -> Usage {
    let sent = compiled.account.step.usage;
    let mut plain = compiled.account.step.plain;
    plain.read = plain.read - recalled(&compiled.account.request);
    if plain == sent {
        return billed;
    }
    let scale = billed.total().float() / sent.total().float().max(1.0);
    let written_share = |usage: Usage| share(usage.written + usage.written_long, usage.total() - usage.read);
    // It would have met the same cache: as much of it lost, and as much of the rest billed as written.
    let read = plain.read.scaled(scale * share(billed.read, sent.read.scaled(scale)).unwrap_or(1.0));
    let unread = plain.total().scaled(scale) - read;
    let written = unread.scaled(written_share(billed).or(written_share(plain)).unwrap_or(0.0));
    let written_long =
        written.scaled(share(plain.written_long, plain.written + plain.written_long).unwrap_or(0.0));
    Usage { read, written: written - written_long, written_long, plain: unread - written }
}

/// Whether a request holds more than markers that its caller did not send.
fn differs_from_callers(compiled: &Compiled) -> bool {
    let plan = &compiled.account.plan;
    plan.recall && !compiled.account.request.recall.is_given || plan.renderings.iter().any(Option::is_some)
}

/// `None` if there is no whole.
fn share(part: Tokens, whole: Tokens) -> Option<f64> {
    if whole == Tokens(0) {
        return None;
    }
    Some((part.float() / whole.float()).min(1.0))
}

/// The tokens of earlier recalls, which the caller's own request does not hold.
fn recalled(request: &Prepared) -> Tokens {
    let mut tokens = Tokens(0);
    if request.recall.is_given {
        return tokens;
    }
    let mut recall_ids = rustc_hash::FxHashSet::default();
    for fragment in &request.fragments {
        let is_named = fragment.tool.as_ref().is_some_and(|tool| request.recall.matches(tool));
        if is_named && fragment.kind == Kind::Call {
            recall_ids.extend(&fragment.call_id);
        }
        if is_named || fragment.call_id.as_ref().is_some_and(|id| recall_ids.contains(id)) {
            tokens += fragment.tokens;
        }
    }
    tokens
}
