//! Keys for a conversation as it stood after each reply, made from nothing but a request.
//!
//! Every key covers the caller's credential, or else a proof: an id or a signature that nobody can guess.

use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, Uri};
use sha2::{Digest as _, Sha256};
use tersec_ir::Digest;

use super::caller::{self, Credential};
use super::content::{Author, ReplyDigest, looks_random};
use crate::dialect::Section;
use crate::document::Document;
use crate::format::Format;
use crate::json::Json;

/// A history, reduced to what identifies it.
#[derive(Clone)]
pub struct Trail {
    pub(super) format: Format,
    /// What never changes in a conversation: the API, the end user, and the kind of run.
    pub(super) owner: Digest,
    credential: Credential,
    session: Option<Digest>,
    /// The system prompt and the tools.
    prompt: Digest,
    /// Those, and the session if the body names one.
    pub(super) prompt_in_session: Digest,
    pub(super) replies: Vec<Reply>,
    /// All that the caller has said.
    asked: Digest,
    in_reply: bool,
    /// How many messages it has taken in.
    messages: usize,
}

/// The history up to the end of one reply.
#[derive(Clone, Copy, Default)]
pub(super) struct Reply {
    /// The index of its first message.
    start: usize,
    pub asked: Digest,
    /// What the model said in the replies before this one, and with it.
    said_before: ReplyDigest,
    pub said: ReplyDigest,
    /// The first of each in this reply.
    pub signature: Option<Digest>,
    pub call: Option<Digest>,
    /// Its first signature is a proof.
    starts_with_proof: bool,
    /// The latest in the history.
    pub proof: Option<Digest>,
}

/// Names a place in one caller's conversation, and reveals nothing of either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HistoryKey(pub u128);

impl Trail {
    /// The trail of a request. Those with another `namespace` share no key with it.
    ///
    /// An `earlier` request and its trail save reading the messages that the two share.
    pub fn new(
        format: Format,
        uri: &Uri,
        headers: &HeaderMap,
        request: &Document,
        namespace: &str,
        earlier: Option<(&Document, &Self)>,
    ) -> Self {
        let messages = units(request, format.messages_key());
        let sections = format.facts().sections.iter().filter(|(_, section)| *section != Section::Messages);
        let is_system = |message: &Json| matches!(Author::of(message.0, format), Author::System);
        let leading = messages.clone().take_while(is_system);
        let prompt = sections.flat_map(|(key, _)| units(request, key)).chain(leading);
        let prompt = prompt.fold(Digest::default(), add_values);

        // Claude Code names its session in the user's place, and a conversation can be resumed in another.
        let users = format.dialect().wire_facts().user.iter().filter_map(|path| request.at(path));
        let (sessions, users): (Vec<_>, Vec<_>) = users.partition(|user| user.0.contains("session"));
        let mut trail = Self {
            format,
            owner: users.into_iter().fold(Digest::of(format.name()).and(namespace), add_values),
            credential: Credential::of(uri, headers),
            session: caller::session(headers),
            prompt,
            prompt_in_session: sessions.into_iter().fold(prompt, add_values),
            replies: Vec::new(),
            asked: Digest::default(),
            in_reply: false,
            messages: 0,
        };
        if let Some((document, earlier)) = earlier
            && earlier.format == format
        {
            let pairs = request.list(format.messages_key()).iter().zip(document.list(format.messages_key()));
            trail.take_over(earlier, pairs.take_while(|(new, old)| Arc::ptr_eq(new, old)).count());
        }
        for message in messages.skip(trail.messages) {
            trail.push(message);
        }
        trail
    }

    /// Adds the messages of the reply.
    pub fn extend(&mut self, messages: &[String]) {
        for message in messages {
            self.push(Json(message));
        }
    }

    /// The number of replies in the history.
    pub fn replies(&self) -> usize {
        self.replies.len()
    }

    /// The index of the reply that the history ends in, if it ends in one.
    pub fn open_reply(&self) -> Option<usize> {
        if self.in_reply { self.replies.len().checked_sub(1) } else { None }
    }

    /// The latest id or signature in the history that nobody could have guessed.
    pub fn proof(&self) -> Option<Digest> {
        self.replies.last()?.proof
    }

    /// Keeps the history's proof only if the provider was seen to give it.
    ///
    /// Any other may be from an example that a program puts in the histories of all its users.
    pub fn trust_only(&mut self, issued: Option<Digest>) {
        if let Some(last) = self.replies.last_mut().filter(|last| last.proof != issued) {
            last.proof = None;
        }
    }

    /// The identity of the system prompt and the tools.
    pub fn prompt(&self) -> Digest {
        self.prompt
    }

    /// The identity of the whole request.
    pub fn request(&self) -> Digest {
        let said = self.replies.last().map(|last| last.said.whole()).unwrap_or_default();
        self.setting().then(self.asked).then(said)
    }

    /// The keys of the conversation after one of its replies, the surest first.
    pub fn keys(&self, index: usize) -> Vec<HistoryKey> {
        let reply = self.replies[index];
        let said = reply.said.whole();
        let signature = reply.signature.unwrap_or_default();
        let exact = self.private_key("exact", &[self.setting(), reply.asked, said, signature]);

        // This one outlasts a new token, and edits to the caller's own messages.
        let proven = reply.proof.map(|proof| self.proven_key("proven", &[said, proof]));

        // This one outlasts dropped reasoning and a new prompt, except after a greeting that anyone may have had.
        let is_greeting = index == 0 && !reply.said.has_calls();
        let setting = if is_greeting { self.setting() } else { Digest::default() };
        let loose = self.private_key("loose", &[setting, reply.asked, said]);
        [Some(exact), proven, Some(loose)].into_iter().flatten().collect()
    }

    /// A key that needs only the start of a reply, which is all that the caller keeps if its user stops a stream.
    pub fn key_of_start(&self, index: usize) -> Option<HistoryKey> {
        let reply = self.replies[index];
        let start = reply.signature.or(reply.call)?;
        let parts = [reply.asked, reply.said_before.whole(), start];
        Some(if reply.starts_with_proof {
            self.proven_key("start", &parts)
        } else {
            self.private_key("start", &parts)
        })
    }

    /// The key of a token or an id that the provider gave out for going on with a reply.
    pub fn key_of_handle(&self, handle: &str) -> HistoryKey {
        let parts = [Digest::of(handle)];
        if looks_random(handle) {
            self.proven_key("handle", &parts)
        } else {
            self.private_key("handle", &parts)
        }
    }

    /// The key of the session and the agent that the request names, if it names any.
    pub fn key_of_session(&self) -> Option<HistoryKey> {
        Some(self.private_key("session", &[self.session?]))
    }

    /// The key of all the requests that a provider serves from one cache, whoever their end users are.
    pub fn key_of_cache(&self, model: &str) -> HistoryKey {
        HistoryKey::of(&[b"cache", &self.credential.0, model.as_bytes()])
    }

    /// The key of a phrase in a summary.
    pub fn key_of_phrase(&self, phrase: Digest) -> HistoryKey {
        self.private_key("phrase", &[phrase])
    }

    /// A name for a conversation that starts with this history. `nonce` tells it from others that do.
    pub fn name(&self, nonce: u128) -> u64 {
        self.private_key("name", &[self.setting(), self.asked, Digest::of(nonce.to_le_bytes())]).0 as u64
    }

    /// The identity of each request that led to this history, and of itself unless it ends in a reply.
    ///
    /// Only the first covers the prompt, which some callers change from one request to the next.
    pub fn requests(&self) -> Vec<Digest> {
        let mut asked: Vec<_> = self.replies.iter().map(|reply| reply.asked).collect();
        if !self.in_reply {
            asked.push(self.asked);
        }
        let said = self.replies.iter().map(|reply| reply.said.whole());
        let before = [self.setting()].into_iter().chain(said);
        before.zip(asked).map(|(before, asked)| self.owner.then(before).then(asked)).collect()
    }

    /// The prompt and the session.
    fn setting(&self) -> Digest {
        self.prompt_in_session.then(self.session.unwrap_or_default())
    }

    /// A key that only the same credential can make.
    fn private_key(&self, purpose: &str, parts: &[Digest]) -> HistoryKey {
        HistoryKey::of(&[purpose.as_bytes(), &self.credential.0, &self.bytes(parts)])
    }

    /// A key that any credential can make, and so only of `parts` that hold a proof.
    fn proven_key(&self, purpose: &str, parts: &[Digest]) -> HistoryKey {
        HistoryKey::of(&[purpose.as_bytes(), &self.bytes(parts)])
    }

    fn bytes(&self, parts: &[Digest]) -> Vec<u8> {
        [&self.owner].into_iter().chain(parts).flat_map(|part| part.0.to_le_bytes()).collect()
    }

    /// Stands where `earlier` stood ahead of the last reply that starts within its first `shared` messages.
    fn take_over(&mut self, earlier: &Self, shared: usize) {
        let Some(index) = earlier.replies.iter().rposition(|reply| reply.start <= shared) else { return };
        self.replies = earlier.replies[..index].to_vec();
        self.asked = earlier.replies[index].asked;
        self.messages = earlier.replies[index].start;
    }

    fn push(&mut self, message: Json) {
        self.messages += 1;
        let content = match Author::of(message.0, self.format) {
            Author::System => return,
            Author::Caller => {
                self.asked = add_values(self.asked, message);
                self.in_reply = false;
                return;
            }
            Author::Model(content) => content,
        };
        if !self.in_reply {
            let Reply { said, proof, .. } = self.replies.last().copied().unwrap_or_default();
            self.replies.push(Reply {
                start: self.messages - 1,
                asked: self.asked,
                said_before: said,
                said,
                proof,
                ..Reply::default()
            });
            self.in_reply = true;
        }
        if let Some(reply) = self.replies.last_mut() {
            reply.said.add(&content);
            if reply.signature.is_none()
                && let Some(first) = content.signatures.first()
            {
                reply.signature = Some(Digest::of(first));
                reply.starts_with_proof = looks_random(first);
            }
            reply.call = reply.call.or(content.calls.first().map(Digest::of));
            reply.proof = content.proof.or(reply.proof);
        }
    }
}

impl HistoryKey {
    pub(super) fn of(parts: &[&[u8]]) -> Self {
        let hash = Sha256::digest(parts.concat());
        Self(hash[..16].iter().fold(0, |key, &byte| key << 8 | u128::from(byte)))
    }
}

impl fmt::Display for HistoryKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

fn units<'a>(request: &'a Document, key: &str) -> impl Iterator<Item = Json<'a>> + Clone + use<'a> {
    request.member(key).into_iter().flat_map(|member| &member.units).map(|unit| Json(unit))
}

/// Adds the values in `json`, so that a text and a list of one block of text come out alike.
fn add_values(digest: Digest, json: Json) -> Digest {
    let counts = |key: &str| !matches!(key, "type" | "role" | "id" | "cachePoint") && !key.contains("cache_");
    match json.object() {
        Some(object) => {
            let members = object.members.into_iter().filter(|(key, _)| key.word().is_none_or(counts));
            members.map(|(_, value)| value).fold(digest, add_values)
        }
        None if json.is_list() => json.items().into_iter().flatten().fold(digest, add_values),
        None if json.is_blank() => digest,
        None => digest.and(json.0),
    }
}
