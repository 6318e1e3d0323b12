//! Image decisions on conversations whose turns are labelled with the images that they need.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use tersec_ir::{Digest, Error, ErrorKind, FragmentId, ImageToScore, Result, Score, THRESHOLD, Turn};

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

/// Decides one turn, given the user's messages so far. It may say why it fell back.
type Way<'a> = dyn FnMut(&Turn, &[&str]) -> (Vec<f32>, Option<String>) + 'a;

impl Relevance {
    /// Reads JSON Lines, each `{"turns": [{"images": [{"id", "description"}], "user", "needs", "assistant"}]}`.
    pub fn read(text: &str) -> Result<Self> {
        let lines = text
            .trim_start_matches('\u{feff}')
            .lines()
            .enumerate()
            .filter(|(_, line)| !line.trim().is_empty());
        let read = |(index, line)| {
            serde_json::from_str(line).map_err(|cause| {
                Error::new(ErrorKind::Input, cause).within(format_args!("line {}", index + 1))
            })
        };
        lines.map(read).collect::<Result<_>>().map(Self)
    }

    /// The outcome of `score`, with an image included from 65. It is told when a conversation starts.
    pub fn scored(
        &self,
        name: &'static str,
        mut score: impl FnMut(&Turn, bool) -> Vec<Score>,
    ) -> ImageOutcome {
        self.run(name, &mut |turn, messages| {
            let scores = score(turn, messages.len() == 1);
            let values =
                (0..turn.earlier.len()).map(|index| scores.get(index).map_or(100.0, |score| score.value));
            (values.collect(), scores.iter().find_map(|score| score.fallback.clone()))
        })
    }

    /// The outcomes of sending every image, the last one, and those with a keyword in the last three messages.
    pub fn baselines(&self, keywords: impl Fn(&str) -> Vec<String>) -> Vec<ImageOutcome> {
        let rule = |name, includes: &dyn Fn(&Turn, &ImageToScore, &[&str]) -> bool| {
            self.run(name, &mut |turn, messages| {
                (
                    turn.earlier
                        .iter()
                        .map(|image| if includes(turn, image, messages) { 100.0 } else { 0.0 })
                        .collect(),
                    None,
                )
            })
        };
        let keyword = |_: &Turn, image: &ImageToScore, messages: &[&str]| {
            let own = keywords(image.description);
            messages
                .iter()
                .rev()
                .take(3)
                .any(|message| keywords(message).iter().any(|word| own.contains(word)))
        };
        vec![
            rule("always send", &|_, _, _| true),
            rule("last image", &|turn, image, _| image.id.index() + 1 == turn.earlier.len()),
            rule("keyword", &keyword),
        ]
    }

    fn run(&self, name: &'static str, way: &mut Way) -> ImageOutcome {
        let mut outcome =
            ImageOutcome { name, recall: 0.0, sent: 0.0, millis: 0.0, fallback: None, decisions: Vec::new() };
        let (mut needed, mut pairs, mut turns, start) = (0, 0, 0, Instant::now());
        for conversation in &self.0 {
            let (mut turn, mut ids, mut messages, mut decisions) =
                (Turn { live: true, ..Turn::default() }, Vec::new(), Vec::new(), Vec::new());
            for labelled in &conversation.turns {
                let arrivals =
                    (ids.len()..).zip(&labelled.images).map(|(index, Described { description, .. })| {
                        let (id, digest) =
                            (FragmentId::new(index), Digest::of(description).and(index.to_le_bytes()));
                        ImageToScore {
                            id,
                            digest,
                            description,
                            described: true,
                            scorer: None,
                            age: 0,
                            previous_score: None,
                        }
                    });
                (turn.message, turn.arriving) = (labelled.user.clone(), arrivals.collect());
                messages.push(&*labelled.user);
                let (scores, fallback) = way(&turn, &messages);
                let included: Vec<String> = ids
                    .iter()
                    .zip(&scores)
                    .filter(|(_, score)| **score >= THRESHOLD)
                    .map(|(id, _)| String::clone(id))
                    .collect();
                outcome.recall += labelled.needs.iter().filter(|id| included.contains(id)).count() as f64;
                outcome.sent += included.len() as f64;
                outcome.fallback = outcome.fallback.or(fallback);
                (needed, pairs, turns) = (needed + labelled.needs.len(), pairs + ids.len(), turns + 1);
                decisions.push(included);

                turn.earlier
                    .iter_mut()
                    .zip(scores)
                    .for_each(|(image, score)| image.previous_score = Some(score));
                turn.earlier.append(&mut turn.arriving);
                turn.earlier.iter_mut().for_each(|image| image.age += 1);
                (turn.previous_message, turn.previous_reply) = (&labelled.user, &labelled.assistant);
                ids.extend(labelled.images.iter().map(|image| image.id.clone()));
            }
            outcome.decisions.push(decisions);
        }
        let per = |sum: f64, count: usize| sum / count.max(1) as f64;
        ImageOutcome {
            recall: per(outcome.recall, needed),
            sent: per(outcome.sent, pairs),
            millis: per(start.elapsed().as_secs_f64() * 1e3, turns),
            ..outcome
        }
    }
}
