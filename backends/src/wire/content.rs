//! What a message says, and when two replies are the same one.
//!
//! Callers drop reasoning, split replies, respell arguments and move markers, so none of that counts.

use serde::{Deserialize, Serialize};
use tersec_ir::Digest;

use crate::draft::Call;
use crate::format::Format;
use crate::json::Json;

/// Who wrote a message.
pub(crate) enum Author {
    /// The system prompt, a reminder, or a list of tools.
    System,
    /// The user, or a tool.
    Caller,
    Model(ReplyContent),
}

/// What the model put in one message.
#[derive(Default)]
pub(crate) struct ReplyContent {
    pub words: Vec<String>,
    /// The ids of its calls, or their names in an API without ids.
    pub calls: Vec<String>,
    pub signatures: Vec<String>,
    /// The last of its ids and signatures that nobody could have guessed.
    pub proof: Option<Digest>,
}

/// The identity of a reply, or of several in a row: their words and the ids of their calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplyDigest {
    pub(super) words: Digest,
    pub(super) calls: Digest,
}

impl Author {
    pub fn of(message: &str, format: Format) -> Self {
        Json(message).object().map_or(Self::Caller, |message| format.dialect().author(&message))
    }

    pub fn is_model(&self) -> bool {
        matches!(self, Self::Model(_))
    }
}

impl ReplyContent {
    pub fn saying(words: Vec<String>) -> Self {
        Self { words, ..Self::default() }
    }

    pub fn add_call(&mut self, id: String, tool: &str) {
        // Some servers make an id of the tool's name and a count.
        let is_named_for_tool = !tool.is_empty() && id.contains(tool);
        if !is_named_for_tool && looks_random(&id) {
            self.proof = Some(Digest::of(&id));
        }
        self.calls.push(id);
    }

    pub fn add_signature(&mut self, signature: String) {
        if looks_random(&signature) {
            self.proof = Some(Digest::of(&signature));
        }
        if !signature.is_empty() {
            self.signatures.push(signature);
        }
    }
}

impl ReplyDigest {
    /// The identity of what the model says in `messages`, without the calls that are `hidden`.
    pub fn of(messages: &[impl AsRef<str>], format: Format, hidden: &[Call]) -> Self {
        let mut digest = Self::default();
        let mut hidden: Vec<_> = hidden.iter().collect();
        for message in messages {
            let Author::Model(mut content) = Author::of(message.as_ref(), format) else { continue };
            content.calls.retain(|id| {
                let place = hidden.iter().position(|call| call.id.as_ref() == Some(id) || call.name == *id);
                place.map(|place| hidden.remove(place)).is_none()
            });
            digest.add(&content);
        }
        digest
    }

    pub(super) fn add(&mut self, content: &ReplyContent) {
        // FNV goes byte by byte, which is needed since a stream and its caller cut text at different places.
        for word in content.words.iter().flat_map(|text| text.split_whitespace()) {
            for byte in word.bytes() {
                self.words.0 = (self.words.0 ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
            }
        }
        self.calls = content.calls.iter().fold(self.calls, Digest::and);
    }

    pub(super) fn has_calls(self) -> bool {
        self.calls != Digest::default()
    }

    pub(super) fn whole(self) -> Digest {
        self.words.then(self.calls)
    }
}

/// Whether an id was drawn at random, and not made of names, counts and times.
///
/// Random text keeps switching between digits, small letters and capitals, at about every second place.
pub(super) fn looks_random(id: &str) -> bool {
    const SHORTEST: usize = 16;
    const FEWEST_SWITCHES: usize = 6;
    let is_switch = |pair: &&[u8]| {
        matches!(
            pair,
            [b'0'..=b'9', b'a'..=b'z' | b'A'..=b'Z']
                | [b'a'..=b'z' | b'A'..=b'Z', b'0'..=b'9']
                | [b'a'..=b'z', b'A'..=b'Z']
        )
    };
    id.len() >= SHORTEST && id.as_bytes().windows(2).filter(is_switch).nth(FEWEST_SWITCHES - 1).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_proof(id: &str) -> bool {
        let mut content = ReplyContent::default();
        content.add_call(id.into(), "GetUserByIdAndNameV2");
        content.proof.is_some()
    }

    #[test]
    fn only_a_random_id_is_proof() {
        for random in [
            "toolu_01A09q90qw90lq917835lq9",
            "call_DdmO9pD3xa9XTPNJ32zg2hcA",
            "chatcmpl-tool-7c1e5d0c4c589d530f6a3c1f2a77",
            "0b0e7c1e-5d0c-4c58-9d53-0f6a3c1f2a77",
        ] {
            assert!(is_proof(random), "{random}");
        }
        for guessable in [
            "call_0",
            "call_000000000000000000000017",
            "call_1735689600123_4",
            "toolu_request_number_17_of_the_day",
            "functions.GetUserByIdAndNameV2:3",
            "skip_thought_signature_validator",
        ] {
            assert!(!is_proof(guessable), "{guessable}");
        }
    }
}
