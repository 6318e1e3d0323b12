//! Keys for a conversation as it stood after each reply, made from nothing but a request.
//!
//! Callers drop reasoning, split replies, respell arguments and move markers, so none of that counts.

use http::{HeaderMap, Uri};
use sha2::{Digest as _, Sha256};
use tersec_ir::Digest;

use crate::dialect::Section;
use crate::document::Document;
use crate::format::Format;
use crate::json::Json;

/// Headers that tell callers apart: credentials, and the ids that coding agents give their threads.
const CALLER: [&str; 8] = [
    "authorization",
    "x-api-key",
    "api-key",
    "x-goog-api-key",
    "x-claude-code-session-id",
    "x-claude-code-agent-id",
    "thread-id",
    "x-opencode-session-id",
];

/// Who speaks in a message.
pub(crate) enum Voice {
    /// The system prompt, a reminder, or a list of tools.
    Prompt,
    /// The user, or a tool.
    Caller,
    Model(Said),
}

#[derive(Default)]
pub(crate) struct Said {
    pub words: Vec<String>,
    /// The ids of its calls, or their names in an API without ids.
    pub calls: Vec<String>,
    /// What only the provider could have made up: ids and signatures.
    pub proofs: Vec<String>,
}

/// A history, reduced to what identifies it.
#[derive(Clone)]
pub struct Trail {
    format: Format,
    /// What never changes in a conversation: the API, the end user, and the kind of run.
    owner: Digest,
    /// What may: the credential, the system prompt and the tools.
    setting: [u8; 32],
    replies: Vec<Reply>,
    /// All that the caller has said.
    asked: Digest,
    in_reply: bool,
}

#[derive(Clone, Copy, Default)]
struct Reply {
    asked: Digest,
    /// The words and the calls of every reply up to this one.
    words: Digest,
    calls: Digest,
    proof: Option<Digest>,
}

impl Trail {
    /// The trail of a request. Those with another `namespace` share no key with it.
    pub fn new(format: Format, uri: &Uri, headers: &HeaderMap, request: &Document, namespace: &str) -> Self {
        let (dialect, messages) = (format.dialect(), units(request, format.messages_key()));
        // Claude Code names its session in the user's place, and a conversation can be resumed in another.
        let users = dialect.wire_facts().user.iter().filter_map(|path| request.at(path));
        let (sessions, users): (Vec<_>, Vec<_>) = users.partition(|user| user.0.contains("session"));
        let sections = format.facts().sections.iter().filter(|(_, section)| *section != Section::Messages);
        let is_prompt =
            |message: &Json| message.object().is_some_and(|it| matches!(dialect.voice(&it), Voice::Prompt));
        let prompt =
            sections.flat_map(|(key, _)| units(request, key)).chain(messages.clone().take_while(is_prompt));
        let mut setting =
            Sha256::new_with_prefix(prompt.chain(sessions).fold(Digest::default(), content).0.to_le_bytes());
        let key = uri.query().and_then(|query| query.split('&').find(|pair| pair.starts_with("key=")));
        let headers = CALLER.iter().filter_map(|name| Some(headers.get(*name)?.as_bytes()));
        headers.chain(key.map(str::as_bytes)).for_each(|value| setting.update([value, b"\n"].concat()));
        let mut trail = Self {
            format,
            owner: users.into_iter().fold(Digest::of(format.name()).and(namespace), content),
            setting: setting.finalize().into(),
            replies: Vec::new(),
            asked: Digest::default(),
            in_reply: false,
        };
        messages.for_each(|message| trail.push(message));
        trail
    }

    /// Adds the messages of the reply.
    pub fn extend(&mut self, messages: &[String]) {
        messages.iter().for_each(|message| self.push(Json(message)));
    }

    /// The number of replies in the history.
    pub fn replies(&self) -> usize {
        self.replies.len()
    }

    /// The keys of the conversation after one of its replies, the surest first.
    ///
    /// The first is for this very caller, prompt and history. The second outlasts a change to those, and
    /// so is given only where the history is more than a greeting that anyone might have had.
    pub fn keys(&self, reply: usize) -> Vec<String> {
        let Reply { asked, words, calls, proof } = self.replies[reply];
        let said = self.owner.then(words).then(calls);
        let loose = proof.map(|proof| said.then(proof)).or((reply > 0).then(|| said.then(asked)));
        let exact = key(&[&said.then(asked).0.to_le_bytes(), &self.setting]);
        [exact].into_iter().chain(loose.map(|loose| key(&[&loose.0.to_le_bytes()]))).collect()
    }

    /// The identity of each request that led to this history, and of itself unless it ends in a reply.
    ///
    /// Only the first covers the prompt, which some callers change from one request to the next.
    pub fn requests(&self) -> Vec<Digest> {
        let asked =
            self.replies.iter().map(|reply| reply.asked).chain((!self.in_reply).then_some(self.asked));
        let said = self.replies.iter().map(|reply| reply.words.then(reply.calls));
        let before = [Digest::of(self.setting)].into_iter().chain(said);
        before.zip(asked).map(|(before, asked)| self.owner.then(before).then(asked)).collect()
    }

    /// A name for a conversation that starts with this history. `nonce` tells it from others that do.
    pub fn name(&self, nonce: u128) -> String {
        key(&[&self.owner.then(self.asked).0.to_le_bytes(), &self.setting, &nonce.to_le_bytes()])[..16]
            .to_owned()
    }

    fn push(&mut self, message: Json) {
        let said = match message.object().map_or(Voice::Caller, |it| self.format.dialect().voice(&it)) {
            Voice::Prompt => return,
            Voice::Model(said) => said,
            Voice::Caller => {
                (self.asked, self.in_reply) = (content(self.asked, message), false);
                return;
            }
        };
        let mut reply = match self.replies.pop_if(|_| self.in_reply) {
            Some(begun) => begun,
            None => {
                Reply { asked: self.asked, proof: None, ..self.replies.last().copied().unwrap_or_default() }
            }
        };
        // Byte by byte, since a stream and its caller cut the text at different places.
        let letters = said.words.iter().flat_map(|text| text.split_whitespace()).flat_map(str::bytes);
        reply.words.0 =
            letters.fold(reply.words.0, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        reply.calls = said.calls.iter().fold(reply.calls, Digest::and);
        let first_proof = said.proofs.iter().find(|proof| !proof.is_empty());
        reply.proof = reply.proof.or(first_proof.map(Digest::of));
        self.replies.push(reply);
        self.in_reply = true;
    }
}

fn units<'a>(request: &'a Document, key: &str) -> impl Iterator<Item = Json<'a>> + Clone + use<'a> {
    request.member(key).into_iter().flat_map(|member| &member.units).map(|unit| Json(unit))
}

/// Adds the values in `json`, so that a text and a list of one block of text come out alike.
fn content(digest: Digest, json: Json) -> Digest {
    let counts = |key: &str| !matches!(key, "type" | "role" | "id") && !key.contains("cache_");
    match json.object() {
        Some(object) => {
            let members = object.members.into_iter().filter(|(key, _)| key.word().is_none_or(counts));
            members.map(|(_, value)| value).fold(digest, content)
        }
        None if json.is_list() => json.items().into_iter().flatten().fold(digest, content),
        None if json.is_blank() => digest,
        None => digest.and(json.0),
    }
}

fn key(parts: &[&[u8]]) -> String {
    format!("{:x}", Sha256::digest(parts.concat()))[..32].to_owned()
}
