#![doc = include_str!("../README.md")]

#[doc(hidden)]
pub mod binding;
mod compile;
mod config;
mod context;
pub mod exchange;
mod read;
mod recall;
pub mod report;
mod rules;
mod scoring;
mod state;
pub mod store;

pub use compile::compiled::Compiled;
#[doc(hidden)]
pub use compile::compiled::{Changes, Seen};
pub use compile::compiler::Compiler;
pub use compile::conversation::Conversation;
pub use config::builder::{Builder, new_prices};
pub use config::{Config, Markers, Overflow, Reasoning, Recall, ScorersConfig, SidecarApi};
#[doc(hidden)]
pub use config::{Form, Setting};
#[cfg(feature = "reqwest")]
pub use context::{BlockingStream, Stream};
pub use context::{Call, Context, Piece, StreamedReply};
pub use exchange::{Exchange, Exchanger};
pub use read::request::Request;
pub use recall::Recalled;
pub use report::Report;
pub use rules::choices::Choice;
pub use tersec_backends::{Format, NewPrices};
pub use tersec_ir::{Error, ErrorKind, Lifetime, Result};
pub use tersec_passes::{Fragment, Offer, Proposal};
pub use tersec_planner::{Past, Renewals, Target};
#[cfg(feature = "scorers")]
pub use tersec_scorers::{Scored, Scorers};
#[cfg(feature = "sidecar")]
pub use tersec_sidecar::Sidecar;
pub use tersec_sidecar::{Check, Content, GateCounts, Record, RecordFile, Summary};
#[doc(hidden)]
pub use {compile::measure, scoring::HOW_TO_GET_SCORERS};

/// The largest request that is read, in bytes.
pub const MAX_REQUEST_BYTES: usize = tersec_backends::MAX_BYTES;
