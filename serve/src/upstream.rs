//! Where each request goes. A request chooses among the upstreams, and can name no other.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use http::{StatusCode, Uri};
use reqwest::Url;
use tersec::exchange::{Addressee, Vendor};

/// The start of a path that names one of `run`'s upstreams.
const MOUNT: &str = "/to/";
const SUBSCRIPTION: &str = "https://chatgpt.com/backend-api/codex";

/// The base URL of a provider or a gateway.
#[derive(Clone, Debug, PartialEq)]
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

    /// `path` without the version that this base already has or stands for.
    fn relative<'a>(&self, path: &'a str) -> &'a str {
        let base = self.0.path().trim_end_matches('/');
        let own = if base.ends_with("/backend-api/codex") {
            "v1"
        } else {
            base.rsplit('/').next().unwrap_or_default()
        };
        if !own.starts_with("v1") {
            return path;
        }
        let rest = path.strip_prefix('/').and_then(|path| path.strip_prefix(own));
        rest.filter(|rest| rest.starts_with('/')).unwrap_or(path)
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

/// Without the query, which may hold a key.
impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0.origin().ascii_serialization(), self.0.path().trim_end_matches('/'))
    }
}

impl Upstreams {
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
        Ok(())
    }
}

impl Routing {
    /// The base URL by which a client reaches the upstream with `number`.
    pub fn mount(proxy: &str, number: usize) -> String {
        format!("{proxy}{MOUNT}{number}")
    }

    pub fn url(&self, uri: &Uri, addressee: &Addressee) -> Result<Url, (StatusCode, &'static str)> {
        let (upstream, path) = match self {
            Self::ByApi(upstreams) => {
                let upstream = match (upstreams.given(addressee.vendor), addressee.vendor) {
                    (Some(given), _) => given.clone(),
                    (None, _) if addressee.is_hosted => {
                        let why =
                            "this request is for a cloud's copy of the API; name that host with --upstream";
                        return Err((StatusCode::MISDIRECTED_REQUEST, why));
                    }
                    (None, Vendor::OpenAi) => Upstream::openai(addressee),
                    (None, vendor) => Upstream::of(vendor),
                };
                let path = upstream.relative(uri.path());
                (upstream, path)
            }
            Self::ByPath(upstreams) => {
                let rest = uri.path().strip_prefix(MOUNT).unwrap_or_default();
                let (number, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                let upstream = number.parse().ok().and_then(|number: usize| upstreams.get(number));
                let upstream = upstream.ok_or((StatusCode::NOT_FOUND, "this path names no upstream"))?;
                (upstream.clone().unwrap_or_else(|| Upstream::openai(addressee)), path)
            }
        };
        upstream
            .join(path, uri.query())
            .ok_or((StatusCode::BAD_REQUEST, "this path leaves the upstream's base URL"))
    }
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
            ("x-api-key", "k"),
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
            "/v1/models?key=k",
            ("accept", "*/*"),
            Ok("https://generativelanguage.googleapis.com/v1/models?key=k"),
        );
        check("/model/anthropic.claude/invoke", bearer("Bearer k"), Err(421));
        check("/v1/responses", ("api-key", "k"), Err(421));
        check("/v1/messages", bearer("Bearer ya29.k"), Err(421));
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
