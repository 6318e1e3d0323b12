//! Rounds of recall that the caller never saw, and that later requests must still hold.
//!
//! This is the one mechanism for every turn that goes on: after a pause, a prefill, a token or an interruption, the
//! rounds go ahead of whatever the caller has made of the rest of the reply.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tersec_backends::{Document, Format, Lead, Lowered, Meter, ReplyDigest, unfinished_reply};
use tersec_ir::{Digest, FragmentId, Role};

use crate::read::prepared::Prepared;

/// The histories whose rounds are kept after the caller has left them.
const MOST_LEFT: usize = 16;

/// The replies of one history that had hidden rounds, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct HiddenRounds(Vec<Arc<HiddenReply>>);

/// What was really exchanged in place of one reply in the caller's history. Messages are JSON text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HiddenReply {
    /// The index of that reply among the caller's messages.
    at: usize,
    /// The number of fragments ahead of it, and their identity.
    follows: (usize, Digest),
    /// Each round that ended in recalls alone, with their answers.
    rounds: Vec<Arc<str>>,
    /// `None` while the caller is still waiting for the reply.
    ending: Option<Ending>,
    #[serde(skip)]
    lead: OnceLock<Lead>,
}

/// The last round of a reply. It is empty if the reply was cut short, so that only the caller knows how much it got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub messages: Vec<Arc<str>>,
    /// Answers to recalls that it made beside the caller's own calls. They go with the caller's results.
    pub answers: Vec<Arc<str>>,
    /// The identity of what the caller got of it.
    pub shown: ReplyDigest,
}

/// How one list of hidden rounds differs from an earlier one. It holds even if a change before it was lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HiddenChange {
    /// The message from which `replies` replace what there was.
    from: usize,
    replies: HiddenRounds,
}

/// What takes the place of some of the caller's messages.
struct Splice<'a> {
    replaced: Range<usize>,
    messages: Vec<Arc<str>>,
    answers: &'a [Arc<str>],
}

impl HiddenRounds {
    /// Those that may belong in a new request of `messages` messages.
    pub fn before(&self, messages: usize) -> Self {
        self.0.iter().filter(|reply| reply.at <= messages && reply.ending.is_some()).cloned().collect()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Becomes `next`, and adds to `left` what that lacks, since the caller may come back to it.
    pub fn switch_to(&mut self, next: &Self, left: &mut Vec<Self>) {
        let old = std::mem::replace(self, next.clone()).before(usize::MAX);
        left.retain(|other| !next.0.starts_with(&other.0) && !old.0.starts_with(&other.0));
        if !next.0.starts_with(&old.0) {
            left.push(old);
        }
        left.drain(..left.len().saturating_sub(MOST_LEFT));
    }

    /// How many of them at most belong in `document`, by the replies that it holds.
    pub fn shown_in(&self, document: &Document, format: Format) -> usize {
        self.splices(document, format).len()
    }

    /// Adds a round to the reply that the caller is waiting for, which answers `request`.
    pub fn add_round(&mut self, request: &Prepared, messages: Vec<Arc<str>>) {
        self.open(request).rounds.extend(messages);
    }

    /// Ends that reply. One that hid nothing needs no record.
    pub fn end_reply(&mut self, request: &Prepared, ending: Ending) {
        if self.is_open() || !ending.answers.is_empty() {
            self.open(request).ending = Some(ending);
        }
    }

    /// Puts what was really exchanged in place of the replies that the caller got for it.
    pub fn restore(&mut self, mut document: Document, format: Format, meter: &Meter) -> Document {
        if self.0.is_empty() {
            return document;
        }
        document.spell_out_input();
        let splices = self.splices(&document, format);
        let restored = splices.len();
        if let Some(messages) = document.list_mut(format.messages_key()) {
            for splice in splices.into_iter().rev() {
                let end = splice.replaced.start + splice.messages.len();
                messages.splice(splice.replaced, splice.messages);
                if !splice.answers.is_empty() {
                    let results =
                        messages[end..].iter().take_while(|it| is_result(it, format, meter)).count();
                    format.insert_answers(messages, end..end + results, splice.answers);
                }
            }
        }
        self.0.truncate(restored);
        document
    }

    /// Drops the rounds that followed other fragments than these, and says whether there were any.
    pub fn drop_from_other_histories(&mut self, lowered: &Lowered) -> bool {
        let mut history = Digest::default();
        let mut covered = 0;
        for (index, reply) in self.0.iter().enumerate() {
            let (count, expected) = reply.follows;
            let more = lowered.fragments.get(covered..count).unwrap_or_default();
            history = more.iter().fold(history, |all, fragment| all.then(fragment.digest));
            covered = count;
            if history != expected {
                self.0.truncate(index);
                return true;
            }
        }
        false
    }

    /// `None` if nothing has changed.
    pub fn change_since(&self, old: &Self) -> Option<HiddenChange> {
        let same = self.0.iter().zip(&old.0).take_while(|(new, old)| new == old).count();
        let first_differing = self.0.get(same).into_iter().chain(old.0.get(same));
        let from = first_differing.map(|reply| reply.at).min()?;
        Some(HiddenChange { from, replies: self.0[same..].iter().cloned().collect() })
    }

    pub fn apply(&mut self, change: &HiddenChange) {
        self.0.truncate(self.0.partition_point(|reply| reply.at < change.from));
        self.0.extend_from_slice(&change.replies.0);
    }

    /// Whether it could have been written by this release.
    pub fn is_sound(&self) -> bool {
        let is_json = |message: &Arc<str>| {
            serde_json::from_str::<&RawValue>(message).is_ok_and(|raw| raw.get().len() == message.len())
        };
        let has_only_json = |reply: &Arc<HiddenReply>| {
            let last = reply.ending.iter().flat_map(|ending| ending.messages.iter().chain(&ending.answers));
            reply.rounds.iter().chain(last).all(is_json)
        };
        self.0.is_sorted_by(|a, b| a.at < b.at && a.ending.is_some()) && self.0.iter().all(has_only_json)
    }

    fn is_open(&self) -> bool {
        self.0.last().is_some_and(|reply| reply.ending.is_none())
    }

    /// The record of the reply to `request`, which is made if there is none yet.
    fn open(&mut self, request: &Prepared) -> &mut HiddenReply {
        if !self.is_open() {
            let reply = self.begin_reply(request);
            self.0.push(Arc::new(reply));
        }
        let last = self.0.len() - 1;
        Arc::make_mut(&mut self.0[last])
    }

    /// If `request` ends in a prefill or a paused reply, the record starts with that, as it was sent.
    fn begin_reply(&mut self, request: &Prepared) -> HiddenReply {
        let format = request.model.format;
        let sent = request.lowered.document().list(format.messages_key());
        let unfinished = unfinished_reply(request.converted.list(format.messages_key()), format);
        let at = request.messages() - unfinished;

        let earlier_part = self.0.pop_if(|reply| reply.at == at);
        let start = earlier_part
            .and_then(|reply| request.lowered.message_of(FragmentId::new(reply.follows.0)))
            .unwrap_or(sent.len().saturating_sub(unfinished));
        let ahead = request.lowered.first_of_message(start).map_or(request.stable, FragmentId::index);
        // An input that is one string is in no list, and is no part of the reply.
        let ahead = if sent.is_empty() { request.stable } else { ahead };
        let fragments = request.lowered.fragments.iter().take(ahead);
        let history = fragments.fold(Digest::default(), |all, fragment| all.then(fragment.digest));
        HiddenReply::new(at, (ahead, history), sent[start..].to_vec(), None)
    }

    /// A reply that the caller has replaced is the caller's, and ends what is known of this history.
    fn splices(&self, document: &Document, format: Format) -> Vec<Splice<'_>> {
        let mut splices: Vec<Splice> = Vec::new();
        for reply in &self.0 {
            let free_from = splices.last().map_or(0, |splice| splice.replaced.end);
            match reply.splice(document, format) {
                Some(splice) if splice.replaced.start >= free_from => splices.push(splice),
                _ => break,
            }
        }
        splices
    }
}

impl FromIterator<Arc<HiddenReply>> for HiddenRounds {
    fn from_iter<I: IntoIterator<Item = Arc<HiddenReply>>>(replies: I) -> Self {
        Self(replies.into_iter().collect())
    }
}

impl HiddenReply {
    pub fn new(at: usize, follows: (usize, Digest), rounds: Vec<Arc<str>>, ending: Option<Ending>) -> Self {
        Self { at, follows, rounds, ending, lead: OnceLock::new() }
    }

    fn splice(&self, document: &Document, format: Format) -> Option<Splice<'_>> {
        let rest = document.list(format.messages_key()).get(self.at..)?;
        let splice = |length: usize, last: &[Arc<str>], answers| Splice {
            replaced: self.at..self.at + length,
            messages: [&self.rounds, last].concat(),
            answers,
        };
        let Some(ending) = &self.ending else { return Some(splice(rest.len(), &[], &[])) };
        let lead = self.lead.get_or_init(|| Lead::new(&self.rounds, &ending.messages, format));
        let reply = &rest[..lead.reply_length(rest)];
        if reply.is_empty() {
            // A token is good only with the request that earned it, and that held the rounds.
            let goes_on = rest.is_empty() && document.token(format).is_some();
            return goes_on.then(|| splice(0, &[], &[]));
        }
        let after_lead = lead.strip(reply);
        let last_round = after_lead.as_deref().unwrap_or(reply);
        if !ending.messages.is_empty() && ReplyDigest::of(last_round, format, &[]) == ending.shown {
            return Some(splice(reply.len(), &ending.messages, &ending.answers));
        }
        Some(splice(reply.len(), &after_lead?, &[]))
    }
}

/// Without the lead, which is only worked out from the rest.
impl PartialEq for HiddenReply {
    fn eq(&self, other: &Self) -> bool {
        (self.at, self.follows, &self.rounds, &self.ending)
            == (other.at, other.follows, &other.rounds, &other.ending)
    }
}

impl Eq for HiddenReply {}

fn is_result(message: &Arc<str>, format: Format, meter: &Meter) -> bool {
    let lowered = Lowered::stretch(std::slice::from_ref(message), format, meter);
    lowered.is_ok_and(|lowered| lowered.fragments.first().is_some_and(|first| first.role == Role::Tool))
}
