//! A finished conversation, cut into the requests that made it.

use std::ops::Range;
use std::sync::Arc;

use tersec_backends::{Document, Lowered, Meter, Tokenizer};
use tersec_ir::{Error, ErrorKind, FragmentId, History, Profile, Result, Role};

use crate::logs::Sent;

/// A recorded conversation.
pub struct Recording {
    /// The whole of it.
    pub whole: Arc<Lowered>,
    /// The model that it is priced for.
    pub profile: Profile,
    /// What its log says of each request, as far as it does.
    pub sent: Vec<Sent>,
    tokenizer: Arc<Tokenizer>,
    /// For each request, its number of messages and the fragments of its reply.
    requests: Vec<(usize, Range<usize>)>,
}

impl Recording {
    /// Cuts `whole` ahead of each reply.
    pub fn new(whole: Arc<Lowered>, profile: Profile, tokenizer: Arc<Tokenizer>) -> Self {
        let fragments = &whole.fragments[..whole.fragments.len() - whole.frame.trailing];
        let opens = |index: usize| History::opens_reply(&fragments[index - 1], &fragments[index]);
        let request = |start: usize| {
            let end = (start + 1..fragments.len())
                .find(|&index| fragments[index].role != Role::Assistant || opens(index));
            let messages = whole.message_of(FragmentId::new(start)).filter(|&messages| messages > 0)?;
            Some((messages, start..end.unwrap_or(fragments.len())))
        };
        let mut requests: Vec<_> =
            (1..fragments.len()).filter(|&index| opens(index)).filter_map(request).collect();
        if requests.is_empty() || fragments.last().is_some_and(|last| last.role != Role::Assistant) {
            requests.push((usize::MAX, fragments.len()..fragments.len()));
        }

        Self { whole, profile, sent: Vec::new(), tokenizer, requests }
    }

    /// The number of requests: one for each reply, and a last one if the recording ends without its reply.
    pub fn requests(&self) -> usize {
        self.requests.len()
    }

    /// The body of a request as the caller would have made it. An index past the end gives the whole recording.
    pub fn request(&self, index: usize) -> String {
        self.document(index).to_json()
    }

    /// The same, parsed.
    pub fn document(&self, index: usize) -> Document {
        let mut document = self.whole.document().clone();
        document.remove("times");
        if let Some((messages, request)) =
            document.list_mut(self.whole.format().messages_key()).zip(self.requests.get(index))
        {
            messages.truncate(request.0);
        }
        document
    }

    /// The fragments of the reply to a request.
    pub fn reply(&self, index: usize) -> Range<usize> {
        self.requests[index].1.clone()
    }

    /// When a request was sent, in seconds.
    pub fn time(&self, index: usize) -> Option<u64> {
        self.sent.get(index)?.time
    }

    /// Whether a request counts towards the bill, and is not only the history of those that do.
    pub fn is_billed(&self, index: usize) -> bool {
        self.sent.get(index).is_none_or(|sent| !sent.is_past)
    }

    /// The times that the body itself lists for its requests, if it lists any.
    pub fn stated_times(&self) -> Result<Option<Vec<Sent>>> {
        let Some(times) = self.whole.document().value("times") else { return Ok(None) };
        let fits = |times: &Vec<f64>| times.len() == self.requests() || times.len() + 1 == self.requests();
        let wrong = || {
            Error::new(ErrorKind::Input, "expected a list of seconds, one for each reply").within("$.times")
        };
        let times = serde_json::from_str(times).ok().filter(fits).ok_or_else(wrong)?;
        Ok(Some(times.into_iter().map(|time| Sent { time: Some(time as u64), ..Sent::default() }).collect()))
    }

    /// Reads a body as the provider would. What it shares with `previous` is not read again.
    pub(crate) fn lower(&self, body: &str, previous: &Lowered) -> Result<Lowered> {
        self.lower_parsed(Document::parse(body, previous.document())?, previous)
    }

    pub(crate) fn lower_parsed(&self, document: Document, previous: &Lowered) -> Result<Lowered> {
        Lowered::new(
            document,
            self.whole.format(),
            &Meter::new(&self.tokenizer, &self.profile),
            Some(previous),
        )
    }
}
