//! A finished conversation, cut into the requests that made it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use tersec::measure::Parsed;
use tersec::{Compiler, Request};
use tersec_backends::{Document, Format, Lowered, Meter};
use tersec_ir::{Error, ErrorKind, FragmentId, History, Profile, Result, Role};

use crate::facts::{self, Facts};
use crate::logs::{self, Logged, Sent};
use crate::marking::Reach;
use crate::sizes::Sizes;

/// The member in which a body may list the second at which each of its requests was sent.
const TIMES: &str = "times";

/// A recorded conversation.
pub struct Recording {
    /// The whole of it, as one request.
    pub(crate) parsed: Parsed,
    /// What its log says of each request. It is empty if the log says nothing.
    pub(crate) log: Vec<Sent>,
    /// What follows from that, for each request.
    pub(crate) facts: Vec<Facts>,
    pub(crate) sizes: Sizes,
    pub(crate) reach: Reach,
    cuts: Vec<Cut>,
    /// The number of requests that were cut off at its start.
    skipped: usize,
}

/// Where one request ends.
pub(crate) struct Cut {
    /// The number of its messages.
    messages: usize,
    /// The fragments of the reply that it got.
    pub reply: Range<usize>,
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
    /// model's own format and, if it binds reasoning, an empty block of that in each reply. Reasoning
    /// that was redacted gets a stand-in of the size that the usage shows.
    pub fn read_as_live(text: &str, compiler: &Compiler) -> Result<Self> {
        Self::read(text, compiler)?.filled_in(compiler)
    }

    pub(crate) fn from_log(logged: &Logged, compiler: &Compiler) -> Result<Self> {
        let parsed = Parsed::new(compiler, &logged.body)?;
        if parsed.lowered.fragments.iter().all(|fragment| fragment.role == Role::System) {
            return Err(Error::new(ErrorKind::Input, "it holds no message"));
        }
        let log = stated_times(&parsed.lowered)?.unwrap_or_else(|| logged.requests.clone());
        Ok(Self::new(parsed, log))
    }

    /// The `log` is used only if it counts the same requests.
    pub(crate) fn new(mut parsed: Parsed, mut log: Vec<Sent>) -> Self {
        let cuts = cuts(&parsed.lowered);
        if !log.is_empty() && log.len() != cuts.len() {
            log.clear();
            let format = parsed.lowered.format();
            parsed.warnings.push(format!(
                "the {format} format cuts the log into other requests, so its times and usage are not used"
            ));
        }
        let facts = facts::gather(&parsed, &log, cuts.len());
        let counts: Vec<_> = facts.iter().map(|facts| facts.counted).collect();
        let sizes = Sizes::new(&parsed.lowered, &cuts, &counts);
        let reach = if !log.iter().any(|sent| sent.is_proxied) {
            Reach::shown_by(&facts, sizes.preamble())
        } else if parsed.is_model_forced {
            // The caller's markers say nothing of what it would do for another model.
            Reach::Everything
        } else {
            Reach::marked_in(&parsed.lowered, parsed.profile.cache.kind)
        };
        Self { parsed, log, facts, sizes, reach, cuts, skipped: 0 }
    }

    /// The number of requests: one for each reply, and a last one if the recording ends without its reply.
    pub fn requests(&self) -> usize {
        self.cuts.len()
    }

    /// Keeps only some of its requests. The one ahead of them stays too, to warm the cache, but is not billed.
    pub fn keep_requests(&mut self, kept: Range<usize>) {
        let start = kept.start.saturating_sub(1);
        self.cuts = self.cuts.drain(start..kept.end).collect();
        self.facts = self.facts.drain(start..kept.end).collect();
        self.facts[0].is_billed &= start == kept.start;
        self.skipped += start;
    }

    /// The number of requests that [`Self::keep_requests`] has cut off at its start.
    pub fn skipped(&self) -> usize {
        self.skipped
    }

    /// The body of a request as the caller would have made it. An index past the end gives the whole recording.
    pub fn request(&self, index: usize) -> String {
        let document = self.document(index);
        self.with_callers_markers(index, &document).ok().flatten().unwrap_or_else(|| document.to_json())
    }

    /// What the caller should know of how it was read.
    pub fn warnings(&self) -> &[String] {
        &self.parsed.warnings
    }

    /// The format of its requests.
    pub fn format(&self) -> Format {
        self.whole().format()
    }

    /// The model that most of it is priced for.
    pub fn model(&self) -> &str {
        &self.parsed.model
    }

    /// The models that it is priced for whose prices are a guess.
    pub fn guessed_models(&self) -> BTreeSet<String> {
        let models = self.facts.iter().map(|facts| &facts.model);
        models.filter(|model| model.profile.price.is_guess).map(|model| model.name.clone()).collect()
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
        if let Some(facts) = self.facts.get(index)
            && facts.model.name != self.model()
        {
            document.set("model", &facts.model.name);
        }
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
        self.facts.get(index)?.time
    }

    /// Reads a body as the provider would. What it shares with `previous` is not read again.
    pub(crate) fn lower(&self, body: &str, previous: &Lowered) -> Result<Lowered> {
        self.lower_parsed(Document::parse(body, previous.document())?, previous)
    }

    pub(crate) fn lower_parsed(&self, document: Document, previous: &Lowered) -> Result<Lowered> {
        let meter = Meter::new(&self.parsed.tokenizer, self.profile());
        Lowered::to_plan(document, self.format(), &meter, Some(previous), &[])
    }
}

/// The times that the body itself lists for its requests, if it lists any.
fn stated_times(whole: &Lowered) -> Result<Option<Vec<Sent>>> {
    let Some(times) = whole.document().value(TIMES) else { return Ok(None) };
    let requests = cuts(whole).len();
    match serde_json::from_str::<Vec<f64>>(times) {
        // The last request may have had no reply, and so no time.
        Ok(times) if times.len() == requests || times.len() + 1 == requests => {
            let sent =
                |index| Sent { time: times.get(index).map(|&time: &f64| time as u64), ..Sent::default() };
            Ok(Some((0..requests).map(sent).collect()))
        }
        _ => {
            Err(Error::new(ErrorKind::Input, "expected a list of seconds, one for each reply")
                .within("$.times"))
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
