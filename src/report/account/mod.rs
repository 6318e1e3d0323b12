//! What the planner knew when it compiled a request, and the report that is written from that.

mod fragments;
mod reasons;
mod warnings;

use std::sync::Arc;

pub(crate) use fragments::{CacheEnds, Fate};

use tersec_ir::{FragmentId, History, Lifetime, Loss, Plan, Tokens};
use tersec_passes::PassFailure;
use tersec_planner::{Decision, LedgerEntry, PricedRewrite, Step};
use tersec_sidecar::Activity;

use crate::config::options::Options;
use crate::read::prepared::Prepared;
use crate::recall::tool::Definition;
use crate::report::{self, Bill, Miss, Report};
use crate::state::State;

/// The share of dropped reasoning that a model is assumed to think again, and the most that it does.
const RETHINKING: (f64, Tokens) = (0.2, Tokens(4000));

pub(crate) struct Account {
    pub request: Arc<Prepared>,
    pub plan: Plan,
    pub step: Step,
    /// The dollars of the conversation so far, of the plain requests, and of those as given.
    pub spent: [f64; 3],
    pub decision: Option<Decision>,
    pub options: Arc<Options>,
    pub betas: Vec<&'static str>,
    /// What the provider's own counts say that our estimates of tokens must be multiplied by.
    scale: f64,
    miss: Option<Miss>,
    /// The recall tool, if tersec has added it.
    tool: Option<Definition>,
    tool_tokens: Tokens,
    /// For each fragment, the index of the rule that decides it. It is empty if there are no rules.
    rules: Vec<Option<usize>>,
    /// In order.
    images: Vec<(FragmentId, report::Image)>,
    pass_failures: Vec<PassFailure>,
    /// What the sidecar has done since the compiler's last request.
    sidecar: Activity,
}

impl Account {
    pub fn new(
        request: Arc<Prepared>,
        decision: Option<Decision>,
        betas: Vec<&'static str>,
        state: &State,
        options: Arc<Options>,
    ) -> Self {
        let planner = &state.planner;
        let plan = planner.current().clone();
        let mut rules = Vec::new();
        if !options.settings.policy.rules.is_empty() {
            rules.extend(planner.history().ids().map(|id| planner.rule(id)));
        }
        let has_added_tool = plan.recall && !request.recall.is_given;
        Self {
            tool_tokens: planner.recall_tokens(),
            tool: if has_added_tool { Some(state.recall_tool.clone()) } else { None },
            images: images(&request, state, &options),
            sidecar: if options.defers_sidecar_bill {
                Activity::default()
            } else {
                options.take_sidecar_activity()
            },
            pass_failures: planner.pass_failures().to_vec(),
            request,
            step: planner.journal().steps.last().cloned().unwrap_or_default(),
            spent: planner.spent(),
            decision,
            betas,
            scale: planner.scale(),
            miss: state.feedback.miss().cloned(),
            rules,
            plan,
            options,
        }
    }

    pub fn history(&self) -> History {
        self.request.fragments.iter().cloned().collect()
    }

    pub fn report(&self) -> Report {
        let cache_ends = self.cache_ends();
        let rows = self.fates().enumerate().map(|(index, fate)| self.row(index, fate, cache_ends));
        Report { fragments: rows.collect(), ..self.summary() }
    }

    /// The report without its fragments.
    pub fn summary(&self) -> Report {
        let model = &self.request.model;
        let decision = self.decision.as_ref();
        let bill = |usage| Bill::new(usage, self.scale, &model.profile);
        let sent = bill(self.step.usage);
        let plain = bill(self.step.plain);
        let horizon = decision.map_or(1.0, |decision| decision.horizon.requests());
        let expected_recall_dollars =
            self.dollars(decision.map_or(0.0, |decision| decision.recall_cost)) / horizon;
        let pass = |entry: &LedgerEntry| report::Pass {
            name: entry.pass.to_string(),
            rewrites: entry.rewrites,
            fragments: entry.fragments,
            tokens_saved: self.scaled(entry.saved),
            cached_tokens_lost: self.scaled(entry.lost),
            sum: entry.sum * self.scale,
            dollars: self.dollars(entry.sum),
            taken: entry.taken,
        };
        Report {
            model: model.name.clone(),
            format: model.format,
            target: self.options.settings.target.to_string(),
            horizon,
            sent,
            plain,
            given: bill(self.step.given.unwrap_or(self.step.plain)),
            expected_recalls: decision.map_or(0.0, |decision| decision.recalls),
            expected_recall_dollars,
            sidecar_dollars: self.sidecar.dollars,
            saved_dollars: plain.dollars - sent.dollars - expected_recall_dollars - self.sidecar.dollars,
            conversation_dollars: self.spent[0] * self.scale,
            conversation_plain_dollars: self.spent[1] * self.scale,
            conversation_given_dollars: self.spent[2] * self.scale,
            rewrite: self.step.rewrite.map(|rewrite| self.rewrite(rewrite)),
            miss: self.miss.clone(),
            passes: decision.iter().flat_map(|decision| &decision.ledger).map(pass).collect(),
            added: self.added(),
            fragments: Vec::new(),
            warnings: self.warnings(),
            guessed: model.profile.price.is_guess,
            betas: self.betas.iter().map(|&beta| beta.to_owned()).collect(),
        }
    }

    /// What the model reads ahead of the fragments.
    pub fn added(&self) -> Vec<report::Added> {
        let hidden = self.request.lowered.frame.hidden;
        let provider = report::Added { name: "provider", tokens: self.scaled(hidden), text: None };
        let tool = self
            .tool
            .as_ref()
            .map(|tool| tool.declared(&self.request, &self.plan).to_json(self.request.model.format));
        let tool = report::Added { name: "recall tool", tokens: self.scaled(self.tool_tokens), text: tool };
        [provider, tool].into_iter().filter(|added| added.tokens > 0).collect()
    }

    /// Our own estimate of that.
    pub fn added_tokens(&self) -> Tokens {
        self.request.lowered.frame.hidden + self.tool_tokens
    }

    fn rewrite(&self, PricedRewrite { from, saved, lost, gain }: PricedRewrite) -> report::Rewrite {
        let profile = &self.request.model.profile;
        let price = &profile.price;
        let write = price.write_for(self.plan.markers.last().map_or(Lifetime::Short, |last| last.lifetime));
        // What is left of the forfeited cache is written, where all of it would have been read.
        let input = self.dollars((lost.float() - saved.float()) * write - lost.float() * price.read);
        let dropped = self.step.dropped_reasoning.unwrap_or_default().scaled(self.scale);
        let rethinking = profile.output_dollars(thought_again(dropped), self.step.usage.total());
        let now = input + rethinking;
        let each = self.dollars(saved.float() * price.read);
        let ever_pays = now <= 0.0 || each > 0.0;
        report::Rewrite {
            from,
            tokens_saved: self.scaled(saved),
            cached_tokens_lost: self.scaled(lost),
            sum: gain * self.scale,
            dollars_now: now,
            rethinking_dollars: rethinking,
            dollars_each: each,
            pays_back_after: if ever_pays { Some((now / each).ceil() as u32) } else { None },
        }
    }

    /// The price of so many plain input tokens.
    fn dollars(&self, tokens: f64) -> f64 {
        self.request.model.profile.price.input.of(Tokens(1)) * tokens * self.scale
    }

    pub fn scaled(&self, tokens: Tokens) -> u32 {
        tokens.scaled(self.scale).0
    }
}

/// The output that a model is assumed to add when so much of its reasoning is `dropped`.
pub fn thought_again(dropped: Tokens) -> Tokens {
    dropped.scaled(RETHINKING.0).min(RETHINKING.1)
}

fn images(request: &Prepared, state: &State, options: &Options) -> Vec<(FragmentId, report::Image)> {
    let planner = &state.planner;
    let plan = planner.current();
    let mut images = Vec::new();
    for (id, description, score) in planner.images() {
        let reshown = plan.reshown.iter().find(|reshown| reshown.image == id);
        let fate = if reshown.is_some() {
            "shown again"
        } else if plan.rendering(id).is_some_and(|sent| sent.loss == Loss::Pixels) {
            "hidden"
        } else {
            "sent"
        };
        let source = score.and_then(|score| match score.by.as_str() {
            "custom" => request.fragments[id.index()].notes.scorer.as_deref().or(options.scorers.custom()),
            by => state.scoring.source(planner.history()[id].digest, by),
        });
        let image = report::Image {
            description: description.to_owned(),
            score: score.map(|score| score.value),
            scorer: score.map(|score| score.by.clone()),
            source: source.map(str::to_owned),
            fallback: score.and_then(|score| score.fallback.clone()),
            shown_at: reshown.map(|reshown| reshown.ahead_of.to_string()),
            fate,
        };
        images.push((id, image));
    }
    images
}
