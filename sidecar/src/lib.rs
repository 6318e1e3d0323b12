//! The small model that advises the compiler: its client, the writing of scorers, and the checks
//! around what it says.
//!
//! Start at [`Sidecar`], which says where the model is served, and makes a [`Client`]. No endpoint is
//! contacted unless one is handed in.

mod activity;
mod bodies;
mod choice;
mod client;
mod gate;
#[cfg_attr(not(feature = "network"), path = "no_network.rs")]
mod network;
mod record;
mod record_file;
mod retry;
mod sidecar;
mod summary;
#[cfg(all(test, feature = "network"))]
mod tests;
mod writer;

pub use activity::Activity;
pub use choice::{Candidate, MOST_CANDIDATES, Pick, Question, UncheckedChoice};
pub use client::{Client, Prompt};
pub use gate::{Gate, GateCounts};
pub use record::{Check, Content, Record, RecordQueue};
pub use record_file::RecordFile;
pub use sidecar::{Api, Sidecar};
pub use summary::Summary;
pub use writer::{Brief, Written, draft_until_accepted, write_scorer};
