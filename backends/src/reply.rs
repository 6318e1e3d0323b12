//! A model's reply, as the messages that a history gains from it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersec_ir::{Error, ErrorKind, Result, Role};

use crate::draft::{Call, Part};
use crate::format::Format;
use crate::json::Json;
use crate::wire::Author;

/// A reply in its provider's own words, signed reasoning included.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    /// The API that gave it.
    pub format: Format,
    /// The JSON of each message or item.
    pub messages: Vec<Arc<str>>,
}

impl Reply {
    /// Reads the body of a response, of any API.
    pub fn parse(response: &str) -> Result<Self> {
        let read = |format: Format| {
            let messages = format.dialect().gained(Json::checked(response.trim())?)?;
            Some(Self { format, messages: messages.into_iter().map(Arc::from).collect() })
        };
        let wrong = "not a model's reply; give the whole response, as the provider sent it without streaming";
        Format::ALL.into_iter().find_map(read).ok_or_else(|| Error::new(ErrorKind::Input, wrong))
    }

    /// Its words, without its reasoning.
    pub fn text(&self) -> String {
        let words = |message: &Arc<str>| match Author::of(message, self.format) {
            Author::Model(content) => Some(content.words.concat()),
            _ => None,
        };
        self.messages.iter().filter_map(words).collect()
    }

    /// Its calls of tools, each with its own JSON.
    pub fn calls(&self) -> Vec<(Call, &str)> {
        // A call is an item of its own, or stands in one of a message's lists.
        let blocks = self.messages.iter().map(|message| Json(message)).flat_map(|message| {
            let members = message.object().into_iter().flat_map(|message| message.members);
            members.filter_map(|(_, value)| value.items()).flatten().chain([message])
        });
        blocks.filter_map(|block| Some((self.format.dialect().call(&block.object()?)?, block.0))).collect()
    }

    /// What another API can take of it.
    pub fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        let text = self.text();
        if !text.is_empty() {
            parts.push(Part::Text(Role::Assistant, text));
        }
        for (mut call, _) in self.calls() {
            // Gemini's calls may have no id, and every other format needs one.
            call.id.get_or_insert_with(|| call.name.clone());
            parts.push(Part::Call(call));
        }
        parts
    }
}
