//! Usage as Messages reports it: cached tokens are counted apart from the input.

use tersec_ir::Usage;

use super::Anthropic;
use crate::dialect::{Counts, ReadUsage};

impl ReadUsage for Anthropic {
    fn usage(&self, counts: Counts) -> Option<Usage> {
        if counts.has("input_tokens_details") || counts.has("prompt_tokens") {
            return None;
        }
        let written_long = counts.or_zero("/cache_creation/ephemeral_1h_input_tokens");
        Some(Usage {
            read: counts.or_zero("/cache_read_input_tokens"),
            written: counts.or_zero("/cache_creation_input_tokens") - written_long,
            written_long,
            plain: counts.find("/input_tokens")?,
        })
    }
}
