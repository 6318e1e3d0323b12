//! Holds the reader of values to `serde_json` and to Python's `repr`, on generated text and on damaged copies of it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value as Json;

use super::Value;

const NUMBERS: &[&str] = &["0", "-0", "12", "1.50", "2E+3", "123456789012345678901234567890"];
const IN_STRINGS: &[&str] = &[
    "a", " ", "é", "😀", "[", "]", "{", "}", "(", ",", ":", "=", "'", "\"", "\\", "\n", "\0", "\u{2028}",
    "[1]",
];
const DAMAGE: &[&str] = &[
    "", "\"", "'", "\\", "[", "]", "{", "}", "(", ")", ",", ":", "=", "0", "-", ".", " ", "\n", "\u{c}",
    "\u{a0}", "é", r"\ud83d", r"\x", "None", "null", "json(", "P(x=",
];

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Json,
    Python,
}

fn value() -> impl Strategy<Value = Value<'static>> {
    let text = || vec(select(IN_STRINGS), 0..5).prop_map(|parts| parts.concat().into());
    let leaf = prop_oneof![
        select(NUMBERS).prop_map(|number| Value::Word(number.into())),
        text().prop_map(Value::Text)
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::List),
            vec((text(), inner), 0..4).prop_map(Value::Map)
        ]
    })
}

fn write(value: &Value, notation: Notation) -> String {
    let string = |text: &str| match notation {
        Notation::Json => Json::from(text).to_string(),
        Notation::Python => {
            let escaped =
                text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n").replace('\0', r"\x00");
            format!("'{}'", escaped.replace('\u{2028}', r"\u2028"))
        }
    };
    match value {
        Value::Word(word) => word.to_string(),
        Value::Text(text) => string(text),
        Value::List(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|item| write(item, notation))).join(", "))
        }
        Value::Map(members) => {
            let members =
                members.iter().map(|(key, value)| format!("{}: {}", string(key), write(value, notation)));
            format!("{{{}}}", Vec::from_iter(members).join(", "))
        }
        other => panic!("JSON holds no {other:?}"),
    }
}

/// Whether `cut` says nothing that `whole` does not: only its last part may be missing or short.
fn is_start_of(cut: &Value, whole: &Value) -> bool {
    match (cut, whole) {
        (Value::Cut, _) => true,
        (Value::Word(cut), Value::Word(whole)) | (Value::Text(cut), Value::Text(whole)) => {
            whole.starts_with(&**cut)
        }
        (Value::List(cut), Value::List(whole)) => {
            let cut = cut.strip_suffix(&[Value::Cut]).unwrap_or(cut);
            let Some((last, earlier)) = cut.split_last() else { return true };
            whole.starts_with(earlier) && whole.get(earlier.len()).is_some_and(|item| is_start_of(last, item))
        }
        (Value::Map(cut), Value::Map(whole)) => {
            let cut = cut.strip_suffix(&[Value::CUT_MEMBER]).unwrap_or(cut);
            let Some(((key, last), earlier)) = cut.split_last() else { return true };
            let next = whole.get(earlier.len());
            whole.starts_with(earlier)
                && next.is_some_and(|(own, item)| own.starts_with(&**key) && is_start_of(last, item))
        }
        _ => false,
    }
}

fn check_damaged(text: &str) {
    let ours = Value::json(text);
    // We also take the form feeds and other spaces that a tool may print around a value.
    let has_odd_space = text.contains(['\u{c}', '\u{a0}', '\u{2028}']);
    match serde_json::from_str::<Json>(text) {
        Ok(theirs) => {
            let written = write(ours.as_ref().expect("well-formed JSON is read"), Notation::Json);
            assert_eq!(serde_json::from_str::<Json>(&written).unwrap(), theirs);
        }
        Err(cause) => {
            assert!(ours.is_none() || has_odd_space || cause.to_string().contains("out of range"), "{cause}")
        }
    }
    for value in [ours, Value::python(text), Value::cut_short(text)].into_iter().flatten() {
        value.unnested();
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn values_are_read_as_they_were_written(
        value in value(),
        cut in any::<Index>(),
        edits in vec((any::<Index>(), 0..3_usize, select(DAMAGE)), 1..3),
    ) {
        for notation in [Notation::Json, Notation::Python] {
            let text = write(&value, notation);
            let read = if notation == Notation::Json { Value::json(&text) } else { Value::python(&text) };
            prop_assert_eq!(read.as_ref(), Some(&value));

            let mut characters: Vec<_> = text.chars().collect();
            for (place, removed, inserted) in &edits {
                let start = place.index(characters.len() + 1);
                characters.splice(start..characters.len().min(start + removed), inserted.chars());
            }
            let damaged = String::from_iter(characters);
            check_damaged(&damaged);

            // Only a long text is taken to have been cut short.
            let padding = Value::Text("x".repeat(1000).into());
            let opening = format!("[{}, ", write(&padding, notation));
            check_damaged(&format!("{opening}{damaged}"));
            let shortened = opening + &text[..text.floor_char_boundary(cut.index(text.len() + 1))];
            if let Some(read) = Value::cut_short(&shortened) {
                prop_assert!(is_start_of(&read, &Value::List(vec![padding, value.clone()])), "{read:?}");
            }
        }
    }
}
