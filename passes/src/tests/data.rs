//! The notation for data decodes, and is never used on what may be a file.

use proptest::prelude::*;
use serde_json::json;

use super::{offered, seeded, shell};
use crate::value::{Value, notation};

fn answer(text: &str) -> Option<String> {
    offered("data", ("lookup", json!({"id": 7}), text))
}

/// `value` with each `same_as[…]` replaced by what its keys lead to in `root`.
fn resolved<'a>(value: &Value<'a>, root: &Value<'a>) -> Value<'a> {
    let step = |from: Value<'a>, key: &Value| match (from, key) {
        (Value::List(items), Value::Word(index)) => items[index.parse::<usize>().unwrap()].clone(),
        (Value::Map(members), Value::Text(key)) => {
            members.into_iter().find(|(name, _)| name == key).unwrap().1
        }
        (Value::Named(_, inner), _) => *inner,
        other => panic!("{other:?}"),
    };
    match value {
        Value::Named(name, inner) => match &**inner {
            Value::List(keys) if name == "same_as" => resolved(&keys.iter().fold(root.clone(), step), root),
            inner => Value::Named(name.clone(), Box::new(resolved(inner, root))),
        },
        Value::List(items) => Value::List(items.iter().map(|item| resolved(item, root)).collect()),
        Value::Map(members) => {
            Value::Map(members.iter().map(|(key, value)| (key.clone(), resolved(value, root))).collect())
        }
        leaf => leaf.clone(),
    }
}

fn json_values() -> impl Strategy<Value = serde_json::Value> {
    let tricky = [
        "",
        " a",
        "007",
        "1e3",
        "null",
        "None",
        "a,b",
        "a|b",
        "k:v",
        "\"\"\"",
        "x\n\"y\"\\",
        "é\u{7}",
        "json",
        "[1, \"a\"]",
        "{\"a\": {}}",
        "plain",
        "…",
        "same_as[0]",
    ];
    let text = move || prop::sample::select(tricky.to_vec());
    let leaf = prop_oneof![4 => text().prop_map(|text| json!(text)), 1 => prop::sample::select(vec![json!(null), json!(-1.5), json!(true)])];
    leaf.prop_recursive(4, 40, 5, move |inner| {
        let map = |keys: BoxedStrategy<&'static str>| {
            prop::collection::btree_map(keys, inner.clone(), 0..4).prop_map(|map| json!(map))
        };
        let rows = prop::collection::vec(map(prop::sample::select(vec!["a", "b|c"]).boxed()), 0..5);
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(|list| json!(list)),
            map(text().boxed()),
            rows.prop_map(|rows| json!(rows))
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn data_decodes_to_the_same_values(value in json_values(), is_twice: bool) {
        let again = json!({"text": is_twice.then(|| json!([value]).to_string()), "again": is_twice.then_some([&value])});
        let text = serde_json::to_string_pretty(&json!([value, again])).unwrap();
        let terse = answer(&text).unwrap();
        let (read, rest) = notation::read(&terse, ',');
        prop_assert_eq!((resolved(&read, &read), rest), (Value::json(&text).unwrap().unnested(), ""));
    }
}

#[test]
fn look_alike_values_stay_apart() {
    let rows = r#"[{"a": null, "b": "", "c": "007"}, {"a": 123456789012345678901234567890, "c": 1.50}]"#;
    assert_eq!(answer(rows).unwrap(), "[|a|b|c\nnull|\"\"|\"007\"\n123456789012345678901234567890||1.50\n]");
    let repr = r#"meta=None content=[Text(kind='it\'s', text='{"n": [1, "\\u00e9"]}')]"#;
    assert_eq!(answer(repr).unwrap(), "{meta:None,content:[Text{kind:it's,text:json{n:[1,é]}}]}");
    let long = "v".repeat(200);
    let two = format!("$ first\n{}\n$ second\nok", json!({"key": long}));
    assert_eq!(answer(&two).unwrap(), format!("$ first\njson{{key:{long}}}\n$ second\nok"));
}

#[test]
fn a_second_copy_of_a_payload_points_to_the_first() {
    let payload = json!({"body": "word ".repeat(50).trim()});
    let text = json!({"content": [{"text": payload.to_string()}], "structured": payload}).to_string();
    assert!(answer(&text).unwrap().ends_with("structured:same_as[content,0,text,json]}"));
}

#[test]
fn a_value_that_was_cut_short_keeps_every_part_and_says_where_it_ends() {
    let inner =
        serde_json::to_string_pretty(&json!({"rows": vec!["a \"b\""; 200], "last": "never seen"})).unwrap();
    let whole =
        format!("meta=None content=[Text(text='{}')]", inner.replace('\\', "\\\\").replace('\n', "\\n"));
    for end in 2000..2030 {
        let Some(terse) = answer(&whole[..end]) else { continue };
        assert!(terse.ends_with(",…},…]}"), "{terse}");
        assert_eq!(terse.matches('b').count(), whole[..end].matches('b').count());
    }
    assert!(
        (2000..2030)
            .filter(|&end| answer(&whole[..end]).is_some_and(|terse| terse.contains("json{rows:[")))
            .count()
            > 20
    );
}

#[test]
fn what_may_be_a_file_keeps_its_text() {
    let (settings, object) = ("HOST = \"a\"\nPORT = 80\n", "{\n  \"a\": 1\n}");
    for command in
        ["cat app.py", "git show HEAD:x", "python show.py", "curl -O u && cat x", "head -9 .env | sort"]
    {
        assert_eq!(
            [settings, object].map(|text| offered("data", shell(command, text))),
            [None, None],
            "{command}"
        );
    }
    for arguments in [
        json!({"path": "a"}),
        json!({"target": "schema/order.avsc"}),
        json!({"cmd": ["bash", "-lc", "cat a"]}),
    ] {
        assert_eq!(offered("data", ("tool", arguments, r#"{"a": 1}"#)), None);
    }
    assert_eq!(answer(settings), None);
    assert_eq!(offered("data", shell("gh pr view --json title", object)).unwrap(), "{a:1}");
}
