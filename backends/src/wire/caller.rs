//! Who sent a request, as far as its head tells.

use http::{HeaderMap, HeaderName, Uri};
use sha2::{Digest as _, Sha256};
use tersec_ir::Digest;

/// How the names end of the headers that hold a credential, a provider's or a gateway's.
const CREDENTIALS: [&str; 4] = ["authorization", "api-key", "apikey", "subscription-key"];
/// The headers in which coding agents name their threads.
pub(super) const SESSIONS: [&str; 4] =
    ["x-claude-code-session-id", "x-claude-code-agent-id", "thread-id", "x-opencode-session-id"];

/// A hash of all the credentials that a request carries.
#[derive(Clone, Copy)]
pub(super) struct Credential(pub [u8; 32]);

impl Credential {
    pub fn of(uri: &Uri, headers: &HeaderMap) -> Self {
        let is_credential = |name: &HeaderName| CREDENTIALS.iter().any(|end| name.as_str().ends_with(end));
        let in_headers = headers.iter().filter(|(name, _)| is_credential(name));
        let mut secrets: Vec<_> = in_headers.map(|(_, value)| value.as_bytes()).collect();
        secrets.extend(key_in_query(uri).map(str::as_bytes));
        secrets.sort_unstable();
        Self(Sha256::digest(secrets.join(&b'\n')).into())
    }
}

/// Equal for requests that carry the same credentials, and reveals nothing of them.
pub fn credential_digest(uri: &Uri, headers: &HeaderMap) -> Digest {
    Digest::of(Credential::of(uri, headers).0)
}

/// The session and the agent within it, if the request names them.
pub(super) fn session(headers: &HeaderMap) -> Option<Digest> {
    let names = SESSIONS.iter().filter_map(|name| headers.get(*name));
    names.map(Digest::of).reduce(Digest::then)
}

/// The `key=…` of Gemini's URLs.
pub(super) fn key_in_query(uri: &Uri) -> Option<&str> {
    uri.query()?.split('&').find(|pair| pair.starts_with("key="))
}
