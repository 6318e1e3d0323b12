//! A finished conversation, cut into the requests that made it.

use std::ops::Range;
use std::sync::Arc;

use tersec::measure::Parsed;
use tersec::{Compiler, Request};
use tersec_backends::{Document, Format, Lowered, Meter};
use tersec_ir::{Error, ErrorKind, FragmentId, History, Profile, Result, Role};

use crate::logs::{self, Logged, Sent};

/// The member in which a body may list the second at which each of its requests was sent.
const TIMES: &str = "times";

/// A recorded conversation.
pub struct Recording {
    /// The whole of it, as one request.
    pub(crate) parsed: Parsed,
    /// What its log says of each request. It is empty if the log says nothing.
    pub(crate) sent: Vec<Sent>,
    cuts: Vec<Cut>,
}

/// Where one request ends.
struct Cut {
    /// The number of its messages.
    messages: usize,
    /// The fragments of the reply that it got.
    reply: Range<usize>,
}

impl Recording {
    /// Reads the last conversation of anything that [`Logs`](crate::Logs) reads, as it stands.
    ///
    /// A body may have a list `times`, with the seconds at which each of its requests was sent.
    pub fn read(text: &str, compiler: &Compiler) -> Result<Self> {
        Self::from_log(&logs::last_conversation(text, compiler.config().format)?, compiler)
    }

    /// Reads the same, and fills in what a recording usually lacks and a live request would have.
    ///
    /// That is bare definitions of the tools that were called. If the compiler names another model, it is also that
    /// model's own format and, if it binds reasoning, an empty block of that in each reply.
    pub fn read_as_live(text: &str, compiler: &Compiler) -> Result<Self> {
        Self::read(text, compiler)?.filled_in(compiler)
    }

    pub(crate) fn from_log(logged: &Logged, compiler: &Compiler) -> Result<Self> {
        let mut recording = Self::new(Parsed::new(compiler, &logged.body)?);
        if recording.whole().fragments.iter().all(|fragment| fragment.role == Role::System) {
            return Err(Error::new(ErrorKind::Input, "it holds no message"));
        }
        match recording.stated_times()? {
            Some(times) => recording.sent = times,
            None => recording.set_sent(logged.requests.clone()),
        }
        Ok(recording)
    }

    pub(crate) fn new(parsed: Parsed) -> Self {
        Self { cuts: cuts(&parsed.lowered), sent: Vec::new(), parsed }
    }

    /// The number of requests: one for each reply, and a last one if the recording ends without its reply.
    pub fn requests(&self) -> usize {
        self.cuts.len()
    }

    /// The body of a request as the caller would have made it. An index past the end gives the whole recording.
    pub fn request(&self, index: usize) -> String {
        self.document(index).to_json()
    }

    /// What the caller should know of how it was read.
    pub fn warnings(&self) -> &[String] {
        &self.parsed.warnings
    }

    /// The format of its requests.
    pub fn format(&self) -> Format {
        self.whole().format()
    }

    /// The model that it is priced for.
    pub fn model(&self) -> &str {
        &self.parsed.model
    }

    pub(crate) fn whole(&self) -> &Arc<Lowered> {
        &self.parsed.lowered
    }

    pub(crate) fn profile(&self) -> &Profile {
        &self.parsed.profile
    }

    /// The request at `index`, parsed.
    pub(crate) fn document(&self, index: usize) -> Document {
        let mut document = self.whole().document().clone();
        document.remove(TIMES);
        if let Some(cut) = self.cuts.get(index)
            && let Some(messages) = document.list_mut(self.format().messages_key())
        {
            messages.truncate(cut.messages);
        }
        document
    }

    /// The `body` of the request at `index`, with its time and with the notes of the context that it came from.
    pub(crate) fn timed<'a>(&'a self, body: &'a str, index: usize) -> Request<'a> {
        self.parsed.earlier_request(body, self.time(index))
    }

    /// The fragments of the reply to a request.
    pub(crate) fn reply(&self, index: usize) -> Range<usize> {
        self.cuts[index].reply.clone()
    }

    /// When a request was sent, in seconds.
    pub(crate) fn time(&self, index: usize) -> Option<u64> {
        self.sent.get(index)?.time
    }

    /// Whether a request counts towards the bill, and is not only the history of those that do.
    pub(crate) fn is_billed(&self, index: usize) -> bool {
        self.sent.get(index).is_none_or(|sent| !sent.is_past)
    }

    /// Takes what a log says of each request, if the log counts the same requests.
    pub(crate) fn set_sent(&mut self, sent: Vec<Sent>) {
        if sent.len() == self.requests() {
            self.sent = sent;
        } else if !sent.is_empty() {
            let format = self.format();
            let warning = format!(
                "the {format} format cuts the log into other requests, so its times and usage are not used"
            );
            self.parsed.warnings.push(warning);
        }
    }

    /// Reads a body as the provider would. What it shares with `previous` is not read again.
    pub(crate) fn lower(&self, body: &str, previous: &Lowered) -> Result<Lowered> {
        self.lower_parsed(Document::parse(body, previous.document())?, previous)
    }

    pub(crate) fn lower_parsed(&self, document: Document, previous: &Lowered) -> Result<Lowered> {
        let meter = Meter::new(&self.parsed.tokenizer, self.profile());
        Lowered::to_plan(document, self.format(), &meter, Some(previous), &[])
    }

    /// The times that the body itself lists for its requests, if it lists any.
    fn stated_times(&self) -> Result<Option<Vec<Sent>>> {
        let Some(times) = self.whole().document().value(TIMES) else { return Ok(None) };
        match serde_json::from_str::<Vec<f64>>(times) {
            // The last request may have had no reply, and so no time.
            Ok(times) if times.len() == self.requests() || times.len() + 1 == self.requests() => Ok(Some(
                times.into_iter().map(|time| Sent { time: Some(time as u64), ..Sent::default() }).collect(),
            )),
            _ => Err(Error::new(ErrorKind::Input, "expected a list of seconds, one for each reply")
                .within("$.times")),
        }
    }
}

/// Cuts `whole` ahead of each reply.
fn cuts(whole: &Lowered) -> Vec<Cut> {
    let fragments = &whole.fragments[..whole.fragments.len() - whole.frame.trailing];
    let len = fragments.len();
    let opens_reply = |index: usize| History::opens_reply(&fragments[index - 1], &fragments[index]);
    let mut cuts = Vec::new();
    for start in (1..len).filter(|&index| opens_reply(index)) {
        let end =
            (start + 1..len).find(|&index| fragments[index].role != Role::Assistant || opens_reply(index));
        // A history that opens with the model's words had no request ahead of them.
        if let Some(messages @ 1..) = whole.message_of(FragmentId::new(start)) {
            cuts.push(Cut { messages, reply: start..end.unwrap_or(len) });
        }
    }
    if cuts.is_empty() || fragments.last().is_some_and(|last| last.role != Role::Assistant) {
        cuts.push(Cut { messages: usize::MAX, reply: len..len });
    }
    cuts
}
