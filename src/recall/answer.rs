//! The answers of the recall tool, from the history.

use std::sync::Arc;

use serde_json::{Value, json};
use tersec_backends::{Call, Draft, Format, ImageSource, Part, ToolResult};
use tersec_ir::{Error, ErrorKind, Result};
use tersec_passes::Script;

use super::lookup::{Found, Lookup, Query};
use super::{Sources, copies, deferred};
use crate::compile::bundle;

const COPIED: &str = "This call was not run: its arguments hold a part of a tersec note, which only stands for text. \
    Recall that text if you need it, and make the call again with the real text.";
const IN_SCRIPT: &str = "This script was not run: the recall tool is not available inside scripts. \
    Call it directly as a tool of its own, and run the rest of the script without it.";

/// The answer to one call of the recall tool.
#[derive(Clone, Debug)]
pub struct Recalled {
    pub(crate) result: ToolResult,
    /// The call asked for hidden content. Otherwise it was only kept from running.
    pub(crate) is_recall: bool,
    /// It loads a deferred tool.
    pub(crate) is_definition: bool,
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
            self.result = ToolResult {
                text: refusal.into(),
                images: Vec::new(),
                tools: Vec::new(),
                failed: true,
                ..self.result
            };
        }
        self
    }

    /// The same with any tools that it loads as text, for a host that cannot defer them.
    pub(crate) fn without_references(mut self) -> Self {
        self.result.tools.clear();
        self
    }

    /// The answer as messages or items to append to the request, after any other tools' results.
    pub fn messages(&self) -> Vec<Value> {
        let mut draft = Draft::default();
        draft.parts.push(Part::Result(self.result.clone()));
        draft.messages(self.format).iter().map(|message| json!(message)).collect()
    }
}

/// Why a call is for tersec to answer.
enum Interception {
    Recall(Query),
    /// It must not run, and the model is told this.
    Refusal(String),
}

/// Whether a call is for tersec to answer, and must not be run.
pub(crate) fn intercepts(tool: &str, arguments: &str, sources: Sources) -> bool {
    interception(tool, arguments, sources).is_some()
}

/// Answers a call that is given as the JSON that a reply holds.
pub(crate) fn answer_json(call: &str, sources: Sources) -> Result<Recalled> {
    let format = sources.request.model.format;
    let wrong = |message| Error::new(ErrorKind::Input, message);
    let call =
        Call::parse(call, format).ok_or_else(|| wrong(format!("not a tool call in the {format} format")))?;
    answer(&call, sources)
        .ok_or_else(|| wrong(format!("this is a call of {:?}, not of the recall tool", call.name)))
}

/// The messages that carry the answers to the calls of one reply.
pub(crate) fn messages(answers: Vec<Recalled>, format: Format) -> Vec<Arc<str>> {
    let mut draft = Draft::default();
    draft.parts.extend(answers.into_iter().map(|answer| Part::Result(answer.result)));
    draft.messages(format).iter().map(|message| message.get().into()).collect()
}

fn interception(tool: &str, arguments: &str, sources: Sources) -> Option<Interception> {
    let recall = &sources.request.recall;
    if recall.matches(tool) {
        return Some(Interception::Recall(Query::parse(arguments)));
    }
    if let Some(refusal) = bundle::refusal(sources.request, tool) {
        return Some(Interception::Refusal(refusal));
    }
    // An agent may tell the model to reach all tools from scripts. It does not know ours, so such a script would throw.
    if let Some(script) = Script::read(tool, arguments, sources.agents)
        && script.tools.iter().any(|tool| recall.matches(tool))
    {
        let argument = |key| script.argument(key).map(str::to_owned);
        let query = Query { ids: argument("id"), lines: argument("lines"), find: argument("find") };
        let only_recalls = script.tools.len() == 1 && (query.ids.is_some() || query.find.is_some());
        return Some(if only_recalls {
            Interception::Recall(query)
        } else {
            Interception::Refusal(IN_SCRIPT.into())
        });
    }
    if copies::holds_copy(arguments, sources) {
        return Some(Interception::Refusal(COPIED.into()));
    }
    deferred::refusal(tool, sources).map(Interception::Refusal)
}

fn answer(call: &Call, sources: Sources) -> Option<Recalled> {
    let interception = interception(&call.name, &call.arguments, sources)?;
    let is_recall = matches!(interception, Interception::Recall(_));
    let found = match interception {
        Interception::Recall(query) => Lookup::new(sources).answer(&query),
        Interception::Refusal(why) => Err(why),
    };
    let failed = found.is_err();
    let Found { text, images, tools, is_definition } =
        found.unwrap_or_else(|text| Found { text, ..Found::default() });
    let result = ToolResult {
        id: call.id.clone(),
        name: call.name.clone(),
        text,
        images,
        tools,
        failed,
        has_hosts_id: true,
        is_custom: call.is_custom,
    };
    Some(Recalled { result, is_recall, is_definition, format: sources.request.model.format })
}
