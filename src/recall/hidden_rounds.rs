//! Rounds of recall that the caller never saw, and that later requests must still hold.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tersec_backends::{Document, Format, Lowered, Meter};
use tersec_ir::{Digest, Error, ErrorKind, Kind, Result, Role};

/// The histories whose rounds are kept after the caller has left them.
const MOST_LEFT: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct HiddenRounds(Vec<HiddenReply>);

/// What was really exchanged in place of one reply in the caller's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct HiddenReply {
    /// The index of that reply among the caller's messages.
    at: usize,
    /// The number of fragments ahead of it, and their identity.
    follows: (usize, Digest),
    /// The messages, as JSON text.
    messages: Vec<Arc<str>>,
    /// Answers to recalls in the last of them, which go with the caller's own results.
    answers: Vec<Arc<str>>,
    /// The identity of the reply as the caller got it; `None` until it has.
    shown: Option<Digest>,
}

impl HiddenRounds {
    /// Those that a new request of `messages` messages holds the replies to.
    pub fn before(&self, messages: usize) -> Self {
        Self(self.0.iter().filter(|hidden| hidden.at < messages && hidden.shown.is_some()).cloned().collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Becomes `next`, and adds to `left` what that lacks, since the caller may come back to it.
    pub fn switch_to(&mut self, next: &Self, left: &mut Vec<Self>) {
        let old = std::mem::replace(self, next.clone()).before(usize::MAX);
        left.retain(|other| !next.0.starts_with(&other.0) && !old.0.starts_with(&other.0));
        left.extend((!next.0.starts_with(&old.0)).then_some(old));
        left.drain(..left.len().saturating_sub(MOST_LEFT));
    }

    /// How many of them at most belong in `document`, by the replies that it holds.
    pub fn shown_in(&self, document: &Document, format: Format, meter: &Meter) -> usize {
        let messages = document.list(format.messages_key());
        let is_there = |hidden: &&HiddenReply| {
            messages
                .get(hidden.at..)
                .is_some_and(|rest| Some(leading_reply(rest, format, meter).1) == hidden.shown)
        };
        self.0.iter().take_while(is_there).count()
    }

    /// Whether the caller is still waiting for the reply that the last of them began.
    pub fn is_open(&self) -> bool {
        self.0.last().is_some_and(|hidden| hidden.shown.is_none())
    }

    /// Starts hiding what follows the caller's first `at` messages, which are the first `count` fragments of `request`.
    pub fn open(&mut self, at: usize, request: &Lowered, count: usize) {
        let follows = (count, identity(request, count));
        self.0.push(HiddenReply { at, follows, messages: Vec::new(), answers: Vec::new(), shown: None });
    }

    /// Adds messages to the open reply, if there is one, and the answers that are to go with the caller's own results.
    pub fn extend(&mut self, messages: Vec<Arc<str>>, answers: Vec<Arc<str>>) {
        if let Some(hidden) = self.0.last_mut().filter(|hidden| hidden.shown.is_none()) {
            hidden.messages.extend(messages);
            hidden.answers = answers;
        }
    }

    /// Notes the reply that the caller got in their place.
    pub fn close(&mut self, reply: &[Arc<str>], format: Format, meter: &Meter) {
        if let Some(hidden) = self.0.last_mut() {
            hidden.shown = Some(leading_reply(reply, format, meter).1);
        }
    }

    /// Puts what was really exchanged in place of the reply that the caller got for it.
    pub fn restore(&mut self, mut document: Document, format: Format, meter: &Meter) -> Document {
        if !self.0.is_empty() {
            document.spell_out_input();
        }
        let Some(messages) = document.list_mut(format.messages_key()).filter(|_| !self.0.is_empty()) else {
            return document;
        };
        let reply = |hidden: &HiddenReply| match hidden.shown {
            None => Some((messages.len(), 0)),
            Some(shown) => Some(leading_reply(messages.get(hidden.at..)?, format, meter))
                .filter(|found| found.1 == shown)
                .map(|found| (hidden.at, found.0)),
        };
        // A reply that the caller changed is the caller's, and ends what is known of this history.
        let places: Vec<_> = self.0.iter().map_while(reply).collect();
        self.0.truncate(places.len());
        for (hidden, (at, count)) in self.0.iter().zip(places).rev() {
            let end = (at + count).min(messages.len());
            let results = messages[end..]
                .iter()
                .take_while(|message| role_of(message, format, meter) == Some(Role::Tool))
                .count();
            messages.splice(at..end, hidden.messages.iter().cloned());
            let end = at + hidden.messages.len();
            format.insert_answers(messages, end..end + results, &hidden.answers);
        }
        document
    }

    /// Drops the rounds that followed other fragments than these, and says whether there were any.
    pub fn drop_from_other_histories(&mut self, lowered: &Lowered) -> bool {
        let fits = |hidden: &&HiddenReply| identity(lowered, hidden.follows.0) == hidden.follows.1;
        let (before, kept) = (self.0.len(), self.0.iter().take_while(fits).count());
        self.0.truncate(kept);
        kept < before
    }

    /// Whether it could have been written by this release.
    pub fn is_sound(&self) -> bool {
        let is_json = |message: &Arc<str>| {
            serde_json::from_str::<&RawValue>(message).is_ok_and(|raw| raw.get().len() == message.len())
        };
        self.0.is_sorted_by(|a, b| a.at < b.at && a.shown.is_some())
            && self.0.iter().flat_map(|hidden| hidden.messages.iter().chain(&hidden.answers)).all(is_json)
    }
}

fn identity(lowered: &Lowered, count: usize) -> Digest {
    lowered.fragments.iter().take(count).fold(Digest::default(), |all, fragment| all.then(fragment.digest))
}

/// How many of `messages` make up the reply that they start with, and the identity of what it says.
///
/// Callers drop reasoning and respell arguments, so only the words and the ids of calls count.
fn leading_reply(messages: &[Arc<str>], format: Format, meter: &Meter) -> (usize, Digest) {
    let count = messages
        .iter()
        .take_while(|message| role_of(message, format, meter).is_none_or(|role| role == Role::Assistant))
        .count();
    let fragments =
        Lowered::stretch(&messages[..count], format, meter).map(|reply| reply.fragments).unwrap_or_default();
    let said = fragments.iter().filter_map(|fragment| {
        fragment.call_id.as_deref().or((fragment.kind == Kind::Message).then_some(&fragment.text))
    });
    (count, Digest::of(said.flat_map(str::split_whitespace).collect::<String>()))
}

fn role_of(message: &Arc<str>, format: Format, meter: &Meter) -> Option<Role> {
    Some(Lowered::stretch(std::slice::from_ref(message), format, meter).ok()?.fragments.first()?.role)
}

/// The messages of a reply.
pub(crate) fn parse_list(json: &str) -> Result<Vec<Arc<str>>> {
    let list: Vec<&RawValue> = serde_json::from_str(json).map_err(|cause| {
        Error::new(ErrorKind::Input, format!("a reply is a JSON list of messages: {cause}"))
    })?;
    Ok(list.into_iter().map(|message| message.get().into()).collect())
}
