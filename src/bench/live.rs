//! Sends sampled requests to the user's own endpoint, plain and compiled.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;
use tersec_backends::{Call, Document, Format, Reply};
use tersec_ir::{Error, ErrorKind, Profile, Result};
use tersec_sidecar::Api;

use super::Recording;
use crate::report::Bill;
use crate::{Compiler, Sidecar, Target};

const TIMEOUT: Duration = Duration::from_secs(600);

/// Requests that are ready to be sent both ways. Making it sends nothing.
#[derive(Default)]
pub struct Trial {
    samples: Vec<Sample>,
    dollars: f64,
}

struct Sample {
    format: Format,
    model: String,
    profile: Profile,
    /// For the plain way and the compiled one: the request before, which warms the cache, and the request.
    bodies: [Vec<String>; 2],
}

/// What an endpoint made of a trial.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LiveOutcome {
    /// The input billed for each sampled request, sent plain.
    pub plain: Vec<Bill>,
    /// The same, compiled.
    pub compiled: Vec<Bill>,
    /// The seconds that the plain requests took.
    pub plain_seconds: f64,
    /// The same for the compiled ones.
    pub compiled_seconds: f64,
    /// Samples in which both replies called the same tool first, or none.
    pub same_tool: usize,
    /// Those of them in which the arguments were equal too.
    pub same_arguments: usize,
}

impl Trial {
    /// Adds `count` requests of `recording`, evenly spread.
    pub fn sample(&mut self, recording: &Recording, compiler: &Compiler, count: usize) -> Result<()> {
        let (requests, count) = (recording.requests(), count.min(recording.requests()));
        let wanted: Vec<_> = (1..=count).map(|rank| rank * requests / count - 1).collect();
        let sample = |_| Sample {
            format: recording.format(),
            model: recording.model().into(),
            profile: recording.profile().clone(),
            bodies: Default::default(),
        };
        let mut samples: Vec<_> = wanted.iter().map(sample).collect();
        // The plain way has no passes, but its markers are placed as well as ours.
        let plain = tersec_passes::PASSES
            .iter()
            .fold(compiler.to_builder(), |builder, pass| builder.without_pass(pass));
        let plain = plain.recall(crate::Recall::Off).target(Target::COST).build()?;
        for (way, compiler) in [&plain, compiler].into_iter().enumerate() {
            recording.replay(compiler, |index, compiled| {
                for (sample, _) in
                    samples.iter_mut().zip(&wanted).filter(|&(_, &at)| index == at || index + 1 == at)
                {
                    sample.bodies[way].push(compiled.body().to_owned());
                    let price = &sample.profile.price;
                    self.dollars += price.input.of(compiled.step.usage.total()) * price.write.max(1.0);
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
        let mut outcome = LiveOutcome::default();
        for sample in &self.samples {
            let (api, path) = match sample.format {
                Format::Anthropic => (Api::Anthropic, "messages".into()),
                Format::Gemini => (Api::Gemini, format!("models/{}:generateContent", sample.model)),
                Format::OpenAiResponses => (Api::OpenAi, "responses".into()),
                _ => (Api::OpenAi, "chat/completions".into()),
            };
            let client = Sidecar::new(api, url, &sample.model).timeout(TIMEOUT).client();
            let send = |bodies: &[String], bills: &mut Vec<Bill>, seconds: &mut f64| {
                let timed = |body: &String| Ok((Instant::now(), client.post(&path, &unstreamed(body)?)?));
                let (start, response) = bodies
                    .iter()
                    .map(timed)
                    .collect::<Result<Vec<_>>>()?
                    .pop()
                    .expect("a sample has a request");
                *seconds += start.elapsed().as_secs_f64();
                let usage = Reply::parse(&response)?
                    .usage
                    .ok_or_else(|| Error::new(ErrorKind::Helper, "the endpoint reported no usage"))?;
                bills.push(Bill::new(usage, 1.0, &sample.profile));
                Ok(first_call(&serde_json::from_str(&response).unwrap_or_default(), sample.format))
            };
            let plain = send(&sample.bodies[0], &mut outcome.plain, &mut outcome.plain_seconds)?;
            let compiled = send(&sample.bodies[1], &mut outcome.compiled, &mut outcome.compiled_seconds)?;
            outcome.same_tool +=
                usize::from(plain.as_ref().map(|call| &call.0) == compiled.as_ref().map(|call| &call.0));
            outcome.same_arguments += usize::from(plain == compiled);
        }
        Ok(outcome)
    }
}

fn unstreamed(body: &str) -> Result<String> {
    let mut document = Document::parse(body, &Document::default())?;
    ["stream", "stream_options"].into_iter().for_each(|key| document.remove(key));
    Ok(document.to_json())
}

/// The name and arguments of the first tool call at any depth of a response.
fn first_call(value: &Value, format: Format) -> Option<(String, Value)> {
    let inside = || {
        value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|members| members.values()))
    };
    match Call::parse(&value.to_string(), format) {
        Some(call) => Some((call.name, serde_json::from_str(&call.arguments).unwrap_or_default())),
        None => inside().find_map(|inner| first_call(inner, format)),
    }
}
