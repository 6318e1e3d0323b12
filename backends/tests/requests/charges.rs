//! What replies cost, as each host bills them.

use serde_json::{Value, json};
use tersec_backends::{Catalogue, Response};

/// Prices are for a million tokens, so `millionths` is the sum of each count times its listed price.
#[track_caller]
fn check(model: &str, reply: Value, millionths: f64) {
    let catalogue = Catalogue::default();
    let format = catalogue.format_for(model);
    let charges = Response::parse(&reply.to_string()).unwrap().charges;
    let cost = charges.cost(&catalogue.find(model, format).profile, &catalogue, format).total();
    assert!((cost * 1e6 - millionths).abs() < 1e-6, "{} for {reply}", cost * 1e6);
}

#[test]
fn a_long_request_pays_more_for_its_output_too() {
    let chat = |prompt: u32| json!({"prompt_tokens": prompt, "completion_tokens": 100});
    check("gpt-5.4", chat(272_000), 272_000.0 * 2.5 + 100.0 * 15.0);
    check("gpt-5.4", chat(272_001), 272_001.0 * 5.0 + 100.0 * 22.5);
    check(
        "claude-haiku-5-5",
        json!({"input_tokens": 200_000, "output_tokens": 100}),
        200_000.0 * 0.5 + 100.0 * 2.5,
    );
    let gemini = json!({"promptTokenCount": 300_000, "candidatesTokenCount": 100});
    check("gemini-3.1-pro-preview", gemini, 300_000.0 * 4.0 + 100.0 * 18.0);

    // Two short steps are not one long request.
    let step = json!({"type": "message", "input_tokens": 60_000, "output_tokens": 50});
    let summed = json!({"input_tokens": 120_000, "output_tokens": 100, "iterations": [step, step]});
    check("claude-haiku-5-5", summed, 120_000.0 * 0.1 + 100.0 * 0.5);
}

#[test]
fn the_way_that_a_reply_was_served_sets_its_price() {
    let usage = json!({"input_tokens": 1000, "input_tokens_details": {}, "output_tokens": 100});
    for (tier, factor) in [("default", 1.0), ("flex", 0.5), ("priority", 2.0), ("unheard-of", 1.0)] {
        let opening = json!({"response": {"service_tier": "priority", "usage": null}});
        check(
            "gpt-5.4",
            json!([opening, {"response": {"service_tier": tier, "usage": usage}}]),
            4000.0 * factor,
        );
    }
    // Anthropic's priority tier is paid for in advance.
    let claude = json!({"input_tokens": 1000, "output_tokens": 100, "service_tier": "priority", "speed": "fast", "inference_geo": "us"});
    check("claude-opus-5", claude, 7500.0 * 2.0 * 1.1);
    for (key, name, factor) in [
        ("trafficType", "ON_DEMAND_FLEX", 0.5),
        ("trafficType", "ON_DEMAND", 1.0),
        ("serviceTier", "priority", 1.8),
    ] {
        check(
            "gemini-4-neon",
            json!({"usageMetadata": {"promptTokenCount": 1000, key: name}}),
            3000.0 * factor,
        );
    }
}

#[test]
fn runs_that_the_top_level_leaves_out_are_billed_at_their_own_models_prices() {
    let with = |other: Value| {
        let own = json!({"type": "message", "input_tokens": 1000, "output_tokens": 100});
        json!({"input_tokens": 1000, "output_tokens": 100, "iterations": [own, other]})
    };
    let run = |kind, model: Option<&str>| json!({"type": kind, "model": model, "input_tokens": 5000, "output_tokens": 10});
    check("claude-sonnet-5", with(run("compaction", None)), 3000.0 + 10_100.0);
    check("claude-sonnet-5", with(run("advisor_message", Some("claude-fable-5"))), 3000.0 + 50_500.0);
    check("claude-fable-5", with(run("fallback_message", Some("claude-opus-4-8"))), 7500.0);
}

#[test]
fn what_geminis_tools_fetch_is_input_unless_it_is_billed_by_the_query() {
    let reply = |grounding: Value| {
        let usage = json!({"promptTokenCount": 100, "toolUsePromptTokenCount": 900});
        json!({"candidates": [{"groundingMetadata": grounding}], "usageMetadata": usage})
    };
    let by_url = reply(json!({"groundingChunks": [{"web": {}}]}));
    assert_eq!(Response::parse(&by_url.to_string()).unwrap().prompt.unwrap().0, 100);
    check("gemini-4-neon", by_url, 3000.0);
    check("gemini-4-neon", reply(json!({"webSearchQueries": ["rain"]})), 300.0);
    check("gemini-4-neon", reply(json!({"groundingChunks": [{"maps": {}}]})), 300.0);
}

#[test]
fn reasoning_is_billed_once_wherever_it_is_counted() {
    for completion in [100, 20] {
        let usage = json!({"prompt_tokens": 1000, "completion_tokens": completion, "total_tokens": 1100});
        check("gpt-5.4", usage, 4000.0);
        let usage = json!({"promptTokenCount": 1000, "candidatesTokenCount": completion, "thoughtsTokenCount": 80, "totalTokenCount": 1100});
        check("gemini-4-neon", usage, 4500.0);
    }
}

#[test]
fn other_hosts_have_their_own_names_and_places() {
    let expected = 800.0 * 0.25 + 200.0 * 2.5 + 100.0 * 15.0;
    for key in ["prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens"] {
        check(
            "gpt-5.4",
            json!({"prompt_tokens": 1000, key: 800, "completion_tokens": 100, "total_tokens": 1100}),
            expected,
        );
    }
    for total in [300, 1100] {
        let apart = json!({"prompt_tokens": 200, "cache_read_input_tokens": 800, "completion_tokens": 100, "total_tokens": total});
        check("gpt-5.4", apart, expected);
    }
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 100});
    check("gpt-5.4", json!({"usage": null, "x_groq": {"usage": usage}}), 4000.0);
    check("gpt-5.4", json!({"choices": [{"usage": usage}]}), 4000.0);
}

#[test]
fn a_hosts_own_figure_wins() {
    let with = |more: Value| {
        let mut usage = json!({"prompt_tokens": 1000, "completion_tokens": 100});
        usage.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        usage
    };
    check("grok-4", with(json!({"cost_in_usd_ticks": 70_000})), 7.0);
    check("some/model", with(json!({"cost": 0.000_007, "is_byok": false})), 7.0);
    check(
        "some/model",
        with(
            json!({"cost": 0.000_001, "is_byok": true, "cost_details": {"upstream_inference_cost": 0.000_006}}),
        ),
        7.0,
    );
    // Nothing says what unit this one is in.
    check("gpt-5.4", with(json!({"cost": 3})), 4000.0);
}
