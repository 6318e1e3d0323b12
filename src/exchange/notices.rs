//! What the caller is told when little or nothing can be done, each with its cure.

use http::header::{AUTHORIZATION, CONTENT_ENCODING};
use http::request::Parts;
use tersec_backends::Route;
use tersec_ir::{Error, Kind};
use tersec_planner::Target;

use super::outcome::Notice;
use crate::compile::compiled::Compiled;
use crate::config::Recall;
use crate::config::options::Options;

pub(super) fn unknown_api() -> Notice {
    let known = "Messages, Chat Completions, Responses or generateContent";
    Notice::new(
        "unknown_api",
        format!("a request in an API that tersec does not know is sent as it is; use {known}"),
    )
}

pub(super) fn unreadable() -> Notice {
    Notice::new("unreadable", "a request that is not JSON within tersec's limits is sent as it is")
}

pub(super) fn unsupported(what: &str) -> Notice {
    Notice::new(
        "unsupported",
        format!("a request for {what} is sent as it is; leave that out to have it compiled"),
    )
}

/// An error's own words may quote the request, so only its kind and place are given.
pub(super) fn failed(error: &Error) -> Notice {
    let (kind, place) = (format!("{:?}", error.kind()).to_lowercase(), error.place().unwrap_or("$"));
    Notice::new("failed", format!("compiling failed ({kind}, at {place}), so the safest request is sent"))
}

/// What in its headers keeps a request's body from being changed.
pub(super) fn sealed(request: &Parts) -> Option<Notice> {
    let header = |name| request.headers.get(name).map(|value| value.as_bytes());
    if header(AUTHORIZATION).is_some_and(|value| value.starts_with(b"AWS4-")) {
        let cure = "sign it after compiling, as `tersec.wrap` does, or use a bearer token";
        return Some(Notice::new(
            "signed",
            format!("a request whose body is signed is sent as it is; {cure}"),
        ));
    }
    let compressed = "a compressed request is sent as it is; send it uncompressed";
    header(CONTENT_ENCODING)
        .filter(|name| !name.eq_ignore_ascii_case(b"identity"))
        .map(|_| Notice::new("unreadable", compressed))
}

/// Why nothing in a compiled request can be hidden, unless the caller asked for that.
pub(super) fn nothing_to_hide(compiled: &Compiled, route: &Route, options: &Options) -> Option<Notice> {
    let (request, frame) = (&compiled.account.request, &compiled.account.request.lowered.frame);
    if options.settings.target == Target::NONE || options.config.recall == Some(Recall::Off) {
        return None;
    }
    let is_bound = request.model.profile.binds_reasoning
        && request.fragments.iter().any(|it| it.kind == Kind::Reasoning);
    let (cause, why) = match () {
        () if frame.server_held => {
            ("history_on_server", format!("the history is on the server; {}", route.send_history()))
        }
        () if compiled.account.plan.recall || request.recall.is_given => return None,
        // Its images can be, and the request's own warnings say if they are not.
        () if !frame.has_loop && request.fragments.iter().any(|it| it.kind == Kind::Image) => return None,
        () if !frame.has_loop => (
            "no_tools",
            "the request has no tools, so the model cannot recall; add the recall tool (--recall on)".into(),
        ),
        () if is_bound => {
            let cure = "start a new conversation through tersec, with the tool declared from the start (--recall on)";
            (
                "no_recall_tool",
                format!("the model's reasoning is bound to requests without the recall tool; {cure}"),
            )
        }
        () => return None,
    };
    Some(Notice::new(cause, format!("nothing can be hidden, because {why}")))
}
