//! Sessions, the hold-out, and who sent a request.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use tersec::Format;
use tersec::exchange::{Arm, Caller, Mode, Outcome};
use tersec::store::MemoryStore;

use crate::agent::{Agent, Got, eager};
use crate::provider::{Answer, Provider};

const SUMMARY: &str = "We read the pages about the weather of each day, and found that the seventh day is the same as \
    the first. What is left is to compare the second week with the first one, and to write a short report of both.";

fn ask(agent: &mut Agent, headers: &[(&'static str, &str)]) -> Got {
    let mut request = agent.request();
    for (name, value) in headers {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    let format = agent.format;
    agent.send(request, |sent| {
        assert!(Caller::HEADERS.iter().all(|name| !sent.headers().contains_key(*name)));
        Provider::default().answer(format, false, sent.body())
    })
}

#[track_caller]
fn the_one_arm(outcomes: &[Outcome]) -> Arm {
    let sessions: HashSet<_> =
        outcomes.iter().map(|it| (&it.session, it.arm, it.mode == Mode::Holdout)).collect();
    assert_eq!(sessions.len(), 1, "{outcomes:#?}");
    outcomes[0].arm.unwrap()
}

#[test]
fn side_calls_subagents_and_what_follows_a_summary_share_their_sessions_arm() {
    let store = Arc::new(MemoryStore::default());
    let mut arms = HashSet::new();
    for number in 0..12 {
        let session = ("x-claude-code-session-id", &*format!("session {number}"));
        let mut agent = Agent::new(Format::Anthropic, eager().holdout(0.5).store(Arc::clone(&store)));
        let mut side = Agent { extra: json!({"tools": []}), ..agent.clone() };
        let mut got = vec![ask(&mut side, &[session]), ask(&mut agent, &[session])];
        got.push(ask(&mut agent, &[session, ("x-claude-code-agent-id", "helper")]));

        // Another worker, with another share, gets a history that starts with a summary and a reply that was kept.
        agent.exchanger = eager().holdout(0.0).store(Arc::clone(&store));
        agent.history = vec![
            json!({"role": "user", "content": SUMMARY}),
            json!({"role": "assistant", "content": "Yes."}),
        ];
        agent.say("Go on.");
        got.push(ask(&mut agent, &[session]));

        assert!(got[0].outcome().is_side_call && !got[1].outcome().is_side_call);
        arms.insert(the_one_arm(&got.iter().map(|got| got.outcome().clone()).collect::<Vec<_>>()));
    }
    assert_eq!(arms.len(), 2);
}

#[test]
fn the_recall_tool_outlasts_a_summary_beside_which_reasoning_is_kept() {
    let session = Some("session");
    let mut agent = Agent { model: "claude-opus-5-5", session, ..Agent::new(Format::Anthropic, eager()) };
    let mut provider = Provider { binds: true, ..Provider::default() };
    agent.run(&mut provider, &[&["fetch"]]);
    agent.say("Write a detailed summary of the conversation.");
    agent.step(&mut provider);
    let kept = agent.history.iter().rfind(|message| message["role"] == "assistant").unwrap().clone();
    agent.history = vec![json!({"role": "user", "content": "So far, little."}), kept];
    agent.say("Go on.");

    // Some providers let stale reasoning pass.
    provider.binds = false;
    let got = agent.step(&mut provider);
    assert!(
        provider.last().contains("tersec_recall") && provider.last().contains("thinking"),
        "{}",
        provider.last()
    );
    assert_eq!(got.outcome().notice, None);
}

#[test]
fn a_session_without_a_name_is_known_by_its_summary() {
    let mut arms = HashSet::new();
    for _ in 0..24 {
        let mut agent = Agent::new(Format::Gemini, eager().holdout(0.5));
        let mut provider = Provider::default();
        let first = agent.step(&mut provider);
        agent.say("Write a detailed summary of the conversation.");
        provider.greeting = Some(SUMMARY);
        let second = agent.step(&mut provider);
        agent.history.clear();
        agent.say(SUMMARY);
        let third = agent.step(&mut provider);
        arms.insert(the_one_arm(&[first, second, third].map(|got| got.outcome().clone())));
    }
    assert_eq!(arms.len(), 2);
}

#[test]
fn an_agents_side_call_brings_no_warning_notice_or_miss() {
    let mut agent =
        Agent { extra: json!({"tools": []}), model: "claude-new", ..Agent::new(Format::Anthropic, eager()) };
    assert!(ask(&mut agent, &[]).warned("no tools"));
    let got = ask(&mut agent, &[("user-agent", "claude-cli/2.1.0 (external, cli)")]);
    assert_eq!((got.exchange.warnings(), &got.outcome().notice, got.outcome().miss), (vec![], &None, None));
    assert!(got.outcome().billed.guessed);

    // Some send a cut of the history, in which a result has lost its call.
    agent.history.push(json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "gone"}]}));
    agent.session = Some("1");
    let got = agent.ask_with(|_| Answer { status: 200, content_type: "application/json", body: "{}".into() });
    assert_eq!((got.outcome().mode, got.exchange.warnings()), (Mode::Fallback, vec![]));
}

#[test]
fn an_agents_user_is_not_told_to_change_its_requests() {
    let mut agent = Agent { model: "gpt-6.2-sol", ..Agent::new(Format::OpenAiResponses, eager()) };
    assert!(ask(&mut agent, &[]).warned("`instructions`"));
    assert!(ask(&mut agent, &[("thread-id", "1")]).exchange.warnings().is_empty());
}

#[test]
fn the_caller_is_named_by_its_headers_and_its_folder() {
    let caller = |system, headers: &[_]| {
        let mut agent = Agent { system, ..Agent::new(Format::Anthropic, eager()) };
        let Caller { agent, project, person, is_subscription, .. } =
            ask(&mut agent, headers).outcome().caller.clone();
        (format!("{agent}|{project}"), person, is_subscription)
    };
    for (user_agent, prompt, expected) in [
        ("claude-cli/2.1", " - Primary working directory: /home/a/my shop\n - More", "Claude Code|my shop"),
        ("codex_exec/0.1", "<cwd>C:\\work\\shop\\</cwd>", "Codex|shop"),
        ("GeminiCLI/0.7", "- **Workspace Directories:**\n  - /srv/shop\n", "Gemini CLI|shop"),
        ("opencode/1.19", "<env>\n  Working directory: /shop\n", "opencode|shop"),
        ("python-httpx/0.28", "Working directory: /private", "python-httpx|"),
    ] {
        assert_eq!(caller(prompt, &[("user-agent", user_agent)]).0, expected);
    }
    let named = caller("Hi.", &[(Caller::PERSON_HEADER, "ops"), (Caller::PROJECT_HEADER, "shop")]);
    assert_eq!(named, ("|shop".into(), "ops".into(), false));
    let [key, login] =
        ["Bearer sk-ant-api03-a", "Bearer sk-ant-oat01-a"].map(|it| caller("Hi.", &[("authorization", it)]));
    assert!(key.1.starts_with("key ") && !key.2 && login.1.starts_with("login ") && login.2);
}
