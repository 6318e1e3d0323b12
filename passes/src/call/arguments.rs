//! A call's arguments, whether they came as JSON, as free text or as literals in a script.

use heck::ToSnakeCase;

use super::Script;
use crate::agents::{Agents, Names};
use crate::value::Value;

pub(super) struct Arguments<'a> {
    pub value: Value<'a>,
    /// Every string at any depth, with its key in snake case.
    strings: Vec<(String, String)>,
    script: Option<&'a Script>,
}

impl<'a> Arguments<'a> {
    pub fn of_text(text: &'a str) -> Self {
        Self::new(Value::json(text).unwrap_or(Value::Text(text.into())), None)
    }

    pub fn of_script(script: &'a Script) -> Self {
        Self::new(script.literals.clone(), Some(script))
    }

    fn new(value: Value<'a>, script: Option<&'a Script>) -> Self {
        let strings = value.strings().map(|(key, text)| (key.to_snake_case(), text.to_owned())).collect();
        Self { value, strings, script }
    }

    /// The code of the script that they were found in.
    pub fn source(&self) -> Option<&str> {
        self.script.map(|script| script.source.as_str())
    }

    pub fn strings(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> + Clone {
        self.strings.iter().map(|(key, text)| (key.as_str(), text.as_str()))
    }

    /// Whether one of `names` is in the key of some string.
    pub fn has_key(&self, names: &Names) -> bool {
        self.strings().any(|(key, _)| names.is_in(key))
    }

    pub fn paths(&self, agents: &Agents) -> impl Iterator<Item = &str> {
        let is_path = |&(key, text): &(&str, &str)| {
            let last_word = key.rsplit('_').next().unwrap_or_default();
            agents.path_keys.has(last_word) && !text.is_empty() && !text.contains('\n')
        };
        self.strings().filter(is_path).map(|(_, path)| path)
    }

    /// The command that they give, which is empty if there is none.
    pub fn command(&self, is_shell: bool, agents: &Agents) -> String {
        let parts = self.strings().filter(|(key, _)| is_command_key(key, is_shell, agents));
        let parts: Vec<_> = parts.map(|(_, text)| text).collect();
        // In a script each is a command of its own. Elsewhere they are the words of one.
        parts.join(if self.script.is_some() { "; " } else { " " })
    }

    pub fn patched_files(&self, agents: &Agents) -> Vec<String> {
        let texts: Vec<&str> = match self.source() {
            Some(source) => vec![source],
            None => self.strings().map(|(_, text)| text).collect(),
        };
        let files = texts.into_iter().flat_map(|text| agents.patched_files.groups(text));
        files.map(|(_, path)| path.to_owned()).collect()
    }
}

/// A shell that takes free text has its command under no key, or under the one that recordings give it.
pub(super) fn is_command_key(key: &str, is_shell: bool, agents: &Agents) -> bool {
    agents.command_keys.has(key) || is_shell && ["", "input"].contains(&key)
}
