//! Usage as Gemini reports it: the prompt includes cached tokens, and writing them is free.

use serde_json::Value;
use tersec_ir::{Tokens, Usage};

use super::Gemini;
use crate::dialect::{Counts, ReadUsage};
use crate::inference::Inference;

// Each count as the API spells it, and as its SDK does.
const CACHED: &[&str] = &["/cachedContentTokenCount", "/cached_content_token_count"];
const CANDIDATES: &[&str] = &["/candidatesTokenCount", "/candidates_token_count"];
const THOUGHTS: &[&str] = &["/thoughtsTokenCount", "/thoughts_token_count"];
const FETCHED: &[&str] = &["/toolUsePromptTokenCount", "/tool_use_prompt_token_count"];
const TOTAL: &[&str] = &["/totalTokenCount", "/total_token_count"];

impl ReadUsage for Gemini {
    fn usage(&self, counts: Counts) -> Option<Usage> {
        let prompt = counts.find("/promptTokenCount").or(counts.find("/prompt_token_count"))?;
        let read = counts.any_of(CACHED);
        Some(Usage { read, plain: prompt - read, ..Usage::default() })
    }

    fn output(&self, counts: Counts, input: Usage) -> Tokens {
        let candidates = counts.any_of(CANDIDATES);
        // Some models count their thoughts among the candidates, which shows in the total.
        let includes_thoughts = input.total() + counts.any_of(FETCHED) + candidates == counts.any_of(TOTAL);
        if includes_thoughts { candidates } else { candidates + counts.any_of(THOUGHTS) }
    }

    fn inferences(&self, own: Inference, counts: Counts, bodies: &[&Value]) -> Vec<Inference> {
        let fetched = counts.any_of(FETCHED);
        // What the provider's own tools fetch is billed as input. Search and Maps are billed by the query instead.
        if fetched == Tokens(0) || bodies.iter().copied().any(used_search_or_maps) {
            return vec![own];
        }
        let input = Usage { plain: fetched, ..Usage::default() };
        vec![own, Inference { input, is_aside: true, ..Inference::default() }]
    }
}

fn used_search_or_maps(body: &Value) -> bool {
    body["candidates"].as_array().into_iter().flatten().any(|candidate| {
        let grounding = member(candidate, "groundingMetadata", "grounding_metadata");
        let chunks = member(grounding, "groundingChunks", "grounding_chunks");
        member(grounding, "webSearchQueries", "web_search_queries").get(0).is_some()
            || chunks.as_array().into_iter().flatten().any(|chunk| chunk["maps"].is_object())
    })
}

fn member<'a>(object: &'a Value, camel: &str, snake: &str) -> &'a Value {
    object.get(camel).unwrap_or(&object[snake])
}
