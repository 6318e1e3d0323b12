//! The difference between two versions of a JSON text that mostly grows at the ends of its lists.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A value shorter than this is replaced, and not searched for what is the same.
const SMALL: usize = 64;

/// A byte offset in the old text, the length to take out there, and what to put in.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Edit(usize, usize, String);

/// The edits that make `new` of `old`, in order.
pub(super) fn between(old: &str, new: &str) -> Vec<Edit> {
    let mut edits = Vec::new();
    compare(old, old, new, &mut edits);
    edits
}

/// `None` if the edits were not made for this text.
pub(super) fn apply(mut text: String, edits: &[Edit]) -> Option<String> {
    for Edit(start, length, new) in edits.iter().rev() {
        let span = *start..start.checked_add(*length)?;
        text.get(span.clone())?;
        text.replace_range(span, new);
    }
    Some(text)
}

fn compare(whole: &str, old: &str, new: &str, edits: &mut Vec<Edit>) {
    if old == new {
        return;
    }
    let (mut old_rest, mut new_rest) = (old, new);
    for (old_child, new_child) in pairs(old, new) {
        let (old_gap, new_gap) = (before(old_child, old_rest), before(new_child, new_rest));
        replace(whole, old_gap, new_gap, edits);
        compare(whole, old_child, new_child, edits);
        old_rest = &old_rest[old_gap.len() + old_child.len()..];
        new_rest = &new_rest[new_gap.len() + new_child.len()..];
    }
    replace(whole, old_rest, new_rest, edits);
}

/// The members that two objects both have, as far as they stand in the same order.
fn pairs<'a>(old: &'a str, new: &'a str) -> Vec<(&'a str, &'a str)> {
    let members = |text| serde_json::from_str::<BTreeMap<&str, &RawValue>>(text).unwrap_or_default();
    if old.len() < SMALL || !old.starts_with('{') {
        return Vec::new();
    }
    let (old, new) = (members(old), members(new));
    let mut pairs: Vec<_> =
        old.iter().filter_map(|(key, old)| Some((old.get(), new.get(key)?.get()))).collect();
    pairs.sort_by_key(|(old, _)| old.as_ptr());
    pairs.dedup_by(|later, earlier| later.1.as_ptr() < earlier.1.as_ptr());
    pairs
}

/// Replaces what lies between the common start and the common end.
fn replace(whole: &str, old: &str, new: &str, edits: &mut Vec<Edit>) {
    let start = old.floor_char_boundary(old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count());
    let (old, new) = (&old[start..], &new[start..]);
    let same = old.bytes().rev().zip(new.bytes().rev()).take_while(|(a, b)| a == b).count();
    let length = old.ceil_char_boundary(old.len() - same);
    let added = &new[..new.len() - (old.len() - length)];
    if length + added.len() > 0 {
        edits.push(Edit(before(old, whole).len(), length, added.into()));
    }
}

/// What stands in `outer` ahead of `inner`, which is a slice of it.
fn before<'a>(inner: &str, outer: &'a str) -> &'a str {
    &outer[..inner.as_ptr().addr() - outer.as_ptr().addr()]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn value() -> impl Strategy<Value = Value> {
        "[aéè]{0,40}".prop_map(Value::from).prop_recursive(3, 32, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec(("[a-d]", inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn edits_make_the_new_text(old in value(), new in value()) {
            let (old, new) = (json!({"a": old}).to_string(), json!({"a": new}).to_string());
            prop_assert_eq!(apply(old.clone(), &between(&old, &new)), Some(new));
        }
    }
}
