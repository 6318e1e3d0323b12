//! The small model that advises the compiler: its client, the writing of scorers, and the checks
//! and gates around what it says. No endpoint is contacted unless one is handed in.

mod choice;
mod client;
mod gate;
mod record;
#[cfg(test)]
mod tests;
mod writer;

pub use choice::{Answer, Ballot, Candidate, MOST_CANDIDATES};
pub use client::{Api, Client, Endpoint, Prompt};
pub use gate::Gate;
pub use record::{Check, Record, Summary};
pub use writer::{Brief, Written, draft_until_accepted, write_scorer};
