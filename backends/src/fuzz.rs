//! Holds our readers of JSON to `serde_json`, on generated text and on damaged copies of it.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::document::{Document, MAX_DEPTH};
use crate::json::Json;

const SPACES: &[&str] = &["", "", "", " ", "\n", "\r\n", "\t "];
const SCALARS: &[&str] =
    &["null", "true", "false", "0", "-0", "12", "1.50", "2E+3", "123456789012345678901234567890"];
const KEYS: &[&str] =
    &["messages", "tools", "input", "contents", "model", "error", "type", "a", "", r#"\u0061"#];
/// What a string is made of: text that looks like JSON, escapes, and halves of surrogate pairs.
const IN_STRINGS: &[&str] = &[
    "a", " ", "é", "😀", "[", "]", "{", "}", ",", ":", "u", "d83d", r#"\""#, r"\\", r"\/", r"\n", r"\u0000",
    r"\u0022", r"\u005c", r"\u00e9", r"\ud83d", r"\uDE00", "\u{2028}", "\u{feff}",
];
const DAMAGE: &[&str] = &[
    "", "\"", "\\", "[", "]", "{", "}", ",", ":", "0", "-", "e", ".", " ", "\n", "\u{c}", "\u{a0}", "é",
    r"\u", "null",
];

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Well-formed JSON, in any spelling.
pub(crate) fn json() -> BoxedStrategy<String> {
    let string = vec(select(IN_STRINGS), 0..6).prop_map(|parts| format!("\"{}\"", parts.concat()));
    let leaf = prop_oneof![select(SCALARS).prop_map(str::to_owned), string];
    leaf.prop_recursive(4, 24, 4, |inner| prop_oneof![list(inner.clone()), object(inner)]).boxed()
}

fn list(item: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    let item = (select(SPACES), item, select(SPACES))
        .prop_map(|(before, item, after)| format!("{before}{item}{after}"));
    vec(item, 0..4).prop_map(|items| format!("[{}]", items.join(",")))
}

fn object(value: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    let member = (select(KEYS), select(SPACES), value)
        .prop_map(|(key, space, value)| format!("{space}\"{key}\"{space}:{space}{value}{space}"));
    vec(member, 0..4).prop_map(|members| format!("{{{}}}", members.join(",")))
}

/// An object whose members are often lists, and now and then nested to about the limit.
fn request() -> impl Strategy<Value = String> {
    let deep = (MAX_DEPTH - 3..MAX_DEPTH + 2).prop_map(|depth| "[".repeat(depth) + &"]".repeat(depth));
    object(prop_oneof![20 => json(), 20 => list(json()), 1 => deep].boxed())
}

/// Each edit is a place, the characters to take out there, and the text to put in.
fn edits() -> impl Strategy<Value = Vec<(Index, usize, &'static str)>> {
    vec((any::<Index>(), 0..3_usize, select(DAMAGE)), 0..3)
}

fn edited(text: &str, edits: &[(Index, usize, &str)]) -> String {
    let mut characters: Vec<_> = text.chars().collect();
    for (place, removed, inserted) in edits {
        let start = place.index(characters.len() + 1);
        characters.splice(start..characters.len().min(start + removed), inserted.chars());
    }
    characters.into_iter().collect()
}

/// Checks how `json` is split at every level, and returns its depth and the strings in it.
fn check_spans(json: Json<'_>) -> (usize, Vec<&str>) {
    let items = json.items();
    let expected = serde_json::from_str::<Vec<&RawValue>>(json.0).ok();
    assert_eq!(
        items.as_ref().map(|items| Vec::from_iter(items.iter().map(|item| item.0))),
        expected.map(|items| Vec::from_iter(items.iter().map(|item| item.get())))
    );
    let object = json.object();
    assert_eq!(object.is_some(), json.0.starts_with('{'));
    let members = object.map(|object| object.members).unwrap_or_default();
    if let Ok(expected) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json.0) {
        let found: BTreeMap<_, _> =
            members.iter().map(|(key, value)| (key.string().unwrap(), value.0)).collect();
        assert_eq!(found, expected.into_iter().map(|(key, value)| (key, value.get())).collect());
    }

    if !json.0.starts_with(['[', '{']) {
        return (0, if json.is_string() { vec![json.0] } else { Vec::new() });
    }
    let mut deepest = 0;
    let mut strings = Vec::new();
    for child in items.into_iter().flatten().chain(members.into_iter().flat_map(|(key, value)| [key, value]))
    {
        assert_eq!(&json.0[child.span_in(json.0)], child.0);
        let (depth, inner) = check_spans(child);
        deepest = deepest.max(depth);
        strings.extend(inner);
    }
    (deepest + 1, strings)
}

/// The value that `json` spells. `serde_json` refuses half a surrogate pair, and a number out of range.
fn meaning(json: Json) -> Option<Value> {
    serde_json::from_str(json.mended().as_deref().unwrap_or(json.0)).ok()
}

fn check_value(json: Json) {
    let (depth, strings) = check_spans(json);
    assert_eq!(json.depth(), depth);
    assert_eq!(Vec::from_iter(json.strings().map(|string| string.0)), strings);
    for string in json.strings() {
        assert_eq!(string.mended().is_some(), string.string().is_none(), "{}", string.0);
        assert!(string.lossy_string().is_some(), "{}", string.0);
        json.path_to(string.span_in(json.0).start);
    }
    let minified = json.minified();
    assert_eq!(meaning(Json(&minified)), meaning(json));
    assert_eq!(Json(&minified).minified(), minified);
    assert_eq!(json.to_raw().get(), minified);
}

fn check_request(text: &str, previous: &Document) {
    let afresh = Document::parse(text, &Document::default()).map(|document| document.to_json());
    assert_eq!(Document::parse(text, previous).map(|document| document.to_json()), afresh);
    let given = serde_json::from_str::<&RawValue>(text).ok().map(|raw| Json(raw.get()));
    let readable = given.filter(|json| json.0.starts_with('{') && json.depth() <= MAX_DEPTH);
    assert_eq!(afresh.ok().map(|written| Json(&written).minified()), readable.map(Json::minified));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn json_is_read_as_serde_reads_it(value in json(), request in request(), edits in edits()) {
        if let Ok(raw) = serde_json::from_str::<&RawValue>(&edited(&value, &edits)) {
            check_value(Json(raw.get()));
        }
        // The undamaged request stands for the one before, whose units are compared and not parsed.
        let previous = Document::parse(&request, &Document::default()).unwrap_or_default();
        check_request(&edited(&request, &edits), &previous);
    }
}
