//! One run of a model. A reply may be billed for several.

use tersec_ir::{Tokens, Usage};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Inference {
    /// The model, where it may not be the one that the request names.
    pub model: Option<String>,
    pub input: Usage,
    pub output: Tokens,
    /// What it read is not the request: it wrote a summary, gave advice, or read what a tool fetched.
    pub is_aside: bool,
}
