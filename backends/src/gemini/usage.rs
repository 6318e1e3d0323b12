//! Usage as Gemini reports it: the prompt includes cached tokens, and writing them is free.

use tersec_ir::Usage;

use super::Gemini;
use crate::dialect::{Counts, ReadUsage};

impl ReadUsage for Gemini {
    fn usage(&self, counts: Counts) -> Option<Usage> {
        let either = |camel, snake| counts.find(camel).or(counts.find(snake));
        let read = either("/cachedContentTokenCount", "/cached_content_token_count").unwrap_or_default();
        let plain = either("/promptTokenCount", "/prompt_token_count")? - read;
        Some(Usage { read, plain, ..Usage::default() })
    }
}
