//! What the provider says back: billed usage, why the cache missed, and refused reasoning.

use serde::{Deserialize, Serialize};
use tersec_backends::{Format, Lowered, Reply};
use tersec_ir::{Error, ErrorKind, FragmentId, Kind, Result, Tokens, excerpt};
use tersec_passes::Journal;

use crate::intake::Intake;
use crate::report::{Bill, Difference, Miss, Observation};
use crate::{Compiler, Conversation, Request};

/// A read this far under the plain extension of the last request counts as a miss.
const MISS_BELOW: f64 = 0.8;
/// The characters shown ahead of the first that differs.
const LEAD_IN: usize = 24;

/// What is kept of the last request in order to judge its reply.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Feedback {
    model: Option<(String, Format)>,
    /// Why the last request could not read all that the one before it had sent.
    miss: Option<Miss>,
    /// The message from which the provider no longer takes the reasoning.
    unbound_from: Option<usize>,
}

impl Feedback {
    pub fn sent(&mut self, intake: &Intake, edit: Option<Miss>, journal: &Journal) {
        let rule = &intake.model.profile.cache;
        let inferred = || match &journal.steps[..] {
            [.., last] if last.usage.total() < rule.minimum => Some(Miss::new(
                "under_minimum",
                format!("the request is under the {} tokens that the model caches", rule.minimum),
            )),
            [.., before, last] if before.setup != last.setup => {
                Some(Miss::new("settings", "the model, or a setting that the cache is keyed on, changed"))
            }
            [.., before, last]
                if before
                    .at
                    .zip(last.at)
                    .is_some_and(|(then, now)| now >= then.saturating_add(rule.seconds))
                    && last.usage.read.float() < before.usage.total().float() * MISS_BELOW =>
            {
                Some(Miss::new(
                    "expired",
                    format!(
                        "the last request was over {} seconds ago, so its entry had expired",
                        rule.seconds
                    ),
                ))
            }
            [.., last] if last.rewrite.is_some_and(|rewrite| rewrite.lost > Tokens(0)) => {
                Some(Miss::new("rewritten", "tersec rewrote part of the history, at the price in its report"))
            }
            [.., before, _] if before.usage.total() < rule.minimum => Some(Miss::new(
                "under_minimum",
                format!("the last request was under the {} tokens that the model caches", rule.minimum),
            )),
            _ => None,
        };
        *self = Self {
            model: Some((intake.model.name.clone(), intake.model.format)),
            miss: edit.or_else(inferred),
            unbound_from: None,
        };
    }

    pub fn miss(&self) -> Option<&Miss> {
        self.miss.as_ref()
    }

    /// The first fragment whose reasoning has to go.
    pub fn unbind_from(&self, lowered: &Lowered) -> Option<usize> {
        let message = self.unbound_from?;
        // The provider counts messages after merging neighbours of one role, so then its index is no guide.
        let openers: Vec<_> = lowered
            .fragments
            .iter()
            .filter(|fragment| fragment.opens_message)
            .map(|first| first.role)
            .collect();
        let by_model = |role: &tersec_ir::Role| *role == tersec_ir::Role::Assistant;
        let alternates = openers.windows(2).all(|pair| by_model(&pair[0]) != by_model(&pair[1]))
            && !openers.contains(&tersec_ir::Role::System);
        Some(lowered.first_of_message(message).filter(|_| alternates).map_or(0, FragmentId::index))
    }
}

impl Conversation {
    /// Takes the provider's answer to the last request: a response, its usage, or the text of its stream.
    ///
    /// It corrects this conversation's token estimates and what is believed of its cache.
    pub fn observe(&mut self, response: &str) -> Result<Observation> {
        let reply = Reply::parse(response)?;
        let nothing_sent = || Error::new(ErrorKind::State, "there is no request for this response");
        let (name, format) = self.feedback.model.as_ref().ok_or_else(nothing_sent)?;
        let (model, scale) = (self.model(name, *format), self.planner.scale());
        let (step, earlier) = self.planner.journal().steps.split_last().ok_or_else(nothing_sent)?;
        let (predicted, before) = (step.usage, earlier.last().map(|before| before.usage.total()));
        let before = before.filter(|&before| before >= model.profile.cache.minimum);
        let Some(billed) = reply.usage else {
            return Ok(Observation {
                predicted: Bill::new(predicted, scale, &model.profile),
                billed: None,
                miss: None,
                unbound: true,
            });
        };
        self.planner.observe(billed, &model.profile);

        let ratio = billed.total().float() / predicted.total().float().max(1.0);
        let missed = billed.read.float()
            < before.unwrap_or_default().min(predicted.total()).float() * ratio * MISS_BELOW;
        let is_short = billed.total() < model.profile.cache.minimum;
        // A rewrite explains no more of a miss than was predicted.
        let is_as_predicted = billed.read.float() >= predicted.read.float() * ratio * MISS_BELOW;
        let foreseen = self.feedback.miss.clone().filter(|miss| miss.cause != "rewritten" || is_as_predicted);
        let unexplained = || match is_short {
            true => Miss::new(
                "under_minimum",
                format!(
                    "the request is under the {} tokens that the model caches",
                    model.profile.cache.minimum
                ),
            ),
            false => Miss::new(
                "expired",
                "nothing in the request explains it, so the provider must have dropped its entry",
            ),
        };
        Ok(Observation {
            predicted: Bill::new(predicted, scale, &model.profile),
            billed: Some(Bill::new(billed, 1.0, &model.profile)),
            miss: (missed || is_short).then(|| foreseen.unwrap_or_else(unexplained)),
            unbound: reply.unbound,
        })
    }

    /// Takes the provider's error or response about reasoning that no longer matches the history.
    ///
    /// From the next request on, that reasoning and all after it is left out, for good. Returns
    /// `false`, and changes nothing, if the provider said no such thing.
    pub fn repair(&mut self, response: &str) -> bool {
        let reply = Reply::parse(response).ok().filter(|reply| reply.unbound);
        reply.map(|reply| self.feedback.unbound_from = Some(reply.unbound_from.unwrap_or(0))).is_some()
    }

    /// The first place at which the caller changed what it had sent.
    pub(crate) fn first_edit(&self, intake: &Intake) -> Option<Miss> {
        let journal = self.planner.journal();
        let common = journal.common_prefix(&intake.fragments[..intake.stable]);
        let (old, new) = (journal.digests.get(common)?, intake.fragments.get(common)?);
        let path = intake.lowered.path(FragmentId::new(common));
        let detail = match new.kind {
            Kind::Tool if intake.fragments.iter().any(|fragment| fragment.digest == *old) => {
                format!("the tools were reordered at {path}")
            }
            kind => format!(
                "the {} at {path} differs from the last request's: {:?}",
                kind.name(),
                excerpt(&new.text, 80)
            ),
        };
        Some(Miss::new("changed", detail))
    }
}

impl Compiler {
    /// The first difference between two requests that the cache would see, or `None` if `second` extends `first`.
    pub fn diff<'a>(
        &self,
        first: impl Into<Request<'a>>,
        second: impl Into<Request<'a>>,
    ) -> Result<Option<Difference>> {
        let read = |request, which| self.conversation().read(&request).map_err(|error| error.within(which));
        let (old, new) = (read(first.into(), "first request ")?, read(second.into(), "second request ")?);
        let pairs = old.fragments[..old.stable].iter().zip(&new.fragments);
        let same = pairs.take_while(|(old, new)| old.digest == new.digest).count();
        let preamble =
            old.fragments.iter().take_while(|fragment| fragment.role == tersec_ir::Role::System).count();
        let text = |intake: &Intake| {
            intake.fragments.get(same).map_or(String::new(), |fragment| fragment.text.to_string())
        };
        let (intact, place, before, after) = if old.model.name != new.model.name {
            (0, "$.model".to_owned(), old.model.name.clone(), new.model.name.clone())
        } else if old.lowered.frame.setup != new.lowered.frame.setup && same >= preamble {
            let (key, before, after) = old.lowered.changed_setting(&new.lowered).unwrap_or_default();
            (preamble, format!("$.{key}"), before, after)
        } else if same < old.stable && same < new.fragments.len() {
            (same, new.lowered.path(FragmentId::new(same)), text(&old), text(&new))
        } else {
            return Ok(None);
        };
        let shared = before.chars().zip(after.chars()).take_while(|(a, b)| a == b).count();
        let around = |text: &str| {
            excerpt(&text.chars().skip(shared.saturating_sub(LEAD_IN)).take(400).collect::<String>(), 80)
        };
        let lost: Tokens = old.fragments[intact..old.stable].iter().map(|fragment| fragment.tokens).sum();
        let lost = if intact == 0 { lost + old.lowered.frame.hidden } else { lost };
        let cacheable = |tokens| if tokens < old.model.profile.cache.minimum { Tokens(0) } else { tokens };
        let kept = cacheable(old.lowered.tokens() - lost);
        let (lost, profile) = (cacheable(old.lowered.tokens()) - kept, &new.model.profile);
        let price = &profile.price;
        Ok(Some(Difference {
            path: place,
            before: around(&before),
            after: around(&after),
            cached_tokens_kept: kept.0,
            cached_tokens_lost: lost.0,
            dollars: price.input.of(lost)
                * (price.write - price.read)
                * profile.tier_factor(new.lowered.tokens()),
        }))
    }
}
