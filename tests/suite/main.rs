//! The public face, from outside. One binary, because each takes long to link.

mod agents;
mod bad_input;
mod bill;
mod branches;
mod budgets;
mod common;
mod contexts;
mod documents;
mod exact_recall;
mod feedback;
mod folds;
mod formats;
mod images;
mod markers;
mod own_passes;
mod pauses;
mod pitfalls;
mod planning;
mod properties;
mod providers;
mod reasoning;
mod recalls;
mod scenarios;
#[cfg(feature = "scorers")]
mod scorers;
mod settings;
mod soak;
