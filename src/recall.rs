//! The recall tool, and its answers from the history.

use std::ops::RangeInclusive;

use serde_json::{Value, json};
use tersec_backends::{Call, Draft, Format, ImageSource, Lowered, Part, ToolResult, ToolSpec};
use tersec_ir::{Error, ErrorKind, Kind, Result};
use tersec_passes::{RecallId, lines_of};

use crate::{Compiler, Conversation, Request};

const NAME: &str = "tersec_recall";
/// Part of every cached prefix, and of what reasoning is bound to: it must never change.
const DESCRIPTION: &str = "Returns what a [tersec] note hid. Recall before quoting it.";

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

    /// The answer as messages or items to append to the request, after any other tools' results.
    pub fn messages(&self) -> Vec<Value> {
        let mut draft = Draft::default();
        draft.parts.push(Part::Result(self.result.clone()));
        draft.messages(self.format).iter().map(|message| json!(message)).collect()
    }
}

impl Compiler {
    /// Answers a call of the recall tool from the history in `request`.
    ///
    /// `call` is the JSON of the call as the provider's reply holds it.
    pub fn recall<'a>(&self, request: impl Into<Request<'a>>, call: &str) -> Result<Recalled> {
        let mut conversation = self.conversation();
        conversation.last = Some(conversation.read(&request.into())?);
        conversation.recall(call)
    }

    /// The recall tool's definition, for a host that declares its tools itself.
    pub fn recall_tool(&self, format: Format) -> String {
        tool(NAME).to_json(format)
    }
}

impl Conversation {
    /// Whether `tool` is this conversation's recall tool, under any prefix that a host gave it.
    pub fn is_recall(&self, tool: &str) -> bool {
        tool.ends_with(&self.last.as_ref().map_or(NAME.into(), |last| name(&last.lowered).name))
    }

    /// Answers a call of the recall tool from the history of the last request.
    ///
    /// `call` is the JSON of the call as the provider's reply holds it.
    pub fn recall(&self, call: &str) -> Result<Recalled> {
        let intake = self.last.as_ref().ok_or_else(|| {
            Error::new(ErrorKind::Settings, "compile the request before answering its calls")
        })?;
        let format = intake.model.format;
        let call = Call::parse(call, format)
            .ok_or_else(|| Error::new(ErrorKind::Input, format!("not a tool call in the {format} format")))?;
        if !self.is_recall(&call.name) {
            return Err(Error::new(
                ErrorKind::Input,
                format!("this is a call of {:?}, not of the recall tool", call.name),
            ));
        }
        Ok(self.answer(&call, intake))
    }

    pub(crate) fn answer(&self, call: &Call, intake: &crate::intake::Intake) -> Recalled {
        let mut result = ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            text: String::new(),
            images: Vec::new(),
            failed: false,
        };
        let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let found =
            arguments["id"].as_str().and_then(|id| RecallId::find(id, |id| intake.fragments.get(id.index())));
        let text = match found.map(|id| (id.fragment, &intake.fragments[id.fragment.index()])) {
            None => Err("No hidden content has that id. Copy the id from a [tersec] note, like f12.345678."
                .to_owned()),
            Some((id, fragment)) if fragment.kind == Kind::Image => {
                result.images.extend(intake.lowered.image(id));
                Ok(format!("Image {id}:"))
            }
            Some((_, fragment)) => match &arguments["lines"] {
                Value::Null => Ok(fragment.text.to_string()),
                Value::String(lines) if lines.trim().is_empty() => Ok(fragment.text.to_string()),
                lines => {
                    let text = if fragment.kind == Kind::Call {
                        tersec_passes::strings_in(&fragment.text).into_iter().max_by_key(String::len)
                    } else {
                        None
                    };
                    let found = range(lines)
                        .and_then(|range| lines_of(text.as_deref().unwrap_or(&fragment.text), &range));
                    found.ok_or_else(|| "It has no such lines. Give a range like 10-40, or leave `lines` out for all of it.".to_owned())
                }
            },
        };
        result.failed = text.is_err();
        result.text = text.unwrap_or_else(|error| error);
        Recalled { result, format: intake.model.format }
    }
}

fn range(lines: &Value) -> Option<RangeInclusive<u32>> {
    let text = lines.as_str().map_or_else(|| lines.to_string(), str::to_owned);
    let (first, last) = text.split_once('-').unwrap_or((&text, &text));
    let last = if last.trim().is_empty() { u32::MAX } else { last.trim().parse().ok()? };
    Some(first.trim().parse().ok()?..=last)
}

/// The recall tool's name in one request.
pub(crate) struct Name {
    pub name: String,
    /// The caller has declared the tool itself.
    pub is_given: bool,
}

pub(crate) fn name(request: &Lowered) -> Name {
    let tools = || request.fragments.iter().take_while(|fragment| fragment.kind == Kind::Tool);
    let given = tools()
        .filter_map(|tool| {
            tool.tool.as_ref().filter(|name| name.contains(NAME) && tool.text.contains(DESCRIPTION))
        })
        .next();
    let mut name = NAME.to_owned();
    while tools().any(|tool| tool.tool.as_ref().is_some_and(|other| other.ends_with(&name))) {
        name.push('_');
    }
    Name { name: given.cloned().unwrap_or(name), is_given: given.is_some() }
}

pub(crate) fn tool(name: &str) -> ToolSpec {
    let schema = r#"{"type":"object","properties":{"id":{"type":"string"},"lines":{"type":"string","description":"e.g. 10-40"}},"required":["id"]}"#;
    ToolSpec {
        name: name.into(),
        description: Some(DESCRIPTION.into()),
        schema: serde_json::from_str(schema).ok(),
        strict: false,
    }
}
