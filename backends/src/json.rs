//! JSON read one level at a time, as slices of the original text, and written without reparsing.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// JSON text that keeps its key order and number spelling.
pub type Raw = Box<RawValue>;

/// Writes a JSON object in the order given, without the members that are `null`.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::json::object_of([$(($key, $crate::json::raw(&$value))),*])
    };
}
pub(crate) use object;

pub(crate) fn object_of<'a>(members: impl IntoIterator<Item = (&'a str, Raw)>) -> Raw {
    struct Members<'a>(Vec<(&'a str, Raw)>);
    impl Serialize for Members<'_> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
        }
    }
    raw(&Members(members.into_iter().filter(|(_, value)| value.get() != "null").collect()))
}

pub(crate) fn raw(value: &(impl Serialize + ?Sized)) -> Raw {
    serde_json::value::to_raw_value(value).expect("strings, numbers and raw JSON always serialise")
}

/// A well-formed JSON value inside a larger text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Json<'a>(pub &'a str);

/// The members of a JSON object, as (key, value).
pub(crate) struct Object<'a> {
    pub whole: Json<'a>,
    pub members: Vec<(Json<'a>, Json<'a>)>,
}

impl<'a> Json<'a> {
    pub fn object(self) -> Option<Object<'a>> {
        let mut members = Vec::new();
        Cursor::new(self.0).each(b'{', b'}', |cursor| {
            members.push((cursor.key()?, cursor.checked_value()?));
            Some(())
        })?;
        Some(Object { whole: self, members })
    }

    pub fn items(self) -> Option<Vec<Json<'a>>> {
        let mut items = Vec::new();
        Cursor::new(self.0).each(b'[', b']', |cursor| {
            items.push(cursor.checked_value()?);
            Some(())
        })?;
        Some(items)
    }

    pub fn is_true(self) -> bool {
        self.0 == "true"
    }

    pub fn is_list(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    /// The decoded string; `None` also for one with half a surrogate pair.
    pub fn string(self) -> Option<String> {
        serde_json::from_str(self.0).ok()
    }

    /// The decoded string, with U+FFFD for half a surrogate pair.
    pub fn lossy_string(self) -> Option<String> {
        self.string().or_else(|| Json(&self.mended()?).string())
    }

    /// The text with U+FFFD for each half of a surrogate pair that stands alone, if any does.
    pub fn mended(self) -> Option<String> {
        const ESCAPE: usize = r"\u0000".len();
        let code_at =
            |at: usize| u16::from_str_radix(self.0.get(at..at + ESCAPE)?.strip_prefix(r"\u")?, 16).ok();
        let mut mended: Option<String> = None;
        let mut next = 0;
        while let Some(offset) = self.0[next..].find('\\') {
            let at = next + offset;
            // What is escaped may itself be a backslash.
            next = at + 2;
            match code_at(at) {
                Some(0xd800..0xdc00) if matches!(code_at(at + ESCAPE), Some(0xdc00..0xe000)) => {
                    next = at + 2 * ESCAPE
                }
                Some(0xd800..0xe000) => {
                    mended.get_or_insert_with(|| self.0.to_owned()).replace_range(at..at + ESCAPE, r"\ufffd");
                }
                _ => {}
            }
        }
        mended
    }

    /// The contents of a string that names something, and so has no escapes.
    pub fn word(self) -> Option<&'a str> {
        self.0.strip_prefix('"')?.strip_suffix('"')
    }

    /// The value at a path of keys.
    pub fn at(self, path: &[&str]) -> Option<Json<'a>> {
        path.iter().try_fold(self, |value, key| value.object()?.get(key))
    }

    pub fn to_raw(self) -> Raw {
        RawValue::from_string(self.minified()).expect("a slice of well-formed JSON")
    }

    /// Where this value lies in `outer`, of which it is a slice.
    pub fn span_in(self, outer: &str) -> Range<usize> {
        let start = self.0.as_ptr().addr() - outer.as_ptr().addr();
        start..start + self.0.len()
    }

    /// The path from this value to the innermost one that starts at byte `offset`.
    pub fn path_to(self, offset: usize) -> String {
        let members = self.object().into_iter().flat_map(|object| object.members);
        let members = members.map(|(key, value)| (format!(".{}", key.word().unwrap_or_default()), value));
        let items = self.items().into_iter().flatten().enumerate();
        let mut children = members.chain(items.map(|(index, item)| (format!("[{index}]"), item)));
        match children.find(|(_, child)| child.span_in(self.0).contains(&offset)) {
            Some((step, child)) => step + &child.path_to(offset - child.span_in(self.0).start),
            None => String::new(),
        }
    }

    /// The value without spacing or needless escapes, so that all serialisers' output is alike.
    pub fn minified(self) -> String {
        let mut out = String::with_capacity(self.0.len());
        for (between, string) in self.stretches() {
            out.extend(between.split_ascii_whitespace());
            let may_have_needless_escape = string.contains(r"\u") || string.contains(r"\/");
            if may_have_needless_escape && let Some(decoded) = Json(string).string() {
                out.push_str(raw(&decoded).get());
            } else {
                out.push_str(string);
            }
        }
        out
    }

    /// The most lists and objects that are open at once.
    pub fn depth(self) -> usize {
        let mut depth = 0;
        let mut deepest = 0;
        for byte in self.stretches().flat_map(|(between, _)| between.bytes()) {
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            deepest = deepest.max(depth);
        }
        deepest
    }

    /// Every string at any depth, keys included.
    pub fn strings(self) -> impl Iterator<Item = Json<'a>> {
        self.stretches().map(|(_, string)| Json(string)).filter(|string| string.is_string())
    }

    /// The text as pairs of what is outside strings and the string that follows it.
    fn stretches(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            if rest.is_empty() {
                return None;
            }
            let (between, from_quote) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
            let end = if from_quote.is_empty() { 0 } else { closing_quote(from_quote, 0)? + 1 };
            rest = &from_quote[end..];
            Some((between, &from_quote[..end]))
        })
    }
}

impl<'a> Object<'a> {
    /// A member that is not `null`. A camel-case key also finds its snake-case spelling.
    pub fn get(&self, key: &str) -> Option<Json<'a>> {
        self.member(key).map(|(_, value)| value).filter(|value| value.0 != "null")
    }

    /// A member with its key, even a `null` one. Of repeated keys the last counts.
    pub fn member(&self, key: &str) -> Option<(Json<'a>, Json<'a>)> {
        self.members.iter().rfind(|(name, _)| name.word().is_some_and(|name| spells(name, key))).copied()
    }

    pub fn word(&self, key: &str) -> Option<&'a str> {
        self.get(key)?.word()
    }

    pub fn string(&self, key: &str) -> Option<String> {
        self.get(key)?.string()
    }

    /// The members that say something and are not among `known`.
    pub fn others(&self, known: &[&str]) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        self.members.iter().copied().filter(move |(name, value)| {
            let name = name.word().unwrap_or_default();
            !matches!(value.0, "null" | "false" | "[]" | "{}") && !known.iter().any(|key| spells(name, key))
        })
    }
}

/// Whether `name` is `key`, or the snake-case spelling of a camel-case `key`.
pub(crate) fn spells(name: &str, key: &str) -> bool {
    if name == key {
        return true;
    }
    let mut name = name.bytes();
    for byte in key.bytes() {
        if byte.is_ascii_uppercase() && name.next() != Some(b'_') {
            return false;
        }
        if name.next() != Some(byte.to_ascii_lowercase()) {
            return false;
        }
    }
    name.next().is_none()
}

/// Walks the punctuation of one container, and leaves the checking of values to `serde_json`.
pub(crate) struct Cursor<'a> {
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text }
    }

    /// What is left, from the next token on.
    pub fn rest(&mut self) -> &'a str {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        self.rest
    }

    /// Steps over `text` if it comes next.
    pub fn skip(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest().strip_prefix(text) else { return false };
        self.rest = rest;
        true
    }

    /// The next value, if it is well-formed.
    pub fn value(&mut self) -> Option<Json<'a>> {
        let mut reader = serde_json::Deserializer::from_str(self.rest());
        let value = <&RawValue>::deserialize(&mut reader).ok()?.get();
        self.rest = &self.rest[value.len()..];
        Some(Json(value))
    }

    /// The next value of a text that has been checked, found by its brackets and quotes alone.
    fn checked_value(&mut self) -> Option<Json<'a>> {
        let text = self.rest();
        if !text.starts_with(['"', '[', '{']) {
            return self.value();
        }
        let mut end = 0;
        let mut depth = 0;
        while end == 0 || depth > 0 {
            match text.as_bytes().get(end)? {
                b'"' => end = closing_quote(text, end)?,
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            end += 1;
        }
        self.rest = &text[end..];
        Some(Json(&text[..end]))
    }

    /// The next key, with its colon stepped over.
    pub fn key(&mut self) -> Option<Json<'a>> {
        let key = self.value()?;
        if key.is_string() && self.eat(b':') { Some(key) } else { None }
    }

    /// Calls `element` at each element of the container that comes next. `None` means that it is malformed.
    pub fn each(
        &mut self,
        open: u8,
        close: u8,
        mut element: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        if !self.eat(open) {
            return None;
        }
        if self.eat(close) {
            return Some(());
        }
        loop {
            element(self)?;
            if self.eat(close) {
                return Some(());
            }
            if !self.eat(b',') {
                return None;
            }
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.rest().as_bytes().first() == Some(&byte);
        if is_next {
            self.rest = &self.rest[1..];
        }
        is_next
    }
}

/// Where the string that opens at `quote` closes: at the next quote after an even run of backslashes.
fn closing_quote(text: &str, mut quote: usize) -> Option<usize> {
    loop {
        quote += 1 + text[quote + 1..].find('"')?;
        if text[..quote].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0 {
            return Some(quote);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minifying_keeps_numbers_and_order() {
        let json = Json(r#"{ "b" : [1.50, 123456789012345678901234567890], "a": "caf\u00e9 \\u \"x\" y" }"#);
        assert_eq!(json.minified(), r#"{"b":[1.50,123456789012345678901234567890],"a":"café \\u \"x\" y"}"#);
    }

    #[test]
    fn only_lone_surrogates_are_mended() {
        let json = Json(r#""\ud83d\ude00 \ud83d \\ud83d \ude00\ud83d""#);
        assert_eq!(json.lossy_string().unwrap(), "😀 \u{fffd} \\ud83d \u{fffd}\u{fffd}");
    }

    #[test]
    fn values_end_at_unescaped_quotes_and_their_own_brackets() {
        let items = [r#""a\\""#, r#"{"b":["\\\"]}"]}"#, "1.5", r#""""#];
        let list = format!("[{}]", items.join(" , "));
        assert!(Json(&list).items().unwrap().iter().map(|item| item.0).eq(items));
    }

    #[test]
    fn paths_and_depth_ignore_the_inside_of_strings() {
        let text = r#"{"a": "[[[[", "b": [0, {"c": true}]}"#;
        assert_eq!(Json(text).path_to(text.find("true").unwrap()), ".b[1].c");
        assert_eq!(Json(text).depth(), 3);
    }
}
