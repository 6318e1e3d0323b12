//! Why a request is sent, and what is tried next when the provider objects to it.
//!
//! A new kind of retry is a variant of [`Attempt`], the rule for it in [`Retries::after_refusal`], and what it changes
//! in `Turn::prepare`.

use http::StatusCode;
use tersec_backends::{Extra, Response};
use tersec_planner::Past;

/// One request to the provider.
#[derive(Clone)]
pub(super) enum Attempt {
    First,
    /// The same again, for the caller's own model in place of the one that the sidecar chose.
    CallersModel,
    /// The same again, with the requests that the state does not know taken the other way.
    OtherPast(Past),
    /// The same again, without something that tersec added to it.
    Without(Extra),
    /// The same again, without the reasoning that `error` named under `past`.
    WithoutReasoning {
        past: Option<Past>,
        error: String,
    },
    /// A further round, with the answers to recalls.
    AfterRecall,
}

/// What has not been tried yet. Each retry is made at most once, so an exchange ends.
#[derive(Default)]
pub(super) struct Retries {
    /// The other way to take the past, if the first is a guess.
    pub other_past: Option<Past>,
    /// The guess under which the provider took the most reasoning.
    mildest: Option<Objection>,
    has_dropped_reasoning: bool,
}

/// A request that the provider has refused.
pub(super) struct Refusal<'a> {
    pub attempt: &'a Attempt,
    pub status: StatusCode,
    pub error: &'a str,
    pub past: Option<Past>,
    /// What tersec added to it that may be the cause.
    pub suspect: Option<Extra>,
    /// It is the first for a model that the sidecar chose.
    pub tries_chosen_model: bool,
}

struct Objection {
    /// The first message whose reasoning was refused.
    from: usize,
    past: Option<Past>,
    error: String,
}

impl Retries {
    /// `None` if the caller is to get the error.
    pub fn after_refusal(&mut self, refusal: Refusal) -> Option<Attempt> {
        let without_suspect = match refusal.status {
            // Servers built on Pydantic answer 422 where others answer 400.
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => {
                refusal.suspect.map(Attempt::Without)
            }
            _ => None,
        };
        // The caller may have seen some of the reply, so it cannot be begun anew.
        if matches!(refusal.attempt, Attempt::AfterRecall | Attempt::Without(Extra::Member(_))) {
            return without_suspect;
        }
        // The key may not reach that model, or the model may not take one of the request's settings.
        if refusal.tries_chosen_model && matches!(refusal.status.as_u16(), 400 | 403 | 404 | 422) {
            return Some(Attempt::CallersModel);
        }
        if let Some(response) = Response::parse(refusal.error).ok().filter(|response| response.unbound) {
            let from = response.unbound_from.unwrap_or_default();
            if self.mildest.as_ref().is_none_or(|mildest| from > mildest.from) {
                self.mildest = Some(Objection { from, past: refusal.past, error: refusal.error.into() });
            }
            return self.try_other_past().or_else(|| self.drop_reasoning());
        }
        if without_suspect.is_some() {
            return without_suspect;
        }
        // A history that only ever went out shortened may be too long as it stands.
        let is_bad_request =
            matches!(refusal.status, StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE);
        if is_bad_request && refusal.past == Some(Past::Adopt) {
            return self.try_other_past().or_else(|| self.drop_reasoning());
        }
        None
    }

    pub fn try_other_past(&mut self) -> Option<Attempt> {
        self.other_past.take().map(Attempt::OtherPast)
    }

    fn drop_reasoning(&mut self) -> Option<Attempt> {
        if self.has_dropped_reasoning {
            return None;
        }
        let Objection { past, error, .. } = self.mildest.take()?;
        self.has_dropped_reasoning = true;
        Some(Attempt::WithoutReasoning { past, error })
    }
}
