//! The ways in which tools like this one have gone wrong, in each format where they apply.

use serde_json::{Value, json};
use tersec::{ErrorKind, Format, Overflow, Past, Piece, Target};

use crate::common::*;

#[test]
fn cached_history_changes_only_at_a_price() {
    for format in FORMATS {
        let compiler = for_format(format).build().unwrap();
        let (mut agent, mut conversation, mut rewrites) = (Agent::new(), compiler.conversation(), 0);
        let mut last = conversation.compile(&agent.body(format)).unwrap();
        for turn in 0..36 {
            if turn == 18 {
                conversation = compiler.conversation();
            }
            let compiled = conversation.compile(&agent.fetch(60).body(format)).unwrap();
            assert_eq!(extends(&compiled, &last), compiled.report().rewrite.is_none());
            assert!(compiled.report().rewrite.as_ref().is_none_or(|rewrite| rewrite.sum > 0.0));
            assert!(
                compiled.report().conversation_dollars <= compiled.report().conversation_plain_dollars * 1.05
                    || turn < 6,
                "{format:?} {turn} {}",
                compiled.report()
            );
            rewrites += usize::from(compiled.report().rewrite.is_some());
            last = compiled;
        }
        assert!(rewrites > 0, "{format:?}");
        assert!(last.report().conversation_dollars < last.report().conversation_plain_dollars * 0.9);
    }
}

#[test]
fn idle_images_go_and_are_not_flipped_on_and_off() {
    let subjects = ["owls", "ships", "roses", "coins", "dunes"];
    let photos = [0, 1, 2, 3, 4].map(|index| png(1000, 1000 + index, 0));
    let run = |(format, model), builder: tersec::Builder| {
        let (mut conversation, mut rewrites) =
            (builder.to(format).model(model).horizon(20).build().unwrap().conversation(), 0);
        let mut turn = |turn: usize| {
            let (mut agent, asked) = (Agent::new(), [3, 4][turn % 2]);
            for past in 0..=turn {
                agent.push(Piece::assistant(prose(past, 8)));
                if let Some(subject) = subjects.get(past) {
                    let score = if past == asked { 100.0 } else { 0.0 };
                    agent.push(Piece::image(&photos[past]).description(subject).score(score));
                }
                agent.push(Piece::user(format!("What about the {}?", subjects[[3, 4][past % 2]])));
            }
            let compiled = conversation.compile(&agent.context).unwrap();
            rewrites += usize::from(compiled.report().rewrite.is_some());
            compiled
        };
        let last = (0..30).map(&mut turn).reduce(|_, later| later).unwrap();
        (last.report().conversation_dollars, last.body().matches("iVBOR").count(), rewrites)
    };
    for format in &FORMATS[..3] {
        let (planned, all_sent) = (run(*format, builder()), run(*format, builder().without("picture")));
        assert!(planned.0 < all_sent.0 && planned.1 < all_sent.1, "{format:?}: {planned:?} {all_sent:?}");
        assert!(planned.2 <= 5, "{format:?}: {planned:?}");
    }
}

#[test]
fn limits_on_images_are_met_in_batches() {
    for limit in ["limits.images = 8", "limits.bytes = 2700"] {
        let compiler = for_format(FORMATS[0])
            .horizon(1)
            .without("stub")
            .without("fold")
            .catalogue(&format!("[claude-sonnet-5]\n{limit}"))
            .build()
            .unwrap();
        let (mut agent, mut conversation, mut rewrites) = (Agent::new(), compiler.conversation(), 0);
        for turn in 0..20 {
            agent.fetch(25).push(Piece::image(&png(28, 28 + turn, 0)));
            let compiled = conversation.compile(&agent.body(FORMATS[0])).unwrap();
            assert!(compiled.body().matches("\"base64\"").count() <= 8);
            rewrites += usize::from(compiled.report().rewrite.is_some());
        }
        assert!((1..=7).contains(&rewrites), "{limit}: {rewrites}");
    }
}

#[test]
fn every_budget_gives_a_valid_request_or_names_the_smallest() {
    let mut agent = Agent::new();
    ["a", "b"].into_iter().for_each(|id| _ = agent.push(Piece::call(id, "fetch", &json!({}))));
    agent.push(Piece::result("a", prose(1, 7))).push(Piece::result("b", prose(2, 7)));
    for format in FORMATS {
        let body = agent.body(format).replace(
            r#""role":"assistant","tool_calls""#,
            r#""role":"assistant","content":null,"tool_calls""#,
        );
        let compile = |budget| for_format(format).budget(budget).build().unwrap().compile(&body);
        let smallest: u32 = compile(0).unwrap_err().to_string().rsplit(' ').next().unwrap().parse().unwrap();
        for budget in smallest - 20..compile(u32::MAX).unwrap().report().sent.tokens + 2 {
            match compile(budget) {
                Err(error) => assert!(error.kind() == ErrorKind::Budget && budget < smallest, "{error}"),
                Ok(compiled) => {
                    let sent = for_format(format)
                        .target(Target::NONE)
                        .build()
                        .unwrap()
                        .compile(compiled.body())
                        .unwrap();
                    assert!(
                        sent.report().sent.tokens <= budget + 4 && compiled.report().sent.tokens <= budget
                    );
                    assert_eq!(
                        sent.report().fragments.iter().filter(|fragment| fragment.kind == "result").count(),
                        2
                    );
                }
            }
        }
    }
}

fn signed(format: (Format, &str), turns: usize) -> String {
    let mut agent = Agent::new();
    agent.push(Piece::image(&png(900, 900, 1)));
    (0..turns).for_each(|_| _ = agent.fetch(80).push(Piece::user("Now something unrelated.")));
    let thinking = r#"{"type":"thinking","thinking":"","signature":"s"},{"type":"redacted_thinking","data":"d"},{"type":"tool_use""#;
    let reasoning =
        r#"{"type":"reasoning","id":"rs_1","encrypted_content":"e"},{"id":"fc_1","type":"function_call","#;
    agent
        .body(format)
        .replace(r#"{"type":"tool_use""#, thinking)
        .replace(r#"{"type":"function_call","#, reasoning)
}

const BINDING: [(Format, &str); 2] =
    [(Format::Anthropic, "claude-opus-5-5"), (Format::OpenAiResponses, "gpt-6.2-sol")];

#[test]
fn signed_reasoning_freezes_all_ahead_of_it() {
    for format in BINDING {
        let compiler = builder().target(Target::SPEED).horizon(99).build().unwrap();
        let mut conversation = compiler.conversation();
        let first = conversation.compile(&signed(format, 0)).unwrap();
        let later = conversation.compile(&signed(format, 6)).unwrap();
        assert!(extends(&later, &first) && parsed(later.body())["tools"] == parsed(first.body())["tools"]);

        assert!(compiler.compile(&signed(format, 6)).unwrap_err().to_string().contains("--past"));
        let adopted =
            compiler.to_builder().past(Past::Adopt).build().unwrap().compile(&signed(format, 6)).unwrap();
        assert!(!adopted.body().contains("tersec"));
    }
}

#[test]
fn neither_adopting_nor_switching_off_unbinds_reasoning() {
    let rows = json!((0..40).map(|id| json!({"id": id, "status": "paid"})).collect::<Vec<_>>()).to_string();
    let body = |turns| {
        let mut agent = Agent::new();
        (0..turns).for_each(|_| _ = agent.call("fetch", json!({}), &*rows));
        agent.body(BINDING[0]).replace(
            r#"{"type":"tool_use""#,
            r#"{"type":"thinking","thinking":"","signature":"s"},{"type":"tool_use""#,
        )
    };
    let adopter = builder().past(Past::Adopt).build().unwrap();
    let first = adopter.compile(&body(1)).unwrap();
    assert!(extends(&adopter.compile(&body(2)).unwrap(), &first) && first.warnings()[0].contains("--state"));

    let mut conversation = adopter.conversation();
    let shortened = conversation.compile(&body(1)).unwrap();
    let mut off = builder().target(Target::NONE).build().unwrap().restore(&conversation.save()).unwrap();
    assert!(!extends(&shortened, &first) && extends(&off.compile(&body(2)).unwrap(), &shortened));
}

#[test]
fn reasoning_is_dropped_only_as_a_last_resort_that_was_asked_for() {
    for format in BINDING {
        let (mut roomy, body) =
            (builder().past(Past::Replay).build().unwrap().conversation(), signed(format, 8));
        roomy.compile(&signed(format, 7)).unwrap();
        let compile = |overflow| {
            builder().budget(5000).overflow(overflow).build()?.restore(&roomy.save())?.compile(&body)
        };
        assert_eq!(compile(Overflow::Refuse).unwrap_err().kind(), ErrorKind::Budget);
        let compiled = compile(Overflow::DropReasoning).unwrap();
        let count = |text| parsed(compiled.body()).to_string().matches(text).count();
        assert!(count("\"signature\"") + count("rs_1") < 8 && count("rs_1") == count("fc_1"));
    }
}

#[test]
fn the_provider_is_asked_to_clear_after_the_callers_own_edits() {
    let clearing = builder()
        .past(Past::Replay)
        .overflow(Overflow::ProviderClears)
        .catalogue("[claude-opus-5-5]\nlimits.input = 9300");
    let edits = |management: serde_json::Value| {
        let mut body = parsed(&signed(BINDING[0], 8));
        body["context_management"] = management;
        let compiled = clearing.clone().build().unwrap().compile(&body.to_string()).unwrap();
        assert_eq!(compiled.report().betas.len(), 1);
        parsed(compiled.body())["context_management"]["edits"].clone()
    };
    let ours =
        json!({"type": "clear_tool_uses_20250919", "trigger": {"type": "input_tokens", "value": 7905}});
    let of_claude_code = json!({"type": "clear_thinking_20251015", "keep": "all"});
    let theirs = json!([{"type": "clear_tool_uses_20250919"}]);
    assert_eq!(edits(json!(null)), json!([ours]));
    assert_eq!(edits(json!({"edits": [of_claude_code]})), json!([of_claude_code, ours]));
    assert_eq!(edits(json!({"edits": theirs})), theirs);
}

#[test]
fn what_is_not_understood_survives() {
    const UNKNOWN: &str = r#""zz":[1.50,123456789012345678901234567890],"#;
    for format in FORMATS {
        let body = Agent::fetches(12, 60)
            .body(format)
            .replace("{\"role\"", &format!("{{{UNKNOWN}\"role\""))
            .replace("{\"type\"", &format!("{{{UNKNOWN}\"type\""));
        let body = body
            .replacen("\"content\":[", "\"content\":[{\"type\":\"invented\",\"x\":1e400},", 1)
            .replacen('{', &format!("{{{UNKNOWN}"), 1);
        let compiled = for_format(format).target(Target::SPEED).build().unwrap().compile(&body).unwrap();
        assert!(compiled.report().fragments.iter().any(|fragment| fragment.lossy));
        for kept in [UNKNOWN, "1e400"] {
            assert_eq!(compiled.body().matches(kept).count(), body.matches(kept).count());
        }
    }
}

#[test]
fn the_callers_markers_stay_and_ours_are_legal() {
    let lifetimes = |request: &Value| {
        let text = json!([request["tools"], request["system"], request["messages"]]).to_string();
        text.split("\"cache_control\"")
            .skip(1)
            .map(|rest| rest.split('}').next().unwrap().contains("1h"))
            .collect::<Vec<_>>()
    };
    for given in [&[(2, "1h"), (6, "1h"), (10, "5m"), (14, "5m")][..], &[(20, "1h")], &[(2, "5m")]] {
        let mut request = parsed(&Agent::fetches(12, 60).body(FORMATS[0]));
        given.iter().for_each(|&(at, ttl)| {
            request["messages"][at]["content"][0]["cache_control"] = json!({"type": "ephemeral", "ttl": ttl})
        });
        let builder = || builder().target(Target::SPEED).without("fold");
        for (builder, chosen) in [(builder(), None), (builder().lifetime(tersec::Lifetime::Long), Some("1h"))]
        {
            let sent = parsed(builder.build().unwrap().compile(&request.to_string()).unwrap().body());
            let all = lifetimes(&sent);
            assert!(all.len() <= 4 && all.is_sorted_by(|a, b| a >= b), "{all:?}");
            for &(at, ttl) in given {
                assert_eq!(sent["messages"][at]["content"][0]["cache_control"]["ttl"], chosen.unwrap_or(ttl));
            }
        }
    }
}

#[test]
fn a_recall_is_answered_and_stays_in_sight() {
    for (format, tool) in
        FORMATS.into_iter().zip(["tersec_recall", "mcp__x__tersec_recall"].into_iter().cycle())
    {
        let (compiler, mut agent) =
            (for_format(format).target(Target::SPEED).build().unwrap(), Agent::fetches(12, 60));
        let compiled = compiler.compile(&agent.body(format)).unwrap();
        let id = id_in(&compiled.prompt()).to_owned();
        let recall = |agent: &Agent, arguments| {
            compiler.recall(&agent.body(format), &recall_call(format.0, &arguments)).unwrap()
        };
        assert_eq!(
            recall(&agent, json!({"id": id, "lines": "2-3"})).text(),
            prose(0, 3).lines().skip(1).collect::<Vec<_>>().join("\n")
        );
        assert!(
            recall(&Agent::fetches(12, 61), json!({"id": id})).is_error()
                && recall(&agent, json!({"id": "f999.1"})).is_error()
        );

        let whole = recall(&agent, json!({"id": id}));
        assert_eq!(whole.messages().len(), 1);
        agent.call(tool, json!({"id": id}), whole.text()).fetch(60).fetch(60).fetch(60);
        assert!(compiler.compile(&agent.body(format)).unwrap().prompt().contains(&prose(0, 60)));
    }
}

#[test]
fn nothing_is_hidden_that_could_not_be_recalled() {
    let plain = parsed(&Agent::fetches(12, 60).body(FORMATS[0]));
    let with = |key: &str, value| {
        let mut request = plain.clone();
        request[key] = value;
        builder().target(Target::SPEED).build().unwrap().compile(&request.to_string()).unwrap()
    };
    for compiled in [
        with("tools", json!([])),
        with("tool_choice", json!({"type": "tool", "name": "fetch"})),
        with("thread", json!({"type": "create"})),
    ] {
        assert!(compiled.report().fragments.iter().all(|fragment| !fragment.lossy));
    }
    assert!(
        with("tools", json!([{"name": "tersec_recall", "input_schema": {}}]))
            .body()
            .contains("\"tersec_recall_\"")
    );
}

#[test]
fn an_image_counts_by_its_size_and_no_change_saves_nothing() {
    for format in FORMATS {
        let body = |noise| Agent::new().push(Piece::image(&png(1000, 1000, noise))).body(format);
        let compiler = for_format(format).recall(tersec::Recall::Off).build().unwrap();
        assert!(body(0).len() * 10 < body(77).len() && compiler.count(&body(0)) == compiler.count(&body(77)));
        assert_eq!(compiler.compile(&body(0)).unwrap().report().saved_dollars, 0.0);
    }
    let mut request =
        parsed(&Agent::new().fetch(1).push(Piece::image(&png(1000, 1000, 77))).body(FORMATS[0]));
    let at_top = builder().build().unwrap().count(&request.to_string());
    let content = request["messages"][2]["content"].as_array_mut().unwrap();
    let image = content.pop().unwrap();
    content[0]["content"] = json!([{"type": "text", "text": prose(0, 1)}, image]);
    assert_eq!(builder().build().unwrap().count(&request.to_string()), at_top);
}
