//! What a caller asks of tersec itself, in headers that no provider is sent.

use http::HeaderMap;

/// With the value `auto`, it asks for the sidecar to choose a new conversation's model.
pub(super) const MODEL: &str = "x-tersec-model";
/// It names the bundle of one request.
pub(super) const BUNDLE: &str = "x-tersec-bundle";
/// In a response, it names the conversation that the records of choices are kept under.
pub(super) const CONVERSATION: &str = "x-tersec-conversation";

#[derive(Default)]
pub(super) struct Wishes {
    pub model: Option<String>,
    pub bundle: Option<String>,
}

impl Wishes {
    pub fn take(headers: &mut HeaderMap) -> Self {
        let mut take =
            |name| headers.remove(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into());
        Self { model: take(MODEL), bundle: take(BUNDLE) }
    }
}
