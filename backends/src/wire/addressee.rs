//! Whom a request that came to a proxy is meant for.

use http::{HeaderMap, Uri};

use super::{Route, caller};
use crate::dialect::Vendor;
use crate::format::Format;

/// Paths that only a cloud's copy of an API has.
const HOSTED: [&str; 5] = ["/model/", "/projects/", "/publishers/", "/openai/", "/v1internal"];
/// Where Google serves OpenAI's API.
const GOOGLES_OPENAI: &str = "/v1beta/openai/";
/// How OpenAI's keys start. Its oldest start with `sk-` alone, and have [`OPENAI_MARK`] inside.
const OPENAI_KEYS: [&str; 5] = ["sk-proj", "sk-svcacct-", "sk-admin-", "sk-None-", "ek_"];
const OPENAI_MARK: &str = "T3BlbkFJ";
/// How the login of a Claude subscription starts.
const CLAUDE_LOGIN: &str = "sk-ant-oat";
/// How a key for its API does.
const CLAUDE_KEY: &str = "sk-ant-api";
/// No provider gives out a key that is shorter.
const SHORTEST_KEY: usize = 20;

/// What a request shows of where it should go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Addressee {
    /// Whose key it carries, or else whose API it uses.
    pub vendor: Vendor,
    /// Its path or its key may be another host's, so it is not the vendor's to see.
    pub is_hosted: bool,
    /// It carries the login of a ChatGPT subscription.
    pub is_subscription: bool,
    /// It carries the login of any subscription, so that its tokens are not paid for one by one.
    pub is_plan: bool,
    /// It carries an API key of its vendor's, and no login.
    pub has_api_key: bool,
    format: Option<Format>,
}

impl Addressee {
    /// Reads a request's head.
    pub fn of(uri: &Uri, headers: &HeaderMap) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let authorization = header("authorization");
        let key = authorization.split_once(' ').map_or(authorization, |(_scheme, key)| key.trim());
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
        let is_subscription = has_any(&["chatgpt-account-id"]);
        let is_login = |key: &str| is_subscription && vendor == Vendor::OpenAi && !key.starts_with("sk-");
        let in_query = caller::key_in_query(uri).unwrap_or_default().trim_start_matches("key=");
        let keys = [key, header("x-api-key"), header("x-goog-api-key"), in_query];
        let has_foreign_key = has_any(&["api-key", "ocp-apim-subscription-key"])
            || keys.iter().any(|key| !key.is_empty() && !is_key_of(vendor, key) && !is_login(key));
        let is_clouds_path =
            HOSTED.iter().any(|part| path.contains(part)) && !path.starts_with(GOOGLES_OPENAI);
        let is_azures_query = uri.query().is_some_and(|query| query.contains("api-version="));
        let is_hosted = has_foreign_key || is_clouds_path || is_azures_query;
        let is_plan = is_login(key) || key.starts_with(CLAUDE_LOGIN);
        let is_api_key =
            |key: &&str| !key.is_empty() && (vendor != Vendor::Anthropic || key.starts_with(CLAUDE_KEY));
        Self {
            vendor,
            is_hosted,
            has_api_key: !is_hosted && !is_plan && !is_subscription && keys.iter().any(is_api_key),
            is_subscription,
            is_plan,
            format,
        }
    }

    /// The body of an error, in the form that its sender expects.
    pub fn error(&self, status: u16, message: &str) -> String {
        let own = || Format::ALL.into_iter().find(|format| format.facts().vendor == self.vendor);
        let format = self.format.or_else(own).unwrap_or(Format::COMMON);
        format.dialect().error(status, &format!("tersec: {message}")).to_string()
    }
}

/// Whether `key` has the form that `vendor` gives out. Many other hosts' keys start with `sk-` too.
fn is_key_of(vendor: Vendor, key: &str) -> bool {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| key.starts_with(prefix));
    match vendor {
        Vendor::Anthropic => starts(&["sk-ant-"]),
        Vendor::Google => starts(&["AIza", "AQ.", "ya29."]),
        Vendor::OpenAi => {
            let is_placeholder = starts(&["sk-"]) && !starts(&["sk-or-"]) && key.len() < SHORTEST_KEY;
            starts(&OPENAI_KEYS) || key.contains(OPENAI_MARK) || is_placeholder
        }
    }
}
