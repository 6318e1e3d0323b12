//! The public face, from outside. One binary, because each takes long to link.

mod bad_input;
mod bill;
mod common;
mod feedback;
mod formats;
mod pitfalls;
mod planning;
mod properties;
mod scenarios;
#[cfg(feature = "scorers")]
mod scorers;
mod settings;
mod soak;
