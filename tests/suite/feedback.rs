//! What the provider says back.

use serde_json::json;
use tersec::{Format, Past, Piece};

use crate::common::*;

fn usage(read: u32, written: u32) -> String {
    json!({"usage": {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}}).to_string()
}

#[test]
fn billed_usage_corrects_the_estimate_across_a_restore() {
    let compiler = builder().build().unwrap();
    let (mut conversation, next) = (compiler.conversation(), Agent::fetches(2, 90).body(FORMATS[0]));
    let predicted =
        conversation.compile(&Agent::fetches(1, 90).body(FORMATS[0])).unwrap().report().sent.tokens;
    assert!(conversation.observe(&usage(0, predicted * 2)).unwrap().miss.is_none());
    let corrected =
        compiler.restore(&conversation.save()).unwrap().compile(&next).unwrap().report().sent.tokens;
    assert_eq!(corrected, compiler.compile(&next).unwrap().report().sent.tokens * 2);
}

#[test]
fn a_miss_is_explained() {
    let explain = |lines, edit: &dyn Fn(String) -> String| {
        let mut conversation = builder().horizon(2).build().unwrap().conversation();
        conversation.compile(&Agent::fetches(2, lines).body(FORMATS[0])).unwrap();
        let sent = conversation
            .compile(&edit(Agent::fetches(3, lines).body(FORMATS[0])))
            .unwrap()
            .report()
            .sent
            .tokens;
        let miss = conversation.observe(&usage(0, sent)).unwrap().miss.unwrap();
        format!("{}: {}", miss.cause, miss.detail)
    };
    assert!(
        explain(90, &|body| body.replace("Be exact.", "It is 12:01."))
            .starts_with("changed: the prompt at $.system")
    );
    let swap = |body: String| body.replacen("\"read\"", "\"fetch\"", 1).replacen("\"fetch\"", "\"read\"", 1);
    assert!(explain(90, &swap).contains("the tools were reordered"));
    assert!(
        explain(90, &|body| body).starts_with("expired")
            && explain(1, &|body| body).starts_with("under_minimum")
    );
}

#[test]
fn repair_drops_the_named_reasoning_and_all_later_for_good() {
    let body = |turns| {
        Agent::fetches(turns, 3).body((Format::Anthropic, "claude-opus-5-5")).replace(
            r#"{"type":"tool_use""#,
            r#"{"type":"thinking","thinking":"","signature":"s"},{"type":"tool_use""#,
        )
    };
    let mut conversation = builder().past(Past::Replay).build().unwrap().conversation();
    conversation.compile(&body(3)).unwrap();
    assert!(!conversation.repair(r#"{"error": {"message": "overloaded"}}"#));
    assert!(conversation.repair(
        r#"{"error": {"message": "messages.3.content.0: The block is bound to a different conversation."}}"#
    ));
    let kept = [3, 4].map(|turns| {
        parsed(conversation.compile(&body(turns)).unwrap().body()).to_string().matches("signature").count()
    });
    assert_eq!(kept, [1, 2]);
}

#[test]
fn a_diff_names_the_place_and_the_price() {
    let (compiler, first) = (builder().build().unwrap(), Agent::fetches(3, 90).body(FORMATS[0]));
    assert!(compiler.diff(&first, &Agent::fetches(4, 90).body(FORMATS[0])).unwrap().is_none());
    let found = compiler.diff(&first, &first.replace("Look into it.", "Look into that.")).unwrap().unwrap();
    assert_eq!((&*found.path, &*found.after), ("$.messages[0]", "Look into that."));
    assert!(found.cached_tokens_lost > 3000 && found.dollars > 0.0);
}

#[test]
fn a_diff_knows_the_cache_minimum_and_the_price_tier() {
    let dollars = |catalogue, lines| {
        let first = Agent::fetches(3, lines).body(FORMATS[0]);
        let compiler = builder().catalogue(catalogue).build().unwrap();
        compiler.diff(&first, &first.replace("Be exact.", "Be brief.")).unwrap().unwrap().dollars
    };
    assert_eq!(dollars("", 1), 0.0);
    assert_eq!(
        dollars("[claude-sonnet-5]\ntier = { above = 2000, factor = 2.0 }", 90),
        dollars("", 90) * 2.0
    );
}

#[test]
fn state_survives_a_store_that_reorders_keys() {
    let mut agent = Agent::fetches(3, 90);
    agent.push(Piece::image(&png(99, 99, 1))).push(Piece::assistant("Seen.")).push(Piece::user("And now?"));
    let compiler = builder().build().unwrap();
    let mut conversation = compiler.conversation();
    conversation.compile(&agent.context).unwrap();
    let mut sorted = parsed(&conversation.save());
    sorted.sort_all_objects();
    assert_eq!(compiler.restore(&format!("{sorted:#}")).unwrap().save(), conversation.save());
}
