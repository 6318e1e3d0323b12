//! Small changes to JSON text that leave the rest of it as it was spelled.

use std::borrow::Borrow;

use serde_json::Value;

use crate::json::Json;

/// A JSON list of values that are JSON already.
pub(crate) fn list<S: Borrow<str>>(items: impl IntoIterator<Item = S>) -> String {
    format!("[{}]", items.into_iter().collect::<Vec<_>>().join(","))
}

impl<'a> Json<'a> {
    /// `text` without the space around it, if it is well-formed.
    pub fn checked(text: &'a str) -> Option<Self> {
        serde_json::from_str::<&serde_json::value::RawValue>(text).ok().map(|raw| Self(raw.get()))
    }

    pub fn value(self) -> Value {
        serde_json::from_str(self.mended().as_deref().unwrap_or(self.0)).unwrap_or_default()
    }

    pub fn number(self) -> Option<u64> {
        self.0.parse().ok()
    }

    /// The `type` of an object.
    pub fn kind(self) -> &'a str {
        self.at(&["type"]).and_then(Self::word).unwrap_or_default()
    }

    /// The elements of the list at a path of keys.
    pub fn items_at(self, path: &[&str]) -> Vec<Self> {
        self.at(path).and_then(Self::items).unwrap_or_default()
    }

    /// This value with `new` in place of `inner`, which is a slice of it.
    pub fn replacing(self, inner: Json, new: &str) -> String {
        let span = inner.span_in(self.0);
        [&self.0[..span.start], new, &self.0[span.end..]].concat()
    }

    /// This object with a member set to the JSON `new`.
    pub fn with(self, key: &str, new: &str) -> String {
        let Some(object) = self.object() else { return self.0.to_owned() };
        let comma = if object.members.is_empty() { "" } else { "," };
        match object.member(key) {
            Some((_, old)) => self.replacing(old, new),
            None => format!("{}{comma}\"{key}\":{new}}}", &self.0[..self.0.len() - 1]),
        }
    }

    /// This object with `earlier` ahead of the elements of its list at `key`.
    pub fn prepending(self, key: &str, earlier: Vec<Json>) -> String {
        let own = self.items_at(&[key]);
        self.with(key, &list(earlier.iter().map(|item| item.0).chain(own.iter().map(|item| item.0))))
    }

    /// This object without some members.
    pub fn without(self, keys: &[&str]) -> String {
        self.keeping(|key, _| !keys.contains(&key))
    }

    /// This object with only the members that `keep` takes.
    pub fn keeping(self, keep: impl Fn(&str, Json) -> bool) -> String {
        let members = self.object().into_iter().flat_map(|object| object.members);
        let kept = members.filter(|(key, value)| keep(key.word().unwrap_or_default(), *value));
        format!("{{{}}}", kept.map(|(key, value)| [key.0, value.0].join(":")).collect::<Vec<_>>().join(","))
    }

    /// Whether it is `null`, or a string or container with nothing in it.
    pub fn is_blank(self) -> bool {
        matches!(self.0, "null" | "\"\"" | "[]" | "{}")
    }
}
