#![doc = include_str!("../README.md")]

mod aside;
pub mod bench;
#[cfg(feature = "scorers")]
mod choices;
mod compiled;
mod compiler;
mod context;
mod conversation;
mod feedback;
mod intake;
mod piece;
mod recall;
pub mod report;
mod request;
#[cfg(feature = "scorers")]
pub mod rules;
#[cfg_attr(not(feature = "scorers"), path = "unscored.rs")]
mod scoring;
mod state;

pub use compiled::Compiled;
pub use compiler::{Builder, Compiler, Overflow, Recall};
pub use context::Context;
pub use conversation::Conversation;
pub use piece::Piece;
pub use recall::Recalled;
pub use report::Report;
pub use request::Request;
pub use tersec_backends::Format;
pub use tersec_ir::{Error, ErrorKind, Lifetime, Result};
pub use tersec_passes::{Past, Target};
#[cfg(feature = "scorers")]
pub use {
    choices::Choice,
    scoring::{Scored, Scorers, Sidecar},
    tersec_sidecar::{Check, Record, Summary},
};

/// The largest request that is read, in bytes.
pub const MAX_REQUEST_BYTES: usize = tersec_backends::MAX_BYTES;
