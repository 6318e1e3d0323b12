//! What the sidecar has cost, and how it has failed, since someone last asked.

use tersec_backends::{Catalogue, Format, Response};
use tersec_ir::{Tokens, Usage};

use crate::gate::GateCounts;
use crate::sidecar::{Api, Sidecar};

/// What the sidecar has done in some stretch of time, in the background or while a request waited.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// What it cost, at the catalogue's prices.
    pub dollars: f64,
    /// The questions that it was asked, and those that the gate spared it.
    pub gate: GateCounts,
    /// A warning about its latest failure.
    pub warning: Option<String>,
}

/// The tokens that have yet to be priced.
#[derive(Default)]
pub(crate) struct Unbilled {
    input: Usage,
    output: Tokens,
}

impl Unbilled {
    /// Adds the usage of a reply, whether or not its answer is any good.
    pub fn add(&mut self, reply: &str) {
        let charges = Response::parse(reply).unwrap_or_default().charges;
        let input = charges.input();
        self.input.read += input.read;
        self.input.written += input.written;
        self.input.written_long += input.written_long;
        self.input.plain += input.plain;
        self.output += charges.output();
    }

    pub fn dollars(self, sidecar: &Sidecar, catalogue: &Catalogue) -> f64 {
        let Self { input, output } = self;
        // Most requests find nothing here, and should not pay for finding the model.
        if input.total() + output == Tokens(0) {
            return 0.0;
        }
        let format = if sidecar.api == Api::Anthropic { Format::Anthropic } else { Format::OpenAiChat };
        let profile = catalogue.find(&sidecar.model, format).profile;
        profile.dollars(input) + profile.output_dollars(output, input.total())
    }
}
