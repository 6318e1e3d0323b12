//! Sends sampled requests to the user's own endpoint, plain and compiled.

use std::time::Duration;

use tersec_backends::Vendor;
use tersec_eval::{LiveOutcome, Sample, send_samples};
use tersec_ir::{Result, Tokens};
use tersec_planner::Target;
use tersec_scorers::Sidecar;
use tersec_sidecar::Api;

use super::recording::Recording;
use crate::compiler::Compiler;
use crate::config::Recall;

const TIMEOUT: Duration = Duration::from_secs(600);

/// Requests that are ready to be sent both ways. Making it sends nothing.
#[derive(Default)]
pub struct Trial {
    samples: Vec<Sample>,
    dollars: f64,
}

impl Trial {
    /// Adds `count` requests of `recording`, evenly spread.
    pub fn sample(&mut self, recording: &Recording, compiler: &Compiler, count: usize) -> Result<()> {
        let (requests, count) = (recording.requests(), count.min(recording.requests()));
        let wanted: Vec<_> = (1..=count).map(|rank| rank * requests / count - 1).collect();
        let sample = |_| Sample {
            format: recording.format(),
            model: recording.model().into(),
            profile: recording.requests.profile.clone(),
            bodies: Default::default(),
        };
        let mut samples: Vec<_> = wanted.iter().map(sample).collect();
        // The plain way has no passes, but its markers are placed as well as ours.
        let plain = tersec_passes::PASSES
            .iter()
            .fold(compiler.to_builder(), |builder, pass| builder.without_pass(pass));
        let plain = plain.recall(Recall::Off).target(Target::COST).build()?;
        for (way, compiler) in [&plain, compiler].into_iter().enumerate() {
            recording.replay(compiler, |index, compiled| {
                for (sample, _) in
                    samples.iter_mut().zip(&wanted).filter(|&(_, &at)| index == at || index + 1 == at)
                {
                    sample.bodies[way].push(compiled.body().to_owned());
                    let price = &sample.profile.price;
                    self.dollars +=
                        price.input.of(Tokens(compiled.report().sent.tokens)) * price.write.max(1.0);
                }
            })?;
        }
        self.samples.append(&mut samples);
        Ok(())
    }

    /// The number of requests that [`Self::send`] makes.
    pub fn requests(&self) -> usize {
        self.samples.iter().flat_map(|sample| &sample.bodies).map(Vec::len).sum()
    }

    /// What their input would cost if nothing were read from the cache.
    pub fn dollars(&self) -> f64 {
        self.dollars
    }

    /// Sends them to a base URL that ends in its version. The key is the provider's usual variable.
    pub fn send(&self, url: &str) -> Result<LiveOutcome> {
        send_samples(&self.samples, &|sample, body| {
            let (vendor, path) = sample.format.route(&sample.model);
            let api = match vendor {
                Vendor::Anthropic => Api::Anthropic,
                Vendor::OpenAi => Api::OpenAi,
                Vendor::Google => Api::Gemini,
            };
            Sidecar::new(api, url, &sample.model).timeout(TIMEOUT).client().post(&path, body)
        })
    }
}
