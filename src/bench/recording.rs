//! A finished conversation, cut into the requests that made it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use tersec_backends::{Document, Format, ToolSpec};
use tersec_ir::{Fragment, FragmentId, History, Kind, Profile, Result, Role};

use super::quotes::Quotes;
use super::transcript;
use crate::Compiler;
use crate::intake::Intake;

/// A recorded conversation.
pub struct Recording {
    intake: Intake,
    /// For each request, its number of messages and the fragments of its reply.
    requests: Vec<(usize, Range<usize>)>,
    /// When each message arrived, where the recording says.
    times: Vec<Option<u64>>,
    quotes: OnceLock<Quotes>,
}

impl Recording {
    /// Reads a request body in any format, or a Claude Code transcript, as it stands.
    pub fn read(text: &str, compiler: &Compiler) -> Result<Self> {
        let (body, times) = transcript::read(text)?.unwrap_or_else(|| (text.to_owned(), Vec::new()));
        Ok(Self::new(compiler.conversation().read(&(&body).into())?, times))
    }

    /// Reads the same, and fills in what a recording usually lacks and a live request would have.
    ///
    /// That is the model's own format, bare definitions of the tools that were called, and, on a
    /// model that binds reasoning, an empty block of it in each reply.
    pub fn read_as_live(text: &str, compiler: &Compiler) -> Result<Self> {
        let recorded = Self::read(text, compiler)?;
        let (options, model) = (&compiler.options, &recorded.intake.model);
        let format = options.to.or(options.catalogue.native_format(&model.name)).unwrap_or(model.format);
        let mut document = recorded.intake.lowered.document().clone();
        if document.list("tools").is_empty() {
            let mut names: Vec<_> =
                recorded.fragments().iter().filter_map(|call| call.tool.clone()).collect();
            names.sort_unstable();
            names.dedup();
            let bare = names.into_iter().map(|name| {
                ToolSpec { name, description: None, schema: None, strict: false }.to_json(model.format).into()
            });
            document.make_list("tools");
            document.list_mut("tools").expect("made above").splice(.., bare);
        }
        let converter = compiler.to_builder().from(model.format).to(format).lossy_conversion(true).build()?;
        let mut intake = converter.conversation().read(&(&document.to_json()).into())?;
        if intake.model.profile.binds_reasoning
            && intake.fragments.iter().all(|fragment| fragment.kind != Kind::Reasoning)
        {
            let body = with_reasoning(intake.lowered.document().clone(), format);
            intake = converter.to_builder().from(format).build()?.conversation().read(&(&body).into())?;
        }
        intake.warnings.retain(|warning| recorded.intake.warnings.contains(warning));
        let times = if format == model.format { recorded.times } else { Vec::new() };
        Ok(Self::new(intake, times))
    }

    fn new(intake: Intake, times: Vec<Option<u64>>) -> Self {
        let fragments = &intake.fragments[..intake.stable];
        let opens = |index: usize| History::opens_reply(&fragments[index - 1], &fragments[index]);
        let request = |start: usize| {
            let end = (start + 1..fragments.len())
                .find(|&index| fragments[index].role != Role::Assistant || opens(index));
            let messages =
                intake.lowered.message_of(FragmentId::new(start)).filter(|&messages| messages > 0)?;
            Some((messages, start..end.unwrap_or(fragments.len())))
        };
        let mut requests: Vec<_> =
            (1..fragments.len()).filter(|&index| opens(index)).filter_map(request).collect();
        if requests.is_empty() || fragments.last().is_some_and(|last| last.role != Role::Assistant) {
            requests.push((usize::MAX, fragments.len()..fragments.len()));
        }
        Self { intake, requests, times, quotes: OnceLock::new() }
    }

    /// The number of requests: one for each reply, and a last one if the recording ends without its reply.
    pub fn requests(&self) -> usize {
        self.requests.len()
    }

    /// The body of a request as the caller would have made it. An index past the end gives the whole recording.
    pub fn request(&self, index: usize) -> String {
        let mut document = self.intake.lowered.document().clone();
        if let Some((messages, request)) =
            document.list_mut(self.format().messages_key()).zip(self.requests.get(index))
        {
            messages.truncate(request.0);
        }
        document.to_json()
    }

    /// What the caller should know of how it was read.
    pub fn warnings(&self) -> &[String] {
        &self.intake.warnings
    }

    /// The format of its requests.
    pub fn format(&self) -> Format {
        self.intake.model.format
    }

    /// The model that it is priced for.
    pub fn model(&self) -> &str {
        &self.intake.model.name
    }

    pub(crate) fn reply(&self, index: usize) -> Range<usize> {
        self.requests[index].1.clone()
    }

    pub(super) fn time(&self, index: usize) -> Option<u64> {
        *self.times.get(self.requests.get(index)?.0.min(self.times.len()).checked_sub(1)?)?
    }

    pub(crate) fn fragments(&self) -> &[Arc<Fragment>] {
        &self.intake.fragments
    }

    pub(crate) fn profile(&self) -> &Profile {
        &self.intake.model.profile
    }

    pub(super) fn quotes(&self) -> &Quotes {
        self.quotes.get_or_init(|| Quotes::new(self.fragments()))
    }
}

fn with_reasoning(mut document: Document, format: Format) -> String {
    let Some(messages) = document.list_mut(format.messages_key()) else { return document.to_json() };
    let mut was_reply = false;
    for raw in std::mem::take(messages) {
        let mut message: Value = serde_json::from_str(&raw).unwrap_or_default();
        let is_reply = message["role"] == "assistant" || message["type"] == "function_call";
        match message.get_mut("content").and_then(Value::as_array_mut) {
            Some(blocks) if is_reply && format == Format::Anthropic => {
                blocks.insert(0, json!({"type": "thinking", "thinking": "", "signature": ""}));
                messages.push(message.to_string().into());
            }
            _ if is_reply && !was_reply && format == Format::OpenAiResponses => {
                messages.extend([r#"{"type":"reasoning"}"#.into(), raw])
            }
            _ => messages.push(raw),
        }
        was_reply = is_reply;
    }
    document.to_json()
}
