//! Who may use the proxy, and who may see its dashboard.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, Request};
use subtle::ConstantTimeEq;

/// The two ways in which a client gives the token, since `Authorization` is the provider's.
const HEADER: &str = "x-tersec-token";
const PREFIX: &str = "/token/";
const SHORTEST_TOKEN: usize = 16;

/// Who is let in. With no token at all, that is anyone on this machine.
#[derive(Clone, Default)]
pub struct Guard {
    /// What clients must give to send requests.
    pub token: Option<String>,
    /// What opens the dashboard, which shows all clients' conversations.
    pub admin_token: Option<String>,
    /// Names that the dashboard may be reached by, besides `localhost` and addresses.
    pub hosts: Vec<String>,
}

impl Guard {
    /// Whether it is fit to guard a proxy at `address`.
    pub(crate) fn check(&self, address: IpAddr) -> Result<()> {
        ensure!(
            address.is_loopback() || self.token.is_some(),
            "other machines can reach {address}, so the proxy needs a token: set TERSEC_TOKEN"
        );
        for token in self.token.iter().chain(&self.admin_token) {
            let is_plain = token.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it));
            ensure!(
                is_plain && token.len() >= SHORTEST_TOKEN,
                "a token has {SHORTEST_TOKEN} or more letters, digits, dots, `-` and `_`"
            );
        }
        ensure!(
            self.token.is_none() || self.token != self.admin_token,
            "every client has TERSEC_TOKEN, so TERSEC_ADMIN_TOKEN must be another"
        );
        Ok(())
    }

    pub(crate) fn has_tokens(&self) -> bool {
        self.token.is_some() || self.admin_token.is_some()
    }

    /// Whether a request may be forwarded. The token is taken out of it.
    pub(crate) fn admits<B>(&self, request: &mut Request<B>) -> bool {
        let in_header = request.headers_mut().remove(HEADER);
        let mut is_admitted =
            self.token.is_none() || in_header.is_some_and(|it| is(&self.token, it.as_bytes()));
        let target = request.uri().path_and_query().and_then(|target| target.as_str().strip_prefix(PREFIX));
        if let Some((token, rest)) = target.and_then(|target| target.split_at_checked(target.find('/')?)) {
            is_admitted |= is(&self.token, token.as_bytes());
            let Ok(uri) = rest.parse() else { return false };
            *request.uri_mut() = uri;
        }
        is_admitted
    }

    pub(crate) fn opens_dashboard(&self, headers: &HeaderMap) -> bool {
        !self.has_tokens() || presents(headers, &self.admin_token)
    }

    /// Metrics are sums over all clients, with nothing of any conversation, so either token will do.
    pub(crate) fn opens_metrics(&self, headers: &HeaderMap) -> bool {
        self.opens_dashboard(headers) || presents(headers, &self.token)
    }

    /// Whether another site's page may have made the request, directly or by pointing its name at this address.
    pub(crate) fn is_foreign(&self, headers: &HeaderMap) -> bool {
        let Some(host) = text(headers, HOST.as_str()).and_then(|host| host.parse::<Authority>().ok()) else {
            return true;
        };
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        let is_own = match host.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || self.token.is_some(),
            Err(_) => names.any(|name| name.eq_ignore_ascii_case(host.host())),
        };
        let Some(origin) = headers.get(ORIGIN) else { return !is_own };
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        !is_own || origin.is_none_or(|(_, authority)| authority != host)
    }
}

/// Whether a request for one of the proxy's own pages has `token`, as a header, a bearer or a password.
fn presents(headers: &HeaderMap, token: &Option<String>) -> bool {
    let scheme = |name| text(headers, AUTHORIZATION.as_str())?.strip_prefix(name);
    let login = scheme("Basic ").and_then(|login| String::from_utf8(STANDARD.decode(login).ok()?).ok());
    let password = login.as_deref().and_then(|login| Some(login.split_once(':')?.1));
    [text(headers, HEADER), scheme("Bearer "), password]
        .into_iter()
        .flatten()
        .any(|it| is(token, it.as_bytes()))
}

fn is(token: &Option<String>, given: &[u8]) -> bool {
    token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(given).into())
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
