//! Scores the images of one turn, with the best scorer that each has.

use std::sync::Arc;
use std::time::Duration;

use tersec_ir::{
    Digest, Fragment, FragmentId, ImageScorer, ImageToScore, Kind, Role, Score, THRESHOLD, Turn, excerpt,
};
use tersec_planner::Target;
use tersec_sidecar::{Ballot, Brief, Check, MOST_CANDIDATES, Record};

use crate::facts::LONGEST_MESSAGE;
use crate::run;
use crate::scorers::Scorers;
use crate::script::DEFAULT_SOURCE;
use crate::state::ScoringState;

const JUDGEMENT_HOLDS: Duration = Duration::from_secs(60);

/// Scores the images of one request.
pub struct TurnScorer<'a> {
    /// What all conversations share.
    pub scorers: &'a Scorers,
    /// What this one keeps.
    pub state: &'a mut ScoringState,
    /// What the request is compiled for.
    pub target: Target,
    /// The history, from which the sidecar is told what an image is about.
    pub fragments: &'a [Arc<Fragment>],
    /// Where the sidecar gets an image from.
    pub pixels: &'a dyn Fn(FragmentId) -> Option<Pixels>,
}

/// An image's media type, and its file in base64.
pub type Pixels = (String, String);

impl ImageScorer for TurnScorer<'_> {
    fn score(&mut self, turn: &Turn) -> Vec<Score> {
        if turn.live {
            turn.arriving.iter().for_each(|image| self.scorers.prepare(image.description));
            turn.earlier.iter().chain(&turn.arriving).for_each(|image| self.commission(image));
        }
        if turn.message.trim().is_empty() || turn.earlier.is_empty() {
            return Vec::new();
        }
        let described = |image: &ImageToScore| {
            self.state.written.get(&image.digest.to_string()).and_then(|own| own.description.clone())
        };
        let descriptions: Vec<_> = turn.earlier.iter().map(described).collect();
        let mut better = Turn { message: excerpt(&turn.message, LONGEST_MESSAGE), ..turn.clone() };
        for (image, description) in better.earlier.iter_mut().zip(&descriptions) {
            image.description = description.as_deref().unwrap_or(image.description);
        }
        let (mut scores, evaluated) = self.run(&better);
        for ((score, image), description) in scores.iter_mut().zip(&turn.earlier).zip(&descriptions) {
            score.description = description.clone().filter(|description| description != image.description);
        }
        // A turn on which every verdict was reused is no new evidence, and leaves no record.
        if turn.live && evaluated {
            let record = self.judgement(&better, &mut scores);
            self.state.record(record);
        }
        scores
    }
}

impl TurnScorer<'_> {
    /// Takes the sidecar's work on an image if it is done, and otherwise sees that it is under way.
    fn commission(&mut self, image: &ImageToScore) {
        let key = image.digest.to_string();
        let is_done = self.state.written.contains_key(&key)
            || image.described && image.scorer.or(self.scorers.custom()).is_some();
        let Some(client) = self.scorers.sidecar.as_ref().filter(|_| !is_done) else { return };
        let earlier = self.fragments.iter().take(image.id.index());
        let asked: Vec<_> = earlier
            .filter(|said| said.kind == Kind::Message && said.role == Role::User)
            .map(|said| &*said.text)
            .collect();
        let summary = asked
            .first()
            .into_iter()
            .chain(asked[asked.len().saturating_sub(2).max(1).min(asked.len())..].iter())
            .map(|text| excerpt(text, 400));
        let summary = summary.collect::<Vec<_>>().join("\n");
        let job = image.digest.and(&summary).and(image.description);
        let brief = || Brief {
            image: (self.pixels)(image.id),
            description: image.description.into(),
            needs_description: !image.described,
            summary,
        };
        match self.scorers.written(job, client, brief) {
            Some(written) => self.state.adopt(key, written),
            None => drop(self.state.pending.insert(key, job)),
        }
    }

    /// The scores of the earlier images, and whether any had to be evaluated.
    fn run(&mut self, turn: &Turn) -> (Vec<Score>, bool) {
        let helpers = self.scorers.helpers(turn.live && !self.target.favours_speed());
        let ScoringState { written, gate, .. } = &mut *self.state;
        let (mut scores, mut due, mut own) = (Vec::new(), Vec::new(), Vec::new());
        for (index, image) in turn.earlier.iter().enumerate() {
            let written = written.get(&image.digest.to_string());
            let (by, source) = match (image.scorer.or(self.scorers.custom()), written) {
                (Some(source), _) => ("custom", Some(source)),
                (None, Some(written)) if written.source.is_some() => ("sidecar", written.source.as_deref()),
                _ => ("default", None),
            };
            let key = evidence(turn, image, source.unwrap_or(DEFAULT_SOURCE), self.target);
            let reused = gate.reuse(&image.digest.to_string(), &key);
            if reused.is_none() {
                due.push((index, key, by));
                own.extend(source.map(|source| (index, source)));
            }
            let fallback = written.filter(|_| source.is_none()).and_then(|written| written.failure.clone());
            let value = reused.unwrap_or_default();
            scores.push(Score { image: image.id, value, by: by.into(), fallback, description: None });
        }
        if due.is_empty() {
            return (scores, false);
        }

        let (defaults, failure) = run::defaults(turn, &helpers);
        due.iter().for_each(|&(index, ..)| scores[index].value = defaults[index]);
        for (index, outcome) in run::own(turn, own, &defaults, self.scorers.inference_budget, &helpers) {
            let score = &mut scores[index];
            score.fallback = match outcome {
                Some(Ok(value)) => {
                    score.value = value;
                    continue;
                }
                Some(Err(error)) => Some(format!("the {} scorer failed: {error}", score.by)),
                None => Some(
                    "likelier images used up this turn's budget for inference (--inference-budget)".into(),
                ),
            };
            score.by = "default".into();
        }
        let failure = failure.map(|error| format!("the default scorer failed: {error}"));
        for (index, key, by) in due {
            let score = &mut scores[index];
            score.fallback = score.fallback.take().or_else(|| failure.clone()).or_else(|| helpers.fallback());
            let is_passive = score.by == by && score.value < THRESHOLD;
            gate.note(&turn.earlier[index].digest.to_string(), is_passive.then_some((key, score.value)));
        }
        (scores, true)
    }

    /// Lets the sidecar overrule the scores, if it is to judge, and records the decision.
    fn judgement(&self, turn: &Turn, scores: &mut [Score]) -> Record {
        let client =
            self.scorers.sidecar.as_ref().filter(|_| self.scorers.judges && self.target.favours_quality());
        let mut ranked: Vec<_> = scores.iter_mut().zip(&turn.earlier).collect();
        ranked.sort_by(|a, b| b.0.value.total_cmp(&a.0.value));
        ranked.truncate(if client.is_some() { MOST_CANDIDATES } else { usize::MAX });
        let candidate = |image: &ImageToScore| tersec_sidecar::Candidate {
            id: image.id.to_string(),
            description: image.description.into(),
        };
        let candidates: Vec<_> = ranked.iter().map(|(_, image)| candidate(image)).collect();
        let mut record =
            Ballot::put(client, "images", &turn.message, candidates.clone(), true, JUDGEMENT_HOLDS)
                .check(&candidates);
        for (score, _) in &mut ranked {
            let id = score.image.to_string();
            match record.check {
                Check::Passed => {
                    (score.value, score.by, score.fallback) =
                        (if record.chosen.contains(&id) { 100.0 } else { 0.0 }, "judge".into(), None)
                }
                check => {
                    record.chosen.extend((score.value >= THRESHOLD).then_some(id));
                    score.fallback = client
                        .map(|_| format!("the sidecar's judgement was not used ({check:?})"))
                        .or(score.fallback.take());
                }
            }
        }
        record
    }
}

/// All that the score of `image` depends on, as the novelty gate's key.
fn evidence(turn: &Turn, image: &ImageToScore, source: &str, target: Target) -> String {
    let evidence = Digest::of(turn.previous_message).and(turn.arriving.len().to_le_bytes());
    let evidence = turn.earlier.iter().fold(evidence, |all, rival| all.and(rival.description));
    // What changes at every turn counts only for a scorer that looks at it.
    let looks_at = |names: &[&str]| names.iter().any(|name| source.contains(name));
    let evidence = if looks_at(&["previous_reply"]) { evidence.and(turn.previous_reply) } else { evidence };
    let age = looks_at(&["\"age", "'age", "default_score", "in_focus"]).then_some(image.age);
    let previous = image.previous_score.filter(|_| looks_at(&["previous_score", "in_focus"]));
    let (message, scorer) = (Digest::of(&turn.message), Digest::of(source));
    format!(
        "message={message} scorer={scorer} evidence={evidence} target={target} age={age:?} previous={previous:.2?}"
    )
}
