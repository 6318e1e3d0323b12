//! Sending a context through a `reqwest` client that has the exchange under it.

use http::header::CONTENT_TYPE;
use reqwest_middleware::RequestBuilder;
use serde_json::Value;
use tersec_backends::Route;
use tersec_ir::{Error, ErrorKind, Result};

use super::{Context, Piece};

impl Context {
    /// Sends the context, appends the model's reply, and returns the response. After an error it is as it was.
    ///
    /// `request` is a `POST` with your key, from a client that has the [`Middleware`](crate::exchange::Middleware) or
    /// that points at the proxy. Its URL says which API is spoken.
    pub async fn send(&mut self, request: RequestBuilder) -> Result<Value> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Helper, format!("the request failed: {cause}"))
        };
        // Errors are given without their URL, whose query may hold the key.
        let (client, request) = request.header(CONTENT_TYPE, "application/json").build_split();
        let mut request = request.map_err(|cause| failed(&cause.without_url()))?;
        let path = request.url().path();
        let unknown = || {
            Error::new(
                ErrorKind::Unsupported,
                format!("{path} is no path of a known API, such as /v1/messages"),
            )
        };
        let route = path.parse().ok().and_then(|uri| Route::find(&uri)).ok_or_else(unknown)?;
        *request.body_mut() = Some(self.request(route.format)?.into());
        let response = client.execute(request).await.map_err(|cause| failed(&cause.without_url()))?;
        let status = response.status();
        let body = response.text().await.map_err(|cause| failed(&cause.without_url()))?;
        if !status.is_success() {
            return Err(failed(&format_args!("{status}: {body}")));
        }
        let reply = Piece::reply(&body);
        reply.content.as_ref().map_err(Error::clone)?;
        self.push(reply);
        serde_json::from_str(&body).map_err(|cause| failed(&cause))
    }
}
