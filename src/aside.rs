//! Exchanges with the model that the caller never saw, and that later requests must still hold.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tersec_backends::{Document, Draft, Format, Lowered, Meter, Part};
use tersec_ir::{Digest, Error, ErrorKind, FragmentId, Kind, Result, Role};

use crate::conversation::Mode;
use crate::{Compiled, Conversation};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Asides(Vec<Aside>);

/// What was really exchanged in place of one reply in the caller's history.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Aside {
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

impl Conversation {
    /// Takes the model's reply, as the JSON list of messages or items that a history would gain.
    ///
    /// Its recall calls are answered out of the caller's sight. If it called nothing else and `go_on`
    /// holds, the request that carries the answers is returned: send it, and take its reply in turn.
    /// At the end, hand the caller a reply without recall calls, and pass that to [`Self::shown`].
    pub fn take_reply(&mut self, reply: &str, go_on: bool) -> Result<Option<Compiled>> {
        let intake = self
            .last
            .clone()
            .ok_or_else(|| Error::new(ErrorKind::Settings, "there is no request for this reply"))?;
        let (format, messages) = (intake.model.format, parse_list(reply)?);
        let lowered = Lowered::stretch(
            &messages,
            format,
            &Meter::new(&self.compiler.tokenizer, &intake.model.profile),
        )?;
        let calls = (0..lowered.fragments.len())
            .map(FragmentId::new)
            .filter(|id| lowered.fragments[id.index()].kind == Kind::Call);
        let (recalls, others): (Vec<_>, Vec<_>) = calls
            .map(|id| lowered.call(id))
            .partition(|call| call.as_ref().is_some_and(|call| self.is_recall(&call.name)));
        let mut answers = Draft::default();
        answers
            .parts
            .extend(recalls.iter().flatten().map(|call| Part::Result(self.answer(call, &intake).result)));
        let answers: Vec<Arc<str>> =
            answers.messages(format).iter().map(|message| message.get().into()).collect();

        if self.asides.0.last().is_none_or(|aside| aside.shown.is_some()) {
            if recalls.is_empty() {
                return Ok(None);
            }
            let follows = (intake.stable, identity(&intake.lowered, intake.stable));
            self.asides.0.push(Aside {
                at: intake.messages,
                follows,
                messages: Vec::new(),
                answers: Vec::new(),
                shown: None,
            });
        }
        let aside = self.asides.0.last_mut().expect("pushed above");
        aside.messages.extend(messages);
        if recalls.is_empty() || !others.is_empty() || !go_on {
            aside.answers = answers;
            return Ok(None);
        }
        aside.messages.extend(answers);
        let (document, model, warnings) = self.document(&self.given.to_json())?;
        let intake = self.lower(document, model, warnings)?;
        self.send(intake, Mode::Planned).map(Some)
    }

    /// Notes the reply that the caller was given in place of those taken by [`Self::take_reply`].
    pub fn shown(&mut self, reply: &str) -> Result<()> {
        let open = self.asides.0.last_mut().filter(|aside| aside.shown.is_none());
        if let Some((aside, last)) = open.zip(self.last.as_ref()) {
            let meter = Meter::new(&self.compiler.tokenizer, &last.model.profile);
            aside.shown = Some(leading_reply(&parse_list(reply)?, last.model.format, &meter).1);
        }
        Ok(())
    }
}

impl Asides {
    /// Makes way for a new request of `messages` messages: the reply to it is yet to come.
    pub fn open(&mut self, messages: usize) {
        self.0.retain(|aside| aside.at < messages && aside.shown.is_some());
    }

    /// Puts each aside in place of the reply that the caller got for it.
    pub fn restore(&mut self, mut document: Document, format: Format, meter: &Meter) -> Document {
        if !self.0.is_empty() {
            document.spell_out_input();
        }
        let Some(messages) = document.list_mut(format.messages_key()).filter(|_| !self.0.is_empty()) else {
            return document;
        };
        let reply = |aside: &Aside| match aside.shown {
            None => Some((messages.len(), 0)),
            Some(shown) => Some(leading_reply(messages.get(aside.at..)?, format, meter))
                .filter(|found| found.1 == shown)
                .map(|found| (aside.at, found.0)),
        };
        // A reply that the caller changed is the caller's, and ends what the asides know of this history.
        let places: Vec<_> = self.0.iter().map_while(reply).collect();
        self.0.truncate(places.len());
        for (aside, (at, count)) in self.0.iter().zip(places).rev() {
            let end = (at + count).min(messages.len());
            let results = messages[end..]
                .iter()
                .take_while(|message| role_of(message, format, meter) == Some(Role::Tool))
                .count();
            // Anthropic wants every result of a reply in the one message after it.
            let own = messages.get(end).filter(|_| results > 0 && format == Format::Anthropic);
            match aside
                .answers
                .first()
                .zip(own)
                .and_then(|(answers, own)| tersec_backends::joined_content(answers, own))
            {
                Some(joined) => messages[end] = joined.into(),
                None => drop(messages.splice(end + results..end + results, aside.answers.iter().cloned())),
            }
            messages.splice(at..end, aside.messages.iter().cloned());
        }
        document
    }

    /// Drops the asides that followed other fragments than these, and says whether there were any.
    pub fn drop_from_other_histories(&mut self, lowered: &Lowered) -> bool {
        let fits = |aside: &&Aside| identity(lowered, aside.follows.0) == aside.follows.1;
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
            && self.0.iter().flat_map(|aside| aside.messages.iter().chain(&aside.answers)).all(is_json)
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

fn parse_list(json: &str) -> Result<Vec<Arc<str>>> {
    let list: Vec<&RawValue> = serde_json::from_str(json).map_err(|cause| {
        Error::new(ErrorKind::Input, format!("a reply is a JSON list of messages: {cause}"))
    })?;
    Ok(list.into_iter().map(|message| message.get().into()).collect())
}
