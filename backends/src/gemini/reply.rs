//! The routes of Gemini, on both hosts, and its replies.

use serde_json::{Value, json};

use super::{Gemini, stream};
use crate::document::Document;
use crate::format::Format;
use crate::json::{Json, Object};
use crate::wire::{Event, Hide, Relay, Route, Said, Voice, Wire, WireFacts, list};

pub(super) const SIGNATURE: &str = "thoughtSignature";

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
        }
    }

    fn route(&self, path: &str) -> Option<Route> {
        let (resource, method) = path.rsplit_once(':')?;
        // The catalogue tells Vertex AI by this part of a name.
        let start = resource.find("publishers/google/").or(resource.rfind('/').map(|slash| slash + 1))?;
        let (model, streams) = (Some(resource[start..].to_owned()), method == "streamGenerateContent");
        let route = Route { model, streams, counts: method == "countTokens", ..Route::new(Format::Gemini) };
        (streams || route.counts || method == "generateContent").then_some(route)
    }

    fn obstacle(&self, document: &Document) -> Option<&'static str> {
        let count = document.at(&["generationConfig", "candidateCount"]).and_then(Json::number);
        let pieces = document.at(&["toolConfig", "functionCallingConfig", "streamFunctionCallArguments"]);
        let pieces = pieces.is_some_and(Json::is_true).then_some("`streamFunctionCallArguments`");
        (count > Some(1)).then_some("several candidates (`candidateCount`)").or(pieces)
    }

    fn voice(&self, message: &Object) -> Voice {
        if message.word("role") != Some("model") {
            return Voice::Caller;
        }
        let mut said = Said::default();
        for part in message.whole.items_at(&["parts"]).into_iter().filter_map(Json::object) {
            said.words
                .extend(part.string("text").filter(|_| !part.get("thought").is_some_and(Json::is_true)));
            // Callers make up ids where there are none, so the name stands for a call.
            said.calls.extend(part.whole.at(&["functionCall", "name"]).and_then(Json::string));
            // The Python SDK sends a signature back in the other alphabet of base64.
            let signature = part.string(SIGNATURE).filter(|signature| signature != super::FOREIGN_CALL);
            said.proofs.extend(signature.map(|it| it.replace(|letter: char| !letter.is_alphanumeric(), "")));
        }
        Voice::Model(said)
    }

    fn gained(&self, reply: Json) -> Option<Vec<String>> {
        Some(vec![format!(r#"{{"role":"model","parts":{}}}"#, parts_of(reply)?.0)])
    }

    fn without(&self, reply: Json, hide: Hide) -> Option<String> {
        let parts = parts_of(reply)?;
        Some(reply.replacing(parts, &list(kept(parts, hide, &mut None))))
    }

    fn assemble(&self, events: &[Event]) -> Option<String> {
        stream::assemble(events)
    }

    fn relay(&self) -> Box<dyn Relay> {
        Box::new(stream::Stream::default())
    }

    fn error(&self, status: u16, message: &str) -> Value {
        let name = if status >= 500 { "UNAVAILABLE" } else { "FAILED_PRECONDITION" };
        json!({"error": {"code": status, "message": message, "status": name}})
    }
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
            let moved = signature.take().filter(|_| own.is_none());
            kept.push(moved.map_or(part.0.to_owned(), |moved| part.with(SIGNATURE, &moved)));
        }
    }
    kept
}
