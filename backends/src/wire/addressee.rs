//! Whom a request that came to a proxy is meant for.

use http::{HeaderMap, Uri};

use super::{Route, caller};
use crate::dialect::Vendor;
use crate::format::Format;

/// Paths that only a cloud's copy of an API has.
const HOSTED: [&str; 5] = ["/model/", "/projects/", "/publishers/", "/openai/deployments/", "/v1internal"];

/// What a request shows of where it should go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Addressee {
    /// Whose key it carries, or else whose API it uses.
    pub vendor: Vendor,
    /// It is for a cloud that hosts that API, and its key is not the vendor's to see.
    pub is_hosted: bool,
    /// It carries the login of a ChatGPT subscription.
    pub is_subscription: bool,
    format: Option<Format>,
}

impl Addressee {
    /// Reads a request's head.
    pub fn of(uri: &Uri, headers: &HeaderMap) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let key = header("authorization").trim_start_matches("Bearer ");
        let path = uri.path();
        let has_any = |names: &[&str]| names.iter().any(|name| headers.contains_key(*name));
        let format = Route::find(uri).map(|route| route.format);
        let vendor = match format {
            _ if key.starts_with("sk-ant-") => Vendor::Anthropic,
            _ if key.starts_with("AIza") || has_any(&["x-goog-api-key"]) => Vendor::Google,
            Some(format) => format.facts().vendor,
            None if has_any(&["anthropic-version", "x-api-key"]) || path.starts_with("/api/") => {
                Vendor::Anthropic
            }
            None if caller::key_in_query(uri).is_some() || path.contains("/v1beta") => Vendor::Google,
            None => Vendor::OpenAi,
        };
        let is_clouds_key = has_any(&["api-key"])
            || ["AWS4-", "ABSK", "bedrock-api-key-"].iter().any(|it| key.starts_with(it));
        let is_googles_token = key.starts_with("ya29.") && vendor != Vendor::Google;
        let is_hosted = is_clouds_key || is_googles_token || HOSTED.iter().any(|part| path.contains(part));
        Self { vendor, is_hosted, is_subscription: has_any(&["chatgpt-account-id"]), format }
    }

    /// The body of an error, in the form that its sender expects.
    pub fn error(&self, status: u16, message: &str) -> String {
        let own = || Format::ALL.into_iter().find(|format| format.facts().vendor == self.vendor);
        let format = self.format.or_else(own).unwrap_or(Format::COMMON);
        format.dialect().error(status, &format!("tersec: {message}")).to_string()
    }
}
