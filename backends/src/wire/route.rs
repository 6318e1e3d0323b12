//! What a request's address and headers say.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Uri};
use percent_encoding::percent_decode_str;

use super::Framing;
use crate::document::Document;
use crate::format::Format;
use crate::json::Json;

const BETAS: &str = "anthropic-beta";
const OTHER_APIS: [&str; 7] = [
    "/interactions",
    "/completions",
    "/v1/complete",
    "/batches",
    ":batchGenerateContent",
    "/responses/compact",
    "/runs",
];

/// A request for a reply, or for the size of one, in a known API.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// The API.
    pub format: Format,
    /// The model, where the path names it and the body does not.
    pub model: Option<String>,
    /// It asks only how many tokens the request has.
    pub counts: bool,
    /// The path alone asks for a stream.
    pub(crate) streams: bool,
    pub(crate) framing: Framing,
}

impl Route {
    /// The route of a `POST` to `uri`, under any base URL.
    pub fn find(uri: &Uri) -> Option<Self> {
        let path = percent_decode_str(uri.path()).decode_utf8().ok()?;
        Format::ALL.into_iter().find_map(|format| format.dialect().route(path.trim_end_matches('/')))
    }

    /// Whether a `POST` to `uri` asks a model for a reply in an API that is not known.
    pub fn is_other_api(uri: &Uri) -> bool {
        Self::find(uri).is_none() && OTHER_APIS.iter().any(|end| uri.path().ends_with(end))
    }

    pub(crate) fn new(format: Format) -> Self {
        Self { format, model: None, counts: false, streams: false, framing: Framing::Text }
    }

    /// How the reply to `request` is framed, if it is streamed.
    pub fn framing(&self, request: &Document) -> Option<Framing> {
        let streams = self.streams || request.get("stream").is_some_and(Json::is_true);
        streams.then_some(self.framing)
    }

    /// Makes `request` ask for a stream, and says how that is framed. `None` if only another address could ask.
    pub fn ask_for_stream(&self, request: &mut Document) -> Option<Framing> {
        let takes_member = self.framing == Framing::Text && !self.format.facts().paths.stream.is_empty();
        if takes_member {
            request.set("stream", &true);
        }
        self.framing(request)
    }

    /// What a request asks for that keeps it from being compiled.
    pub fn obstacle(&self, uri: &Uri, request: &Document) -> Option<&'static str> {
        let is_list = self.streams
            && self.format == Format::Gemini
            && !uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "alt=sse"));
        if is_list {
            return Some("a stream without `alt=sse`");
        }
        self.format.dialect().obstacle(request)
    }

    /// How a caller keeps the history off the server.
    pub fn send_history(&self) -> &'static str {
        self.format.dialect().wire_facts().send_history
    }

    /// Whether reasoning that no longer matches is dropped, instead of being refused.
    pub fn drops_reasoning(&self) -> bool {
        self.format.dialect().wire_facts().drops_reasoning
    }

    /// Whether a token stands for the reply so far, which the caller joins with the rest by itself.
    pub fn token_holds_reply(&self) -> bool {
        self.format.dialect().wire_facts().token_holds_reply
    }

    /// The member by which `request` goes on from a reply on the server, and that reply's id.
    pub fn previous(&self, request: &Document) -> Option<(&'static str, String)> {
        let key = self.format.dialect().wire_facts().previous?;
        Some((key, request.get(key)?.string()?))
    }

    /// Asks for a beta: in a header, or on Bedrock in the body.
    pub fn add_beta(&self, beta: &str, headers: &mut HeaderMap, body: &mut String) {
        if self.framing == Framing::Binary {
            let betas = Json(body).items_at(&["anthropic_beta"]).into_iter().filter_map(Json::string);
            let betas: Vec<_> = betas.filter(|given| given != beta).chain([beta.to_owned()]).collect();
            *body = Json(body).with("anthropic_beta", &serde_json::json!(betas).to_string());
            return;
        }
        let given = headers.get_all(BETAS).iter().filter_map(|value| value.to_str().ok());
        let betas: Vec<_> =
            given.flat_map(|value| value.split(',')).filter(|given| given.trim() != beta).collect();
        if let Ok(value) = HeaderValue::try_from([&betas[..], &[beta]].concat().join(",")) {
            headers.insert(BETAS, value);
        }
    }
}

impl Document {
    /// The token with which this request goes on from an unfinished reply.
    pub fn token(&self, format: Format) -> Option<String> {
        format.dialect().presented_token(self)
    }

    /// Makes its settings those of the round after `reply`: a token is spent, and a container stays.
    pub fn follow(&mut self, reply: &str, format: Format) {
        format.dialect().follow(self, Json(reply));
    }

    /// Adds messages ahead of its own.
    pub fn prepend(&mut self, messages: &[Arc<str>], format: Format) {
        self.spell_out_input();
        self.make_list(format.messages_key()).splice(..0, messages.iter().cloned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(path: &str, expected: Option<(Format, Option<&str>, bool)>) {
        let route = Route::find(&path.parse().unwrap());
        assert_eq!(route.as_ref().map(|it| (it.format, it.model.as_deref(), it.counts)), expected, "{path}");
    }

    #[test]
    fn routes_are_found_under_any_base() {
        check("/v1/messages?beta=true", Some((Format::Anthropic, None, false)));
        check("/v1/messages/count_tokens", Some((Format::Anthropic, None, true)));
        check(
            "/model/us.anthropic.x-v1%3A0/invoke",
            Some((Format::Anthropic, Some("us.anthropic.x-v1:0"), false)),
        );
        check(
            "/v1/p/publishers/anthropic/models/x@1:rawPredict",
            Some((Format::Anthropic, Some("x@1"), false)),
        );
        check(
            "/openai/deployments/x/chat/completions?api-version=1",
            Some((Format::OpenAiChat, None, false)),
        );
        check("/backend-api/codex/responses", Some((Format::OpenAiResponses, None, false)));
        check("/v1beta/models/x:streamGenerateContent?alt=sse", Some((Format::Gemini, Some("x"), false)));
        for path in
            ["/v1/threads/t/messages", "/v1/messages/batches", "/model/amazon.nova/invoke", "/v1/embeddings"]
        {
            check(path, None);
        }
    }
}
