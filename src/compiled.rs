//! A compiled request. Its report is written only if it is asked for.

use std::fmt::{self, Write};
use std::sync::{Arc, OnceLock};

use tersec_ir::{Body, FragmentId, History, Kind, Listing, Loss, Plan, Reshown, Tokens, excerpt};
use tersec_passes::{Decision, Step, Verdict};

use crate::Conversation;
use crate::compiler::Options;
use crate::intake::Intake;
use crate::report::{self, Bill, Miss, Report};

/// The request to send, and the account of it.
pub struct Compiled {
    pub(crate) body: String,
    pub(crate) intake: Intake,
    pub(crate) plan: Plan,
    pub(crate) step: Step,
    pub(crate) spent: (f64, f64),
    decision: Option<Decision>,
    options: Arc<Options>,
    betas: Vec<&'static str>,
    scale: f64,
    miss: Option<Miss>,
    rules: Vec<Option<usize>>,
    images: Vec<(FragmentId, report::Image)>,
    report: OnceLock<Report>,
}

impl Compiled {
    pub(crate) fn new(
        body: String,
        betas: Vec<&'static str>,
        intake: Intake,
        decision: Option<Decision>,
        from: &Conversation,
    ) -> Self {
        let (planner, options) = (&from.planner, Arc::clone(&from.compiler.options));
        let plan = planner.current().clone();
        let images = planner.images().map(|(id, description, score)| {
            let hidden = plan.rendering(id).is_some_and(|sent| sent.loss == Loss::Pixels);
            let reshown = plan.reshown.iter().any(|reshown| reshown.image == id);
            let image = report::Image {
                description: description.to_owned(),
                score: score.map(|score| score.value),
                scorer: score.map(|score| score.by.clone()),
                source: score
                    .and_then(|score| from.scoring.source(planner.history()[id].digest, &score.by))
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
            body,
            intake,
            step: planner.journal().steps.last().cloned().unwrap_or_default(),
            spent: planner.spent(),
            decision,
            betas,
            scale: planner.scale(),
            miss: from.feedback.miss().cloned(),
            rules: ruled.map(|id| planner.rule(id)).collect(),
            images: images.collect(),
            plan,
            options,
            report: OnceLock::new(),
        }
    }

    /// The request body, as JSON.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// The request body, as JSON.
    pub fn into_body(self) -> String {
        self.body
    }

    /// What the caller should know. The report has these too.
    pub fn warnings(&self) -> Vec<String> {
        let overflows = self.decision.as_ref().is_some_and(|decision| decision.overflows);
        let overflow = overflows.then(|| {
            format!(
                "even at its smallest, the request seems to be over the model's {} tokens",
                self.intake.model.profile.limits.input
            )
        });
        self.intake.warnings.iter().cloned().chain(overflow).collect()
    }

    /// What was done, and why.
    pub fn report(&self) -> &Report {
        self.report.get_or_init(|| self.write_report())
    }

    /// The text of the fragment at `index` as the caller gave it. For an image, its URL.
    pub fn original(&self, index: usize) -> Option<String> {
        let fragment = self.intake.fragments.get(index)?;
        if fragment.kind == Kind::Image {
            self.intake.lowered.image(FragmentId::new(index))?.url()
        } else {
            Some(fragment.text.to_string())
        }
    }

    /// The text that was sent in place of the fragment at `index`, if any was.
    pub fn replacement(&self, index: usize) -> Option<&str> {
        match &self.plan.renderings.get(index)?.as_ref()?.body {
            Body::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The image at `index` as a `data:` URL, no larger than `longest_side`, if it is in the request.
    pub fn thumbnail(&self, index: usize, longest_side: u32) -> Option<String> {
        self.intake.fragments.get(index)?.picture?.size?;
        let source = self.intake.lowered.image(FragmentId::new(index))?;
        source.shrunk(longest_side).map_or(source, |(small, _)| small).url()
    }

    /// The IR's text form: a line for each fragment, and one for each rendering and marker.
    pub fn ir(&self) -> String {
        Listing(&self.history(), &self.plan).to_string()
    }

    /// The prompt as the model reads it.
    pub fn prompt(&self) -> String {
        let mut out = String::new();
        let history = self.history();
        for id in history.ids().filter(|&id| !self.plan.drops(id)) {
            let fragment = &history[id];
            let _ = writeln!(
                out,
                "── {} {} {}",
                fragment.role.name(),
                fragment.kind.name(),
                history.tool_of(id).unwrap_or_default()
            );
            self.plan
                .reshown_at(id)
                .for_each(|reshown| out.extend([&Reshown::caption(reshown.image), "\n(image)\n"]));
            let own = if fragment.kind == Kind::Image { "(image)" } else { &fragment.text };
            out.extend([self.replacement(id.index()).unwrap_or(own), "\n"]);
        }
        out
    }

    pub(crate) fn history(&self) -> History {
        self.intake.fragments.iter().cloned().collect()
    }

    fn write_report(&self) -> Report {
        let (model, decision) = (&self.intake.model, self.decision.as_ref());
        let bill = |usage| Bill::new(usage, self.scale, &model.profile);
        let (sent, plain) = (bill(self.step.usage), bill(self.step.plain));
        let horizon = decision.map_or(1.0, |decision| decision.horizon.requests());
        let recall_cost = decision.map_or(0.0, |decision| decision.recall_cost) * self.scale;
        let expected_recall_dollars = model.profile.price.input.of(Tokens(1)) * recall_cost / horizon;
        let pass = |entry: &tersec_passes::LedgerEntry| report::Pass {
            name: entry.pass.to_string(),
            rewrites: entry.rewrites,
            fragments: entry.fragments,
            tokens_saved: self.scaled(entry.saved),
            cached_tokens_lost: self.scaled(entry.lost),
            sum: entry.sum * self.scale,
            taken: entry.taken,
        };
        let rewrite = |rewrite: tersec_passes::Rewrite| report::Rewrite {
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
            expected_recalls: decision.map_or(0.0, |decision| decision.recalls),
            expected_recall_dollars,
            saved_dollars: plain.dollars - sent.dollars - expected_recall_dollars,
            conversation_dollars: self.spent.0 * self.scale,
            conversation_plain_dollars: self.spent.1 * self.scale,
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
                path: self.intake.lowered.path(id),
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
                    "Left out: outside the bundle, or reasoning that no longer matches.".into()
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

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled").field("body", &self.body).finish_non_exhaustive()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, target, sent, plain, .. } = self;
        writeln!(f, "{model}, target {target}")?;
        for (name, bill) in [("compiled", sent), ("plain", plain)] {
            writeln!(
                f,
                "{name:>9}: {:>7} tokens, {:>7} read from the cache, ${:.4}",
                bill.tokens, bill.read, bill.dollars
            )?;
        }
        let verb = if self.saved_dollars < 0.0 { "loses" } else { "saves" };
        write!(f, "This request {verb} ${:.4} after expected recalls", self.saved_dollars.abs())?;
        write!(
            f,
            "; so far ${:.4} against ${:.4} (estimates)",
            self.conversation_dollars, self.conversation_plain_dollars
        )
    }
}
