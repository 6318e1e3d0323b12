//! What is handed to the compiler.

use std::sync::Arc;
use std::time::SystemTime;

use tersec_backends::Document;
use tersec_planner::Renewed;

use crate::context::{Annotations, Context};

/// A provider's request body or a [`Context`], with what its text cannot tell.
#[derive(Clone, Copy)]
#[must_use]
pub struct Request<'a> {
    pub(crate) source: Source<'a>,
    pub(crate) timing: Timing,
    pub(crate) bundle: Option<&'a str>,
    /// Those of the context that a body was cut from.
    pub(crate) annotations: Option<&'a Arc<Annotations>>,
    /// The body, if it has been parsed already.
    pub(crate) parsed: Option<&'a Document>,
}

/// Where a request stands in time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timing {
    /// When it is sent, in seconds.
    pub at: Option<u64>,
    /// How the cache was kept alive since the last one.
    pub renewed: Option<Renewed>,
    /// Its own cache will be, as far as that pays.
    pub may_renew: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Body(&'a str),
    Context(&'a Context),
}

impl<'a> Request<'a> {
    /// Says when the request is sent. Without that, the cache is taken to be warm.
    pub fn at(mut self, time: SystemTime) -> Self {
        self.timing.at = seconds(time);
        self
    }

    /// Says that the cache will be renewed as [`Compiled::renewals`](crate::Compiled::renewals) advises.
    pub fn renewable(mut self) -> Self {
        self.timing.may_renew = true;
        self
    }

    /// Says that the last request's cache was renewed `count` times, and when last.
    pub fn renewed(mut self, count: u32, last: SystemTime) -> Self {
        self.timing.renewed = seconds(last).map(|at| Renewed { at, count });
        self
    }

    /// Narrows the tools to a bundle that the compiler was given.
    pub fn bundle(mut self, name: &'a str) -> Self {
        self.bundle = Some(name);
        self
    }
}

impl<'a> From<&'a str> for Request<'a> {
    fn from(body: &'a str) -> Self {
        Self {
            source: Source::Body(body),
            timing: Timing::default(),
            bundle: None,
            annotations: None,
            parsed: None,
        }
    }
}

impl<'a> From<&'a String> for Request<'a> {
    fn from(body: &'a String) -> Self {
        body.as_str().into()
    }
}

impl<'a> From<&'a Context> for Request<'a> {
    fn from(context: &'a Context) -> Self {
        Self {
            source: Source::Context(context),
            timing: Timing::default(),
            bundle: None,
            annotations: None,
            parsed: None,
        }
    }
}

fn seconds(time: SystemTime) -> Option<u64> {
    time.duration_since(SystemTime::UNIX_EPOCH).ok().map(|since| since.as_secs())
}
