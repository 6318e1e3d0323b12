//! The exchange, between a caller that knows nothing of tersec and a provider that checks what it is sent.

mod agent;
mod bills;
mod conversations;
mod deferred_tools;
mod faulty_store;
mod hosts;
#[cfg(feature = "reqwest")]
mod middleware;
mod outcomes;
mod provider;
mod recalls;
#[cfg(feature = "sqlite")]
mod released;
mod renewals;
mod retrieval;
mod sessions;
mod simulation;
mod stores;
mod streams;
mod unfinished;
