//! Keeping a turn that has ended, under the keys by which the next request will find it.

use std::sync::Arc;
use std::time::SystemTime;

use tersec_backends::{HistoryKey, Round, Shown, SummarySample, Trail};

use super::Turn;
use crate::exchange::tally::Tally;
use crate::recall::hidden_rounds::Ending;
use crate::state::log::{FinishedTurn, Save, ServerReply, Summary};

impl Turn {
    /// Keeps the conversation as it stands after the reply that the caller got, whose `last` round this was.
    pub fn keep_whole(
        mut self,
        shown: Shown,
        last: &Round,
        was_streamed: bool,
        tally: &Tally,
    ) -> Option<Save> {
        let mut keys = Vec::new();
        let mut summary = None;
        let mut session_notes = Vec::new();
        if self.conversation.asks_for_summary() {
            let reply = shared(&shown.messages);
            summary = self.summary(&reply);
            session_notes = self.origin.session_notes(SummarySample::of(&reply), &self.trail);
        }
        // The caller will hold the pieces of a reply that was continued as one.
        let mut whole_reply = shown.messages.clone();
        if self.continues_reply {
            whole_reply.splice(..0, self.origin.unfinished().iter().cloned());
            let mut joined = self.trail.clone();
            joined.extend(&whole_reply);
            keys = last_keys(&joined, was_streamed);
        }
        self.trail.extend(&shown.messages);
        keys.extend(last_keys(&self.trail, was_streamed));
        keys.extend(shown.token.as_deref().map(|token| self.trail.key_of_handle(token)));
        let is_unfinished = shown.token.is_some() && self.route.token_holds_reply();
        let unfinished = if is_unfinished { whole_reply } else { Vec::new() };
        let server_reply = self.server_reply(shown.id, last);
        let log = Arc::clone(&self.exchanger.log);
        log.append(FinishedTurn {
            unfinished,
            server_reply,
            summary,
            session_notes,
            ..self.finish(keys, tally)
        })
    }

    /// Keeps the conversation as it stands after the start of a reply.
    pub fn keep_part(mut self, shown: &Shown, tally: &Tally) -> Option<Save> {
        self.trail.extend(&shown.messages);
        let key = self.trail.key_of_start(self.trail.open_reply()?)?;
        self.conversation.end_reply(Ending::default());
        let log = Arc::clone(&self.exchanger.log);
        log.append(self.finish(vec![key], tally))
    }

    fn finish(self, keys: Vec<HistoryKey>, tally: &Tally) -> FinishedTurn {
        FinishedTurn {
            request: self.request,
            at: self.seconds(),
            proof: self.trail.proof(),
            origin: self.origin,
            conversation: self.conversation,
            keys,
            unfinished: Vec::new(),
            server_reply: None,
            summary: None,
            session_notes: Vec::new(),
            track: tally.track(),
        }
    }

    /// What must outlast the history, which the summary in `reply` will replace.
    fn summary(&self, reply: &[Arc<str>]) -> Option<Summary> {
        if self.only_watches() {
            return None;
        }
        Some(Summary::new(self.conversation.archive()?, reply, &self.trail, self.seconds()))
    }

    pub(super) fn seconds(&self) -> u64 {
        self.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
    }

    /// What a request that goes on from the server's copy of the reply will need, if it needs anything.
    fn server_reply(&mut self, shown_id: Option<String>, last: &Round) -> Option<(HistoryKey, ServerReply)> {
        let (shown_id, id) = shown_id.zip(last.id.clone())?;
        let differs = shown_id != id || !self.open_answers.is_empty();
        if !differs || !self.compiled()?.account.request.may_be_chained {
            return None;
        }
        let answers = std::mem::take(&mut self.open_answers);
        Some((self.trail.key_of_handle(&shown_id), ServerReply { id, answers }))
    }
}

/// The keys of the last reply in a history. One that was streamed may come back in part.
fn last_keys(trail: &Trail, was_streamed: bool) -> Vec<HistoryKey> {
    let Some(reply) = trail.replies().checked_sub(1) else { return Vec::new() };
    let mut keys = trail.keys(reply);
    if was_streamed {
        keys.extend(trail.key_of_start(reply));
    }
    keys
}

fn shared(messages: &[String]) -> Vec<Arc<str>> {
    messages.iter().map(|message| message.as_str().into()).collect()
}
