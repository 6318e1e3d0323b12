//! Usage as Chat Completions reports it: the prompt includes cached tokens.

use tersec_ir::{Tokens, Usage};

use super::Chat;
use crate::dialect::{Counts, ReadUsage};
use crate::openai;

// Each count under OpenAI's name, and then under those of other hosts and of gateways to Anthropic.
const READ: &[&str] = &[
    "/prompt_tokens_details/cached_tokens",
    "/prompt_cache_hit_tokens",
    "/cached_tokens",
    "/cache_read_input_tokens",
];
const WRITTEN: &[&str] = &[
    "/prompt_tokens_details/cache_write_tokens",
    "/prompt_tokens_details/cache_creation_tokens",
    "/cache_creation_input_tokens",
];
const WRITTEN_LONG: &[&str] = &[
    "/cache_creation/ephemeral_1h_input_tokens",
    "/prompt_tokens_details/cache_creation_token_details/ephemeral_1h_input_tokens",
];

impl ReadUsage for Chat {
    fn usage(&self, counts: Counts) -> Option<Usage> {
        let prompt = counts.find("/prompt_tokens")?;
        let read = counts.any_of(READ);
        let written = counts.any_of(WRITTEN);
        let written_long = counts.any_of(WRITTEN_LONG);
        // Some gateways count cached tokens apart from the prompt, as Anthropic does.
        let cached = read + written;
        let adds_up_apart =
            prompt + cached + counts.or_zero("/completion_tokens") == counts.or_zero("/total_tokens");
        let plain = if cached > prompt || adds_up_apart { prompt } else { prompt - cached };
        Some(Usage { read, written: written - written_long, written_long, plain })
    }

    fn output(&self, counts: Counts, input: Usage) -> Tokens {
        openai::output(counts, "/completion_tokens", input)
    }
}
