//! Lossless renderings decode, and lossy ones say what they are.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use tersec_ir::{Body, Counter, Fragment, FragmentId, History, Kind, Plan, Role, Tokens};

use crate::value::{Value, notation};
use crate::{Analysis, Policy, Resources};

struct Bytes;

impl Counter for Bytes {
    fn count(&self, text: &str) -> Tokens {
        Tokens(text.len() as u32)
    }
}

/// What `pass` offers for the last of `results`, each of which answers a call with `arguments`.
fn offered(pass: &str, arguments: &str, results: &[&str]) -> Option<String> {
    offers(pass, arguments, results, FragmentId::new(2 * results.len() - 1)).into_iter().next()
}

fn offers(pass: &str, arguments: &str, results: &[&str], id: FragmentId) -> Vec<String> {
    let fragment = |kind, role, text: &str| {
        // Large, so that a rendering is offered however little it saves.
        let (tokens, tool, call_id) = (Tokens(1 << 20), Some("t".into()), Some("c".into()));
        Arc::new(Fragment { kind, role, text: text.into(), tokens, tool, call_id, ..Fragment::default() })
    };
    let pairs = results.iter().flat_map(|text| {
        [fragment(Kind::Call, Role::Assistant, arguments), fragment(Kind::Result, Role::Tool, text)]
    });
    let (history, mut analysis) = (History::from_iter(pairs), Analysis::default());
    let resources = Resources {
        counter: &Bytes,
        policy: &Policy::default(),
        recall_tool: "recall",
        shrink: &|_, _| None,
    };
    analysis.catch_up(&history, resources);
    let first_offers = analysis.first_offers(&history, &Plan::default(), id, resources);
    let offers = analysis[id].offers.iter().cloned().chain(first_offers);
    offers
        .filter(|offer| offer.pass == pass)
        .map(|offer| if let Body::Text(text) = &offer.body { text.clone() } else { unreachable!() })
        .collect()
}

/// Undoes `gutter`, `prefix` and `repeats`, whose references are to `source`.
fn decode_lines(text: &str, source: &str) -> String {
    let (source, mut out) = (crate::text::lines::split(source), Vec::<String>::new());
    let range = |text: &str| {
        let (first, last) = text.split([' ', ']']).next().unwrap().split_once('-').unwrap();
        first.parse::<usize>().unwrap()..=last.parse().unwrap()
    };
    let (mut lines, mut numbers) = (text.split('\n'), std::ops::RangeInclusive::new(1, 0));
    while let Some(line) = lines.next() {
        let bodies: Vec<String> = if let Some(rest) = line.strip_prefix("[tersec: lines ") {
            numbers = range(rest);
            continue;
        } else if let Some((count, prefix)) =
            line.strip_prefix("[tersec: next ").and_then(|rest| rest.split_once(" lines start with "))
        {
            lines
                .by_ref()
                .take(count.parse().unwrap())
                .map(|rest| prefix.trim_end_matches(']').to_owned() + rest)
                .collect()
        } else if let Some(rest) = line.strip_prefix("[tersec: same as ") {
            let wanted = |(row, line): &(usize, &crate::text::lines::Line)| match rest
                .split_once(' ')
                .unwrap()
            {
                ("lines", span) => line.number.is_some_and(|number| range(span).contains(&(number as usize))),
                ("rows", span) => range(span).contains(row),
                _ => true,
            };
            (1..).zip(&source).filter(wanted).map(|(_, line)| line.body.to_owned()).collect()
        } else {
            let number = if numbers.is_empty() { String::new() } else { format!("{}\t", numbers.start()) };
            vec![line.strip_prefix(&number).unwrap_or(line).to_owned()]
        };
        out.extend(
            bodies
                .into_iter()
                .map(|body| numbers.next().map_or(String::new(), |number| format!("{number}\t")) + &body),
        );
    }
    out.join("\n")
}

/// The text with its line numbers written as the passes write them.
fn with_plain_numbers(text: &str) -> String {
    let line = |line: crate::text::lines::Line| {
        line.number.map_or(String::new(), |number| format!("{number}\t")) + line.body
    };
    crate::text::lines::split(text).into_iter().map(line).collect::<Vec<_>>().join("\n")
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

fn bodies() -> impl Strategy<Value = Vec<String>> {
    let line = (0..6_usize, 0..4_u8).prop_map(|(kind, n)| match kind {
        0 => ["", "}", "  3\tx", "\r"][usize::from(n)].to_owned(),
        1 | 2 => format!("/srv/app/some/deep/folder/file_{n}.rs:{n}: found"),
        _ => format!("    let value_{n} = compute(first_argument, second_argument);"),
    });
    prop::collection::vec(line, 8..60)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn data_decodes_to_the_same_values(value in json_values()) {
        let text = serde_json::to_string_pretty(&json!([value])).unwrap();
        let terse = offered("data", "{}", &[&text]).unwrap();
        prop_assert_eq!(notation::read(&terse, ','), (Value::json(&text).unwrap().unnested(), ""));
    }

    #[test]
    fn lines_decode_to_the_same_text(old in bodies(), new in bodies(), cut in 0..8_usize, numbered: [bool; 2]) {
        let show = |lines: &[String], numbered: bool| {
            let line = |(number, body)| if numbered { format!("{number:6}→{body}") } else { String::clone(body) };
            (95..).zip(lines).map(line).collect::<Vec<_>>().join("\n")
        };
        let (first, second) = (show(&old, numbered[0]), show(&[&new[..cut], &old[cut..], &new[cut..]].concat(), numbered[1]));
        for terse in ["gutter", "prefix", "repeats"].into_iter().filter_map(|pass| offered(pass, "{}", &[&first, &second])) {
            prop_assert_eq!(decode_lines(&terse, &first), with_plain_numbers(&second), "{}", terse);
        }
    }
}

#[test]
fn look_alike_values_stay_apart() {
    let rows = r#"[{"a": null, "b": "", "c": "007"}, {"a": 123456789012345678901234567890, "c": 1.50}]"#;
    assert_eq!(
        offered("data", "{}", &[rows]).unwrap(),
        "[|a|b|c\nnull|\"\"|\"007\"\n123456789012345678901234567890||1.50]"
    );
    let repr = r#"meta=None content=[Text(kind='it\'s', text='{"n": [1, 2]}')]"#;
    assert_eq!(
        offered("data", "{}", &[repr]).unwrap(),
        "{meta:None,content:[Text{kind:it's,text:json{n:[1,2]}}]}"
    );
    let two = format!("$ first\n{}\n$ second\nok", json!({"key": "v".repeat(200)}));
    assert_eq!(
        offered("data", "{}", &[&two]).unwrap(),
        format!("$ first\njson{{key:{}}}\n$ second\nok", "v".repeat(200))
    );
}

#[test]
fn what_may_be_quoted_or_mistaken_for_a_note_is_left_alone() {
    assert_eq!(offered("data", r#"{"command": "cat package.json"}"#, &["{\n  \"a\": 1\n}"]), None);
    let listing: String = (1..20).map(|number| format!("{number:6}→ line\n")).collect();
    assert!(offered("gutter", "{}", &[&listing]).is_some());
    assert_eq!(offered("gutter", "{}", &[&(listing + "[tersec: lines 1-2]")]), None);
}

#[test]
fn lossy_forms_say_what_is_hidden_and_how_to_get_it() {
    let log = "checking again\n".repeat(20) + "run_42 in /srv/data\nerror: [tersec] is odd]";
    let expected = "[tersec: 22 lines hidden but intact, recall f1.000000]\nerror: error: (tersec) is odd)\nmentions: run_42 /srv/data";
    assert_eq!(offered("stub", "{}", &[&log]).unwrap(), expected);
    assert!(
        offered("terminal", "{}", &["\x1b[32m10%\r100%\x1b[0m\r\ndone"])
            .unwrap()
            .starts_with("100%\ndone\n[tersec: colours")
    );
}

#[test]
fn an_edit_can_lose_only_the_text_that_it_replaced() {
    let (old, new) = ("it was so\n".repeat(20), "it is so now\n".repeat(20));
    let edit = json!({"path": "a.txt", "old_text": old, "new_text": new}).to_string();
    let stub = "[tersec: 20 lines hidden but intact, recall f0.000000]";
    let offered = offers("arguments", &edit, &["ok"], FragmentId::new(0));
    let offered: Vec<serde_json::Value> =
        offered.iter().map(|text| serde_json::from_str(text).unwrap()).collect();
    assert_eq!(
        offered,
        [
            json!({"path": "a.txt", "old_text": stub, "new_text": stub}),
            json!({"path": "a.txt", "old_text": stub, "new_text": new})
        ]
    );
}
