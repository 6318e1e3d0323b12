//! The routes of Gemini, on both hosts, and its replies.

use serde_json::{Value, json};

use super::{Gemini, stream};
use crate::document::Document;
use crate::format::Format;
use crate::json::{Json, Object};
use crate::wire::{Author, Event, Hide, Relay, ReplyContent, Route, Wire, WireFacts, list};

pub(super) const SIGNATURE: &str = "thoughtSignature";
const TOKEN: &str = "continuationToken";
/// Parts of the names of the reasons for which a reply is stopped for safety.
const REFUSALS: [&str; 5] = ["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED", "SPII"];

impl Wire for Gemini {
    fn wire_facts(&self) -> &'static WireFacts {
        &WireFacts {
            usage: stream::USAGE,
            output: &["candidatesTokenCount", "thoughtsTokenCount"],
            total: "totalTokenCount",
            user: &[],
            previous: None,
            send_history: "send the whole history without `cachedContent`",
            drops_reasoning: false,
            token_holds_reply: true,
        }
    }

    fn route(&self, path: &str) -> Option<Route> {
        let (resource, method) = path.rsplit_once(':')?;
        // The catalogue tells Vertex AI by this part of a name.
        let start = resource.find("publishers/google/").or(resource.rfind('/').map(|slash| slash + 1))?;
        let model = Some(resource[start..].to_owned());
        let streams = method == "streamGenerateContent";
        let route = Route { model, streams, counts: method == "countTokens", ..Route::new(Format::Gemini) };
        (streams || route.counts || method == "generateContent").then_some(route)
    }

    fn obstacle(&self, document: &Document) -> Option<&'static str> {
        let count = document.at(&["generationConfig", "candidateCount"]).and_then(Json::number);
        let pieces = document.at(&["toolConfig", "functionCallingConfig", "streamFunctionCallArguments"]);
        if count > Some(1) {
            return Some("several candidates (`candidateCount`)");
        }
        pieces.is_some_and(Json::is_true).then_some("`streamFunctionCallArguments`")
    }

    fn author(&self, message: &Object) -> Author {
        if message.word("role") != Some("model") {
            return Author::Caller;
        }
        let mut content = ReplyContent::default();
        for part in message.whole.items_at(&["parts"]).into_iter().filter_map(Json::object) {
            if !part.get("thought").is_some_and(Json::is_true) {
                content.words.extend(part.string("text"));
            }
            // Callers make up ids where there are none, so the name stands for a call.
            content.calls.extend(part.whole.at(&["functionCall", "name"]).and_then(Json::string));
            if let Some(signature) =
                part.string(SIGNATURE).filter(|signature| signature != super::FOREIGN_CALL)
            {
                // The Python SDK sends a signature back in the other alphabet of base64.
                content.add_signature(signature.replace(|letter: char| !letter.is_alphanumeric(), ""));
            }
        }
        Author::Model(content)
    }

    fn gained(&self, reply: Json) -> Option<Vec<String>> {
        // A reply that was stopped at once has no parts.
        let parts = parts_of(reply).or(finish_of(reply).and(Some(Json("[]"))))?;
        Some(vec![format!(r#"{{"role":"model","parts":{}}}"#, parts.0)])
    }

    fn without(&self, reply: Json, hide: Hide) -> Option<String> {
        let Some(parts) = parts_of(reply) else { return Some(reply.0.into()) };
        Some(reply.replacing(parts, &list(kept(parts, hide, &mut None))))
    }

    fn joined(&self, earlier: Json, last: Json) -> Option<String> {
        let candidate = candidate_of(last)?;
        let content = candidate.at(&["content"]).unwrap_or(Json(r#"{"role":"model"}"#));
        let content = content.prepending("parts", parts_of(earlier)?.items()?);
        Some(last.replacing(candidate, &candidate.with("content", &content)))
    }

    fn is_refusal(&self, reply: Json) -> bool {
        finish_of(reply).is_some_and(|reason| REFUSALS.iter().any(|word| reason.contains(word)))
    }

    fn issued_token(&self, reply: Json) -> Option<String> {
        candidate_of(reply)?.at(&[TOKEN]).map(token_letters)
    }

    fn presented_token(&self, request: &Document) -> Option<String> {
        request.get(TOKEN).map(token_letters)
    }

    fn follow(&self, request: &mut Document, _reply: Json) {
        request.remove(TOKEN);
        request.remove("continuation_token");
    }

    fn assemble(&self, events: &[Event]) -> String {
        stream::assemble(events)
    }

    fn words(&self, event: &Event) -> Option<String> {
        let parts = parts_of(event.json())?.items()?.into_iter();
        let said = parts.filter(|part| !part.at(&["thought"]).is_some_and(Json::is_true));
        Some(said.filter_map(|part| part.at(&["text"])?.lossy_string()).collect())
    }

    fn closes(&self, event: &Event) -> bool {
        stream::closes(event)
    }

    fn relay(&self) -> Box<dyn Relay> {
        Box::new(stream::Stream::default())
    }

    fn error(&self, status: u16, message: &str) -> Value {
        let name = if status >= 500 { "UNAVAILABLE" } else { "FAILED_PRECONDITION" };
        json!({"error": {"code": status, "message": message, "status": name}})
    }
}

/// The Python SDK sends a token back in the other alphabet of base64.
fn token_letters(token: Json) -> String {
    token.string().unwrap_or_default().replace(|letter: char| !letter.is_alphanumeric(), "")
}

fn finish_of(reply: Json<'_>) -> Option<&str> {
    candidate_of(reply)?.at(&[stream::FINISH])?.word()
}

pub(super) fn candidate_of(reply: Json) -> Option<Json> {
    reply.items_at(&["candidates"]).first().copied()
}

pub(super) fn parts_of(reply: Json) -> Option<Json> {
    candidate_of(reply)?.at(&["content", "parts"])
}

/// The parts that are not hidden. A step's first call must be signed, so a hidden call's signature goes to the next.
pub(super) fn kept(parts: Json, hide: Hide, signature: &mut Option<String>) -> Vec<String> {
    let mut kept = Vec::new();
    for part in parts.items().into_iter().flatten() {
        let own = part.at(&[SIGNATURE]);
        if part.at(&["functionCall"]).is_none() {
            kept.push(part.0.to_owned());
        } else if hide(part) {
            *signature = signature.take().or(own.map(|own| own.0.to_owned()));
        } else {
            kept.push(match (signature.take(), own) {
                (Some(moved), None) => part.with(SIGNATURE, &moved),
                _ => part.0.to_owned(),
            });
        }
    }
    kept
}
