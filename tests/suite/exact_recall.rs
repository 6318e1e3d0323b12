//! `find` and `lines` work on a text as the model read or wrote it, however it is stored.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tersec::{Format, Target};

use crate::common::*;

/// The ways in which a text lies in a history.
#[derive(Clone, Copy, Debug)]
enum Place {
    Result,
    /// A file's lines from the 21st on, under their numbers.
    Listing,
    Json,
    JsonInJson,
    AsciiJson,
    Call,
}

const PLACES: [Place; 6] =
    [Place::Result, Place::Listing, Place::Json, Place::JsonInJson, Place::AsciiJson, Place::Call];

fn history(place: Place, lines: &[String]) -> String {
    let text = lines.join("\n");
    let in_json = json!({"title": "Notes", "body": text}).to_string();
    let ascii =
        |unit: u16| if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    let (arguments, result) = match place {
        Place::Result => (json!({}), text),
        Place::Listing => (
            json!({}),
            lines.iter().zip(21..).map(|(line, number)| format!("{number:6}\t{line}\n")).collect(),
        ),
        Place::Json => (json!({}), in_json),
        Place::JsonInJson => (json!({}), json!({"content": [{"text": in_json}]}).to_string()),
        Place::AsciiJson => (json!({}), in_json.encode_utf16().map(ascii).collect()),
        Place::Call => (json!({"path": "a.txt", "content": text}), "Wrote it.".into()),
    };
    Agent::new().call("fetch", arguments, result).body(FORMATS[0])
}

fn recall(body: &str, arguments: Value) -> String {
    let compiler = builder().target(Target::NONE).build().unwrap();
    compiler.recall(body, &recall_call(Format::Anthropic, &arguments)).unwrap().text().to_owned()
}

fn lines() -> impl Strategy<Value = Vec<String>> {
    let words = prop::collection::vec(r#"[a-cntu "'\\/\t<{}:,.éÉß𝄞日]{0,24}"#, 6..20);
    words.prop_map(|lines| lines.iter().zip(0..).map(|(words, at)| format!("{words} L{at}L")).collect())
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_piece_is_found_and_any_range_gives_those_lines(
        lines in lines(),
        start: prop::sample::Index,
        length in 1..60usize,
        ends: [prop::sample::Index; 2],
    ) {
        let characters: Vec<char> = lines.join("\n").chars().collect();
        let start = start.index(characters.len());
        let piece: String = characters[start..].iter().take(length).collect();
        let line = characters[..start].iter().filter(|&&character| character == '\n').count();
        let mut ends = ends.map(|end| end.index(lines.len()));
        ends.sort_unstable();

        for place in PLACES {
            let body = history(place, &lines);
            if !piece.trim().is_empty() {
                let found = recall(&body, json!({"find": piece}));
                prop_assert!(found.contains(&format!("L{line}L")), "{place:?} {piece:?}: {found}");
            }
            let found = recall(&body, json!({"find": "L0L"}));
            let id = found.split(' ').nth(1).unwrap();
            let first = if matches!(place, Place::Listing) { 21 } else { 1 };
            let given = recall(&body, json!({"id": id, "lines": format!("{}-{}", first + ends[0], first + ends[1])}));
            let given: Vec<_> = given.lines().filter(|line| !line.starts_with("--- ")).collect();
            let wanted = &lines[ends[0]..=ends[1]];
            let is_same = given.len() == wanted.len() && given.iter().zip(wanted).all(|(a, b)| a.ends_with(b));
            prop_assert!(is_same, "{place:?} {ends:?}: {given:?}");
        }
    }
}

#[test]
fn find_takes_any_case_and_counts_the_hits_that_it_has_no_room_for() {
    let row = |at| json!({"order": at, "state": "Échec", "memo": prose(at, 20)});
    let rows = json!((0..100).map(row).collect::<Vec<_>>()).to_string();
    let found =
        recall(&Agent::new().call("orders", json!({}), rows).body(FORMATS[0]), json!({"find": "éCHEC"}));
    let shown = found.matches("Échec").count();
    assert!(shown > 3 && found.contains(&format!("There are {} more hits", 100 - shown)), "{found}");
}

#[test]
fn find_keeps_the_spaces_around_a_short_text() {
    let mut lines: Vec<_> = (1..=40).map(|row| format!("the line {row}")).collect();
    lines.push("E   AssertionError".into());
    let found = recall(&history(Place::Result, &lines), json!({"find": "E  "}));
    assert!(found.contains("AssertionError") && !found.contains("line 20"), "{found}");
}

#[test]
fn a_few_numbered_lines_do_not_number_the_rest() {
    let mut lines: Vec<_> = (1..=40).map(|row| format!("row{row}")).collect();
    lines.extend((1..=5).map(|frame| format!("   {frame}: frame")));
    lines.extend((70..=75).map(|number| format!("{number:6}\tcode{number}")));
    let body = history(Place::Result, &lines);
    let found = recall(&body, json!({"find": "row40"}));
    let lines = |range| recall(&body, json!({"id": found.split(' ').nth(1), "lines": range}));
    assert_eq!(lines("2-3"), "row2\nrow3");
    assert!(lines("71").ends_with("\tcode71") && lines("99").contains("1-51"));
}

#[test]
fn json_with_lines_of_its_own_goes_by_those() {
    let file =
        serde_json::to_string_pretty(&json!({"name": "shop", "key": "a\n".repeat(20), "size": 3})).unwrap();
    for place in [Place::Result, Place::Call] {
        let body = history(place, &file.lines().map(str::to_owned).collect::<Vec<_>>());
        let found = recall(&body, json!({"find": "shop"}));
        assert!(
            recall(&body, json!({"id": found.split(' ').nth(1), "lines": "2"})).contains(r#""name": "shop""#)
        );
    }
}

#[test]
fn a_range_takes_in_the_lines_without_a_number() {
    let mut lines: Vec<_> = (1..=20).map(|case| format!("{case}: case")).collect();
    lines.insert(4, "   FAILED here".into());
    let body = history(Place::Result, &lines);
    let found = recall(&body, json!({"find": "FAILED"}));
    assert_eq!(recall(&body, json!({"id": found.split(' ').nth(1), "lines": "4-5"})), lines[3..6].join("\n"));
}
