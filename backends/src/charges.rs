//! All that a reply says was billed for it, and what that comes to.

use serde_json::Value;
use tersec_ir::{Profile, Tokens, Usage};

use crate::catalogue::Catalogue;
use crate::dialect::{Counts, Dialect};
use crate::format::Format;
use crate::inference::Inference;

/// The members of a reply, or of its usage, that say how it was served.
const SERVICE_KEYS: [&str; 6] =
    ["service_tier", "serviceTier", "trafficType", "traffic_type", "speed", "inference_geo"];
const XAI_TICKS_PER_DOLLAR: f64 = 1e10;

/// What a reply was billed for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Charges {
    inferences: Vec<Inference>,
    /// How it was served, such as `flex`. The catalogue says what each name does to the price.
    services: Vec<String>,
    /// The host's own figure for the whole reply.
    stated_dollars: Option<f64>,
}

/// What a reply cost, in dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// For reading the request.
    pub request: f64,
    /// For other input, such as a page that one of the provider's tools fetched.
    pub other_input: f64,
    /// For all output.
    pub output: f64,
}

impl Charges {
    pub(crate) fn read(dialect: &dyn Dialect, input: Usage, counts: Counts, bodies: &[&Value]) -> Self {
        let own = Inference { input, output: dialect.output(counts, input), ..Inference::default() };
        Self {
            inferences: dialect.inferences(own, counts, bodies),
            services: services(counts, bodies),
            stated_dollars: stated_dollars(counts.0),
        }
    }

    /// The charges for a reply that reports none, if its request came to `input`.
    pub fn assumed(input: Usage) -> Self {
        Self { inferences: vec![Inference { input, ..Inference::default() }], ..Self::default() }
    }

    /// Raises the output to `tokens`, for a reply that was cut short before it reported them.
    pub fn output_at_least(&mut self, tokens: Tokens) {
        let missing = tokens - self.output();
        if let Some(last) = self.inferences.last_mut() {
            last.output += missing;
        }
    }

    /// Whether the host gave the cost itself, so that the catalogue's prices do not matter.
    pub fn is_stated(&self) -> bool {
        self.stated_dollars.is_some()
    }

    /// All the input that was billed, which may be more than the request.
    pub fn input(&self) -> Usage {
        let mut total = Usage::default();
        for Inference { input, .. } in &self.inferences {
            total.read += input.read;
            total.written += input.written;
            total.written_long += input.written_long;
            total.plain += input.plain;
        }
        total
    }

    /// All the output that was billed.
    pub fn output(&self) -> Tokens {
        self.inferences.iter().map(|inference| inference.output).sum()
    }

    /// The cost, for a request in `format` to the model of `profile`. Any other model is found in `catalogue`.
    pub fn cost(&self, profile: &Profile, catalogue: &Catalogue, format: Format) -> Cost {
        let mut cost = Cost::default();
        for Inference { model, input, output, is_aside } in &self.inferences {
            let other = model.as_ref().map(|model| catalogue.find(model, format).profile);
            let profile = other.as_ref().unwrap_or(profile);
            let factor: f64 = self.services.iter().filter_map(|name| profile.services.get(name)).product();
            let input_dollars = factor * profile.dollars(*input);
            if *is_aside {
                cost.other_input += input_dollars;
            } else {
                cost.request += input_dollars;
            }
            cost.output += factor * profile.output_dollars(*output, input.total());
        }
        // The host knows its prices better than the catalogue does, which then only divides the sum.
        match self.stated_dollars {
            Some(stated) if cost.total() > 0.0 => cost.scaled(stated / cost.total()),
            _ => cost,
        }
    }
}

impl Cost {
    /// The sum of the parts.
    pub fn total(self) -> f64 {
        self.request + self.other_input + self.output
    }

    fn scaled(self, factor: f64) -> Self {
        Self {
            request: self.request * factor,
            other_input: self.other_input * factor,
            output: self.output * factor,
        }
    }
}

fn services(counts: Counts, bodies: &[&Value]) -> Vec<String> {
    let mut names = Vec::new();
    for key in SERVICE_KEYS {
        // A stream opens with what was asked for, and ends with what was given.
        let in_bodies =
            bodies.iter().rev().find_map(|body| body[key].as_str().or(body[key]["type"].as_str()));
        let given = in_bodies.or(counts.0[key].as_str());
        if let Some(name) = given {
            // Vertex AI writes `flex` as `ON_DEMAND_FLEX`.
            names.push(name.trim_start_matches("ON_DEMAND_").to_ascii_lowercase());
        }
    }
    // A gateway may say the same under two keys.
    names.sort_unstable();
    names.dedup();
    names
}

fn stated_dollars(usage: &Value) -> Option<f64> {
    let dollars = if let Some(ticks) = usage["cost_in_usd_ticks"].as_f64() {
        ticks / XAI_TICKS_PER_DOLLAR
    } else if usage["is_byok"].as_bool()? {
        // OpenRouter with the user's own key: it charges a fee, and the provider the rest.
        usage["cost"].as_f64()? + usage["cost_details"]["upstream_inference_cost"].as_f64()?
    } else {
        usage["cost"].as_f64()?
    };
    if dollars >= 0.0 { Some(dollars) } else { None }
}
