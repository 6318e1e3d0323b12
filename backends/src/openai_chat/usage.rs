//! Usage as Chat Completions reports it: the prompt includes cached tokens.

use tersec_ir::Usage;

use super::Chat;
use crate::dialect::{Counts, ReadUsage};

impl ReadUsage for Chat {
    fn usage(&self, counts: Counts) -> Option<Usage> {
        let read = counts.or_zero("/prompt_tokens_details/cached_tokens");
        let written = counts.find("/prompt_tokens_details/cache_write_tokens");
        // Gateways pass these on from Anthropic.
        let written = written.unwrap_or(counts.or_zero("/cache_creation_input_tokens"));
        let written_long = counts.or_zero("/cache_creation/ephemeral_1h_input_tokens");
        let plain = counts.find("/prompt_tokens")? - read - written;
        Some(Usage { read, written: written - written_long, written_long, plain })
    }
}
