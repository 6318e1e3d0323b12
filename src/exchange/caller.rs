//! Who sent a request, so that people can tell outcomes apart.

use std::sync::LazyLock;

use http::HeaderMap;
use http::header::USER_AGENT;
use http::request::Parts;
use regex::Regex;
use serde::{Deserialize, Serialize};
use tersec_backends::{Addressee, Lowered, credential_digest};
use tersec_ir::{Kind, Role, excerpt};

/// The most characters that are kept of a name.
const LONGEST_NAME: usize = 64;

static AGENTS: LazyLock<Vec<(Agent, Regex)>> = LazyLock::new(|| {
    let file: File = toml::from_str(include_str!("callers.toml")).expect("the built-in file is valid");
    let with_pattern = |agent: Agent| {
        let folder = Regex::new(&agent.folder).expect("the built-in patterns are valid");
        (agent, folder)
    };
    file.agent.into_iter().map(with_pattern).collect()
});

/// Who sent a request. What is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Caller {
    /// The coding agent, or else the program that the `User-Agent` header names.
    pub agent: String,
    /// What [`Self::PROJECT_HEADER`] says, or else the name of a coding agent's working folder.
    pub project: String,
    /// What [`Self::PERSON_HEADER`] says, or else six digits of a hash of the credential.
    pub person: String,
    /// It logs in with a subscription. Nobody pays its dollars, which only measure its usage.
    pub is_subscription: bool,
}

/// What else a request's head says of its sender.
#[derive(Clone, Default)]
pub(super) struct Sender {
    /// The name that it gives to its session.
    pub session: Option<String>,
    /// It works for another agent, so no person will reply to its answer.
    pub is_subagent: bool,
    /// What finds its working folder, if it is a coding agent.
    folder: Option<&'static Regex>,
}

#[derive(Deserialize)]
struct File {
    agent: Vec<Agent>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Agent {
    name: String,
    user_agent: String,
    header: Option<String>,
    sessions: Vec<String>,
    subagent: Option<String>,
    folder: String,
}

impl Caller {
    /// The header that names the person. Like the other two, it is not sent on.
    pub const PERSON_HEADER: &str = "x-tersec-person";
    /// The header that names the project.
    pub const PROJECT_HEADER: &str = "x-tersec-project";
    /// The header that names the session.
    pub const SESSION_HEADER: &str = "x-tersec-session";
    /// All three.
    pub const HEADERS: [&str; 3] = [Self::PERSON_HEADER, Self::PROJECT_HEADER, Self::SESSION_HEADER];

    pub(super) fn of(head: &Parts) -> (Self, Sender) {
        let headers = &head.headers;
        let user_agent = header(headers, USER_AGENT.as_str()).unwrap_or_default();
        let known = AGENTS.iter().find(|(agent, _)| {
            user_agent.starts_with(&agent.user_agent)
                || agent.header.as_ref().is_some_and(|name| headers.contains_key(name))
        });
        let is_subscription = Addressee::of(&head.uri, headers).is_plan;
        let unnamed = || {
            let kind = if is_subscription { "login" } else { "key" };
            format!("{kind} {:06x}", credential_digest(&head.uri, headers).0 >> 40)
        };
        let caller = Self {
            agent: known.map_or_else(|| program(&user_agent), |(agent, _)| agent.name.clone()),
            project: header(headers, Self::PROJECT_HEADER).map(|it| name(&it)).unwrap_or_default(),
            person: header(headers, Self::PERSON_HEADER).map_or_else(unnamed, |it| name(&it)),
            is_subscription,
        };
        let agents_own = known.into_iter().flat_map(|(agent, _)| &agent.sessions).map(String::as_str);
        let session = [Self::SESSION_HEADER].into_iter().chain(agents_own).find_map(|it| header(headers, it));
        let is_subagent =
            AGENTS.iter().flat_map(|(agent, _)| &agent.subagent).any(|name| headers.contains_key(name));
        (caller, Sender { session, is_subagent, folder: known.map(|(_, folder)| folder) })
    }
}

impl Sender {
    /// Whether it is a coding agent, whose user has no say in what its requests hold.
    pub fn is_agent(&self) -> bool {
        self.folder.is_some()
    }

    /// Whether `request` is a coding agent's own, as for a title. For the user's work it always has tools.
    pub fn makes_side_call(&self, request: &Lowered) -> bool {
        self.is_agent() && !request.frame.has_loop
    }

    /// The name of the folder that a coding agent works in.
    pub fn project(&self, request: &Lowered) -> Option<String> {
        let pattern = self.folder?;
        let opening = request.fragments.iter().take_while(|fragment| fragment.role != Role::Assistant);
        let mut texts = opening.filter(|fragment| fragment.kind != Kind::Tool);
        let path = texts.find_map(|fragment| pattern.captures(&fragment.text)?.get(1))?.as_str();
        path.trim().rsplit(['/', '\\']).find(|part| !part.is_empty()).map(name)
    }
}

fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    let value = headers.get(name).filter(|value| !value.is_empty())?;
    Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
}

/// The first product in a `User-Agent`, without its version.
fn program(user_agent: &str) -> String {
    let product = user_agent.split(' ').next().unwrap_or_default();
    match product.split_once('/') {
        Some((program, version)) if version.starts_with(char::is_numeric) => name(program),
        _ => name(product),
    }
}

fn name(text: &str) -> String {
    excerpt(text, LONGEST_NAME)
}
