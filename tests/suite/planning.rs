//! What the caller can tell the planner.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use serde_json::json;
use tersec::{Context, Format, Piece, Request, Target};

use crate::common::*;

#[test]
fn the_example_conversation_has_this_plan() {
    insta::assert_snapshot!(
        builder().build().unwrap().compile(include_str!("../../examples/coding.json")).unwrap().ir()
    );
}

#[test]
fn the_released_state_format_still_opens() {
    let mut conversation =
        builder().horizon(200).build().unwrap().restore(include_str!("../fixtures/state-1.json")).unwrap();
    let sent = conversation.compile(include_str!("../fixtures/state-1.request.json")).unwrap();
    assert_eq!(parsed(sent.body()), parsed(include_str!("../fixtures/state-1.sent.json")));
}

#[test]
fn a_cold_cache_makes_a_rewrite_free_and_long_gaps_buy_the_long_lifetime() {
    let last_after = |gap: u64| {
        let (mut agent, mut conversation) =
            (Agent::new(), builder().horizon(2).build().unwrap().conversation());
        let compile = |turn: u64| {
            let body = agent.fetch(200).body(FORMATS[0]);
            conversation
                .compile(Request::from(&body).at(SystemTime::UNIX_EPOCH + Duration::from_secs(turn * gap)))
                .unwrap()
        };
        (0..6).map(compile).collect::<Vec<_>>().pop().unwrap()
    };
    let cold = last_after(7200);
    assert_eq!((cold.report().sent.read, cold.report().rewrite.as_ref().unwrap().cached_tokens_lost), (0, 0));
    assert_eq!(cold.report().miss.as_ref().unwrap().cause, tersec::report::MissCause::Expired);
    assert!(
        last_after(900).body().contains("\"1h\"")
            && !last_after(10).body().contains("\"1h\"")
            && !cold.body().contains("\"1h\"")
    );
}

#[test]
fn pins_hold_by_tool_and_by_path() {
    let mut agent = Agent::new();
    agent.call("read", json!({"path": "/db/schema.sql"}), prose(90, 60)).call(
        "read",
        json!({"path": "a.txt"}),
        prose(91, 60),
    );
    (0..14).for_each(|_| _ = agent.fetch(60));
    let kept = |builder: tersec::Builder| {
        let prompt = builder
            .target(Target::SPEED)
            .horizon(50)
            .build()
            .unwrap()
            .compile(&agent.body(FORMATS[1]))
            .unwrap()
            .prompt();
        [90, 91].map(|seed| prompt.contains(&prose(seed, 60)))
    };
    assert_eq!(
        [kept(builder()), kept(builder().pin_path("*.sql")), kept(builder().pin_tool("re*"))],
        [[false, false], [true, false], [true, true]]
    );
}

#[test]
fn closures_run_once_and_volatile_text_goes_after_the_marker() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = |text: String| {
        let runs = Arc::clone(&runs);
        move || [text][runs.fetch_add(1, Relaxed) / 9].clone()
    };
    let prompt = Piece::system("").verbose(counted(prose(0, 300))).terse(counted(prose(1, 100)));
    let unused = Piece::user("Hello there.").pinned().terse(counted(String::new()));
    let mut conversation = builder().build().unwrap().conversation();
    let mut compile = |time| {
        conversation
            .compile(
                &Context::new("claude-sonnet-5")
                    .with(Piece::system(time).volatile())
                    .with(prompt.clone())
                    .with(unused.clone()),
            )
            .unwrap()
    };
    compile("It is noon.");
    let second = compile("It is one.");
    assert_eq!(runs.load(Relaxed), 2);
    let caches: Vec<_> =
        second.report().fragments.iter().map(|fragment| (&*fragment.rendering, fragment.cache)).collect();
    assert_eq!(caches, [("terse", "read"), ("verbatim", "read"), ("verbatim", "plain")]);
}

#[test]
fn a_fork_goes_on_from_the_common_prefix() {
    let compiler = builder().target(Target::SPEED).build().unwrap();
    let (mut conversation, fork) = (compiler.conversation(), Agent::fetches(9, 60).fetch(7).body(FORMATS[0]));
    conversation.compile(&Agent::fetches(14, 60).body(FORMATS[0])).unwrap();
    assert_eq!(conversation.compile(&fork).unwrap().body(), compiler.compile(&fork).unwrap().body());
}

#[test]
fn a_price_tier_is_stayed_under() {
    let size = |tier| {
        let compiler = builder()
            .target("cost=1,quality=1".parse().unwrap())
            .horizon(1)
            .catalogue(&format!("['gpt-5.4']\ntier = {{ above = {tier}, factor = 50.0 }}"))
            .build()
            .unwrap();
        compiler.compile(&Agent::fetches(10, 60).body(FORMATS[1])).unwrap().report().sent.tokens
    };
    assert!(size(5000) <= 5000 && size(99_000) > 5000, "{} {}", size(5000), size(99_000));
}

#[test]
fn an_image_that_is_wanted_again_is_appended() {
    for (format, model) in FORMATS {
        let mut conversation =
            builder().target(Target::QUALITY).to(format).model(model).build().unwrap().conversation();
        let mut compile = |turns: usize, score| {
            let mut agent = Agent::new();
            agent
                .push(Piece::image(&png(800, 800, 1)).score(score))
                .push(Piece::image(&png(800, 800, 2)).pinned());
            (0..turns).for_each(|turn| {
                _ = agent.push(Piece::assistant(prose(turn, 200))).push(Piece::user("More."))
            });
            conversation.compile(&agent.context).unwrap()
        };
        let (hidden, wanted) = (compile(1, 0.0), compile(2, 100.0));
        let fate = |compiled: &tersec::Compiled| {
            compiled.report().fragments.iter().find_map(|fragment| Some(fragment.image.as_ref()?.fate))
        };
        assert_eq!([fate(&hidden), fate(&wanted)], [Some("hidden"), Some("shown again")]);
        assert!(extends(&wanted, &hidden) && parsed(wanted.body()).to_string().matches("iVBOR").count() == 2);
    }
}

#[test]
fn images_shrink_only_on_request() {
    let body = Agent::new().push(Piece::image(&png(1120, 560, 1))).body(FORMATS[0]);
    let size = |builder: tersec::Builder| {
        builder.build().unwrap().compile(&body).unwrap().report().fragments.last().unwrap().sent_tokens
    };
    assert_eq!([size(builder()), size(builder().downscale(280))], [800, 50]);
}

#[test]
fn a_bundle_narrows_tools_without_touching_the_prefix_where_it_can() {
    for format in FORMATS {
        let builder = for_format(format).recall(tersec::Recall::On).bundle("inspect", ["read", "wirte"]);
        let mut conversation = builder.build().unwrap().conversation();
        let body = Agent::new().body(format);
        let compiled = conversation.compile(Request::from(&body).bundle("inspect")).unwrap();
        assert!(compiled.warnings()[0].contains("wirte"));
        let sent = parsed(compiled.body());
        let narrowed = if format.0 == Format::Anthropic {
            sent["tools"].to_string()
        } else {
            json!([sent["tool_choice"], sent["toolConfig"]]).to_string()
        };
        assert_eq!(
            ["\"read\"", "tersec_recall", "fetch"].map(|tool| narrowed.contains(tool)),
            [true, true, false],
            "{narrowed}"
        );
        assert_eq!(
            ["read", "tersec_recall", "fetch"].map(|tool| conversation.within_bundle(tool)),
            [true, true, false]
        );
        assert!(
            conversation
                .compile(&Agent::fetches(1, 1).body(format))
                .unwrap()
                .body()
                .matches("\"fetch\"")
                .count()
                >= 2
        );
    }
    let binding = builder().bundle("answer", [""; 0]).build().unwrap();
    assert!(
        binding
            .compile(
                Request::from(&Agent::new().body((Format::Anthropic, "claude-opus-5-5"))).bundle("answer")
            )
            .unwrap()
            .body()
            .contains("fetch")
    );
}
