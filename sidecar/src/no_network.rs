//! In a build without the `network` feature, no endpoint can be reached.

use std::time::Duration;

use http::{Request, Response};

#[derive(Clone)]
pub(crate) struct Network;

impl Network {
    pub fn new(_timeout: Duration) -> Self {
        Self
    }

    pub fn send(&self, _request: Request<&str>) -> Result<Response<String>, String> {
        Err("this build has no HTTP client for a sidecar".into())
    }
}
