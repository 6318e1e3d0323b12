//! Each request finds its own past.

use serde_json::json;
use tersec::Format;
use tersec::exchange::Exchanger;

use crate::agent::{Agent, Got, agents, eager, exchanger};
use crate::provider::{Answer, Provider, extends};

/// An agent and a provider for which any wrong state ends in a refusal.
fn bound(exchanger: Exchanger) -> (Agent, Provider) {
    let agent = Agent { model: "claude-opus-5-5", ..Agent::new(Format::Anthropic, exchanger) };
    (agent, Provider { binds: true, ..Provider::default() })
}

fn id(got: &Got) -> &str {
    &got.outcome().conversation
}

#[test]
fn tenants_with_one_greeting_share_nothing() {
    let differences: [fn(&mut Agent); 3] = [
        |agent| agent.key = "other",
        |agent| agent.system = "Be other.",
        |agent| agent.extra = json!({"user": "other"}),
    ];
    for differ in differences {
        let mut first = Agent::new(Format::OpenAiChat, eager());
        let mut provider = Provider { counts_ids: true, ..Provider::default() };
        let mut second = first.clone();
        differ(&mut second);
        provider.expect(&[&["recall"]]);
        let opening = first.step(&mut provider);
        let mut canned = Agent { history: first.history.clone(), ..second.clone() };
        assert_ne!(id(&canned.step(&mut provider)), id(&opening));

        provider.greeting = Some("Réply 1.Réply 2.");
        let other = second.step(&mut provider);
        assert_eq!(id(&second.step(&mut provider)), id(&other));
        assert!(!provider.last().contains("call_1_0"));
        assert_eq!(id(&first.step(&mut provider)), id(&opening));
        assert!(provider.last().contains("call_1_0") && id(&opening) != id(&other));
    }
}

#[test]
fn counted_ids_carry_nothing_to_another_credential_or_task() {
    for mut ann in agents(eager()) {
        let mut provider = Provider { counts_ids: true, ..Provider::default() };
        let opening = ann.run(&mut provider, &[&["fetch"], &["recall"], &["fetch"]]).remove(0);
        let mut bob = Agent { key: "other", ..ann.clone() };
        let mut other_task = ann.clone();
        other_task.history.remove(0);
        other_task.say("Plan a meal.");
        other_task.history.rotate_right(1);
        for stranger in [&mut bob, &mut other_task] {
            assert_ne!(id(&stranger.step(&mut provider)), id(&opening));
            assert!(!provider.last().contains("call_2_0"));
        }
        ann.system = "It is noon.";
        assert_eq!(id(&ann.step(&mut provider)), id(&opening));
    }
}

#[test]
fn a_random_id_in_an_example_that_all_users_have_is_no_proof() {
    let mut ann = Agent::new(Format::OpenAiChat, eager());
    let example = "call_DdmO9pD3xa9XTPNJ32zg2hcA";
    let call = json!({"id": example, "type": "function", "function": {"name": "fetch", "arguments": "{}"}});
    ann.history.push(json!({"role": "assistant", "tool_calls": [call]}));
    ann.history.push(json!({"role": "tool", "tool_call_id": example, "content": "Sun."}));
    let mut provider = Provider { counts_ids: true, ..Provider::default() };
    let opening = ann.run(&mut provider, &[&["recall"], &[]]).remove(0);
    let mut bob = Agent { key: "other", ..ann.clone() };
    assert_ne!(id(&bob.step(&mut provider)), id(&opening));
    assert_eq!(id(&ann.step(&mut provider)), id(&opening));
}

#[test]
fn replies_with_the_same_words_are_told_apart_by_their_reasoning() {
    let (mut first, mut provider) = bound(exchanger(""));
    first.run(&mut provider, &[&["fetch"]]);
    let mut second = first.clone();
    first.run(&mut provider, &[&["recall"], &[]]);
    provider.greeting = Some("Réply 2.Réply 3.");
    second.step(&mut provider);
    first.step(&mut provider);
    second.step(&mut provider);
    assert_eq!(provider.refusals, 0);
}

#[test]
fn a_prompt_that_comes_back_finds_what_was_sent_under_it() {
    let mut agent = Agent::new(Format::Anthropic, exchanger(""));
    let mut provider = Provider::default();
    agent.run(&mut provider, &[&["recall"], &["fetch"], &["fetch"]]);
    let prompt = agent.system;
    let before = provider.bodies[2].clone();
    agent.system = "Only plan.";
    agent.run(&mut provider, &[&["fetch"], &["fetch"]]);
    agent.system = prompt;
    agent.step(&mut provider);
    assert!(extends(&provider.bodies[5], &before));
}

#[test]
fn a_long_lifetime_that_the_host_refuses_is_given_up_for_good() {
    let mut agent = Agent::new(Format::Anthropic, exchanger(""));
    let mut provider = Provider::default();
    let mut refused = 0;
    for turn in 0..8 {
        agent.seconds = turn * 600;
        provider.expect(&[&["fetch"]]);
        let got = agent.ask_with(|request| {
            if str::from_utf8(request.body()).unwrap().contains("\"ttl\"") {
                refused += 1;
                provider.script.push_front(vec!["400"]);
            }
            provider.answer(Format::Anthropic, false, request.body())
        });
        assert_eq!(got.status, 200);
        agent.take(&got.text);
    }
    assert_eq!(refused, 1);
}

#[test]
fn a_new_token_or_system_prompt_keeps_the_conversation() {
    for mut agent in agents(eager()) {
        let mut provider = Provider::default();
        let opening = agent.run(&mut provider, &[&["recall"], &["fetch"]]).remove(0);
        agent.key = "refreshed";
        assert_eq!(id(&agent.step(&mut provider)), id(&opening));
        assert!(provider.last().contains("call_1_0"));
        agent.system = "It is noon.";
        assert_eq!(id(&agent.step(&mut provider)), id(&opening));
    }
}

#[test]
fn a_conversation_is_found_in_the_session_that_resumes_it() {
    let (mut agent, mut provider) = bound(exchanger(""));
    for session in ["first", "second"] {
        agent.extra = json!({"metadata": {"user_id": json!({"session_id": session}).to_string()}});
        agent.run(&mut provider, &[&["recall"], &["fetch"]]);
    }
    assert_eq!(provider.refusals, 0);
}

#[test]
fn edits_retries_side_requests_and_subagents_each_find_their_past() {
    let (mut main, mut provider) = bound(exchanger(""));
    let opening = main.run(&mut provider, &[&["recall"], &[]]).remove(0);
    let early = main.clone();
    let mut script: Vec<&[&str]> = vec![&["fetch"]; 12];
    script.insert(3, &["recall"]);
    main.run(&mut provider, &script);

    let mut edited = early.clone();
    let mut regenerated = early;
    let mut side = main.clone();
    edited.history.pop();
    edited.say("No, stop.");
    side.say("Give this a title.");
    let mut subagent = Agent { system: "You search.", ..bound(main.exchanger.clone()).0 };
    assert_ne!(id(&subagent.step(&mut provider)), id(&opening));
    main.ask(&mut provider);
    for _ in 0..2 {
        for agent in [&mut edited, &mut side, &mut regenerated, &mut main] {
            assert_eq!(id(&agent.run(&mut provider, &[&["recall"], &["fetch"]])[0]), id(&opening));
        }
    }
    assert_eq!(provider.refusals, 0);
}

#[test]
fn markers_reminders_and_cleared_results_do_not_lose_the_conversation() {
    let mut agent = Agent::new(Format::Anthropic, eager());
    let mut provider = Provider::default();
    let block = json!([{"type": "text", "text": "Read the pages.", "cache_control": {"type": "ephemeral"}}]);
    agent.history[0]["content"] = block;
    let opening = agent.run(&mut provider, &[&["recall"], &[]]).remove(0);
    agent.history[0]["content"] = json!("Read the pages.");
    agent.history.push(json!({"role": "system", "content": "Tokens are short."}));
    agent.run(&mut provider, &[&["fetch"], &["fetch"]]);
    agent.history[5]["content"][0]["content"] = json!("[cleared]");
    assert_eq!(id(&agent.step(&mut provider)), id(&opening));
    assert!(provider.last().contains("call_1_0"));
}

#[test]
fn a_refused_request_leaves_the_state_as_it_was() {
    let bodies = |fails: bool| {
        let mut agent = Agent::new(Format::Anthropic, exchanger(""));
        let mut provider = Provider::default();
        agent.run(&mut provider, &[&["fetch"], &["recall"], &["fetch"], &["fetch"]]);
        if fails {
            provider.expect(&[&["429"]]);
            let got = Agent { seconds: 9000, ..agent.clone() }.ask(&mut provider);
            assert!(got.status == 429 && got.text.contains("Overloaded"));
        }
        agent.step(&mut provider);
        provider.bodies
    };
    assert_eq!(bodies(true), bodies(false));
}

#[test]
fn with_the_state_lost_the_provider_tells_replay_from_adoption() {
    for (format, model) in
        [(Format::Anthropic, "claude-opus-5-5"), (Format::OpenAiResponses, "gpt-6.2-astra")]
    {
        for (settings, streams) in [("", false), ("", true), ("target = 'none'", true)] {
            let (_, mut provider) = bound(exchanger(""));
            let mut agent = Agent { model, streams, ..Agent::new(format, exchanger(settings)) };
            agent.run(&mut provider, &[&["fetch"], &["fetch"]]);
            let before = provider.bodies[1].clone();
            agent.exchanger = exchanger("");
            for _ in 0..2 {
                let got = agent.step(&mut provider);
                assert!(
                    extends(provider.bodies.last().unwrap(), &before) && !got.warned("earlier reasoning")
                );
                assert!(!got.text.contains("prefix_mismatch"));
            }
            let tries = provider.refusals + provider.bodies.len() - 4;
            assert_eq!(tries, usize::from(settings.is_empty()), "{format} {settings}");
        }
    }
}

#[test]
fn only_the_reasoning_that_no_guess_saves_is_given_up() {
    let (mut agent, mut provider) = bound(exchanger(""));
    agent.run(&mut provider, &[&["fetch"], &["fetch"], &["recall"], &["fetch"]]);
    agent.exchanger = exchanger("");
    assert!(agent.step(&mut provider).warned("refused earlier reasoning"));
    assert_eq!(provider.last().matches("\"signature\"").count(), 2);
    let refusals = provider.refusals;
    agent.step(&mut provider);
    assert_eq!(provider.refusals, refusals);
}

#[test]
fn a_count_is_of_what_would_be_sent_and_changes_nothing() {
    let mut agent = Agent::new(Format::Anthropic, eager());
    let mut provider = Provider::default();
    agent.run(&mut provider, &[&["fetch"], &["recall"], &["fetch"]]);
    let mut request = agent.request();
    *request.uri_mut() = "/v1/messages/count_tokens?beta=true".parse().unwrap();
    let counted = agent.send(request, |request| provider.answer(Format::Anthropic, false, request.body()));
    agent.step(&mut provider);
    assert!(counted.exchange.outcome().is_none() && provider.bodies[3] == provider.bodies[4]);
}

#[test]
fn a_history_that_has_outgrown_the_window_goes_on_with_or_without_its_state() {
    let small = || exchanger("catalogue = \"[small]\\nlike = 'claude-sonnet-5'\\nlimits.input = 9000\"");
    let mut agent = Agent { model: "small", ..Agent::new(Format::Anthropic, small()) };
    let mut provider = Provider::default();
    agent.run(&mut provider, &[&["fetch"][..]; 15]);
    agent.exchanger = small();
    let got = agent.run(&mut provider, &[&["recall"], &["fetch"]]).remove(0);
    assert!(crate::provider::input_tokens(&json!(agent.history)) > 18_000 && got.outcome().recalls == 1);
    let sizes: Vec<_> = provider.bodies.iter().map(crate::provider::input_tokens).collect();
    assert!(sizes.iter().all(|&size| size < 9000), "{sizes:?}");
}

#[test]
fn a_read_that_a_tool_calls_unchanged_can_still_be_had() {
    let mut agent = Agent::new(Format::Anthropic, eager());
    let mut provider = Provider::default();
    agent.run(&mut provider, &[&["fetch"][..]; 3]);
    agent.history[5]["content"][2]["input"] = agent.history[1]["content"][2]["input"].clone();
    agent.history[6]["content"][0]["content"] =
        json!("File unchanged since last read. Refer to the earlier result.");
    agent.run(&mut provider, &[&["recall"], &[]]);
    let holds_text = |body: &serde_json::Value| body.to_string().contains(&crate::agent::page("call_1_0"));
    assert!(holds_text(&provider.bodies[4]) && provider.last().contains("File unchanged"));
}

#[test]
fn an_archive_goes_only_to_the_same_caller_with_the_same_summary() {
    let compaction = json!({"type": "compaction", "encrypted_content": "sealed"});
    let mut agent = Agent::new(Format::OpenAiResponses, eager());
    agent.run(&mut Provider::default(), &[&["fetch"][..]; 4]);
    agent.say("Write a detailed summary of the conversation.");
    let body = json!({"output": [compaction]}).to_string();
    agent.ask_with(|_| Answer { status: 200, content_type: "application/json", body: body.clone() });

    for (key, sealed, is_found) in
        [("key", "sealed", true), ("other", "sealed", false), ("key", "other", false)]
    {
        let mut next = Agent { key, ..Agent::new(Format::OpenAiResponses, agent.exchanger.clone()) };
        next.history.push(json!({"type": "compaction", "encrypted_content": sealed}));
        next.say("Go on.");
        let mut provider = Provider::default();
        next.run(&mut provider, &[&["find call_1_0"], &[]]);
        assert_eq!(provider.last().contains("about the weather"), is_found, "{key} {sealed}");
    }
}
