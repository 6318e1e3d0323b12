//! What the planner knew when it compiled a request, and the report that is written from that.

use std::sync::Arc;

use tersec_ir::{FOLD, FragmentId, History, Loss, Plan, Tokens, excerpt};
use tersec_planner::{Decision, LedgerEntry, PricedRewrite, Step, Verdict};

use crate::bundle;
use crate::config::Recall;
use crate::options::Options;
use crate::prepared::Prepared;
use crate::report::{self, Bill, Miss, Report};
use crate::state::State;

pub(crate) struct Account {
    pub request: Arc<Prepared>,
    pub plan: Plan,
    pub step: Step,
    /// The dollars of the conversation so far, of the plain requests, and of those as given.
    pub spent: [f64; 3],
    decision: Option<Decision>,
    options: Arc<Options>,
    pub betas: Vec<&'static str>,
    scale: f64,
    miss: Option<Miss>,
    rules: Vec<Option<usize>>,
    images: Vec<(FragmentId, report::Image)>,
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
        let images = planner.images().map(|(id, description, score)| {
            let hidden = plan.rendering(id).is_some_and(|sent| sent.loss == Loss::Pixels);
            let reshown = plan.reshown.iter().any(|reshown| reshown.image == id);
            let image = report::Image {
                description: description.to_owned(),
                score: score.map(|score| score.value),
                scorer: score.map(|score| score.by.clone()),
                source: score
                    .and_then(|score| state.scoring.source(planner.history()[id].digest, &score.by))
                    .map(str::to_owned),
                fallback: score.and_then(|score| score.fallback.clone()),
                fate: if reshown {
                    "shown again"
                } else if hidden {
                    "hidden"
                } else {
                    "sent"
                },
            };
            (id, image)
        });
        let ruled = planner.history().ids().filter(|_| !options.settings.policy.rules.is_empty());
        Self {
            request,
            step: planner.journal().steps.last().cloned().unwrap_or_default(),
            spent: planner.spent(),
            decision,
            betas,
            scale: planner.scale(),
            miss: state.feedback.miss().cloned(),
            rules: ruled.map(|id| planner.rule(id)).collect(),
            images: images.collect(),
            plan,
            options,
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let overflows = self.decision.as_ref().is_some_and(|decision| decision.overflows);
        let overflow = overflows.then(|| {
            format!(
                "even at its smallest, the request seems to be over the model's {} tokens",
                self.request.model.profile.limits.input
            )
        });
        let own = [overflow, self.stranded(), self.no_room(), self.sliding()].into_iter().flatten();
        self.request.warnings.iter().cloned().chain(bundle::warnings(&self.request)).chain(own).collect()
    }

    fn stranded(&self) -> Option<String> {
        let can_recall = self.request.lowered.frame.choice.allows(&self.request.recall.name)
            && self.options.config.recall != Some(Recall::Off);
        let mut renderings = self.plan.renderings.iter().flatten();
        (!can_recall && renderings.any(|sent| sent.loss.needs_recall())).then(|| {
            "some earlier content is still hidden, and on this turn the model cannot call the recall tool to get it; \
             allow that call in the tool choice, or pin what the model needs"
                .into()
        })
    }

    fn no_room(&self) -> Option<String> {
        let is_full = !self.request.lowered.frame.has_room_for_tool && !self.plan.recall;
        (is_full && self.options.config.recall != Some(Recall::Off))
            .then(|| "the request has as many tools as the API takes, so nothing can be hidden; leave room for the recall tool".into())
    }

    fn sliding(&self) -> Option<String> {
        self.step.slides().then(|| {
            "each request changes the start of the history, as a sliding window does, so the messages are not cached; \
             pass the whole history, and set a budget to bound it"
                .into()
        })
    }

    pub fn history(&self) -> History {
        self.request.fragments.iter().cloned().collect()
    }

    pub fn report(&self) -> Report {
        let (model, decision) = (&self.request.model, self.decision.as_ref());
        let bill = |usage| Bill::new(usage, self.scale, &model.profile);
        let (sent, plain) = (bill(self.step.usage), bill(self.step.plain));
        let horizon = decision.map_or(1.0, |decision| decision.horizon.requests());
        let recall_cost = decision.map_or(0.0, |decision| decision.recall_cost) * self.scale;
        let expected_recall_dollars = model.profile.price.input.of(Tokens(1)) * recall_cost / horizon;
        let pass = |entry: &LedgerEntry| report::Pass {
            name: entry.pass.to_string(),
            rewrites: entry.rewrites,
            fragments: entry.fragments,
            tokens_saved: self.scaled(entry.saved),
            cached_tokens_lost: self.scaled(entry.lost),
            sum: entry.sum * self.scale,
            taken: entry.taken,
        };
        let rewrite = |rewrite: PricedRewrite| report::Rewrite {
            from: rewrite.from,
            tokens_saved: self.scaled(rewrite.saved),
            cached_tokens_lost: self.scaled(rewrite.lost),
            sum: rewrite.gain * self.scale,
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
            saved_dollars: plain.dollars - sent.dollars - expected_recall_dollars,
            conversation_dollars: self.spent[0] * self.scale,
            conversation_plain_dollars: self.spent[1] * self.scale,
            conversation_given_dollars: self.spent[2] * self.scale,
            rewrite: self.step.rewrite.map(rewrite),
            miss: self.miss.clone(),
            passes: decision.iter().flat_map(|decision| &decision.ledger).map(pass).collect(),
            fragments: self.fragments(),
            warnings: self.warnings(),
            betas: self.betas.iter().map(|&beta| beta.to_owned()).collect(),
        }
    }

    fn scaled(&self, tokens: Tokens) -> u32 {
        tokens.scaled(self.scale).0
    }

    fn fragments(&self) -> Vec<report::Fragment> {
        let (history, usage) = (self.history(), self.step.usage);
        let mut end = usage.total() - history.ids().map(|id| self.plan.tokens(&history, id)).sum();
        let mut images = self.images.iter().peekable();
        let fragment = |id: FragmentId| {
            let (fragment, rendering, sent) =
                (&history[id], self.plan.rendering(id), self.plan.tokens(&history, id));
            let middle = end + Tokens(sent.0.div_ceil(2));
            end += sent;
            let rule = self
                .rules
                .get(id.index())
                .copied()
                .flatten()
                .map(|rule| self.options.settings.policy.rules[rule].label.clone());
            let image = images.next_if(|(image, _)| *image == id).map(|(_, image)| image.clone());
            report::Fragment {
                id: id.to_string(),
                path: self.request.lowered.path(id),
                kind: fragment.kind.name(),
                role: fragment.role.name(),
                tool: history.tool_of(id).map(str::to_owned),
                excerpt: excerpt(image.as_ref().map_or(&fragment.text, |image| &image.description), 100),
                tokens: self.scaled(fragment.tokens),
                sent_tokens: self.scaled(sent),
                rendering: rendering.map_or("verbatim".into(), |sent| sent.pass.to_string()),
                lossy: !self.plan.shows(id),
                cache: if middle <= usage.read {
                    "read"
                } else if middle <= usage.total() - usage.plain {
                    "write"
                } else {
                    "plain"
                },
                marker: self.plan.markers.iter().any(|marker| marker.after == id),
                reason: self.reason(id, rule.as_deref()),
                rule,
                image,
            }
        };
        history.ids().map(fragment).collect()
    }

    fn reason(&self, id: FragmentId, rule: Option<&str>) -> String {
        let Some(decision) = &self.decision else {
            return "Nothing new was planned for this request.".into();
        };
        let percent = |chance: f32| format!("{:.0}%", (chance * 100.0).max(1.0));
        let rendering = self.plan.rendering(id);
        match decision.verdicts.get(id.index()) {
            None => "It differs at each request, so it goes last and is not cached.".into(),
            Some(Verdict::Best { chance }) => match (rendering.map(|sent| (&*sent.pass, sent.loss)), rule) {
                (Some(("dropped", _)), _) => {
                    "Left out: outside the bundle, or reasoning that was given up.".into()
                }
                (Some((FOLD, _)), _) => {
                    "Folded: an index lists this finished round's calls, and the model can recall them."
                        .into()
                }
                (Some(("repeats", _)), _) => "Lines that are already shown above are referred to.".into(),
                (Some((_, Loss::Nothing)), _) => "A shorter form that loses nothing.".into(),
                (Some((_, Loss::Waived)), _) => "Made smaller, as the caller allowed.".into(),
                (Some(_), Some(rule)) => format!("Shortened under {rule}; the model can recall it."),
                (Some(_), None) => {
                    format!("Shortened: the saving outweighs a {} chance of a recall.", percent(*chance))
                }
                (None, _) => "Kept whole, since later text refers to it.".into(),
            },
            Some(Verdict::NoOffer) => "No pass has a shorter form.".into(),
            Some(Verdict::Pinned) => format!("Kept by {}.", rule.unwrap_or("the caller's pin")),
            Some(Verdict::Standing) => {
                "Kept: the model goes on following it, and would not know to recall it.".into()
            }
            Some(Verdict::Unfolded) => {
                "It can go only with its whole round, which is recent, still needed or holds reasoning."
                    .into()
            }
            Some(Verdict::Bound) => "Reasoning after it is bound to it, so it cannot change.".into(),
            Some(Verdict::Recalled) => "The model has just recalled it.".into(),
            Some(Verdict::NoRecall) => {
                "It could be shortened only if the model could call the recall tool.".into()
            }
            Some(Verdict::Uninsured) => {
                "Kept for now: one recall of it would cost more than has been saved.".into()
            }
            Some(Verdict::Needed { chance }) => {
                format!("Kept: a {} chance of a recall outweighs the saving.", percent(*chance))
            }
            Some(Verdict::Cached { saves }) => {
                format!("Saving {} tokens would not yet pay for the cache after it.", self.scaled(*saves))
            }
        }
    }
}
