//! What a provider's answer says about the request: its usage, and any reasoning that it refused.

use serde_json::Value;
use tersec_ir::{Error, ErrorKind, Result, Tokens, Usage};

use crate::charges::Charges;
use crate::dialect::Counts;
use crate::format::Format;

/// Where a body may have its usage. In a stream, Groq and Moonshot have places of their own.
const USAGE_PLACES: [&str; 5] =
    ["/usage", "/usageMetadata", "/usage_metadata", "/x_groq/usage", "/choices/0/usage"];
const BINDING_ERROR: &str = "bound to a different conversation";

/// The parts of a provider's answer that tell the compiler something.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Response {
    /// The input that was billed for the request.
    pub usage: Option<Usage>,
    /// All that was billed: also the output, and what the server read by itself.
    pub charges: Charges,
    /// The size of the request, unless the usage is zero or is summed over the server's own steps.
    pub prompt: Option<Tokens>,
    /// The provider refused or dropped reasoning because the history ahead of it had changed.
    pub unbound: bool,
    /// The message that it named as the first at fault.
    pub unbound_from: Option<usize>,
}

impl Response {
    /// Reads a response, a usage object, an error, or a stream as events, JSON lines or a list.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let events = events(text);
        let bodies: Vec<_> = events.iter().map(body_of).collect();
        let mut response = Self::default();
        response.read_usage(Counts(&latest_counts(&bodies)), &bodies);

        let mut transformations =
            bodies.iter().filter_map(|body| body["input_transformations"].as_array()).flatten();
        if let Some(dropped) = transformations.find(|change| drops_unbound_reasoning(change)) {
            response.unbound = true;
            response.unbound_from = dropped["path"].as_str().and_then(message_index);
        }
        // The refusal has no code, and SDKs wrap it in their own words. A reply may merely quote it.
        if response.usage.is_none() && text.contains(BINDING_ERROR) {
            response.unbound = true;
            response.unbound_from = message_index(text);
        }

        if response != Self::default() {
            return Ok(response);
        }
        let message = if events.iter().any(|event| event["error"].is_object()) {
            "the reply is an error from the provider, and holds no usage"
        } else {
            "the reply holds no usage; a Chat Completions stream needs `stream_options.include_usage`"
        };
        Err(Error::new(ErrorKind::Input, message))
    }

    fn read_usage(&mut self, counts: Counts, bodies: &[&Value]) {
        let mut dialects = Format::ALL.into_iter().map(Format::dialect);
        let Some((dialect, usage)) = dialects.find_map(|dialect| Some((dialect, dialect.usage(counts)?)))
        else {
            return;
        };
        let first_step = dialect.first_step(counts, bodies).and_then(|step| dialect.usage(step));
        self.usage = Some(usage);
        self.charges = Charges::read(dialect, usage, counts, bodies);
        self.prompt = first_step.map(Usage::total).filter(|&size| size > Tokens(0));
    }
}

/// The one value that `text` holds, the values in its list, or those on its lines.
fn events(text: &str) -> Vec<Value> {
    match serde_json::from_str(text) {
        Ok(Value::Array(events)) => events,
        Ok(one) => vec![one],
        Err(_) => {
            let data = text.lines().map(|line| line.strip_prefix("data:").unwrap_or(line));
            data.filter_map(|data| serde_json::from_str(data).ok()).collect()
        }
    }
}

/// The usage in `bodies` as one object. Streamed counts are cumulative, so a later one replaces an earlier one.
fn latest_counts(bodies: &[&Value]) -> Value {
    let mut counts = serde_json::Map::new();
    for &body in bodies {
        let usage = usage_in(body).unwrap_or(body);
        for (key, value) in usage.as_object().into_iter().flatten() {
            if !value.is_null() {
                counts.insert(key.clone(), value.clone());
            }
        }
    }
    counts.into()
}

/// The usage object of a response, or of one of its events.
fn usage_in(body: &Value) -> Option<&Value> {
    USAGE_PLACES.iter().filter_map(|place| body.pointer(place)).find(|usage| usage.is_object())
}

/// Whether a change that the provider made to the input was for a prefix that no longer matches.
fn drops_unbound_reasoning(change: &Value) -> bool {
    let says = |key: &str, word| change[key].as_str().is_some_and(|text| text.contains(word));
    says("reason", "prefix") && !says("type", "allowed")
}

/// The response that an event holds, or else the event.
fn body_of(event: &Value) -> &Value {
    let metadata = event.get("metadata").filter(|metadata| metadata["usage"].is_object());
    event
        .get("response")
        .or(event.get("message"))
        .or(metadata)
        .filter(|body| body.is_object())
        .unwrap_or(event)
}

/// The `3` of `messages.3.content.0`.
fn message_index(text: &str) -> Option<usize> {
    text.split_once("messages.")?.1.split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str, expected: [u32; 4]) {
        let usage = Response::parse(text).unwrap().usage.unwrap();
        assert_eq!([usage.read, usage.written, usage.written_long, usage.plain], expected.map(Tokens));
    }

    #[test]
    fn usage_is_read_from_every_provider() {
        check(
            r#"{"input_tokens":5,"cache_read_input_tokens":100,"cache_creation_input_tokens":30,
                "cache_creation":{"ephemeral_1h_input_tokens":20}}"#,
            [100, 10, 20, 5],
        );
        check(
            r#"{"usage":{"prompt_tokens":900,"prompt_tokens_details":{"cached_tokens":768}}}"#,
            [768, 0, 0, 132],
        );
        check(r#"{"prompt_tokens":900,"cache_creation_input_tokens":800}"#, [0, 800, 0, 100]);
        check(
            r#"[{"usageMetadata":{"promptTokenCount":1}},{"usageMetadata":{"promptTokenCount":70,"cachedContentTokenCount":60}}]"#,
            [60, 0, 0, 10],
        );
        check(
            "event: response.completed\ndata: {\"response\":{\"usage\":{\"input_tokens\":12000,\"input_tokens_details\":\
             {\"cached_tokens\":4000,\"cache_write_tokens\":7000,\"cache_write_tokens_details\":{\"ttl_12h_tokens\":4000}}}}}\n\n",
            [4000, 3000, 4000, 1000],
        );
    }

    #[test]
    fn only_the_usage_of_one_step_is_the_size_of_the_request() {
        let cases = [
            (
                r#"{"input_tokens":7,"cache_read_input_tokens":2,"server_tool_use":{"web_search_requests":0}}"#,
                Some(9),
            ),
            (r#"{"prompt_tokens":0}"#, None),
            (r#"{"input_tokens":90,"server_tool_use":{"web_search_requests":2}}"#, None),
            (r#"{"content":[{"type":"mcp_tool_use"}],"usage":{"input_tokens":90}}"#, None),
            (
                r#"{"input_tokens":90,"iterations":[{"type":"message","input_tokens":9},{"type":"message"}]}"#,
                Some(9),
            ),
            (
                r#"{"input_tokens":9,"iterations":[{"type":"compaction"},{"type":"message","input_tokens":9}]}"#,
                None,
            ),
            (
                r#"{"output":[{"type":"mcp_call"}],"usage":{"input_tokens":90,"input_tokens_details":{}}}"#,
                None,
            ),
        ];
        for (text, expected) in cases {
            let response = Response::parse(text).unwrap();
            assert_eq!((response.prompt, response.usage.is_some()), (expected.map(Tokens), true), "{text}");
        }
    }

    #[test]
    fn streamed_counts_replace_each_other() {
        check(
            "data: {\"message\":{\"usage\":{\"input_tokens\":3,\"cache_read_input_tokens\":50}}}\r\n\r\n\
             data: {\"usage\":{\"input_tokens\":4,\"cache_read_input_tokens\":null}}\r\n\r\ndata: [DONE]\r\n",
            [50, 0, 0, 4],
        );
    }

    #[test]
    fn refused_and_dropped_reasoning_are_noticed() {
        let refusal = r#"{"error":{"message":"messages.3.content.0: The block is bound to a different conversation."}}"#;
        assert_eq!(Response::parse(refusal).unwrap().unbound_from, Some(3));
        let dropped = r#"{"input_transformations":[{"type":"reasoning","action":"removed","reason":"prefix_mismatch"}]}"#;
        assert!(Response::parse(dropped).unwrap().unbound);
        assert!(Response::parse(&dropped.replace("prefix_", "model_")).is_err());
    }
}
