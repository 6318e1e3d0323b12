//! Rules files, and the choices that a sidecar may make.

#[cfg(feature = "sidecar")]
pub(crate) mod choices;
pub(crate) mod file;
