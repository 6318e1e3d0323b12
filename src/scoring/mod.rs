//! Where the scorers and the sidecar meet a request.
//!
//! `scored.rs` and `unscored.rs` offer the same items, for a build with the `scorers` feature and one without.

#[cfg(feature = "scorers")]
mod scored;
#[cfg(not(feature = "scorers"))]
mod unscored;

#[cfg(feature = "scorers")]
pub(crate) use scored::{Scorers, ScoringState, configured, with_scorer};
#[cfg(not(feature = "scorers"))]
pub(crate) use unscored::{Scorers, ScoringState, configured, with_scorer};

use tersec_sidecar::Sidecar;

use crate::config::{ScorersConfig, SidecarApi};

/// What to do about a build that has no scorers.
pub const HOW_TO_GET_SCORERS: &str = "build tersec with its `scorers` feature \
    (`cargo install --locked --path cli --features scorers`), or use the Python package, which has them";

fn sidecar(config: &ScorersConfig) -> Option<Sidecar> {
    let url = config.sidecar.as_ref()?;
    let model = config.sidecar_model.as_deref().unwrap_or_default();
    Some(match config.sidecar_api.unwrap_or_default() {
        SidecarApi::OpenAi => Sidecar::openai(url, model),
        SidecarApi::Anthropic => Sidecar::anthropic(url, model),
    })
}
