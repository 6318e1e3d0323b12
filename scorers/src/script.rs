//! Scorers as source, and the default one.

use std::sync::LazyLock;

use quick_cache::sync::Cache;
use tersec_ir::{Error, ErrorKind, Result};
use tersec_sandbox::Scorer;

pub(crate) const DEFAULT_SOURCE: &str = include_str!("default.py");

static COMPILED: LazyLock<Cache<String, Scorer>> = LazyLock::new(|| Cache::new(1024));

pub(crate) fn compile(source: &str) -> Result<Scorer> {
    COMPILED.get_or_insert_with(source, || Scorer::compile(source).map_err(refused))
}

pub(crate) fn refused(refusal: tersec_sandbox::Refusal) -> Error {
    let error = Error::new(ErrorKind::Settings, refusal.reason);
    match refusal.line {
        Some(line) => error.within(format_args!("line {line}")),
        None => error,
    }
}
