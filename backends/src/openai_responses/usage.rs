//! Usage as Responses reports it: the input includes cached tokens.

use serde_json::Value;
use tersec_ir::{Tokens, Usage};

use super::Responses;
use crate::dialect::{Counts, ReadUsage};
use crate::openai;

/// Output items after which the server runs the model again.
const SERVER_STEPS: [&str; 9] = [
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
    "shell_call_output",
    "tool_search_output",
    "program_output",
    "compaction",
];

impl ReadUsage for Responses {
    fn usage(&self, counts: Counts) -> Option<Usage> {
        let detail = |pointer| counts.or_zero(&format!("/input_tokens_details/{pointer}"));
        let read = detail("cached_tokens");
        let written = detail("cache_write_tokens");
        let written_long = detail("cache_write_tokens_details/ttl_12h_tokens");
        let plain = counts.find("/input_tokens")? - read - written;
        Some(Usage { read, written: written - written_long, written_long, plain })
    }

    fn output(&self, counts: Counts, input: Usage) -> Tokens {
        openai::output(counts, "/output_tokens", input)
    }

    fn first_step<'a>(&self, counts: Counts<'a>, bodies: &[&Value]) -> Option<Counts<'a>> {
        let mut items = bodies
            .iter()
            .flat_map(|body| body["output"].as_array().into_iter().flatten().chain(body.get("item")));
        let has_server_step = items.any(|item| SERVER_STEPS.iter().any(|&kind| item["type"] == kind));
        if has_server_step { None } else { Some(counts) }
    }
}
