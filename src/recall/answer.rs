//! The answers of the recall tool, from the history.

use std::sync::Arc;

use serde_json::{Value, json};
use tersec_backends::{Call, Draft, Format, ImageSource, Lowered, Meter, Part, ToolResult};
use tersec_ir::{Error, ErrorKind, FragmentId, Kind, Plan, Result};

use crate::read::prepared::Prepared;
use crate::recall::lookup::{Found, Lookup};

const NOTE: &str = "[tersec:";
const COPIED: &str = "This call was not run: its arguments hold a bracketed tersec note, which only stands for text. \
    Recall that text if you need it, and make the call again with the real text.";

/// The answer to one call of the recall tool.
#[derive(Clone, Debug)]
pub struct Recalled {
    pub(crate) result: ToolResult,
    format: Format,
}

impl Recalled {
    /// The original text, or what was wrong with the call.
    pub fn text(&self) -> &str {
        &self.result.text
    }

    /// The original image as a URL, if an image was asked for.
    pub fn image_url(&self) -> Option<String> {
        self.result.images.first().and_then(ImageSource::url)
    }

    /// Whether the call named nothing in this conversation. The model can read why.
    pub fn is_error(&self) -> bool {
        self.result.failed
    }

    pub(crate) fn or_refused(mut self, refusal: Option<&str>) -> Self {
        if let Some(refusal) = refusal {
            self.result =
                ToolResult { text: refusal.into(), images: Vec::new(), failed: true, ..self.result };
        }
        self
    }

    /// The answer as messages or items to append to the request, after any other tools' results.
    pub fn messages(&self) -> Vec<Value> {
        let mut draft = Draft::default();
        draft.parts.push(Part::Result(self.result.clone()));
        draft.messages(self.format).iter().map(|message| json!(message)).collect()
    }
}

/// Answers a call that is given as the JSON that a reply holds.
pub(crate) fn answer_json(call: &str, request: &Prepared, plan: Option<&Plan>) -> Result<Recalled> {
    let (format, wrong) = (request.model.format, |message| Error::new(ErrorKind::Input, message));
    match Call::parse(call, format) {
        Some(call) if is_ours(&call, request) => Ok(answer(&call, request, plan)),
        Some(call) => Err(wrong(format!("this is a call of {:?}, not of the recall tool", call.name))),
        None => Err(wrong(format!("not a tool call in the {format} format"))),
    }
}

/// The messages that answer the recall calls in a reply, and whether it calls other tools too.
pub(crate) fn answer_reply(
    reply: &[Arc<str>],
    request: &Prepared,
    plan: &Plan,
    meter: &Meter,
    refusal: Option<&str>,
) -> Result<(Vec<Arc<str>>, bool)> {
    let reply = Lowered::stretch(reply, request.model.format, meter)?;
    let calls = (0..reply.fragments.len()).filter(|&index| reply.fragments[index].kind == Kind::Call);
    let (mut answers, mut calls_others) = (Draft::default(), false);
    for call in calls.map(|index| reply.call(FragmentId::new(index))) {
        match call.filter(|call| is_ours(call, request)) {
            Some(call) => answers
                .parts
                .push(Part::Result(answer(&call, request, Some(plan)).or_refused(refusal).result)),
            None => calls_others = true,
        }
    }
    Ok((
        answers.messages(request.model.format).iter().map(|message| message.get().into()).collect(),
        calls_others,
    ))
}

/// The messages that carry the answers to the calls of one reply.
pub(crate) fn messages(answers: Vec<Recalled>, format: Format) -> Vec<Arc<str>> {
    let mut draft = Draft::default();
    draft.parts.extend(answers.into_iter().map(|answer| Part::Result(answer.result)));
    draft.messages(format).iter().map(|message| message.get().into()).collect()
}

/// Whether `arguments` hold a note that the history does not: one that tersec wrote, and the model copied.
pub(crate) fn copies_note(arguments: &str, request: &Prepared) -> bool {
    arguments.contains(NOTE)
        && request.fragments.iter().all(|given| given.kind == Kind::Call || !given.text.contains(NOTE))
}

fn is_ours(call: &Call, request: &Prepared) -> bool {
    request.recall.matches(&call.name) || copies_note(&call.arguments, request)
}

fn answer(call: &Call, request: &Prepared, plan: Option<&Plan>) -> Recalled {
    let found = match request.recall.matches(&call.name) {
        true => Lookup::new(&request.fragments, plan).answer(&call.arguments),
        false => Err(COPIED.to_owned()),
    };
    let (failed, Found { text, images }) =
        (found.is_err(), found.unwrap_or_else(|text| Found { text, ..Found::default() }));
    let images = images.into_iter().filter_map(|image| request.lowered.image(image)).collect();
    let result = ToolResult { id: call.id.clone(), name: call.name.clone(), text, images, failed };
    Recalled { result, format: request.model.format }
}
