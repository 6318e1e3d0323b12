//! What the caller wants kept or shortened, as plain data.

use serde::Serialize;
use wildmatch::WildMatch;

use crate::agents::Agents;
use crate::custom::CustomPass;

/// Rules in order of precedence, and passes that are switched off.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The rules. Any `Keep` that matches wins over any `Shorten`.
    pub rules: Vec<Rule>,
    /// The names of passes that offer nothing.
    pub disabled: Vec<String>,
    /// The program's own passes, which run after the others.
    pub custom: Vec<CustomPass>,
    /// The longer side, in pixels, that new images may be shrunk to.
    pub downscale: Option<u32>,
    /// What is known of agents' tools and wrappers.
    pub agents: Agents,
}

/// Applies to the fragments that match all of its patterns, in which `*` and `?` are wildcards.
#[derive(Clone, Debug, Serialize)]
pub struct Rule {
    /// What is done.
    pub action: Action,
    /// A tool's name.
    pub tool: Option<String>,
    /// A path among a call's arguments.
    pub path: Option<String>,
    /// An image's description, in any case.
    pub image: Option<String>,
    /// What reports call the rule.
    pub label: String,
}

/// What a rule does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Action {
    /// Always send verbatim.
    Keep,
    /// Take it that the model is done with it after this many replies.
    Shorten {
        /// The number of replies.
        after: u32,
    },
}

impl Policy {
    pub(crate) fn enables(&self, pass: &str) -> bool {
        !self.disabled.iter().any(|name| name == pass)
    }

    /// The index of the rule that decides a fragment. `tools` are all the names that its call goes by.
    pub(crate) fn rule_for(&self, tools: &[String], paths: &[String], image: Option<&str>) -> Option<usize> {
        let matching = self.rules.iter().enumerate().filter(|(_, rule)| rule.matches(tools, paths, image));
        matching.min_by_key(|(_, rule)| rule.action != Action::Keep).map(|(index, _)| index)
    }
}

impl Rule {
    /// Whether it applies to a fragment whose call goes by `tools` and names `paths`, or to an `image`.
    pub fn matches(&self, tools: &[String], paths: &[String], image: Option<&str>) -> bool {
        let names_tool = |pattern: &String| tools.iter().any(|tool| WildMatch::new(pattern).matches(tool));
        let names_path = |pattern: &String| {
            // A relative pattern also matches the end of an absolute path.
            let patterns = [WildMatch::new(pattern), WildMatch::new(&format!("*/{pattern}"))];
            let mut paths = paths.iter().map(|path| path.replace('\\', "/"));
            paths.any(|path| patterns.iter().any(|pattern| pattern.matches(&path)))
        };
        let describes_image = |pattern: &String| {
            image.is_some_and(|description| WildMatch::new_case_insensitive(pattern).matches(description))
        };
        self.tool.as_ref().is_none_or(names_tool)
            && self.path.as_ref().is_none_or(names_path)
            && self.image.as_ref().is_none_or(describes_image)
    }
}
