//! What is handed to the compiler.

use std::sync::Arc;
use std::time::SystemTime;

use tersec_backends::Document;

use crate::context::{Annotations, Context};

/// A provider's request body or a [`Context`], with what its text cannot tell.
#[derive(Clone, Copy)]
#[must_use]
pub struct Request<'a> {
    pub(crate) source: Source<'a>,
    pub(crate) at: Option<u64>,
    pub(crate) bundle: Option<&'a str>,
    /// Those of the context that a body was cut from.
    pub(crate) annotations: Option<&'a Arc<Annotations>>,
    /// The body, if it has been parsed already.
    pub(crate) parsed: Option<&'a Document>,
}

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Body(&'a str),
    Context(&'a Context),
}

impl<'a> Request<'a> {
    /// Says when the request is sent. Without that, the cache is taken to be warm.
    pub fn at(mut self, time: SystemTime) -> Self {
        self.at = time.duration_since(SystemTime::UNIX_EPOCH).ok().map(|since| since.as_secs());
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
        Self { source: Source::Body(body), at: None, bundle: None, annotations: None, parsed: None }
    }
}

impl<'a> From<&'a String> for Request<'a> {
    fn from(body: &'a String) -> Self {
        body.as_str().into()
    }
}

impl<'a> From<&'a Context> for Request<'a> {
    fn from(context: &'a Context) -> Self {
        Self { source: Source::Context(context), at: None, bundle: None, annotations: None, parsed: None }
    }
}
