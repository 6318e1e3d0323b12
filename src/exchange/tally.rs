//! Adds up an exchange's rounds, and sets them beside the caller's own request.

use std::sync::Arc;

use tersec_backends::{Format, Response, Round};
use tersec_ir::{Kind, Tokens, Usage};

use super::outcome::{Billed, Mode, Notice, Outcome};
use crate::compile::compiled::Compiled;
use crate::read::prepared::{Model, Prepared};

pub(super) struct Tally {
    pub outcome: Outcome,
    pub model: Option<Arc<Model>>,
    /// The dollars of each round's input and output.
    rounds: Vec<(f64, f64)>,
}

impl Tally {
    pub fn new(format: Option<Format>) -> Self {
        let outcome = Outcome {
            conversation: String::new(),
            model: String::new(),
            format,
            mode: Mode::Unchanged,
            notice: None,
            status: None,
            complete: false,
            rounds: 0,
            recalls: 0,
            billed: Billed::default(),
            recall_dollars: 0.0,
            plain_tokens: 0,
            plain_dollars: 0.0,
            saved_dollars: 0.0,
            miss: None,
        };
        Self { outcome, model: None, rounds: Vec::new() }
    }

    pub fn price_for(&mut self, model: Arc<Model>) {
        self.outcome.model.clone_from(&model.name);
        self.model = Some(model);
    }

    pub fn unchanged(&mut self, notice: Notice) {
        (self.outcome.mode, self.outcome.notice) = (Mode::Unchanged, Some(notice));
    }

    /// Adds a round. `compiled` is its request, if that was compiled.
    pub fn add(&mut self, round: &Round, compiled: Option<&Compiled>) {
        let Some(model) = &self.model else { return };
        let (profile, outcome) = (&model.profile, &mut self.outcome);
        let reported = Response::parse(&round.reply).ok().and_then(|response| response.usage);
        let is_sent = outcome.mode == Mode::Compiled;
        let predicted =
            compiled.map(|it| if is_sent { it.account.step.usage } else { it.account.step.plain });
        let usage = reported.or(predicted).unwrap_or_default();
        let dollars = (profile.dollars(usage), profile.price.output.of(round.output));
        let billed = &mut outcome.billed;
        for (total, more) in [
            (&mut billed.input, usage.total()),
            (&mut billed.read, usage.read),
            (&mut billed.written, usage.written + usage.written_long),
            (&mut billed.output, round.output),
        ] {
            *total = total.saturating_add(more.0);
        }
        (billed.dollars, billed.estimated) =
            (billed.dollars + dollars.0 + dollars.1, billed.estimated || reported.is_none());

        if self.rounds.is_empty() {
            let plain = compiled.filter(|_| is_sent).map_or(usage, |compiled| plain(compiled, usage));
            (outcome.plain_tokens, outcome.plain_dollars) = (plain.total().0, profile.dollars(plain));
        }
        // Of all the output, the caller's own request would have paid for the last round's.
        outcome.plain_dollars += dollars.1 - self.rounds.last().map_or(0.0, |before| before.1);
        outcome.recall_dollars += self.rounds.last().map_or(0.0, |before| before.1 + dollars.0);
        outcome.saved_dollars = match (outcome.mode, compiled) {
            (Mode::Shadow, Some(compiled)) => compiled.report().saved_dollars,
            _ => outcome.plain_dollars - outcome.billed.dollars,
        };
        outcome.rounds += 1;
        self.rounds.push(dollars);
    }
}

/// The bill of the caller's own request, corrected by how the compiled one was `billed`.
fn plain(compiled: &Compiled, billed: Usage) -> Usage {
    let (sent, mut plain) = (compiled.account.step.usage, compiled.account.step.plain);
    plain.read = plain.read - recalled(&compiled.account.request);
    if plain == sent {
        return billed;
    }
    let scale = billed.total().float() / sent.total().float().max(1.0);
    let share =
        |part: Tokens, whole: Tokens| (whole > Tokens(0)).then(|| (part.float() / whole.float()).min(1.0));
    let written_share = |usage: Usage| share(usage.written + usage.written_long, usage.total() - usage.read);
    // It would have met the same cache: as much of it lost, and as much of the rest billed as written.
    let read = plain.read.scaled(scale * share(billed.read, sent.read.scaled(scale)).unwrap_or(1.0));
    let unread = plain.total().scaled(scale) - read;
    let written = unread.scaled(written_share(billed).or(written_share(plain)).unwrap_or(0.0));
    let written_long =
        written.scaled(share(plain.written_long, plain.written + plain.written_long).unwrap_or(0.0));
    Usage { read, written: written - written_long, written_long, plain: unread - written }
}

/// The tokens of earlier recalls, which the caller's own request does not hold.
fn recalled(request: &Prepared) -> Tokens {
    let fragments = request.fragments.iter().filter(|_| !request.recall.is_given);
    let mut ids = Vec::new();
    let recalls = fragments.filter(|fragment| {
        let is_named = fragment.tool.as_ref().is_some_and(|tool| request.recall.matches(tool));
        ids.extend(fragment.call_id.as_ref().filter(|_| is_named && fragment.kind == Kind::Call));
        is_named || fragment.call_id.as_ref().is_some_and(|id| ids.contains(&id))
    });
    recalls.map(|fragment| fragment.tokens).sum()
}
