//! Where each request goes. A request chooses among the upstreams, and can name no other.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use http::{StatusCode, Uri};
use reqwest::Url;
use serde::Deserialize;
use tersec::exchange::{Addressee, Vendor};

/// The start of a path that names an upstream.
const MOUNT: &str = "/to/";
const SUBSCRIPTION: &str = "https://chatgpt.com/backend-api/codex";
const IN_DOUBT: &str = "this request's key or path is not known to be the provider's own, so it is not sent there; \
    start the proxy with --upstream URL, or with --route NAME=URL and a base URL that ends in /to/NAME";

const NO_SUCH_MOUNT: Refusal = (StatusCode::NOT_FOUND, "this path names no upstream");

type Refusal = (StatusCode, &'static str);

/// The base URL of a provider or a gateway.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Upstream(Url);

/// The upstreams of a proxy. An API that has none goes to its own provider.
#[derive(Clone, Debug, Default)]
pub struct Upstreams {
    /// For Messages.
    pub anthropic: Option<Upstream>,
    /// For Chat Completions and Responses.
    pub openai: Option<Upstream>,
    /// For Gemini.
    pub gemini: Option<Upstream>,
    /// For Bedrock's paths, which otherwise go where Messages do.
    pub bedrock: Option<Upstream>,
    /// Those that a client chooses by a base URL that ends in `/to/NAME`, for any API.
    pub named: BTreeMap<String, Upstream>,
}

/// How a proxy picks an upstream.
#[derive(Clone, Debug)]
pub(crate) enum Routing {
    ByApi(Box<Upstreams>),
    /// By the number in a path that starts with [`MOUNT`]. `None` is OpenAI, with a key or a subscription.
    ByPath(Vec<Option<Upstream>>),
}

impl Upstream {
    /// The vendor's own API.
    pub(crate) fn of(vendor: Vendor) -> Self {
        Self::known(match vendor {
            Vendor::Anthropic => "https://api.anthropic.com",
            Vendor::OpenAi => "https://api.openai.com/v1",
            Vendor::Google => "https://generativelanguage.googleapis.com",
        })
    }

    pub(crate) fn known(url: &str) -> Self {
        url.parse().expect("the providers' addresses are URLs")
    }

    /// OpenAI has one host for keys and another for subscriptions.
    fn openai(addressee: &Addressee) -> Self {
        if addressee.is_subscription { Self::known(SUBSCRIPTION) } else { Self::of(Vendor::OpenAi) }
    }

    /// `None` if the path would climb out of the base.
    fn join(&self, path: &str, query: Option<&str>) -> Option<Url> {
        let base = self.0.path().trim_end_matches('/');
        let mut url = self.0.clone();
        url.set_path(&[base, path].concat());
        let queries: Vec<_> = self.0.query().into_iter().chain(query).collect();
        if !queries.is_empty() {
            url.set_query(Some(&queries.join("&")));
        }
        let rest = url.path().strip_prefix(base)?;
        let stays_inside = rest.is_empty() || rest.starts_with('/');
        stays_inside.then_some(url)
    }

    /// `path` without its version, if this base has one of its own or stands for one.
    fn relative<'a>(&self, path: &'a str, vendor: Vendor) -> &'a str {
        let base = self.0.path().trim_end_matches('/');
        let ends_in_version = base.rsplit('/').next().is_some_and(is_version);
        // OpenAI's base URLs hold the version, so there it may stand anywhere, as in `/v1beta/openai`.
        let is_openais = vendor == Vendor::OpenAi || base.ends_with("/openai");
        let holds_version = base.split('/').any(is_version) || base.ends_with("/backend-api/codex");
        let is_replaced = ends_in_version || is_openais && holds_version;
        match path.strip_prefix('/').map(split_segment) {
            Some((first, rest)) if is_replaced && is_version(first) => rest,
            _ => path,
        }
    }
}

impl FromStr for Upstream {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> Result<Self> {
        let url: Url = text.parse()?;
        ensure!(
            matches!(url.scheme(), "http" | "https") && url.has_host(),
            "it must start with http:// or https://"
        );
        ensure!(url.username().is_empty() && url.password().is_none(), "it must hold no name or password");
        Ok(Self(url))
    }
}

impl TryFrom<String> for Upstream {
    type Error = anyhow::Error;
    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// Without the query, which may hold a key.
impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0.origin().ascii_serialization(), self.0.path().trim_end_matches('/'))
    }
}

impl Upstreams {
    /// The upstream of a request, and the part of its path that goes there.
    fn choose<'a>(&self, path: &'a str, addressee: &Addressee) -> Result<(Upstream, &'a str), Refusal> {
        if let Some((name, rest)) = split_mount(path) {
            return Ok((self.named.get(name).ok_or(NO_SUCH_MOUNT)?.clone(), rest));
        }
        if let Some(bedrock) = &self.bedrock
            && is_bedrocks(path)
        {
            return Ok((bedrock.clone(), path));
        }
        let upstream = match (self.given(addressee.vendor), addressee.vendor) {
            (Some(given), _) => given.clone(),
            (None, _) if addressee.is_hosted => return Err((StatusCode::MISDIRECTED_REQUEST, IN_DOUBT)),
            (None, Vendor::OpenAi) => Upstream::openai(addressee),
            (None, vendor) => Upstream::of(vendor),
        };
        Ok((upstream, path))
    }

    fn given(&self, vendor: Vendor) -> Option<&Upstream> {
        match vendor {
            Vendor::Anthropic => self.anthropic.as_ref(),
            Vendor::OpenAi => self.openai.as_ref(),
            Vendor::Google => self.gemini.as_ref(),
        }
    }
}

impl fmt::Display for Upstreams {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, vendor) in
            [("Anthropic", Vendor::Anthropic), ("OpenAI", Vendor::OpenAi), ("Gemini", Vendor::Google)]
        {
            writeln!(f, "  {name:<9} -> {}", self.given(vendor).unwrap_or(&Upstream::of(vendor)))?;
        }
        if self.openai.is_none() {
            writeln!(f, "  ChatGPT   -> {SUBSCRIPTION}")?;
        }
        if let Some(bedrock) = &self.bedrock {
            writeln!(f, "  Bedrock   -> {bedrock}")?;
        }
        for (name, upstream) in &self.named {
            writeln!(f, "  {MOUNT}{name} -> {upstream}")?;
        }
        Ok(())
    }
}

impl Routing {
    /// The base URL by which a client reaches the upstream with `number`.
    pub fn mount(proxy: &str, number: usize) -> String {
        format!("{proxy}{MOUNT}{number}")
    }

    pub fn url(&self, uri: &Uri, addressee: &Addressee) -> Result<Url, Refusal> {
        let (upstream, path) = match self {
            Self::ByApi(upstreams) => {
                let (upstream, path) = upstreams.choose(uri.path(), addressee)?;
                let path = upstream.relative(path, addressee.vendor);
                (upstream, path)
            }
            Self::ByPath(upstreams) => {
                let (number, path) = split_mount(uri.path()).ok_or(NO_SUCH_MOUNT)?;
                let upstream = number.parse().ok().and_then(|number: usize| upstreams.get(number));
                (upstream.ok_or(NO_SUCH_MOUNT)?.clone().unwrap_or_else(|| Upstream::openai(addressee)), path)
            }
        };
        upstream
            .join(path, uri.query())
            .ok_or((StatusCode::BAD_REQUEST, "this path leaves the upstream's base URL"))
    }
}

pub(crate) fn is_bedrocks(path: &str) -> bool {
    path.starts_with("/model/")
}

/// The name in a path that starts with [`MOUNT`], and the rest.
fn split_mount(path: &str) -> Option<(&str, &str)> {
    path.strip_prefix(MOUNT).map(split_segment)
}

fn split_segment(path: &str) -> (&str, &str) {
    path.split_at(path.find('/').unwrap_or(path.len()))
}

/// As `v1`, `v4` or `v1beta`.
fn is_version(segment: &str) -> bool {
    matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(routing: &Routing, path: &str, header: (&str, &str), expected: Result<&str, u16>) {
        let (request, ()) =
            http::Request::get(path).header(header.0, header.1).body(()).unwrap().into_parts();
        let url = routing.url(&request.uri, &Addressee::of(&request.uri, &request.headers));
        assert_eq!(url.as_ref().map(Url::as_str).map_err(|(status, _)| status.as_u16()), expected);
    }

    #[test]
    fn by_default_a_key_goes_only_to_its_own_company() {
        let routing = Routing::ByApi(Box::default());
        let bearer = |key| ("authorization", key);
        let check = |path, header, expected| check(&routing, path, header, expected);
        check(
            "/v1/messages?beta=true",
            ("x-api-key", "sk-ant-api"),
            Ok("https://api.anthropic.com/v1/messages?beta=true"),
        );
        check("/v1/models", bearer("Bearer sk-ant-oat"), Ok("https://api.anthropic.com/v1/models"));
        check(
            "/v1/chat/completions",
            bearer("Bearer sk-ant-api"),
            Ok("https://api.anthropic.com/v1/chat/completions"),
        );
        check("/v1/models", bearer("Bearer sk-proj"), Ok("https://api.openai.com/v1/models"));
        check(
            "/v1/responses",
            ("chatgpt-account-id", "1"),
            Ok("https://chatgpt.com/backend-api/codex/responses"),
        );
        check(
            "/v1/models?key=AIza",
            ("accept", "*/*"),
            Ok("https://generativelanguage.googleapis.com/v1/models?key=AIza"),
        );
        check("/model/anthropic.claude/invoke", bearer("Bearer k"), Err(421));
        check("/v1/responses", ("api-key", "k"), Err(421));
        check("/v1/messages", bearer("Bearer ya29.k"), Err(421));
        check("/openai/v1/responses", bearer("Bearer sk-proj"), Err(421));
        check("/v1/responses?api-version=preview", bearer("Bearer sk-proj"), Err(421));
        let hex = "0123456789abcdef0123456789abcdef";
        for foreign in ["eyJ0.eyJh.c2ln", hex, &format!("sk-{hex}"), "sk-or-v1-0", "gsk_0", "xai-0"] {
            let bearer = format!("bearer {foreign}");
            for path in ["/v1/chat/completions", "/v1/messages", "/v1/models"] {
                self::check(&routing, path, ("authorization", &bearer), Err(421));
            }
            self::check(&routing, "/v1/messages", ("x-api-key", foreign), Err(421));
        }
    }

    #[test]
    fn an_upstreams_version_takes_the_place_of_the_clients() {
        for (base, path, expected) in [
            ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
            ("/api/paas/v4", "/chat/completions", "/api/paas/v4/chat/completions"),
            ("/v1beta/openai", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
            ("/api/anthropic", "/v1/messages", "/api/anthropic/v1/messages"),
            ("/v1/team/anthropic", "/v1/messages", "/v1/team/anthropic/v1/messages"),
            ("/v1", "/videos", "/v1/videos"),
        ] {
            let named = [("own".into(), Upstream::known(&format!("http://host.test{base}")))].into();
            let routing = Routing::ByApi(Box::new(Upstreams { named, ..Upstreams::default() }));
            let any = ("accept", "*/*");
            check(&routing, &format!("/to/own{path}"), any, Ok(&format!("http://host.test{expected}")));
            check(&routing, &format!("/to/other{path}"), any, Err(404));
        }
    }

    #[test]
    fn no_path_leaves_its_upstream() {
        let base = Some(Upstream::known("http://gateway.test/team/v1/"));
        let any = ("host", "other.test");
        let routing = Routing::ByApi(Box::new(Upstreams { openai: base.clone(), ..Upstreams::default() }));
        check(&routing, "http://other.test/v1/files", any, Ok("http://gateway.test/team/v1/files"));
        check(&routing, "//other.test/files", any, Ok("http://gateway.test/team/v1//other.test/files"));
        check(&routing, "/v1/%2e%2e/admin", any, Err(400));
        let routing = Routing::ByPath(vec![base]);
        check(&routing, "/to/0/v1/files", any, Ok("http://gateway.test/team/v1/v1/files"));
        check(&routing, "/to/1/files", any, Err(404));
        check(&routing, "/v1/files", any, Err(404));
    }
}
