//! What the caller is told when little or nothing can be done, each with its cure.

use std::fmt;

use http::header::{AUTHORIZATION, CONTENT_ENCODING};
use http::request::Parts;
use serde::{Deserialize, Serialize};
use tersec_backends::Route;
use tersec_ir::{Error, Kind};
use tersec_planner::Target;

use crate::compile::compiled::Compiled;
use crate::config::Recall;
use crate::config::options::Options;

/// Why tersec could do little or nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Notice {
    /// The kind of reason.
    pub cause: NoticeCause,
    /// The same in words, with the cure.
    pub detail: String,
}

/// The kinds of [`Notice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeCause {
    /// The request is in an API that tersec does not know.
    UnknownApi,
    /// It is not JSON within tersec's limits.
    Unreadable,
    /// It asks for several replies, or for one in the background.
    Unsupported,
    /// Its body is signed.
    Signed,
    /// Compiling failed.
    Failed,
    /// The history is on the provider's server.
    HistoryOnServer,
    /// The request has no tools, so the model could not recall.
    NoTools,
    /// The model's reasoning is bound to requests without the recall tool.
    NoRecallTool,
}

impl Notice {
    fn new(cause: NoticeCause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into() }
    }
}

impl NoticeCause {
    /// Whether only the program that writes the request can do anything about it.
    pub(super) fn is_cured_in_the_request(self) -> bool {
        matches!(self, Self::UnknownApi | Self::Unreadable | Self::Unsupported | Self::NoTools)
    }
}

/// The name that it has in JSON.
impl fmt::Display for NoticeCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub(super) fn unknown_api() -> Notice {
    let known = "Messages, Chat Completions, Responses, generateContent or Converse";
    Notice::new(
        NoticeCause::UnknownApi,
        format!("a request in an API that tersec does not know is sent as it is; use {known}"),
    )
}

pub(super) fn unreadable() -> Notice {
    Notice::new(NoticeCause::Unreadable, "a request that is not JSON within tersec's limits is sent as it is")
}

pub(super) fn unsupported(what: &str) -> Notice {
    Notice::new(
        NoticeCause::Unsupported,
        format!("a request for {what} is sent as it is; leave that out to have it compiled"),
    )
}

/// An error's own words may quote the request, so only its kind and place are given.
pub(super) fn failed(error: &Error) -> Notice {
    let kind = format!("{:?}", error.kind()).to_lowercase();
    let place = error.place().unwrap_or("$");
    Notice::new(
        NoticeCause::Failed,
        format!("compiling failed ({kind}, at {place}), so the safest request is sent"),
    )
}

/// What in its headers keeps a request's body from being changed.
pub(super) fn sealed(request: &Parts) -> Option<Notice> {
    let header = |name| request.headers.get(name).map(|value| value.as_bytes());
    if header(AUTHORIZATION).is_some_and(|value| value.starts_with(b"AWS4-")) {
        let cure = "sign it after compiling, as `tersec.wrap` does, or use a bearer token";
        return Some(Notice::new(
            NoticeCause::Signed,
            format!("a request whose body is signed is sent as it is; {cure}"),
        ));
    }
    if header(CONTENT_ENCODING).is_some_and(|name| !name.eq_ignore_ascii_case(b"identity")) {
        let compressed = "a compressed request is sent as it is; send it uncompressed";
        return Some(Notice::new(NoticeCause::Unreadable, compressed));
    }
    None
}

/// Why nothing in a compiled request can be hidden, unless the caller asked for that.
pub(super) fn nothing_to_hide(compiled: &Compiled, route: &Route, options: &Options) -> Option<Notice> {
    let request = &compiled.account.request;
    let frame = &request.lowered.frame;
    let holds = |kind| request.fragments.iter().any(|fragment| fragment.kind == kind);
    let notice = |cause, why: &str| Some(Notice::new(cause, format!("nothing can be hidden, because {why}")));
    if options.settings.target == Target::NONE || options.config.recall == Some(Recall::Off) {
        return None;
    }
    if frame.server_held {
        let why = format!("the history is on the server; {}", route.send_history());
        return notice(NoticeCause::HistoryOnServer, &why);
    }
    if compiled.account.plan.recall || request.recall.is_given {
        return None;
    }
    if !frame.has_loop {
        // Its images and documents can be, and the request's own report says if they are not.
        if holds(Kind::Image) || holds(Kind::Data) {
            return None;
        }
        let why = if holds(Kind::Result) {
            "the request has no tools, so the model cannot recall; add the recall tool (--recall on)"
        } else {
            "the request has no tools and holds only people's words; if it has retrieved passages, send them as \
             `document` or `search_result` blocks, or with `Context.document`"
        };
        return notice(NoticeCause::NoTools, why);
    }
    if request.model.profile.binds_reasoning && holds(Kind::Reasoning) {
        let why = "the model's reasoning is bound to requests without the recall tool; start a new conversation \
                   through tersec, with the tool declared from the start (--recall on)";
        return notice(NoticeCause::NoRecallTool, why);
    }
    None
}
