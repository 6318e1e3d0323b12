//! What the provider says back: billed usage, why the cache missed, and refused reasoning.

use serde::{Deserialize, Serialize};
use tersec_backends::{Format, Lowered, Response};
use tersec_ir::{Error, ErrorKind, FOLD, FragmentId, Kind, Result, Tokens, excerpt};
use tersec_planner::{Journal, Planner};

use crate::read::prepared::Prepared;
use crate::read::reader::Reader;
use crate::report::{Bill, Miss, Observation};

/// A read this far under the plain extension of the last request counts as a miss.
const MISS_BELOW: f64 = 0.8;

/// What is kept of the last request in order to judge its response.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Feedback {
    model: Option<(String, Format)>,
    /// Why the last request could not read all that the one before it had sent.
    miss: Option<Miss>,
    /// The message from which the provider no longer takes the reasoning.
    unbound_from: Option<usize>,
}

impl Feedback {
    pub fn sent(&mut self, request: &Prepared, edit: Option<Miss>, journal: &Journal) {
        let rule = &request.model.profile.cache;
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
            [.., last] if last.rewrite.is_some_and(|rewrite| rewrite.lost > Tokens(0)) => Some(Miss::new(
                "rewritten",
                "tersec shortened earlier content, so what follows it is written to the cache again",
            )),
            [.., before, _] if before.usage.total() < rule.minimum => Some(Miss::new(
                "under_minimum",
                format!("the last request was under the {} tokens that the model caches", rule.minimum),
            )),
            _ => None,
        };
        *self = Self {
            model: Some((request.model.name.clone(), request.model.format)),
            miss: edit.or_else(inferred),
            unbound_from: None,
        };
    }

    pub fn miss(&self) -> Option<&Miss> {
        self.miss.as_ref()
    }

    /// The first fragment whose reasoning has to go.
    pub fn unbind_from(&self, lowered: &Lowered, journal: &Journal) -> Option<usize> {
        let message = self.unbound_from?;
        // The provider counts messages after merging neighbours of one role, and without those that were folded,
        // so then its index is no guide.
        let openers: Vec<_> = lowered
            .fragments
            .iter()
            .filter(|fragment| fragment.opens_message)
            .map(|first| first.role)
            .collect();
        let by_model = |role: &tersec_ir::Role| *role == tersec_ir::Role::Assistant;
        let alternates = openers.windows(2).all(|pair| by_model(&pair[0]) != by_model(&pair[1]))
            && !openers.contains(&tersec_ir::Role::System);
        let mut sent =
            journal.steps.iter().flat_map(|step| &step.changes).filter_map(|(_, sent)| sent.as_ref());
        let is_folded = sent.any(|sent| sent.pass == FOLD);
        Some(
            lowered
                .first_of_message(message)
                .filter(|_| alternates && !is_folded)
                .map_or(0, FragmentId::index),
        )
    }

    /// Sets the provider's response beside the prediction, and lets the planner learn from it.
    pub fn observe(&self, response: &str, planner: &mut Planner, reader: Reader) -> Result<Observation> {
        let response = Response::parse(response)?;
        let nothing_sent = || Error::new(ErrorKind::State, "there is no request for this response");
        let (name, format) = self.model.as_ref().ok_or_else(nothing_sent)?;
        let (model, scale) = (reader.model(name, *format), planner.scale());
        let (step, earlier) = planner.journal().steps.split_last().ok_or_else(nothing_sent)?;
        let (predicted, before) = (step.usage, earlier.last().map(|before| before.usage.total()));
        let before = before.filter(|&before| before >= model.profile.cache.minimum);
        let Some(billed) = response.usage else {
            return Ok(Observation {
                predicted: Bill::new(predicted, scale, &model.profile),
                billed: None,
                miss: None,
                unbound: true,
            });
        };
        planner.observe(billed, response.prompt, &model.profile);

        let ratio = billed.total().float() / predicted.total().float().max(1.0);
        let missed = billed.read.float()
            < before.unwrap_or_default().min(predicted.total()).float() * ratio * MISS_BELOW;
        let is_short = billed.total() < model.profile.cache.minimum;
        let is_telling = response.prompt == Some(billed.total());
        // A rewrite explains no more of a miss than was predicted.
        let is_as_predicted = billed.read.float() >= predicted.read.float() * ratio * MISS_BELOW;
        let foreseen = self.miss.clone().filter(|miss| miss.cause != "rewritten" || is_as_predicted);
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
            miss: (is_telling && (missed || is_short)).then(|| foreseen.unwrap_or_else(unexplained)),
            unbound: response.unbound,
        })
    }

    /// Notes the reasoning that the provider says no longer matches the history, if it says so.
    pub fn repair(&mut self, response: &str) -> bool {
        let response = Response::parse(response).ok().filter(|response| response.unbound);
        response.map(|response| self.unbound_from = Some(response.unbound_from.unwrap_or(0))).is_some()
    }
}

/// The first place at which the caller changed what it had sent.
pub(crate) fn first_edit(request: &Prepared, journal: &Journal) -> Option<Miss> {
    let common = journal.common_prefix(&request.fragments[..request.stable]);
    let (old, new) = (journal.digests.get(common)?, request.fragments.get(common)?);
    let path = request.lowered.path(FragmentId::new(common));
    let detail = match new.kind {
        Kind::Tool if request.fragments.iter().any(|fragment| fragment.digest == *old) => {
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
