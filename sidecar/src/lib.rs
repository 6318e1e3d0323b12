//! The small model that advises the compiler: its client, the writing of scorers, and the checks
//! around what it says.
//!
//! Start at [`Sidecar`], which says where the model is served, and makes a [`Client`]. No endpoint is
//! contacted unless one is handed in.

mod choice;
mod client;
mod gate;
mod record;
mod retry;
mod sidecar;
#[cfg(test)]
mod tests;
mod writer;

pub use choice::{Candidate, MOST_CANDIDATES, Pick, UncheckedChoice};
pub use client::{Client, Prompt};
pub use gate::Gate;
pub use record::{Check, Record, RecordQueue, Summary};
pub use sidecar::{Api, Sidecar};
pub use writer::{Brief, Written, draft_until_accepted, write_scorer};
