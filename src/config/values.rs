//! The values of settings that are neither text nor numbers.

use serde::{Deserialize, Deserializer, Serialize};
use tersec_planner::Target;

/// When the recall tool is declared. Without it, nothing is ever hidden from the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Recall {
    /// Where the caller has tools of its own, and so a loop that answers calls.
    #[default]
    Auto,
    /// Always. The caller must answer its calls.
    On,
    /// Never.
    Off,
    /// As `Auto`, and without tools once leaving images or documents out pays for it. An exchange takes `Auto` as this.
    Images,
}

/// Whether tersec adds cache markers to the caller's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Markers {
    /// Where a later request is expected to read them.
    #[default]
    On,
    /// Never, for a host that refuses them.
    Off,
}

/// What may become of the model's reasoning in earlier turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Reasoning {
    /// It is all sent, so a round that holds some is not folded, and nothing that it is bound to changes.
    #[default]
    Keep,
    /// It may be dropped for good when the user starts a new turn, if that pays. An exchange's default under cost.
    MayDrop,
}

impl Reasoning {
    /// What an exchange does with reasoning under `target`, unless it is told.
    pub fn in_exchange(target: Target) -> Self {
        if target == Target::COST { Self::MayDrop } else { Self::Keep }
    }
}

/// The last resort for a conversation that no longer fits, and whose reasoning is bound to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Overflow {
    /// None: a budget is an error, and the model's own limit a warning.
    #[default]
    Refuse,
    /// Drop the reasoning, so that what is ahead of it can be shortened.
    DropReasoning,
    /// Near the model's limit, have Anthropic clear old results. The report names the beta to send.
    ProviderClears,
}

/// The API that a sidecar is served by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SidecarApi {
    /// OpenAI's Chat Completions, or a server that copies it.
    #[default]
    OpenAi,
    /// Anthropic's Messages.
    Anthropic,
}

/// Reads a choice by its name, with `true` for `on` and `false` for `off`.
pub(super) fn on_or_off<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let name = match serde_json::Value::deserialize(from)? {
        serde_json::Value::Bool(is_on) => if is_on { "on" } else { "off" }.into(),
        name => name,
    };
    Option::deserialize(name).map_err(serde::de::Error::custom)
}
