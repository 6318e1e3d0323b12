#![doc = include_str!("../README.md")]

mod account;
pub mod bench;
mod bounded;
mod builder;
mod bundle;
#[cfg(feature = "scorers")]
mod choices;
mod compiled;
mod compiler;
mod config;
mod context;
mod conversation;
mod diff;
pub mod exchange;
mod feedback;
mod hidden_rounds;
mod lookup;
mod options;
mod pipeline;
mod prepared;
mod reader;
mod recall;
mod recall_tool;
pub mod report;
mod request;
#[cfg(feature = "scorers")]
pub mod rules;
mod rules_file;
#[cfg_attr(not(feature = "scorers"), path = "unscored.rs")]
mod scoring;
mod state;
pub mod store;

pub use builder::Builder;
pub use compiled::Compiled;
#[doc(hidden)]
pub use compiled::Seen;
pub use compiler::Compiler;
pub use config::{Config, Markers, Overflow, Reasoning, Recall, ScorersConfig, SidecarApi};
#[doc(hidden)]
pub use config::{Form, Setting};
pub use context::{Context, Piece};
pub use conversation::Conversation;
pub use exchange::{Exchange, Exchanger};
pub use recall::Recalled;
pub use report::Report;
pub use request::Request;
pub use tersec_backends::Format;
pub use tersec_ir::{Error, ErrorKind, Lifetime, Result};
pub use tersec_planner::{Past, Target};
#[cfg(feature = "scorers")]
pub use {
    choices::Choice,
    tersec_scorers::{Scored, Scorers, Sidecar},
    tersec_sidecar::{Check, Record, Summary},
};

/// The largest request that is read, in bytes.
pub const MAX_REQUEST_BYTES: usize = tersec_backends::MAX_BYTES;
