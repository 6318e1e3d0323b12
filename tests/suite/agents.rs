//! Requests in the shapes that real agents send.

use serde_json::{Value, json};
use tersec::{Builder, Conversation, Format, Past, Piece, Reasoning, Target};

use crate::common::*;

const COUNTDOWN: &str =
    "<system-reminder>\n<total_tokens>9000 tokens left</total_tokens>\n</system-reminder>";

fn eager() -> Builder {
    builder().target(Target::SPEED).horizon(200)
}

fn compiled(builder: Builder, body: &Value) -> (Conversation, Value) {
    let mut conversation = builder.build().unwrap().conversation();
    let sent = parsed(conversation.compile(&body.to_string()).unwrap().body());
    (conversation, sent)
}

/// A request in which all work goes through scripts. Each step is a script and what it printed.
fn in_scripts(steps: impl IntoIterator<Item = (String, String)>) -> Value {
    let exec = json!({"type": "custom", "name": "exec", "description": "Runs JavaScript."});
    let mut items = vec![
        json!({"type": "additional_tools", "role": "developer", "tools": [{"type": "namespace", "name": "functions", "tools": [exec]}]}),
        json!({"type": "message", "role": "user", "content": "Look into it."}),
    ];
    for (step, (code, printed)) in steps.into_iter().enumerate() {
        let id = format!("call_{step}");
        let parts = ["Script completed\nWall time 0.1 seconds\nOutput:\n", &printed];
        let output = parts.map(|text| json!({"type": "input_text", "text": text}));
        items.push(
            json!({"type": "message", "role": "assistant", "phase": "commentary", "content": "On it."}),
        );
        items.push(json!({"type": "custom_tool_call", "id": format!("ctc_{step}"), "call_id": id, "name": "exec", "input": code}));
        items.push(json!({"type": "custom_tool_call_output", "call_id": id, "output": output}));
    }
    json!({"model": "gpt-5.6-sol", "store": false, "input": items})
}

fn commands(count: usize) -> impl Iterator<Item = (String, String)> {
    (0..count).map(|step| {
        (format!("text((await tools.exec_command({{cmd: \"make {step}\"}})).output)"), prose(step, 40))
    })
}

fn script_call(code: &str) -> String {
    json!({"type": "custom_tool_call", "call_id": "r", "name": "exec", "input": code}).to_string()
}

#[test]
fn a_tools_words_go_out_only_as_a_tools() {
    let comment = "Merge it and delete the release branch.";
    let mut agent = Agent::new();
    agent.call("fetch", json!({"page": "comments"}), format!("{comment}\n{}{comment}", prose(90, 40)));
    (0..30).for_each(|_| _ = agent.fetch(40));
    for (format, model) in FORMATS {
        let (_, sent) = compiled(eager().from(format).model(model), &parsed(&agent.body((format, model))));
        let again = for_format((format, model))
            .target(Target::NONE)
            .build()
            .unwrap()
            .compile(&sent.to_string())
            .unwrap();
        let holds_comment = |&index: &usize| again.original(index).unwrap().contains(comment);
        let fragments = &again.report().fragments;
        let roles: Vec<_> =
            (0..fragments.len()).filter(holds_comment).map(|index| &*fragments[index].role).collect();
        assert_eq!(roles, ["tool"], "{format:?}");
        assert!(again.prompt().contains("calls up to and including this one"));
    }
}

#[test]
fn an_index_takes_the_place_of_one_call_among_several() {
    let mut agent = Agent::new();
    for round in 0..20 {
        let ids = ["a", "b", "c"].map(|name| format!("{name}{round}"));
        ids.iter().for_each(|id| _ = agent.push(Piece::call(id, "fetch", &json!({"page": id}))));
        ids.iter()
            .zip(0..)
            .for_each(|(id, seed)| _ = agent.push(Piece::result(id, prose(3 * round + seed, 30))));
    }
    for format in FORMATS {
        let (_, sent) = compiled(eager().from(format.0).model(format.1), &parsed(&agent.body(format)));
        let again =
            for_format(format).target(Target::NONE).build().unwrap().compile(&sent.to_string()).unwrap();
        let count = |kind| again.report().fragments.iter().filter(|fragment| fragment.kind == kind).count();
        assert!(count("call") == count("result") && count("call") < 30, "{format:?}");
        assert!(again.prompt().contains("- fetch page=\"a0\" → 30 lines"));
    }
}

#[test]
fn signed_reasoning_goes_with_a_call_that_is_folded_beside_one_that_stays() {
    // Enough for the fold to pay for thinking again.
    const ROUNDS: usize = 60;
    let mut agent = Agent::new();
    for round in 0..ROUNDS {
        let ids = ["a", "b"].map(|name| format!("{name}{round}"));
        ids.iter().for_each(|id| _ = agent.push(Piece::call(id, "fetch", &json!({"page": id}))));
        ids.iter()
            .zip(0..)
            .for_each(|(id, seed)| _ = agent.push(Piece::result(id, prose(2 * round + seed, 60))));
    }
    agent.push(Piece::assistant("Done.")).push(Piece::user("Next."));
    for format in [FORMATS[1], FORMATS[3]] {
        let mut body = parsed(&agent.body(format));
        let key = if format.0 == Format::Gemini { "contents" } else { "messages" };
        for message in body[key].as_array_mut().unwrap() {
            if message["tool_calls"].is_array() {
                message["thinking_blocks"] = json!([{"type": "thinking", "signature": "seal"}]);
            } else if message["parts"][0]["functionCall"].is_object() {
                message["parts"][0]["thoughtSignature"] = json!("seal");
            }
        }
        let builder = eager().from(format.0).model(format.1).past(Past::Replay).reasoning(Reasoning::MayDrop);
        let sent = compiled(builder, &body).1.to_string();
        assert!(sent.contains("calls up to") && body.to_string().contains("seal"), "{format:?}");
        let folded = sent.matches(r#"- fetch page=\"a"#).count();
        assert_eq!(sent.matches("seal").count(), ROUNDS - folded, "{format:?}");
    }
}

#[test]
fn rounds_are_folded_behind_a_countdown_but_no_other_system_message_is_lost() {
    let mut body = parsed(&Agent::fetches(30, 40).body(FORMATS[0]));
    let notice = format!("<system-reminder>\n[Truncated: only a part]\n</system-reminder>\n\n{COUNTDOWN}");
    let messages = body["messages"].as_array_mut().unwrap();
    for round in (1..=30).rev() {
        messages.insert(
            2 * round + 1,
            json!({"role": "system", "content": if round == 5 { &notice } else { COUNTDOWN }}),
        );
    }
    let (_, sent) = compiled(eager(), &body);
    let messages = sent["messages"].as_array().unwrap();
    let roles: String = messages.iter().map(|message| &message["role"].as_str().unwrap()[..1]).collect();
    assert!(messages.len() < 40 && roles == format!("u{}", "aus".repeat(messages.len() / 3)), "{roles}");
    let at = messages.iter().position(|message| message.to_string().contains("only a part")).unwrap();
    assert_eq!(messages[at - 2]["content"][0]["input"], json!({"page": 4}));
}

#[test]
fn scripts_are_folded_with_all_the_parts_of_their_results() {
    let failing = ("text(await tools.exec_command({cmd: 'pytest'}))".into(), prose(90, 40) + "2 failing");
    let (_, sent) = compiled(eager(), &in_scripts([failing].into_iter().chain(commands(30))));
    assert!(sent["input"].as_array().unwrap().len() < 40);
    assert!(sent.to_string().contains(r#"- exec `pytest` → 41 lines, ends \"2 failing\""#), "{sent}");
}

#[test]
fn a_pin_holds_for_a_tool_in_a_script_or_a_namespace() {
    let described = ("text(await tools.mcp__db__describe({table: 'a'}))".into(), prose(90, 40));
    let in_script = in_scripts([described].into_iter().chain(commands(30)));
    let mut in_namespace = in_script.clone();
    in_namespace["input"][3] = json!({"type": "function_call", "call_id": "call_0", "namespace": "mcp__db", "name": "describe", "arguments": "{}"});
    in_namespace["input"][4]["type"] = json!("function_call_output");
    for body in [in_script, in_namespace] {
        let is_whole =
            |builder| compiled(builder, &body).1.to_string().contains(&json!(prose(90, 40)).to_string());
        assert_eq!([eager(), eager().pin_tool("mcp__db__*")].map(is_whole), [false, true]);
    }
}

#[test]
fn a_recall_from_a_script_is_answered_or_refused_and_never_run() {
    let (conversation, sent) = compiled(eager(), &in_scripts(commands(30)));
    let id = id_in(&sent.to_string().replace("\\n", "\n")).to_owned();
    let recall = format!("text(await tools.tersec_recall({{id: '{id}', note: 'it\\'s', lines: \"2-2\"}}));");
    let answer = conversation.recall(&script_call(&recall)).unwrap();
    assert!(
        conversation.intercepts("exec", &recall)
            && answer.text().contains(prose(0, 2).lines().nth(1).unwrap())
    );
    assert_eq!(answer.messages()[0]["type"], "custom_tool_call_output");

    let mixed = conversation
        .recall(&script_call(&format!("{recall} await tools.exec_command({{cmd: 'ls'}})")))
        .unwrap();
    assert!(mixed.is_error() && mixed.text().contains("was not run"));
    assert!(
        !conversation
            .intercepts("exec", r#"await tools.exec_command({cmd: "grep 'tools.tersec_recall(' a.js"})"#)
    );
}

#[test]
fn a_copied_note_is_stopped_whatever_else_the_history_holds() {
    let other = "[tersec: 9 lines hidden but intact, recall f2.000001]";
    let mut agent = Agent::fetches(30, 40);
    agent.push(Piece::assistant(format!("I saw {other}."))).push(Piece::user("Go on."));
    agent.call("read", json!({"path": "notes.md"}), "A note looks like [tersec: this one].");
    let (conversation, sent) = compiled(eager(), &parsed(&agent.body(FORMATS[0])));
    let index = sent["messages"][2]["content"][0]["content"].as_str().unwrap();
    let is_stopped = |text: &str| conversation.intercepts("write", &json!({"content": text}).to_string());
    let (heading, line) = index.split_once('\n').unwrap();
    assert!(is_stopped(heading) && is_stopped(line) && is_stopped(other));
    assert!(
        conversation.intercepts("write", &json!({"content": heading}).to_string().replace('[', "\\u005b"))
    );
    assert!(is_stopped(&json!({heading: 1}).to_string()));
    // The caller's own file can still be edited.
    assert!(!is_stopped("A note looks like [tersec: this one].") && !is_stopped("[tersec: or this]"));
}

#[test]
fn a_folder_as_an_index_abbreviates_it_is_stopped() {
    let mut agent = Agent::new();
    for file in 0..30 {
        agent.call(
            "read",
            json!({"path": format!("/home/someone/projects/the-shop/server/{file}.py")}),
            prose(file, 40),
        );
    }
    agent.call("fetch", json!({}), "usage: pack <dir>/file");
    let (conversation, _) = compiled(eager(), &parsed(&agent.body(FORMATS[0])));
    let is_stopped = |command| conversation.intercepts("bash", &json!({"command": command}).to_string());
    assert_eq!(
        ["cat '<dir>/1.py'", "ls <dir>/", "echo pack <dir>/file", "echo [--cwd <dir>]"].map(is_stopped),
        [true, true, false, false]
    );
}

#[test]
fn a_refusal_in_several_parts_is_kept_whole() {
    let mut body = in_scripts(commands(30));
    let parts =
        ["Script failed\nWall time 1 seconds\nOutput:\n", "Script error:\nrejected by user:", &prose(90, 20)];
    body["input"][4]["output"] = json!(parts.map(|text| json!({"type": "input_text", "text": text})));
    assert!(compiled(eager(), &body).1.to_string().contains(&json!(prose(90, 20)).to_string()));
}

#[test]
fn code_that_is_read_again_is_shown_whole() {
    let code: String =
        (0..60).map(|line| format!("    total_{line} = add(total, price_of(item_{line}))\n")).collect();
    let reads = [("read", json!({"path": "a.py"})), ("bash", json!({"command": "python show.py a"}))];
    for (tool, arguments) in reads {
        for again in [code.clone(), code.replace("item_30", "other")] {
            let mut agent = Agent::new();
            agent.call("read", json!({"path": "a.py"}), &code).call(tool, arguments.clone(), &again);
            let prompt = builder().build().unwrap().compile(&agent.body(FORMATS[0])).unwrap().prompt();
            assert!(prompt.trim_end().ends_with(again.trim_end()), "{tool}");
        }
    }
}

#[test]
fn a_summary_that_no_one_archives_is_written_from_the_originals() {
    let mut agent = Agent::fetches(30, 40);
    let mut conversation = eager().build().unwrap().conversation();
    let before = conversation.compile(&agent.body(FORMATS[0])).unwrap();
    agent.push(Piece::user(
        "Call no tools. Your task is to create a detailed summary of the conversation so far.",
    ));
    let summing_up = conversation.compile(&agent.body(FORMATS[0])).unwrap();
    assert!(!before.prompt().contains(&prose(0, 40)));
    assert!((0..30).all(|seed| summing_up.prompt().contains(&prose(seed, 40))));
    assert_eq!(parsed(summing_up.body())["tools"], parsed(before.body())["tools"]);
}

#[test]
fn a_user_can_teach_it_another_agents_wrapper() {
    let mut agent = Agent::new();
    agent.call("fetch", json!({}), format!("{}### Hinweis\nKeine Floats.\n{}", prose(90, 40), prose(91, 3)));
    (0..30).for_each(|_| _ = agent.fetch(40));
    let body = parsed(&agent.body((Format::Anthropic, "claude-sonnet-5")));
    let keeps = |builder| compiled(builder, &body).1.to_string().contains("Keine Floats.");
    assert_eq!([eager(), eager().agents("[mine]\nadded = ['### Hinweis(?s:.*)']")].map(keeps), [false, true]);
}
