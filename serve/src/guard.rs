//! Who may use the proxy and see its dashboard.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, Request};
use subtle::ConstantTimeEq;

/// The two ways in which a client gives the token, since `Authorization` is the provider's.
const HEADER: &str = "x-tersec-token";
const PREFIX: &str = "/token/";

#[derive(Clone, Default)]
pub(crate) struct Guard {
    pub token: Option<String>,
    /// Names that the dashboard may be reached by, besides `localhost` and addresses.
    pub hosts: Vec<String>,
}

impl Guard {
    /// Whether a request may be forwarded. The token is taken out of it.
    pub fn admits<B>(&self, request: &mut Request<B>) -> bool {
        let in_header =
            request.headers_mut().remove(HEADER).is_some_and(|token| self.is_token(token.as_bytes()));
        let target = request.uri().path_and_query().and_then(|target| target.as_str().strip_prefix(PREFIX));
        let Some((token, rest)) = target.and_then(|target| target.split_at_checked(target.find('/')?)) else {
            return in_header || self.token.is_none();
        };
        let is_admitted = in_header || self.token.is_none() || self.is_token(token.as_bytes());
        rest.parse().map(|uri| *request.uri_mut() = uri).is_ok() && is_admitted
    }

    /// Whether a request for one of the proxy's own pages has the token, as a header, a bearer or a password.
    pub fn has_token(&self, headers: &HeaderMap) -> bool {
        let scheme = |name| text(headers, AUTHORIZATION.as_str())?.strip_prefix(name);
        let login = scheme("Basic ").and_then(|login| String::from_utf8(STANDARD.decode(login).ok()?).ok());
        let password = login.as_deref().and_then(|login| Some(login.split_once(':')?.1));
        let mut given = [text(headers, HEADER), scheme("Bearer "), password].into_iter().flatten();
        self.token.is_none() || given.any(|token| self.is_token(token.as_bytes()))
    }

    /// Whether another site's page may have made the request, directly or by pointing its name at this address.
    pub fn is_foreign(&self, headers: &HeaderMap) -> bool {
        let Some(host) = text(headers, HOST.as_str()).and_then(|host| host.parse::<Authority>().ok()) else {
            return true;
        };
        let is_own = match host.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || self.token.is_some(),
            Err(_) => self
                .hosts
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|it| it.eq_ignore_ascii_case(host.host())),
        };
        let origin =
            headers.get(ORIGIN).map(|origin| origin.to_str().ok().and_then(|it| it.split_once("://")));
        !is_own || origin.is_some_and(|origin| origin.is_none_or(|(_, authority)| authority != host))
    }

    fn is_token(&self, given: &[u8]) -> bool {
        self.token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(given).into())
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
