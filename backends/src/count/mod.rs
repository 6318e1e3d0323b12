//! Token estimates: o200k for text, corrected by model family, and providers' formulas for images.

mod declarations;
mod file;
mod image;
mod open_api;
mod pdf;
mod text;

use tersec_ir::{Counter, Profile, SchemaForm, TokenRule, Tokens};

use crate::draft::ToolSpec;
use crate::json::Json;
pub(crate) use file::Estimate;
pub(crate) use image::Detail;
pub use text::Tokenizer;

/// The size assumed for an image that is not in the request.
const UNSEEN_IMAGE: (u32, u32) = (1024, 1024);

/// Counts as one model does.
pub struct Meter<'a> {
    tokenizer: &'a Tokenizer,
    profile: &'a Profile,
}

impl<'a> Meter<'a> {
    /// A meter for the model of `profile`.
    pub fn new(tokenizer: &'a Tokenizer, profile: &'a Profile) -> Self {
        Self { tokenizer, profile }
    }

    pub(crate) fn profile(&self) -> &Profile {
        self.profile
    }

    pub(crate) fn rule(&self) -> &TokenRule {
        &self.profile.tokens
    }

    pub(crate) fn image(&self, size: Option<(u32, u32)>, detail: Detail) -> Tokens {
        image::tokens(self.profile.images, size.unwrap_or(UNSEEN_IMAGE), detail)
    }

    /// A tool as the model is shown it. One without a `spec` is counted as its JSON.
    pub(crate) fn tool(&self, json: &str, spec: Option<&ToolSpec>) -> Tokens {
        let declared = match self.rule().schemas {
            SchemaForm::Json => None,
            SchemaForm::Declarations => spec.map(declarations::function),
            SchemaForm::OpenApi => spec.map(open_api::function),
            SchemaForm::Words => spec.map(open_api::words),
        };
        self.schema_text(declared.as_deref().unwrap_or(json)) + self.rule().tool
    }

    pub(crate) fn output_schema(&self, schema: Json) -> Tokens {
        if self.rule().unseen_schema {
            return Tokens(0);
        }
        let mut schema: serde_json::Value = serde_json::from_str(schema.0).unwrap_or_default();
        if self.rule().schemas == SchemaForm::Declarations {
            declarations::without_constraints(&mut schema);
        }
        self.schema_text(&schema.to_string()) + self.rule().schema_prompt
    }

    fn schema_text(&self, text: &str) -> Tokens {
        self.tokenizer.count(text).scaled(self.rule().schema_scale)
    }
}

impl Counter for Meter<'_> {
    fn count(&self, text: &str) -> Tokens {
        let mut tokens = self.tokenizer.count(text);
        if self.rule().single_digits {
            // o200k takes three digits at a time.
            let runs = text.as_bytes().split(|byte| !byte.is_ascii_digit());
            tokens += Tokens(runs.map(|run| run.len() - run.len().div_ceil(3)).sum::<usize>() as u32);
        }
        tokens.scaled(self.rule().scale)
    }
}
