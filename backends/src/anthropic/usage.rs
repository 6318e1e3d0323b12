//! Usage as Messages reports it: cached tokens are counted apart from the input.

use serde_json::Value;
use tersec_ir::{Tokens, Usage};

use super::Anthropic;
use crate::dialect::{Counts, ReadUsage};
use crate::inference::Inference;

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

    fn output(&self, counts: Counts, _input: Usage) -> Tokens {
        counts.or_zero("/output_tokens")
    }

    fn inferences(&self, mut own: Inference, counts: Counts, _bodies: &[&Value]) -> Vec<Inference> {
        let mut inferences = Vec::new();
        let mut messages = Vec::new();
        for iteration in counts.0["iterations"].as_array().into_iter().flatten() {
            let Some(input) = self.usage(Counts(iteration)) else { continue };
            let output = self.output(Counts(iteration), input);
            let model = iteration["model"].as_str().map(str::to_owned);
            match iteration["type"].as_str() {
                // The top level leaves these out.
                Some("compaction" | "advisor_message") => {
                    inferences.push(Inference { model, input, output, is_aside: true })
                }
                // Another model took over from one that declined, and the top level counts that one's work.
                Some("fallback_message") => own.model = model,
                _ => messages.push(Inference { model: None, input, output, is_aside: false }),
            }
        }
        // The price of a long request goes by the size of each step, which a sum over several would overstate.
        let input: Tokens = messages.iter().map(|message| message.input.total()).sum();
        let output: Tokens = messages.iter().map(|message| message.output).sum();
        if own.model.is_none() && input == own.input.total() && output == own.output {
            inferences.extend(messages);
        } else {
            inferences.push(own);
        }
        inferences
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
