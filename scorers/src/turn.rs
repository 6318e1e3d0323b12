//! Scores the images of one turn, with the best scorer that each has.

use std::sync::Arc;
use std::time::Duration;

use tersec_ir::{
    Digest, Fragment, FragmentId, ImageScorer, ImageToScore, Kind, Result, Role, Score, THRESHOLD, Turn,
    excerpt,
};
use tersec_planner::Target;
use tersec_sidecar::{Ballot, Brief, Check, MOST_CANDIDATES, Record};

use crate::facts::{self, LONGEST_MESSAGE};
use crate::scorers::Scorers;
use crate::script::{DEFAULT, DEFAULT_SOURCE, compile, refused};
use crate::state::{OwnScorer, ScoringState};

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
        let Some(client) = self.scorers.sidecar.as_ref().filter(|_| !self.state.written.contains_key(&key))
        else {
            return;
        };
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
        let (mut scores, mut keys, mut by_default) = (Vec::new(), Vec::new(), Vec::new());
        let facts = facts::of(turn);
        let evidence = Digest::of(turn.previous_message).and(turn.arriving.len().to_le_bytes());
        let evidence = turn.earlier.iter().fold(evidence, |all, rival| all.and(rival.description));
        for (index, image) in turn.earlier.iter().enumerate() {
            let own = written.get(&image.digest.to_string());
            let source = own.and_then(|own| own.source.as_deref());
            // What changes at every turn counts only for a scorer that looks at it.
            let looks_at = |name| source.unwrap_or(DEFAULT_SOURCE).contains(name);
            let evidence =
                if looks_at("previous_reply") { evidence.and(turn.previous_reply) } else { evidence };
            let age = (looks_at("\"age") || looks_at("'age")).then_some(image.age);
            let previous = image.previous_score.filter(|_| looks_at("previous_score"));
            let (message, scorer) = (Digest::of(&turn.message), Digest::of(source.unwrap_or(DEFAULT_SOURCE)));
            let key = format!(
                "message={message} scorer={scorer} evidence={evidence} target={} age={age:?} previous={previous:.2?}",
                self.target
            );
            let by = if source.is_some() { "sidecar" } else { "default" };
            let mut score = Score {
                image: image.id,
                value: 100.0,
                by: by.into(),
                fallback: own.and_then(|own| own.failure.clone()),
                description: None,
            };
            if let Some(value) = gate.reuse(&image.digest.to_string(), &key) {
                scores.push(Score { value, ..score });
                continue;
            }
            let run = |(own, source): (&Arc<OwnScorer>, _)| {
                let scorer = own.compiled.get_or_init(|| compile(source)).as_ref().map_err(Clone::clone)?;
                scorer
                    .run(&turn.message, vec![facts[index].clone()], helpers.clone())
                    .remove(0)
                    .map_err(refused)
            };
            match own.zip(source).map(run) {
                Some(Ok(value)) => score.value = bounded(value),
                failed => {
                    score.fallback = failed
                        .and_then(Result::err)
                        .map(|error| format!("the sidecar's scorer failed: {error}"))
                        .or(score.fallback);
                    score.by = "default".into();
                    by_default.push(index);
                }
            }
            keys.push((index, key, score.by == by));
            scores.push(score);
        }

        let images = by_default.iter().map(|&index| facts[index].clone()).collect();
        let values =
            DEFAULT.as_ref().map_or(Vec::new(), |scorer| scorer.run(&turn.message, images, helpers.clone()));
        for (index, value) in by_default.into_iter().zip(values) {
            // An image that cannot be judged is taken to be needed.
            match value {
                Ok(value) => scores[index].value = bounded(value),
                Err(refusal) => {
                    scores[index].fallback = Some(format!("the default scorer failed: {refusal}"))
                }
            }
        }
        let evaluated = !keys.is_empty();
        for (index, key, is_sound) in keys {
            let score = &mut scores[index];
            score.fallback = score.fallback.take().or_else(|| helpers.fallback());
            gate.note(
                &turn.earlier[index].digest.to_string(),
                (is_sound && score.value < THRESHOLD).then_some((key, score.value)),
            );
        }
        (scores, evaluated)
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

/// Two places, so that the last bits of a model's arithmetic do not reach the plan.
fn bounded(score: f64) -> f32 {
    (score.clamp(0.0, 100.0) as f32 * 100.0).round() / 100.0
}
