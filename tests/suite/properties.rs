//! The invariants, on generated conversations. Every compile here also passes the verifier.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use tersec::{Format, Past, Piece, Target};

use crate::common::*;

type Turn = (u8, usize, usize);

fn turns() -> impl Strategy<Value = Vec<Turn>> {
    prop::collection::vec((0..7_u8, 0..4_usize, 1..70_usize), 1..14)
}

fn target() -> impl Strategy<Value = Target> {
    prop::sample::select(vec![
        Target::COST,
        Target::QUALITY,
        Target::SPEED,
        "cost=2,speed=1".parse().unwrap(),
    ])
}

/// The request after each turn.
fn bodies(turns: &[Turn], format: (Format, &str)) -> Vec<String> {
    let mut agent = Agent::new();
    let mut bodies = vec![agent.body(format)];
    for &(kind, seed, size) in turns {
        let (text, path) = (prose(seed, size), format!("src/{seed}.rs"));
        let numbered: String =
            (1..).zip(text.lines()).map(|(number, line)| format!("{number:6}→{line}\n")).collect();
        let rows: Vec<_> = (0..size)
            .map(|row| json!({"id": row, "name": format!("a \"b\" {seed}"), "tags": [null]}))
            .collect();
        match kind {
            0 => agent.fetch(size * 2),
            1 | 2 => agent.call("read", json!({"path": path}), numbered),
            3 => agent.call("fetch", json!({}), serde_json::to_string_pretty(&rows).unwrap()),
            4 => agent.call("write", json!({"path": path, "content": text}), "Done."),
            5 => agent
                .push(Piece::assistant("I see."))
                .push(Piece::image(&png(400, 300, seed as u32)))
                .push(Piece::user("And this?")),
            _ => agent.push(Piece::assistant("I see.")).push(Piece::user(text)),
        };
        bodies.push(agent.body(format));
    }
    bodies
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn none_returns_the_input(turns in turns(), format in 0..FORMATS.len()) {
        let body = serde_json::to_string_pretty(&parsed(&bodies(&turns, FORMATS[format]).pop().unwrap())).unwrap();
        prop_assert_eq!(builder().target(Target::NONE).build()?.compile(&body)?.into_body(), body);
    }

    #[test]
    fn new_restored_and_warm_conversations_emit_the_same_bytes(turns in turns(), format in 0..FORMATS.len(), target in target()) {
        let compiler = for_format(FORMATS[format]).target(target).build()?;
        let (mut warm, mut last) = (compiler.conversation(), None);
        for body in bodies(&turns, FORMATS[format]) {
            let (mut restored, compiled) = (compiler.restore(&warm.save())?, warm.compile(&body)?);
            prop_assert_eq!(compiled.body(), compiler.compile(&body)?.into_body());
            prop_assert_eq!(compiled.body(), restored.compile(&body)?.into_body());
            prop_assert_eq!(compiled.prompt(), restored.compile(&body)?.prompt());
            prop_assert!(compiler.count(compiled.body()).is_ok());
            prop_assert!(last.is_none_or(|last| extends(&compiled, &last)) || compiled.report().rewrite.is_some());
            last = Some(compiled);
        }
    }

    #[test]
    fn whatever_is_left_out_can_be_recalled_exactly(turns in turns(), format in 0..FORMATS.len()) {
        let body = bodies(&turns, FORMATS[format]).pop().unwrap();
        let compiler = for_format(FORMATS[format]).target(Target::SPEED).horizon(200).build()?;
        let compiled = compiler.compile(&body)?;
        let prompt = compiled.prompt();
        let recall = |line| compiler.recall(&body, &recall_call(FORMATS[format].0, &json!({"id": id_in(line)}))).unwrap();
        let answers: Vec<_> = prompt.lines().filter(|line| line.contains("recall f")).map(recall).collect();
        let answers: Vec<_> = answers.iter().map(|answer| answer.image_url().unwrap_or(answer.text().into())).collect();
        for (index, fragment) in compiled.report().fragments.iter().enumerate().filter(|(_, fragment)| fragment.lossy) {
            let original = compiled.original(index).unwrap();
            // A folded call comes back with its strings of several lines set out by themselves.
            let written = (fragment.kind == "call").then(|| parsed(&original)["content"].as_str().map(str::to_owned)).flatten();
            let holds = |answer: &String| if fragment.rendering == "fold" { answer.contains(written.as_ref().unwrap_or(&original)) } else { *answer == original };
            prop_assert!(answers.iter().any(holds), "{}", original);
        }
    }

    #[test]
    fn nothing_ahead_of_bound_reasoning_changes(turns in turns(), target in target()) {
        let compiler = builder().target(target).past(Past::Replay).build()?;
        let mut last = None;
        for body in bodies(&turns, (Format::Anthropic, "claude-opus-5-5")) {
            let thinking = r#"{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"s"},"#;
            let compiled = compiler.compile(&body.replace(r#"{"role":"assistant","content":["#, thinking))?;
            prop_assert!(last.is_none_or(|last| extends(&compiled, &last)));
            last = Some(compiled);
        }
    }

    #[test]
    fn damaged_requests_and_states_never_panic(turns in turns(), format in 0..FORMATS.len(), seed in any::<u64>()) {
        let (compiler, body) = (for_format(FORMATS[format]).target(Target::SPEED).build()?, bodies(&turns[..turns.len().min(4)], FORMATS[format]).pop().unwrap());
        let mut conversation = compiler.conversation();
        conversation.compile(&body)?;
        let state = conversation.save();
        for round in 0..40 {
            let seed = seed.wrapping_mul(2 * round + 1).wrapping_add(round) as usize;
            if let Ok(compiled) = conversation.compile(&mutated(&body, seed)) {
                prop_assert!(parsed(compiled.body()).is_object() && compiled.report().sent.read <= compiled.report().sent.tokens);
            }
            if let Ok(restored) = compiler.restore(&mutated(&state, seed)) {
                prop_assert_eq!(restored.save(), state.clone());
            }
        }
    }
}

/// The JSON with one value replaced, or its text cut short.
fn mutated(json: &str, seed: usize) -> String {
    fn pointers(value: &serde_json::Value, at: String, found: &mut Vec<String>) {
        value
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, inner)| pointers(inner, format!("{at}/{key}"), found));
        value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .for_each(|(index, inner)| pointers(inner, format!("{at}/{index}"), found));
        found.push(at);
    }
    let (mut value, mut places) = (parsed(json), Vec::new());
    pointers(&value, String::new(), &mut places);
    let others = [
        json!(null),
        json!([]),
        json!({}),
        json!(""),
        json!(-1),
        json!([null]),
        json!([{}]),
        json!("system"),
        value.pointer(&places[seed / 7 % places.len()]).unwrap().clone(),
    ];
    let Some(other) = others.get(seed / 1009 % (others.len() + 1)) else {
        return json[..json.floor_char_boundary(seed % json.len())].into();
    };
    *value.pointer_mut(&places[seed % places.len()]).unwrap() = other.clone();
    value.to_string()
}
