//! Sends sampled requests to a real model, plain and compiled.

use std::time::Instant;

use serde::Serialize;
use serde_json::Value;
use tersec_backends::{Call, Document, Format, Response};
use tersec_ir::{Bill, Error, ErrorKind, Profile, Result};

/// One request of a recording, ready to be sent both ways.
pub struct Sample {
    /// Its format.
    pub format: Format,
    /// Its model.
    pub model: String,
    /// That model's prices.
    pub profile: Profile,
    /// For the plain way and the compiled one: the request before, which warms the cache, and the request.
    pub bodies: [Vec<String>; 2],
}

/// Sends one body of a sample, and returns the response.
pub type Endpoint<'a> = dyn Fn(&Sample, &str) -> Result<String> + 'a;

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

/// Sends each sample both ways, and compares the replies.
pub fn send_samples(samples: &[Sample], endpoint: &Endpoint) -> Result<LiveOutcome> {
    let mut outcome = LiveOutcome::default();
    for sample in samples {
        let send = |bodies: &[String], bills: &mut Vec<Bill>, seconds: &mut f64| {
            let (mut start, mut response) = (Instant::now(), String::new());
            for body in bodies {
                let body = Document::parse(body, &Document::default())?.unstreamed().to_json();
                (start, response) = (Instant::now(), endpoint(sample, &body)?);
            }
            *seconds += start.elapsed().as_secs_f64();
            let unbilled = || Error::new(ErrorKind::Helper, "the endpoint reported no usage");
            bills.push(Bill::new(
                Response::parse(&response)?.usage.ok_or_else(unbilled)?,
                1.0,
                &sample.profile,
            ));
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
