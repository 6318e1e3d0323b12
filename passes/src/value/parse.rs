//! One reader for JSON and for what Python's `repr` and `str` print, which differ only in their leaves.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::repeats::SAME_AS;
use super::tree::Value;
use crate::text::lines;

/// Deeper text is left as it is.
const DEEPEST: usize = 48;
/// A shorter text that ends early is as likely to be prose with a bracket in it.
const SHORTEST_CUT: usize = 1000;
/// How deep JSON inside strings inside JSON is unpacked.
const DEEPEST_NESTING: usize = 4;

impl<'a> Value<'a> {
    pub fn json(text: &'a str) -> Option<Self> {
        leading_json(text).filter(|(_, rest)| rest.trim().is_empty()).map(|(value, _)| value)
    }

    pub fn python(text: &'a str) -> Option<Self> {
        python(text, false)
    }

    /// A long value on one line that a tool has cut short. Each list and map that was still open ends in [`Value::Cut`].
    pub fn cut_short(text: &'a str) -> Option<Self> {
        if text.len() < SHORTEST_CUT || text.contains('\n') {
            return None;
        }
        cut_json(text).or_else(|| python(text, true))
    }

    /// A list or a map in any of these notations, unless the text is too large to take apart.
    pub fn of_any_notation(text: &'a str) -> Option<Self> {
        if !lines::is_readable(text) {
            return None;
        }
        let value = Self::json(text).or_else(|| Self::python(text)).or_else(|| Self::cut_short(text));
        value.filter(Self::is_container)
    }

    /// The value with the JSON inside its strings unpacked.
    pub fn unnested(self) -> Self {
        self.unnested_within(DEEPEST_NESTING)
    }

    fn unnested_within(mut self, levels: usize) -> Self {
        self.edit_strings(&mut |text| {
            if levels == 0 || !text.starts_with(['{', '[']) {
                return None;
            }
            let inner = match Value::json(text) {
                Some(whole) => whole,
                None if text.len() >= SHORTEST_CUT => cut_json(text)?,
                None => return None,
            };
            Some(Value::Named("json".into(), Box::new(inner.unnested_within(levels - 1).into_owned())))
        });
        self
    }
}

/// The JSON value that `text` starts with, and the text after it.
pub(crate) fn leading_json(text: &str) -> Option<(Value<'_>, &str)> {
    let mut reader = Reader { rest: text, python: false, may_end: false };
    Some((reader.value(DEEPEST)?, reader.rest))
}

fn cut_json(text: &str) -> Option<Value<'_>> {
    let mut reader = Reader { rest: text, python: false, may_end: true };
    let value = reader.value(DEEPEST)?;
    reader.rest.is_empty().then_some(value)
}

/// A literal, an object such as `Point(x=1)`, or bare fields such as `x=1 y=2`.
fn python(text: &str, may_end: bool) -> Option<Value<'_>> {
    let mut reader = Reader { rest: text, python: true, may_end };
    let mut fields = Vec::new();
    while let Some(key) = reader.keyword() {
        fields.push((key, reader.value(DEEPEST)?));
    }
    let value = if fields.is_empty() { reader.value(DEEPEST)? } else { Value::Map(fields) };
    reader.rest.trim().is_empty().then_some(value)
}

struct Reader<'a> {
    rest: &'a str,
    python: bool,
    /// The text may end in the middle of a value.
    may_end: bool,
}

impl<'a> Reader<'a> {
    fn value(&mut self, depth: usize) -> Option<Value<'a>> {
        let depth = depth.checked_sub(1)?;
        if self.has_ended() {
            return Some(Value::Cut);
        }
        if self.eat('[') {
            return self.until(']', Value::Cut, |reader| reader.value(depth)).map(Value::List);
        }
        if self.eat('{') {
            let member = |reader: &mut Self| {
                let key = reader.string()?;
                if !reader.eat(':') && !reader.has_ended() {
                    return None;
                }
                Some((key, reader.value(depth)?))
            };
            return self.until('}', Value::CUT_MEMBER, member).map(Value::Map);
        }
        if self.rest.starts_with(['"', '\'']) {
            return self.string().map(Value::Text);
        }
        let name = if self.python { self.name() } else { "" };
        if self.python && self.eat('(') {
            let has_fields = Self { ..*self }.keyword().is_some();
            let inner = if has_fields {
                let field = |reader: &mut Self| Some((reader.keyword()?, reader.value(depth)?));
                Value::Map(self.until(')', Value::CUT_MEMBER, field)?)
            } else {
                Value::List(self.until(')', Value::Cut, |reader| reader.value(depth))?)
            };
            // These two names are the notation's own.
            return (name != "json" && name != SAME_AS)
                .then(|| Value::Named(if name.is_empty() { "tuple" } else { name }.into(), Box::new(inner)));
        }
        match name {
            "" => self.scalar().map(|word| Value::Word(word.into())),
            "None" | "True" | "False" => Some(Value::Word(name.into())),
            _ => None,
        }
    }

    fn until<T>(
        &mut self,
        close: char,
        cut: T,
        mut element: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut elements = Vec::new();
        while !self.eat(close) {
            let is_parted = elements.is_empty() || self.eat(',');
            if self.has_ended() {
                elements.push(cut);
                break;
            }
            if !is_parted {
                return None;
            }
            elements.push(element(self)?);
        }
        Some(elements)
    }

    fn has_ended(&mut self) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.may_end && self.rest.is_empty()
    }

    fn eat(&mut self, token: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn name(&mut self) -> &'a str {
        let is_name = self.rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        let end = self.rest.find(|c: char| !is_name || !(c.is_ascii_alphanumeric() || c == '_' || c == '.'));
        let name;
        (name, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        name
    }

    /// Takes `name=` if it comes next.
    fn keyword(&mut self) -> Option<Cow<'a, str>> {
        let mut ahead = Self { rest: self.rest.trim_ascii_start(), ..*self };
        let name = ahead.name();
        if name.is_empty() || !ahead.eat('=') {
            return None;
        }
        *self = ahead;
        Some(name.into())
    }

    /// A JSON string, number or constant, as written.
    fn scalar(&mut self) -> Option<&'a str> {
        let raw = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(self.rest)).ok()?.get();
        self.rest = self.rest.strip_prefix(raw)?;
        Some(raw)
    }

    fn string(&mut self) -> Option<Cow<'a, str>> {
        if self.python {
            return ['\'', '"']
                .into_iter()
                .find(|&quote| self.eat(quote))
                .and_then(|quote| self.python_string(quote));
        }
        self.rest = self.rest.trim_ascii_start();
        if !self.rest.starts_with('"') {
            return None;
        }
        let Some(raw) = self.scalar() else {
            if !self.may_end {
                return None;
            }
            // What is left of an escape at the very end cannot be read, so such a text is left alone.
            let text: String = serde_json::from_str(&format!("{}\"", self.rest)).ok()?;
            self.rest = "";
            return Some(text.into());
        };
        if raw.contains('\\') {
            serde_json::from_str::<String>(raw).ok().map(Cow::Owned)
        } else {
            Some(raw[1..raw.len() - 1].into())
        }
    }

    fn python_string(&mut self, quote: char) -> Option<Cow<'a, str>> {
        let mut text = String::new();
        let mut characters = self.rest.chars();
        loop {
            match characters.next() {
                Some(character) if character == quote => break,
                None if self.may_end => break,
                None | Some('\n') => return None,
                Some('\\') => text.push(python_escape(&mut characters)?),
                Some(character) => text.push(character),
            }
        }
        self.rest = characters.as_str();
        Some(text.into())
    }
}

/// The character that the text after a backslash stands for.
fn python_escape(characters: &mut std::str::Chars) -> Option<char> {
    let digits = match characters.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        itself @ ('\\' | '\'' | '"') => return Some(itself),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ => return None,
    };
    char::from_u32((0..digits).try_fold(0, |code, _| Some(code * 16 + characters.next()?.to_digit(16)?))?)
}
