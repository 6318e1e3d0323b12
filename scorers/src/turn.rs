//! Scores the images of one turn, with the best scorer that each has.

use std::sync::Arc;
use std::time::Duration;

use tersec_ir::{
    Digest, Fragment, FragmentId, ImageScorer, ImageToScore, Kind, Role, Score, THRESHOLD, Turn, excerpt,
};
use tersec_planner::Target;
use tersec_sidecar::{
    Brief, Candidate, Check, Client, MOST_CANDIDATES, Pick, Question, Record, UncheckedChoice,
};

use crate::facts::LONGEST_MESSAGE;
use crate::run::{self, Outcome};
use crate::scorers::Scorers;
use crate::script::DEFAULT_SOURCE;
use crate::state::ScoringState;

const JUDGEMENT_HOLDS: Duration = Duration::from_secs(60);
const OVER_BUDGET: &str = "likelier images used up this turn's budget for inference (--inference-budget)";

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

/// An image whose last score cannot be reused.
struct Due {
    /// Its place among the earlier images.
    index: usize,
    /// What its score depends on.
    key: String,
    /// The scorer that is meant to score it.
    by: &'static str,
}

impl ImageScorer for TurnScorer<'_> {
    fn score(&mut self, turn: &Turn) -> Vec<Score> {
        if turn.live {
            for image in &turn.arriving {
                self.scorers.prepare(image);
            }
            for image in turn.earlier.iter().chain(&turn.arriving) {
                self.request_scorer(image);
            }
        }
        if turn.message.trim().is_empty() || turn.earlier.is_empty() {
            return Vec::new();
        }

        // Where the sidecar has described an image, scorers and the planner get that description.
        let descriptions: Vec<_> =
            turn.earlier.iter().map(|image| self.sidecars_description(image)).collect();
        let mut described = Turn { message: excerpt(&turn.message, LONGEST_MESSAGE), ..turn.clone() };
        for (image, description) in described.earlier.iter_mut().zip(&descriptions) {
            image.description = description.as_deref().unwrap_or(image.description);
        }
        let (mut scores, has_evaluated) = self.run(&described);
        for ((score, image), description) in scores.iter_mut().zip(&turn.earlier).zip(&descriptions) {
            score.description = description.clone().filter(|description| description != image.description);
        }

        // A turn on which every verdict was reused is no new evidence, and leaves no record. A judge has its own gate.
        if turn.live
            && (has_evaluated || self.judge().is_some())
            && let Some(record) = self.decide(&described, &mut scores)
        {
            self.state.record(record);
        }
        scores
    }
}

impl TurnScorer<'_> {
    fn sidecars_description(&self, image: &ImageToScore) -> Option<String> {
        self.state.written.get(&image.digest.to_string())?.description.clone()
    }

    /// Takes the sidecar's work on an image if it is done, and otherwise sees that it is under way.
    fn request_scorer(&mut self, image: &ImageToScore) {
        let Some(client) = &self.scorers.sidecar else { return };
        let key = image.digest.to_string();
        let caller_gave_both = image.described && image.scorer.or(self.scorers.custom()).is_some();
        if caller_gave_both || self.state.written.contains_key(&key) {
            return;
        }
        let summary = self.summary_before(image.id);
        let job = image.digest.and(&summary).and(image.description);
        let brief = || Brief {
            image: (self.pixels)(image.id),
            description: image.description.into(),
            needs_description: !image.described,
            summary,
        };
        if let Some(written) = self.scorers.claim_or_start(job, client, brief) {
            self.state.adopt(key, written);
        } else {
            self.state.pending.insert(key, job);
        }
    }

    /// What the conversation is about: the user's first message, and the last two ahead of an image.
    fn summary_before(&self, image: FragmentId) -> String {
        let earlier = self.fragments.iter().take(image.index());
        let mut messages: Vec<_> = earlier
            .filter(|fragment| fragment.kind == Kind::Message && fragment.role == Role::User)
            .collect();
        if messages.len() > 3 {
            messages.drain(1..messages.len() - 2);
        }
        messages.iter().map(|message| excerpt(&message.text, 400)).collect::<Vec<_>>().join("\n")
    }

    /// The scores of the earlier images, and whether any had to be evaluated.
    fn run(&mut self, turn: &Turn) -> (Vec<Score>, bool) {
        let ScoringState { written, gate, .. } = &mut *self.state;
        let mut scores = Vec::new();
        let mut due = Vec::new();
        let mut own_scorers = Vec::new();
        for (index, image) in turn.earlier.iter().enumerate() {
            let subject = image.digest.to_string();
            let written = written.get(&subject);
            let callers = image.scorer.or(self.scorers.custom());
            let sidecars = written.and_then(|written| written.source.as_deref());
            let (by, source) = match (callers, sidecars) {
                (Some(source), _) => ("custom", Some(source)),
                (None, Some(source)) => ("sidecar", Some(source)),
                (None, None) => ("default", None),
            };
            let key = evidence(turn, image, source.unwrap_or(DEFAULT_SOURCE), self.target);
            let reused = gate.reuse(&subject, &key);
            if reused.is_none() {
                due.push(Due { index, key, by });
                own_scorers.extend(source.map(|source| (index, source)));
            }
            let fallback = match (source, written) {
                (None, Some(written)) => written.failure.clone(),
                _ => None,
            };
            let value = reused.unwrap_or_default();
            scores.push(Score { image: image.id, value, by: by.into(), fallback, description: None });
        }
        if due.is_empty() {
            return (scores, false);
        }

        // Every image gets the default score first: its own scorer may read it, and it stands if that fails.
        let helpers = self.scorers.helpers(turn.live && !self.target.favours_speed());
        let (defaults, failure) = run::defaults(turn, &helpers);
        for image in &due {
            scores[image.index].value = defaults[image.index];
        }
        for (index, outcome) in
            run::own(turn, own_scorers, &defaults, self.scorers.inference_budget, &helpers)
        {
            take_outcome(&mut scores[index], outcome);
        }

        let shared_fallback =
            failure.map(|error| format!("the default scorer failed: {error}")).or_else(|| helpers.fallback());
        for Due { index, key, by } in due {
            let score = &mut scores[index];
            if score.fallback.is_none() {
                score.fallback = shared_fallback.clone();
            }
            let subject = turn.earlier[index].digest.to_string();
            if score.by == by && score.value < THRESHOLD {
                gate.remember(&subject, key, score.value);
            } else {
                gate.forget(&subject);
            }
        }
        (scores, true)
    }

    /// The sidecar, if it is to pick the images itself.
    fn judge(&self) -> Option<&Client> {
        if self.scorers.judges && self.target.favours_quality() {
            self.scorers.sidecar.as_ref()
        } else {
            None
        }
    }

    /// Lets the judge overrule the scores, if there is one. Returns the record, unless its verdict was reused.
    fn decide(&self, turn: &Turn, scores: &mut [Score]) -> Option<Record> {
        let judge = self.judge();
        let mut ranked: Vec<_> = scores.iter_mut().zip(&turn.earlier).collect();
        ranked.sort_by(|(a, _), (b, _)| b.value.total_cmp(&a.value));
        if judge.is_some() {
            ranked.truncate(MOST_CANDIDATES);
            // The same images must make the same question, however their scores have moved.
            ranked.sort_by_key(|(score, _)| score.image);
        }
        let candidates: Vec<_> = ranked
            .iter()
            .map(|(_, image)| Candidate { id: image.id.to_string(), description: image.description.into() })
            .collect();
        let question = Question {
            purpose: "images",
            task: turn.message.clone(),
            candidates: candidates.clone(),
            pick: Pick::Any,
            fallback: "the scores".into(),
            standing: None,
        };
        let choice = UncheckedChoice::ask(judge, question, JUDGEMENT_HOLDS);
        let mut record = choice.check(&candidates);
        for (score, _) in ranked {
            let id = score.image.to_string();
            if record.check == Check::Passed {
                score.value = if record.chosen.contains(&id) { 100.0 } else { 0.0 };
                score.by = "judge".into();
                score.fallback = None;
                continue;
            }
            // The scores stand, and the record says what they chose.
            if score.value >= THRESHOLD {
                record.chosen.push(id);
            }
            if judge.is_some() {
                score.fallback = Some(format!("the sidecar's judgement was not used ({:?})", record.check));
            }
        }
        if choice.is_reused { None } else { Some(record) }
    }
}

/// Puts the outcome of an image's own scorer in place of its default score, or says why that stands.
fn take_outcome(score: &mut Score, outcome: Outcome) {
    let why = match outcome {
        Outcome::Scored(value) => {
            score.value = value;
            return;
        }
        Outcome::Failed(error) => format!("the {} scorer failed: {error}", score.by),
        Outcome::OverBudget => OVER_BUDGET.into(),
    };
    score.fallback = Some(why);
    score.by = "default".into();
}

/// All that the score of `image` depends on, as the novelty gate's key.
fn evidence(turn: &Turn, image: &ImageToScore, source: &str, target: Target) -> String {
    let mut evidence = Digest::of(turn.previous_message).and(turn.arriving.len().to_le_bytes());
    for rival in &turn.earlier {
        evidence = evidence.and(rival.description);
    }
    // What changes at every turn counts only for a scorer that looks at it.
    let looks_at = |names: &[&str]| names.iter().any(|name| source.contains(name));
    if looks_at(&["previous_reply"]) {
        evidence = evidence.and(turn.previous_reply);
    }
    // The default score only falls with age, so an image that was idle stays so.
    let minds_age = source != DEFAULT_SOURCE && looks_at(&["\"age", "'age", "default_score", "in_focus"]);
    let age = if minds_age { Some(image.age) } else { None };
    let previous = if looks_at(&["previous_score", "in_focus"]) { image.previous_score } else { None };
    let message = Digest::of(&turn.message);
    let scorer = Digest::of(source);
    format!(
        "message={message} scorer={scorer} evidence={evidence} target={target} age={age:?} previous={previous:.2?}"
    )
}
