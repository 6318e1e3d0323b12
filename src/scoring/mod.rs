//! Where the scorers and the sidecar meet a request.
//!
//! `scored.rs` and `unscored.rs` offer the same items, for a build with the `scorers` feature and one without.

#[cfg(feature = "scorers")]
mod scored;
#[cfg(feature = "sidecar")]
mod sidecar;
#[cfg(not(feature = "scorers"))]
mod unscored;

#[cfg(feature = "scorers")]
pub(crate) use scored::{Scorers, ScoringState, configured, with_scorer};
#[cfg(feature = "sidecar")]
pub(crate) use sidecar::record_recalls;
#[cfg(not(feature = "sidecar"))]
pub(crate) use unscored::record_recalls;
#[cfg(not(feature = "scorers"))]
pub(crate) use unscored::{Scorers, ScoringState, configured, with_scorer};

/// What to do about a build that has no scorers.
pub const HOW_TO_GET_SCORERS: &str = "build tersec with its `scorers` feature \
    (`cargo install --locked --path cli --features scorers`), or use the Python package, which has them";
