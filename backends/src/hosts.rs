//! Hosts: what one server of an API takes, needs sent back and offers. `hosts.toml` lists those that are known.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use tersec_ir::{Result, read_tables};

use crate::json::Json;
use crate::lowering::MARKER_KEYS;

/// Without these a message is none, whatever an error says of them.
const ESSENTIAL: [&str; 10] = [
    "role",
    "type",
    "content",
    "parts",
    "tool_calls",
    "name",
    "arguments",
    "input",
    "call_id",
    "encrypted_content",
];

static BUILT_IN: LazyLock<Hosts> = LazyLock::new(|| {
    Hosts(Arc::default()).with(include_str!("hosts.toml")).expect("the built-in file is valid")
});

/// The known hosts, by their names.
#[derive(Clone, Debug)]
pub struct Hosts(Arc<BTreeMap<String, Entry>>);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    /// With none, the entry is for every server.
    servers: Vec<String>,
    refuses: Vec<String>,
    needs: Vec<String>,
    markers: Option<bool>,
    long_lifetime: Option<bool>,
    recall_tool: Option<bool>,
    renewals: Option<bool>,
    deferred_tools: Option<bool>,
}

/// How one server is to be spoken to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostRules {
    refused: Vec<Extra>,
    /// The members that a message with calls must have, if only as an empty string.
    needs: Vec<String>,
}

/// Something that tersec may put in a request, and a server may refuse.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extra {
    /// The long lifetime on a cache marker.
    LongLifetime,
    /// Any cache marker.
    Markers,
    /// The recall tool.
    RecallTool,
    /// A request that only renews the cache.
    Renewals,
    /// The provider's own way to defer tools.
    DeferredTools,
    /// A member of the server's own message, when that is sent back to it.
    Member(String),
}

impl Hosts {
    /// These hosts with those of a TOML file. An entry with a known name takes that one's place.
    pub fn with(&self, toml: &str) -> Result<Self> {
        let mut entries = BTreeMap::clone(&self.0);
        entries.extend(read_tables(toml)?);
        Ok(Self(Arc::new(entries)))
    }

    /// The rules for the server at `address`, from every entry that covers it.
    pub fn rules(&self, address: &http::Uri) -> HostRules {
        let mut rules = HostRules::default();
        for entry in self.0.values().filter(|entry| entry.covers(address)) {
            rules.needs.extend_from_slice(&entry.needs);
            rules.refused.extend(entry.refuses.iter().cloned().map(Extra::Member));
            let offers = [
                (entry.markers, Extra::Markers),
                (entry.long_lifetime, Extra::LongLifetime),
                (entry.recall_tool, Extra::RecallTool),
                (entry.renewals, Extra::Renewals),
                (entry.deferred_tools, Extra::DeferredTools),
            ];
            for (is_offered, extra) in offers {
                if is_offered == Some(false) {
                    rules.refuse(extra);
                }
            }
        }
        rules
    }
}

impl Default for Hosts {
    fn default() -> Self {
        BUILT_IN.clone()
    }
}

impl Entry {
    fn covers(&self, address: &http::Uri) -> bool {
        let name = address.host().unwrap_or_default().to_ascii_lowercase();
        let with_port = address.port().map(|port| format!("{name}:{port}"));
        let is_this = |server: &String| {
            let server = server.to_ascii_lowercase();
            name == server || name.ends_with(&format!(".{server}")) || with_port.as_ref() == Some(&server)
        };
        self.servers.is_empty() || self.servers.iter().any(is_this)
    }
}

impl HostRules {
    /// Whether the server is known to refuse `extra`.
    pub fn refuses(&self, extra: &Extra) -> bool {
        self.refused.contains(extra)
    }

    /// Notes that it does.
    pub fn refuse(&mut self, extra: Extra) {
        self.refused.push(extra);
    }

    /// A message that the server wrote, as it takes it back.
    pub fn sent_back(&self, message: &str) -> String {
        let mut message = Json(message).keeping(|key, _| !self.refuses(&Extra::Member(key.into())));
        if Json(&message).at(&["tool_calls"]).is_some() {
            for key in &self.needs {
                if Json(&message).at(&[key]).is_none() {
                    message = Json(&message).with(key, "\"\"");
                }
            }
        }
        message
    }

    /// The member of one of the server's own `messages` that its `error` names, if the message can do without it.
    pub fn member_named_in<'a>(
        &self,
        error: &str,
        messages: impl Iterator<Item = &'a String>,
    ) -> Option<Extra> {
        // An error may quote the whole message, so a member counts only where it is not followed by its value.
        let is_named = |key: &str| {
            error.match_indices(key).any(|(start, _)| {
                let before = error[..start].chars().next_back();
                let after = &error[start + key.len()..];
                let is_quoted_key =
                    after.trim_start_matches(['\\', '"', '\'']).starts_with(':') && !after.starts_with(':');
                before.is_some_and(|before| "'\"`.".contains(before))
                    && !after.starts_with(|next: char| next.is_alphanumeric() || next == '_')
                    && !is_quoted_key
            })
        };
        let members =
            messages.filter_map(|message| Json(message).object()).flat_map(|message| message.members);
        let keys =
            members.filter_map(|(key, _)| key.word()).filter(|key| !ESSENTIAL.contains(key) && is_named(key));
        keys.map(|key| Extra::Member(key.into())).find(|extra| !self.refuses(extra))
    }
}

impl std::fmt::Display for Extra {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::LongLifetime => f.write_str("the long cache lifetime"),
            Self::Markers => f.write_str("tersec's cache markers"),
            Self::RecallTool => f.write_str("the recall tool"),
            Self::Renewals => f.write_str("requests that only renew its cache"),
            Self::DeferredTools => f.write_str("`defer_loading`"),
            Self::Member(key) => write!(f, "`{key}` in its own messages"),
        }
    }
}

/// Whether an error names the member that defers a tool, or the block that loads one.
pub fn names_deferral(error: &str) -> bool {
    ["defer_loading", "tool_reference"].iter().any(|key| error.contains(key))
}

/// Whether an error names one of the members by which a request marks its cache.
pub fn names_marker(error: &str) -> bool {
    MARKER_KEYS.iter().chain(&["prompt_cache_options"]).any(|key| error.contains(key))
}
