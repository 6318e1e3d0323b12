//! Sends sampled requests to the user's own endpoint, plain and compiled.

use std::time::Duration;

use tersec_backends::{Reply, Vendor};
use tersec_eval::{Endpoint, LiveOutcome, Sample, send_samples};
use tersec_ir::{Error, ErrorKind, Result, Tokens};
use tersec_planner::Target;
use tersec_scorers::Sidecar;
use tersec_sidecar::Api;

use super::recording::Recording;
use crate::compile::compiler::Compiler;
use crate::config::Recall;
use crate::read::prepared::Prepared;
use crate::recall;

const TIMEOUT: Duration = Duration::from_secs(600);

/// Requests that are ready to be sent both ways. Making it sends nothing.
#[derive(Default)]
pub struct Trial {
    samples: Vec<Sample>,
    /// The history of each, from which recalls are answered.
    histories: Vec<Prepared>,
    dollars: f64,
    /// What sending each plain request once more would add.
    floor_dollars: f64,
    noise_floor: bool,
}

impl Trial {
    /// Also sends each plain request a second time, to see how often the model agrees with itself.
    #[must_use]
    pub fn with_noise_floor(self) -> Self {
        Self { noise_floor: true, ..self }
    }

    /// Adds `count` requests of `recording`, evenly spread.
    pub fn sample(&mut self, recording: &Recording, compiler: &Compiler, count: usize) -> Result<()> {
        let is_bound = recording.requests.profile.binds_reasoning;
        if is_bound && recording.requests.whole.fragments.iter().any(|fragment| fragment.has_reasoning()) {
            let why = "its reasoning is bound to the requests as they were sent, so the provider would refuse compiled ones";
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("{why}; try it on another model (--model)"),
            ));
        }
        let (requests, count) = (recording.requests(), count.min(recording.requests()));
        let wanted: Vec<_> = (1..=count).map(|rank| rank * requests / count - 1).collect();
        let sample = |_| Sample {
            format: recording.format(),
            model: recording.model().into(),
            profile: recording.requests.profile.clone(),
            bodies: Default::default(),
        };
        let mut samples: Vec<_> = wanted.iter().map(sample).collect();
        let mut histories = Vec::new();
        // The plain way has no passes, but its markers are placed as well as ours.
        let plain = tersec_passes::PASSES
            .iter()
            .fold(compiler.to_builder(), |builder, pass| builder.without_pass(pass));
        let plain = plain.recall(Recall::Off).target(Target::COST).build()?;
        for (way, compiler) in [&plain, compiler].into_iter().enumerate() {
            recording.replay(compiler, |index, compiled| {
                if way == 1 && wanted.contains(&index) {
                    histories.push(Prepared::clone(&compiled.account.request));
                }
                for (sample, at) in
                    samples.iter_mut().zip(&wanted).filter(|&(_, &at)| index == at || index + 1 == at)
                {
                    sample.bodies[way].push(compiled.body().to_owned());
                    let price = &sample.profile.price;
                    let dollars =
                        price.input.of(Tokens(compiled.report().sent.tokens)) * price.write.max(1.0);
                    self.dollars += dollars;
                    self.floor_dollars += if way == 0 && index == *at { dollars } else { 0.0 };
                }
            })?;
        }
        self.samples.append(&mut samples);
        self.histories.append(&mut histories);
        Ok(())
    }

    /// The number of requests that [`Self::send`] makes, besides those that answer recalls.
    pub fn requests(&self) -> usize {
        self.samples.iter().flat_map(|sample| &sample.bodies).map(Vec::len).sum::<usize>()
            + if self.noise_floor { self.samples.len() } else { 0 }
    }

    /// What their input would cost if nothing were read from the cache.
    pub fn dollars(&self) -> f64 {
        self.dollars + if self.noise_floor { self.floor_dollars } else { 0.0 }
    }

    /// Sends them to a base URL that ends in its version. The key is the provider's usual variable.
    pub fn send(&self, url: &str) -> Result<LiveOutcome> {
        send_samples(&self.samples, self.noise_floor, &Remote { url, histories: &self.histories })
    }
}

struct Remote<'a> {
    url: &'a str,
    histories: &'a [Prepared],
}

impl Endpoint for Remote<'_> {
    fn send(&self, sample: &Sample, body: &str) -> Result<String> {
        let (vendor, path) = sample.format.route(&sample.model);
        let api = match vendor {
            Vendor::Anthropic => Api::Anthropic,
            Vendor::OpenAi => Api::OpenAi,
            Vendor::Google => Api::Gemini,
        };
        Sidecar::new(api, self.url, &sample.model).timeout(TIMEOUT).client().post(&path, body)
    }

    fn answer(&self, sample: usize, reply: &Reply) -> Option<Vec<String>> {
        let answer = |(_, call)| recall::answer_json(call, &self.histories[sample], None).ok();
        let answers = reply
            .calls()
            .into_iter()
            .map(answer)
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())?;
        Some(recall::messages(answers, reply.format).iter().map(|message| message.to_string()).collect())
    }
}
