//! Catalogues, rules and records that the first release read or wrote.

use serde_json::json;

use crate::{builder, fixture};

#[test]
fn a_catalogue_changes_known_models_and_adds_others() {
    let compiler = builder().catalogue(&fixture("catalogue.toml")).build().unwrap();
    let compile = |model: &str| {
        let request = json!({"model": model, "messages": [{"role": "user", "content": "Hello"}]});
        compiler.compile(&request.to_string()).unwrap()
    };
    // The request is under each minimum for the cache, so all of it is at the plain price.
    let prices = [
        ("claude-sonnet-5", 1.8),
        ("my-qwen3.5", 0.5),
        ("every-key", 14.0),
        ("patched", 3.0),
        ("tiled", 4.0),
    ];
    for (model, price) in prices {
        let compiled = compile(model);
        let bill = compiled.report().sent;
        assert!((bill.dollars * 1e6 / f64::from(bill.tokens) - price).abs() < 1e-6, "{model}: {bill:?}");
        assert_eq!(compiled.warnings(), [""; 0], "{model}");
    }
    assert!(compile("every-key").report().sent.tokens > 1000);
}

#[test]
fn every_pass_can_still_be_switched_off_by_its_name() {
    for pass in ["terse", "data", "gutter", "prefix", "terminal", "repeats", "stub", "picture"] {
        assert!(builder().without(pass).build().is_ok(), "{pass}");
    }
}

#[test]
fn a_recall_tool_that_a_host_declared_is_still_taken_for_ours() {
    let sent = crate::parsed(&fixture("states/stubs-chat/sent.json"));
    let request =
        json!({"model": "gpt-5.4", "tools": sent["tools"], "messages": [{"role": "user", "content": "Hi"}]});
    let compiled = builder().build().unwrap().compile(&request.to_string()).unwrap();
    assert_eq!(crate::parsed(compiled.body())["tools"], sent["tools"]);
}

#[test]
fn each_rule_is_read_as_it_was() {
    use tersec::{Context, Piece};

    // A call's tool and path, the line of the rule that decides it, and more of that rule.
    let calls = [
        ("double", "a", Some((4, "keep"))),
        ("single", "a", Some((5, "keep"))),
        ("read_file", "/db/schema.sql", Some((6, "keep"))),
        ("read_file", "/db/notes.txt", None),
        ("hash#mark", "a", Some((7, "keep"))),
        ("it's \"so\"", "a", Some((10, "keep"))),
        ("a\tb\nc\\d", "a", Some((11, "keep"))),
        ("ABé🙂", "a", Some((12, "keep"))),
        ("odd\\d", "a", Some((13, "keep"))),
        ("naïve", "a", Some((14, "keep"))),
        ("raw\\n", "a", Some((15, "keep"))),
        ("raw\\'quote", "a", Some((16, "keep"))),
        ("three \"quotes\" here", "a", Some((17, "keep"))),
        ("two\nlines", "a", Some((18, "keep"))),
        ("joined", "a", Some((20, "keep"))),
        ("side_by\\side", "a", Some((22, "keep"))),
        ("search", "logs/a.log", Some((24, "after=2"))),
        ("plain", "a", Some((30, "shorten"))),
        ("first", "a", Some((31, "after=16"))),
        ("second", "a", Some((31, "after=1000"))),
        ("wrapped", "a", Some((32, "keep"))),
        ("continued", "a", Some((33, "keep"))),
        ("mcp__db1__query", "a", Some((36, "keep"))),
        ("mcp__web__query", "a", Some((35, "shorten"))),
    ];
    let mut context = Context::new("gpt-5.4").with(Piece::user("Go."));
    for (index, (tool, path, _)) in calls.iter().enumerate() {
        context.push(Piece::call(&index.to_string(), tool, &json!({"path": path})));
        context.push(Piece::result(&index.to_string(), "Done."));
    }
    let mut png = std::io::Cursor::new(Vec::new());
    image::GrayImage::new(8, 8).write_to(&mut png, image::ImageFormat::Png).unwrap();
    context.push(Piece::image(png.get_ref()).description("The Floor Plan of a house"));

    let rules = fixture("syntax.rules");
    // As Windows saves it, but for the line ending inside a string, which is part of its value.
    let windows = format!("\u{feff}{}", rules.replace('\n', "\r\n").replace("two\r\n", "two\n"));
    for source in [rules, windows] {
        let compiled = builder().rules(&source).build().unwrap().compile(&context).unwrap();
        let ruled: Vec<_> = compiled
            .report()
            .fragments
            .iter()
            .filter(|fragment| ["result", "image"].contains(&fragment.kind))
            .collect();
        assert_eq!(ruled.len(), calls.len() + 1);
        let expected = calls.iter().map(|call| call.2).chain([Some((37, "floor plan"))]);
        for (fragment, expected) in ruled.into_iter().zip(expected) {
            let agrees = match (&fragment.rule, expected) {
                (Some(rule), Some((line, part))) => {
                    rule.ends_with(&format!("line {line}")) && rule.contains(part)
                }
                (rule, expected) => rule.is_none() && expected.is_none(),
            };
            assert!(agrees, "{:?} is under {:?}, not {expected:?}", fragment.tool, fragment.rule);
        }
    }
}

#[test]
fn records_are_read_counted_and_written_back_whole() {
    use tersec::{Record, Summary};

    let text = fixture("records.jsonl");
    let records = Record::read_lines(&text).unwrap();
    assert_eq!(records.len(), text.lines().count());
    for (record, line) in records.iter().zip(text.lines()) {
        let written = json!(record);
        for (key, value) in
            crate::parsed(line).as_object().unwrap().iter().filter(|(key, _)| *key != "version")
        {
            assert_eq!(&written[key], value, "{key} of {line}");
        }
    }
    let summary = json!(Summary::of(&records));
    for (key, count) in crate::parsed(&fixture("records.summary.json")).as_object().unwrap() {
        assert_eq!(&summary[key], count, "{key}");
    }
}

#[test]
fn the_checks_in_records_keep_their_stored_names() {
    use tersec::Check::{self, Abstained, Expired, Failed, NeverAsked, Passed, Stale, UnknownId};

    let names = json!(["passed", "never_asked", "failed", "abstained", "unknown_id", "stale", "expired"]);
    let checks = [Passed, NeverAsked, Failed, Abstained, UnknownId, Stale, Expired];
    assert_eq!(json!(checks), names);
    assert_eq!(serde_json::from_value::<[Check; 7]>(names).unwrap(), checks);
}

#[test]
fn a_settings_file_that_names_a_pass_as_it_was_opens() {
    assert_eq!(tersec::Config::from_toml("without = ['arguments']").unwrap().without, ["fold"]);
}
