//! Scores the images of one turn, with the best scorer that each has.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tersec_backends::{ImageSource, Lowered};
use tersec_ir::{Digest, Kind, Result, Role, excerpt};
use tersec_passes::{Candidate, ImageScorer, Score, THRESHOLD, Target, Turn};
use tersec_sandbox::Scorer;
use tersec_sidecar::{Ballot, Brief, Check, Gate, MOST_CANDIDATES, Record, Written};

use super::facts::{self, LONGEST_MESSAGE};
use super::{DEFAULT, DEFAULT_SOURCE, Scorers, compile};

const JUDGEMENT_HOLDS: Duration = Duration::from_secs(60);
/// Records that nobody takes are not kept for ever.
const MOST_RECORDS: usize = 1024;

/// What one conversation keeps of its scoring.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memory {
    /// By the digest of the image.
    written: BTreeMap<String, Own>,
    pub gate: Gate,
    #[serde(skip)]
    pub records: Vec<Record>,
    /// The sidecar's jobs under way, each with its image.
    #[serde(skip)]
    pending: BTreeMap<String, Digest>,
}

/// What the sidecar made for one image.
#[derive(Serialize, Deserialize)]
struct Own {
    description: Option<String>,
    source: Option<String>,
    failure: Option<String>,
    #[serde(skip)]
    compiled: OnceLock<Result<Scorer>>,
}

impl Memory {
    /// The Python behind a score that was given `by` the default scorer or the sidecar's.
    pub fn source(&self, image: Digest, by: &str) -> Option<&str> {
        match by {
            "default" => Some(DEFAULT_SOURCE),
            "sidecar" => self.written.get(&image.to_string())?.source.as_deref(),
            _ => None,
        }
    }

    pub fn wait(&mut self, scorers: &Scorers) -> bool {
        let pending = std::mem::take(&mut self.pending);
        let written = pending.into_iter().filter_map(|(image, job)| Some((image, scorers.wait_for(job)?)));
        written.map(|(image, written)| self.adopt(image, written)).count() > 0
    }

    pub fn record(&mut self, record: Record) {
        self.records.drain(..(self.records.len() + 1).saturating_sub(MOST_RECORDS));
        self.records.push(record);
    }

    fn adopt(&mut self, image: String, Written { description, scorer }: Written) {
        self.pending.remove(&image);
        let failure = scorer.as_ref().err().map(|error| format!("the sidecar wrote no scorer: {error}"));
        self.written
            .insert(image, Own { description, source: scorer.ok(), failure, compiled: OnceLock::new() });
    }
}

pub(crate) struct Judge<'a> {
    pub scorers: &'a Scorers,
    pub memory: &'a mut Memory,
    pub target: Target,
    /// Where the sidecar gets the pixels from.
    pub request: Option<&'a Lowered>,
}

impl ImageScorer for Judge<'_> {
    fn score(&mut self, turn: &Turn) -> Vec<Score> {
        if turn.live {
            turn.arriving.iter().for_each(|image| self.scorers.prepare(image.description));
            turn.earlier.iter().chain(&turn.arriving).for_each(|image| self.commission(image));
        }
        if turn.message.trim().is_empty() || turn.earlier.is_empty() {
            return Vec::new();
        }
        let described = |image: &Candidate| {
            self.memory.written.get(&image.digest.to_string()).and_then(|own| own.description.clone())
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
            self.memory.record(record);
        }
        scores
    }
}

impl Judge<'_> {
    /// Takes the sidecar's work on an image if it is done, and otherwise sees that it is under way.
    fn commission(&mut self, image: &Candidate) {
        let key = image.digest.to_string();
        let Some(client) = self.scorers.sidecar.as_ref().filter(|_| !self.memory.written.contains_key(&key))
        else {
            return;
        };
        let earlier = self.request.iter().flat_map(|request| &request.fragments[..image.id.index()]);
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
            image: self.request.and_then(|request| request.image(image.id)).and_then(|source| match source {
                ImageSource::Inline { media_type, data } => Some((media_type, data)),
                _ => None,
            }),
            description: image.description.into(),
            needs_description: !image.described,
            summary,
        };
        match self.scorers.written(job, client, brief) {
            Some(written) => self.memory.adopt(key, written),
            None => drop(self.memory.pending.insert(key, job)),
        }
    }

    /// The scores of the earlier images, and whether any had to be evaluated.
    fn run(&mut self, turn: &Turn) -> (Vec<Score>, bool) {
        let helpers = self.scorers.helpers(turn.live && !self.target.favours_speed());
        let Memory { written, gate, .. } = &mut *self.memory;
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
            let run = |(own, source): (&Own, _)| {
                let scorer = own.compiled.get_or_init(|| compile(source)).as_ref().map_err(Clone::clone)?;
                scorer
                    .run(&turn.message, vec![facts[index].clone()], helpers.clone())
                    .remove(0)
                    .map_err(super::refused)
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
        let candidate = |image: &Candidate| tersec_sidecar::Candidate {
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
