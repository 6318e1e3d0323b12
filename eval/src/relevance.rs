//! Image decisions on conversations whose turns are labelled with the images that they need.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use tersec::Target;
use tersec_ir::{Digest, Error, ErrorKind, FragmentId, ImageScorer, ImageToScore, Result, THRESHOLD, Turn};
use tersec_scorers::{Scorers, ScoringState, TurnScorer, keywords};

/// The conversations of a relevance file.
pub struct Relevance(Vec<Labelled>);

#[derive(Deserialize)]
struct Labelled {
    turns: Vec<LabelledTurn>,
}

#[derive(Deserialize)]
struct LabelledTurn {
    #[serde(default)]
    images: Vec<Described>,
    user: String,
    #[serde(default)]
    needs: Vec<String>,
    #[serde(default)]
    assistant: String,
}

#[derive(Deserialize)]
struct Described {
    id: String,
    description: String,
}

/// How one way of deciding did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ImageOutcome {
    /// The way.
    pub name: &'static str,
    /// The share of needed images that it included.
    pub recall: f64,
    /// The share of all earlier images that it included.
    pub sent: f64,
    /// Its mean time for a turn.
    pub millis: f64,
    /// Why a better judge was not used, if one was not.
    pub fallback: Option<String>,
    /// For each conversation and each of its turns, the ids of the earlier images that it included.
    pub decisions: Vec<Vec<Vec<String>>>,
}

/// The score of each earlier image at one turn.
struct Decision {
    scores: Vec<f32>,
    fallback: Option<String>,
}

/// Decides one turn, given the user's messages so far.
type Decide<'a> = dyn FnMut(&Turn, &[&str]) -> Decision + 'a;

/// Counts over all turns.
#[derive(Default)]
struct Counts {
    turns: usize,
    earlier: usize,
    included: usize,
    needed: usize,
    needed_and_included: usize,
    first_fallback: Option<String>,
}

impl Relevance {
    /// Reads JSON Lines, each `{"turns": [{"images": [{"id", "description"}], "user", "needs", "assistant"}]}`.
    pub fn read(text: &str) -> Result<Self> {
        let mut conversations = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            if !line.trim().is_empty() {
                let wrong = |cause| Error::new(ErrorKind::Input, cause).within(format_args!("line {number}"));
                conversations.push(serde_json::from_str(line).map_err(wrong)?);
            }
        }
        Ok(Self(conversations))
    }

    /// The outcome of the scorers, with an image included from 65. A sidecar's scorers are waited for.
    pub fn scored(&self, scorers: &Scorers) -> ImageOutcome {
        let name = match (scorers.custom(), scorers.client()) {
            (Some(_), _) => "your scorer",
            (None, Some(_)) => "sidecar scorers",
            (None, None) => "default scorer",
        };
        let state = &mut ScoringState::default();
        self.run(name, &mut |turn, messages| {
            let is_new_conversation = messages.len() == 1;
            if is_new_conversation {
                *state = ScoringState::default();
            }
            state.wait(scorers);
            let mut scorer =
                TurnScorer { scorers, state, target: Target::COST, fragments: &[], pixels: &|_| None };
            let scored = scorer.score(turn);
            // An image without a score is sent.
            let mut scores: Vec<_> = scored.iter().map(|score| score.value).collect();
            scores.resize(turn.earlier.len(), 100.0);
            Decision { scores, fallback: scored.into_iter().find_map(|score| score.fallback) }
        })
    }

    /// The outcomes of sending every image, the last one, and those with a keyword in the last three messages.
    pub fn baselines(&self) -> Vec<ImageOutcome> {
        vec![
            self.baseline("always send", |_, _, _| true),
            self.baseline("last image", |turn, image, _| image.id.index() + 1 == turn.earlier.len()),
            self.baseline("keyword", |_, image, messages| {
                let described = keywords(image.description);
                let mut latest = messages.iter().rev().take(3);
                latest.any(|message| keywords(message).iter().any(|word| described.contains(word)))
            }),
        ]
    }

    fn baseline(
        &self,
        name: &'static str,
        includes: fn(&Turn, &ImageToScore, &[&str]) -> bool,
    ) -> ImageOutcome {
        self.run(name, &mut |turn, messages| {
            let score = |image| if includes(turn, image, messages) { 100.0 } else { 0.0 };
            Decision { scores: turn.earlier.iter().map(score).collect(), fallback: None }
        })
    }

    fn run(&self, name: &'static str, decide: &mut Decide) -> ImageOutcome {
        let mut counts = Counts::default();
        let mut decisions = Vec::new();
        let start = Instant::now();
        for conversation in &self.0 {
            decisions.push(conversation.run(decide, &mut counts));
        }
        let mean = |sum: f64, count: usize| sum / count.max(1) as f64;
        ImageOutcome {
            name,
            recall: mean(counts.needed_and_included as f64, counts.needed),
            sent: mean(counts.included as f64, counts.earlier),
            millis: mean(start.elapsed().as_secs_f64() * 1e3, counts.turns),
            fallback: counts.first_fallback,
            decisions,
        }
    }
}

impl Labelled {
    /// For each turn, the ids of the earlier images that `decide` includes.
    fn run(&self, decide: &mut Decide, counts: &mut Counts) -> Vec<Vec<String>> {
        let mut turn = Turn { live: true, ..Turn::default() };
        let mut earlier_ids: Vec<&String> = Vec::new();
        let mut messages = Vec::new();
        let mut decisions = Vec::new();
        for labelled in &self.turns {
            turn.message = labelled.user.clone();
            turn.arriving =
                (earlier_ids.len()..).zip(&labelled.images).map(|(index, image)| image.at(index)).collect();
            messages.push(labelled.user.as_str());
            let Decision { scores, fallback } = decide(&turn, &messages);

            let passing = earlier_ids.iter().zip(&scores).filter(|&(_, &score)| score >= THRESHOLD);
            let included: Vec<_> = passing.map(|(&id, _)| id.clone()).collect();
            counts.turns += 1;
            counts.earlier += earlier_ids.len();
            counts.included += included.len();
            counts.needed += labelled.needs.len();
            counts.needed_and_included += labelled.needs.iter().filter(|id| included.contains(id)).count();
            counts.first_fallback = counts.first_fallback.take().or(fallback);
            decisions.push(included);

            // This turn becomes the next one's past.
            for (image, score) in turn.earlier.iter_mut().zip(scores) {
                image.previous_score = Some(score);
            }
            turn.earlier.append(&mut turn.arriving);
            for image in &mut turn.earlier {
                image.age += 1;
            }
            turn.previous_message = &labelled.user;
            turn.previous_reply = &labelled.assistant;
            earlier_ids.extend(labelled.images.iter().map(|image| &image.id));
        }
        decisions
    }
}

impl Described {
    /// This image as it arrives, with `index` images ahead of it.
    fn at(&self, index: usize) -> ImageToScore<'_> {
        ImageToScore {
            id: FragmentId::new(index),
            // Two images may have the same description.
            digest: Digest::of(&self.description).and(index.to_le_bytes()),
            description: &self.description,
            described: true,
            scorer: None,
            age: 0,
            previous_score: None,
        }
    }
}
