//! Which failures are worth another attempt, and after how long. The rules are those of the providers' own SDKs.

use std::time::Duration;

use http::Response;

use crate::sidecar::Api;

pub(crate) const RETRIES: u32 = 2;
/// A server that asks for a longer wait is not waited for.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// OpenAI's codes for a 429 that waiting does not clear.
const OUT_OF_CREDIT: [&str; 4] =
    ["insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "usage_limit_exceeded"];

/// The wait after a failed `attempt`, counted from 0, where the server names none.
pub(crate) fn backoff(attempt: u32) -> Duration {
    FIRST_BACKOFF * 2_u32.pow(attempt)
}

/// How long to wait after a refusal, or `None` if trying again would not help.
pub(crate) fn wait_after(response: &Response<String>, api: Api, attempt: u32) -> Option<Duration> {
    let requested = requested_wait(response);
    let should_retry = match (header(response, "x-should-retry"), response.status().as_u16()) {
        (Some(verdict), _) => verdict == "true",
        // Anthropic's spend cap is a 429 without a time.
        (None, 429) if api == Api::Anthropic => requested.is_some(),
        (None, 429) => !OUT_OF_CREDIT.iter().any(|code| response.body().contains(code)),
        (None, status) => matches!(status, 408 | 409 | 500..),
    };
    if !should_retry {
        return None;
    }
    Some(requested.unwrap_or(backoff(attempt)))
}

fn requested_wait(response: &Response<String>) -> Option<Duration> {
    let duration = |name, units_per_second: f64| {
        let units: f64 = header(response, name)?.parse().ok()?;
        Duration::try_from_secs_f64(units / units_per_second).ok()
    };
    duration("retry-after-ms", 1000.0).or_else(|| duration("retry-after", 1.0))
}

fn header<'a>(response: &'a Response<String>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
