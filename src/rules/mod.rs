//! Rules files, the counts that rules are learnt from, and the choices that a sidecar may make.

pub(crate) mod choices;
pub(crate) mod counts;
pub(crate) mod file;
mod steps;
