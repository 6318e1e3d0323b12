//! One made-up session in each agent's layout. `bench` must come to what its usage says was billed.

use serde_json::{Value, json};

use crate::logs::{bench, lines, text};
use crate::tersec;

/// The agent's prompt and tools, which no transcript holds.
const PROMPT: u64 = 20_000;
const RESULT: u64 = 1_700;
const OUTPUT: u64 = 500;
const START: u64 = 1_790_000_000;

/// One request, whose reply makes one call.
#[derive(Clone)]
struct Request {
    id: String,
    model: &'static str,
    time: u64,
    input: u64,
    read: u64,
    result: String,
}

/// `count` more requests after `earlier`, each of which reads the last one from the cache.
fn session(earlier: &[Request], name: &str, model: &'static str, count: usize) -> Vec<Request> {
    let mut all = earlier.to_vec();
    for turn in earlier.len()..earlier.len() + count {
        let last = all.last();
        all.push(Request {
            id: format!("{name}{turn:020}"),
            model,
            time: START + 20 * turn as u64,
            input: last.map_or(PROMPT, |last| last.input + OUTPUT + RESULT),
            read: last.filter(|last| last.model == model).map_or(0, |last| last.input),
            result: text(turn),
        });
    }
    all
}

fn dollars(requests: &[Request]) -> f64 {
    let each = requests.iter().map(|it| {
        let (input, output, write) = match it.model {
            "claude-sonnet-5" => (2.0, 10.0, 2.0),
            "claude-opus-5" => (5.0, 25.0, 2.0),
            "gpt-5.4" => (2.5, 15.0, 1.0),
            _ => (0.75, 3.75, 1.0),
        };
        input * (0.1 * it.read as f64 + write * (it.input - it.read) as f64) + output * OUTPUT as f64
    });
    each.sum::<f64>() / 1e6
}

#[track_caller]
fn check(figures: &Value, requests: &[Request]) {
    let (plain, expected) = (&figures["policies"][0], dollars(requests));
    assert_eq!(plain["requests"], requests.len());
    assert!((figures["billed"]["dollars"].as_f64().unwrap() / expected - 1.0).abs() < 1e-6, "{figures}");
    assert!((plain["dollars"].as_f64().unwrap() / expected - 1.0).abs() < 0.02, "{expected} {figures}");
}

/// The figures for some files in one folder, and the messages.
fn bench_files(files: &[(&str, Vec<u8>)]) -> (Value, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let (code, output, messages) = tersec(folder.path(), "bench . --json --target cost", b"");
    assert_eq!(code, 0, "{messages}");
    (serde_json::from_str(&output).unwrap(), messages)
}

fn claude(requests: &[Request]) -> Vec<Value> {
    let line = |id: &str, parent: Option<&str>, time: u64, message: Value| json!({"uuid": id, "parentUuid": parent, "type": message["role"], "timestamp": time, "message": message});
    let mut all = vec![line("task", None, START, json!({"role": "user", "content": "Find the slow shard."}))];
    let mut parent = "task".to_owned();
    for (turn, it) in requests.iter().enumerate() {
        let written = it.input - it.read;
        let reply = |output, block: Value| {
            let usage = json!({
                "input_tokens": 0, "cache_read_input_tokens": it.read, "cache_creation_input_tokens": written,
                "cache_creation": {"ephemeral_1h_input_tokens": written}, "output_tokens": output,
            });
            json!({"role": "assistant", "id": it.id, "model": it.model, "usage": usage, "content": [block]})
        };
        let [thought, call, result, words] = ["t", "c", "r", "w"].map(|kind| format!("{kind}{}", it.id));
        let end = requests.get(turn + 1).map_or(it.time, |next| next.time);
        let answer = json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": it.result}]});
        // The result stands ahead of its call, and between the lines of its reply.
        all.extend([
            line(
                &thought,
                Some(&parent),
                it.time,
                reply(8, json!({"type": "thinking", "thinking": "", "signature": it.id})),
            ),
            line(&result, Some(&call), end, answer),
            line(
                &call,
                Some(&thought),
                it.time,
                reply(8, json!({"type": "tool_use", "id": call, "name": "Bash", "input": {}})),
            ),
            line(&words, Some(&result), it.time, reply(OUTPUT, json!({"type": "text", "text": "On."}))),
        ]);
        parent = words;
    }
    all
}

fn codex(requests: &[Request]) -> String {
    let line = |kind, time: u64, payload: Value| json!({"timestamp": time, "type": kind, "payload": payload});
    let mut all =
        vec![line("response_item", START, json!({"type": "message", "role": "user", "content": "Go."}))];
    for it in requests {
        let usage =
            json!({"input_tokens": it.input, "cached_input_tokens": it.read, "output_tokens": OUTPUT});
        let items = [
            json!({"type": "reasoning", "summary": [], "encrypted_content": "REDACTED"}),
            json!({"type": "function_call", "name": "shell", "arguments": "{}", "call_id": it.id}),
            json!({"type": "function_call_output", "call_id": it.id, "output": it.result}),
            json!({"type": "message", "role": "assistant", "content": "On."}),
        ];
        all.push(line("turn_context", it.time, json!({"model": it.model})));
        all.extend(items.map(|item| line("response_item", it.time, item)));
        all.push(line(
            "event_msg",
            it.time,
            json!({"type": "token_count", "info": {"last_token_usage": usage}}),
        ));
    }
    lines(all)
}

/// Each message's `info`, and its parts.
fn opencode(requests: &[Request]) -> Vec<(Value, Vec<Value>)> {
    let reply = |it: &Request| {
        let tokens = json!({"input": it.input - it.read, "output": OUTPUT - 100, "reasoning": 100, "cache": {"read": it.read}});
        let state = json!({"status": "completed", "input": {}, "output": it.result});
        let parts = vec![
            json!({"type": "reasoning", "text": ""}),
            json!({"type": "tool", "tool": "bash", "callID": it.id, "state": state}),
            json!({"type": "step-finish", "tokens": tokens}),
        ];
        (json!({"role": "assistant", "modelID": it.model, "time": {"created": it.time * 1000}}), parts)
    };
    let task = (json!({"role": "user"}), vec![json!({"type": "text", "text": "Go."})]);
    [task].into_iter().chain(requests.iter().map(reply)).collect()
}

#[test]
fn claude_code_is_billed_for_each_model_branch_and_miss_once() {
    let mut first = session(&[], "a", "claude-sonnet-5", 6);
    first[0].read = 15_000;
    first[4].read = 15_000;
    let main = session(&first, "a", "claude-opus-5", 3);
    let rewound = session(&first[..3], "b", "claude-sonnet-5", 2);
    let fork = session(&first, "c", "claude-sonnet-5", 2);
    let (figures, messages) = bench_files(&[
        ("a.jsonl", lines([claude(&rewound), claude(&main)].concat()).into()),
        ("b.jsonl", b"\xff".to_vec()),
        ("c.jsonl", lines(claude(&fork)).into()),
        ("d.jsonl", lines(claude(&first)).into()),
    ]);
    check(&figures, &[&main[..], &rewound[3..], &fork[6..]].concat());
    assert!(messages.contains("skipped ./b.jsonl") && messages.lines().count() == 1, "{messages}");
}

#[test]
fn the_unlogged_prompt_is_in_both_bills() {
    let bills = |prompt| {
        let mut requests = session(&[], "a", "claude-sonnet-5", 30);
        for it in &mut requests {
            it.input += prompt;
            it.read += prompt;
        }
        let figures = bench(lines(claude(&requests))).0;
        [0, 2].map(|policy| figures["policies"][policy]["dollars"].as_f64().unwrap())
    };
    let (small, large) = (bills(0), bills(100_000));
    // Thirty reads of 100,000 tokens.
    assert!(
        [0, 1].iter().all(|&policy| (large[policy] - small[policy] - 0.6).abs() < 0.01),
        "{small:?} {large:?}"
    );
}

#[test]
fn a_session_that_the_simulation_misses_is_named() {
    // This provider charges for writes, and this log does not say what was written.
    let figures = bench(codex(&session(&[], "a", "gpt-5.6-sol", 3))).0;
    assert!(figures["sentences"][2].as_str().unwrap().contains("5% off for standard input (+"), "{figures}");
}

#[test]
fn codex_is_billed_once_through_forks_compression_and_redaction() {
    let parent = session(&[], "a", "gpt-5.4", 6);
    let fork = session(&parent, "b", "gpt-5.4", 2);
    let packed = zstd::encode_all(codex(&parent).as_bytes(), 0).unwrap();
    let (figures, messages) = bench_files(&[("a.jsonl.zst", packed), ("b.jsonl", codex(&fork).into())]);
    check(&figures, &fork);
    assert_eq!(messages, "");
}

#[test]
fn gemini_cli_is_read_whole_and_line_by_line() {
    let message = |it: &Request| {
        let result =
            json!([{"functionResponse": {"id": it.id, "name": "sh", "response": {"output": it.result}}}]);
        json!({
            "id": it.id, "timestamp": it.time, "type": "gemini", "content": "", "model": it.model,
            "tokens": {"input": it.input, "cached": it.read, "output": OUTPUT - 100, "thoughts": 100},
            "toolCalls": [{"id": it.id, "name": "sh", "args": {}, "result": result}],
        })
    };
    let first = session(&[], "a", "gemini-3.8-flash", 5);
    let second = session(&first[..3], "b", "gemini-3.8-flash", 2);
    let task = json!({"id": "task", "type": "user", "content": [{"text": "Go."}]});
    let messages: Vec<_> = [task].into_iter().chain(first.iter().map(message)).collect();
    check(
        &bench(format!("{:#}", json!({"sessionId": "s", "projectHash": "p", "messages": messages}))).0,
        &first,
    );

    let head = json!({"sessionId": "s", "projectHash": "p"});
    let changes = [json!({"$set": {"lastUpdated": 1}}), json!({"$rewindTo": first[3].id})];
    let log = [head].into_iter().chain(messages).chain(changes).chain(second[3..].iter().map(message));
    check(&bench(lines(log)).0, &[&first[..], &second[3..]].concat());
}

#[test]
fn opencode_is_read_from_an_export_and_from_its_database() {
    let requests = session(&[], "a", "gpt-5.4", 5);
    let messages = opencode(&requests).into_iter().map(|(info, parts)| json!({"info": info, "parts": parts}));
    check(&bench(json!({"info": {}, "messages": Value::from_iter(messages)}).to_string()).0, &requests);

    let folder = tempfile::tempdir().unwrap();
    let database = rusqlite::Connection::open(folder.path().join("opencode.db")).unwrap();
    let tables = "CREATE TABLE session (id, time_created); CREATE TABLE part (id, message_id, data);
        CREATE TABLE message (id, session_id, time_created, data); INSERT INTO session VALUES ('s', 0), ('empty', 1)";
    database.execute_batch(tables).unwrap();
    for (id, (info, parts)) in (0..).zip(opencode(&requests)) {
        database.execute("INSERT INTO message VALUES (?1, 's', ?1, ?2)", (id, info.to_string())).unwrap();
        for (number, part) in (0..).zip(parts) {
            database.execute("INSERT INTO part VALUES (?1, ?2, ?3)", (number, id, part.to_string())).unwrap();
        }
    }
    let (_, output, messages) = tersec(folder.path(), "bench opencode.db --json --target cost", b"");
    assert_eq!(messages, "");
    check(&serde_json::from_str(&output).unwrap(), &requests);
}

#[test]
fn pi_is_read_through_a_compaction() {
    let mut requests = session(&[], "a", "gpt-5.4", 6);
    requests[5].input = PROMPT + 2 * RESULT;
    requests[5].read = PROMPT - 100;
    let mut log = vec![
        json!({"type": "session"}),
        json!({"type": "message", "message": {"role": "user", "content": "Go."}}),
    ];
    for (turn, it) in requests.iter().enumerate() {
        if turn == 5 {
            log.push(json!({"type": "compaction", "summary": "Shards.", "firstKeptEntryId": requests[4].id}));
        }
        let reply = json!({
            "role": "assistant", "model": it.model, "timestamp": it.time * 1000,
            "content": [{"type": "toolCall", "id": it.id, "name": "bash", "arguments": {}}],
            "usage": {"input": it.input - it.read, "cacheRead": it.read, "output": OUTPUT},
        });
        let result = json!({"role": "toolResult", "toolCallId": it.id, "content": [{"type": "text", "text": it.result}]});
        log.extend([
            json!({"type": "message", "id": it.id, "message": reply}),
            json!({"type": "message", "message": result}),
        ]);
    }
    let figures = bench(lines(log)).0;
    check(&figures, &requests);
    assert_eq!(figures["conversations"].as_array().unwrap().len(), 2);
}

#[test]
fn a_pause_is_replayed_and_only_a_key_gets_renewals() {
    let mut requests = session(&[], "a", "claude-sonnet-5", 24);
    for (turn, it) in requests.iter_mut().enumerate() {
        it.time += 400 * (turn as u64 / 4);
        it.read = if turn % 4 == 0 { 0 } else { it.read };
    }
    let on_plan = lines(claude(&requests));
    let on_key = bench(on_plan.replace("ephemeral_1h", "ephemeral_5m")).0;
    let (levers, cost) = (&on_key["levers"], &on_key["policies"][2]);
    assert!(levers[0]["saved_dollars"].as_f64() > Some(0.0) && levers[0]["renewals"] == 0, "{levers}");
    assert!(levers[1]["renewals"].as_u64() > Some(0) && levers[1]["bill"].as_f64() < Some(0.8), "{levers}");
    let last_on = levers.as_array().unwrap().iter().rfind(|lever| lever["is_on"] == true).unwrap();
    assert_eq!(last_on["dollars"], cost["dollars"]);

    // With an hour's cache no pause explains those misses, so tersec would have had them too.
    let levers = &bench(on_plan).0["levers"];
    assert!(levers[1]["renewals"] == 0 && levers[1]["bill"].as_f64() > Some(0.97), "{levers}");
}

#[test]
fn nothing_is_renewed_after_an_agent_that_exits() {
    let renewals = |entrypoint: &str| {
        let mut log = claude(&session(&[], "a", "claude-sonnet-5", 4));
        let answer =
            json!({"role": "assistant", "content": "Done.", "usage": {"cache_read_input_tokens": 30_000}});
        log.push(json!({"type": "assistant", "timestamp": START + 90, "message": answer}));
        for line in &mut log {
            line["entrypoint"] = entrypoint.into();
        }
        let figures = bench(lines(log).replace("ephemeral_1h", "ephemeral_5m")).0;
        let renewals = figures["policies"][2]["renewals"].as_u64().unwrap();
        assert_eq!(figures["sentences"][0].as_str().unwrap().contains("assumed to go on"), renewals > 0);
        renewals
    };
    assert!(renewals("cli") > 0 && renewals("sdk-cli") == 0);
}

#[test]
fn openais_long_lifetime_saves_but_not_on_a_subscription() {
    let mut requests = session(&[], "a", "gpt-5.6-sol", 16);
    for (turn, it) in requests.iter_mut().enumerate() {
        it.time += 7200 * turn as u64;
        it.read = 0;
    }
    let on_key = codex(&requests);
    let on_plan = on_key.replace(r#""info":"#, r#""rate_limits":{"plan_type":"team"},"info":"#);
    let bill = |log| bench(log).0["levers"][0]["bill"].as_f64().unwrap();
    assert!(bill(on_key) < 0.9 && bill(on_plan) > 0.999);
}

#[test]
fn a_recall_of_several_results_counts_once_and_widens_the_headline() {
    let mut requests = session(&[], "a", "gpt-5.4", 40);
    for (turn, it) in requests.iter_mut().enumerate() {
        it.result = format!("{}ticket T{turn}x9\n{}", text(turn), text(turn + 100));
    }
    let mut log = codex(&requests);
    let last_reply = log.rfind("On.").unwrap();
    log.insert_str(last_reply, "See T1x9, T2x9 and T3x9. ");
    let figures = bench(log).0;
    assert!(figures["policies"][2]["recalls"] == 1 && figures["tools"]["shell"]["recalls"] == 1, "{figures}");
    assert!(figures["sentences"][0].as_str().unwrap().contains("or by a cautious estimate"));
}
