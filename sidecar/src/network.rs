//! The HTTP client under the sidecar's. `no_network.rs` stands in for it in a build without the `network` feature.

use std::time::Duration;

use http::{Request, Response};
use ureq::tls::{RootCerts, TlsConfig};

#[derive(Clone)]
pub(crate) struct Network(ureq::Agent);

impl Network {
    pub fn new(timeout: Duration) -> Self {
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            // A redirect would carry the key to a host that the user did not name.
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(timeout));
        Self(config.build().new_agent())
    }

    pub fn send(&self, request: Request<&str>) -> Result<Response<String>, String> {
        let (head, mut body) = self.0.run(request).map_err(|cause| cause.to_string())?.into_parts();
        Ok(Response::from_parts(head, body.read_to_string().map_err(|cause| cause.to_string())?))
    }
}
