//! Usage as Messages reports it: cached tokens are counted apart from the input.

use serde_json::Value;
use tersec_ir::Usage;

use super::Anthropic;
use crate::dialect::{Counts, ReadUsage};

impl ReadUsage for Anthropic {
    fn usage(&self, counts: Counts) -> Option<Usage> {
        // Responses has `input_tokens` too, and gateways give both sets of names.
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

    fn first_step<'a>(&self, counts: Counts<'a>, bodies: &[&Value]) -> Option<Counts<'a>> {
        // The counts are of what was left after the provider's own edits.
        if bodies.iter().any(|body| body["context_management"]["applied_edits"].get(0).is_some()) {
            return None;
        }
        match counts.0["iterations"].get(0) {
            Some(first) if first["type"] == "message" => Some(Counts(first)),
            // After a compaction, the first message is read from a summary.
            Some(_) => None,
            None if counts.has_server_tools() || bodies.iter().copied().any(shows_server_step) => None,
            None => Some(counts),
        }
    }
}

/// Code execution and MCP calls have no counter, so only their blocks show them.
fn shows_server_step(body: &Value) -> bool {
    let mut blocks = body["content"].as_array().into_iter().flatten().chain(body.get("content_block"));
    blocks.any(|block| {
        matches!(block["type"].as_str(), Some("server_tool_use" | "mcp_tool_use" | "compaction"))
    })
}
