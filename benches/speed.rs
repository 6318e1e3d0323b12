//! Compile time against the work that any program must do on the same request.
//!
//! `warm` is one new turn against parsing and printing the JSON; `cold` is a replay of the whole
//! conversation, with an empty token cache, against tokenising it once.

use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Criterion};
use serde_json::{Value, json};
use tersec::Compiler;

/// Real code, so that words repeat no more than they do in life.
fn source_lines() -> Vec<String> {
    let files =
        ["src", "passes/src", "passes/src/planner", "backends/src", "backends/src/formats", "cli/src"].map(
            |folder| {
                let entries = std::fs::read_dir(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR")))
                    .expect("run from a checkout");
                let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
                paths.sort();
                paths.into_iter().filter_map(|path| std::fs::read_to_string(path).ok()).collect::<String>()
            },
        );
    files.concat().replace("[tersec", "[note").lines().map(str::to_owned).collect()
}

/// An agent that reads `lines` lines of code in each of `turns` turns. Each pass over the code renames its words.
fn request(code: &[String], turns: usize, lines: usize) -> Value {
    let mut messages = vec![json!({"role": "user", "content": "Review the code."})];
    for turn in 0..turns {
        let line = |at: usize| {
            code[at % code.len()]
                .replace('_', &"_x".repeat(at / code.len() + 1)[1..])
                .replace("let ", &format!("let v{}_", at / code.len()))
        };
        let text: String =
            (0..lines).map(|number| format!("{:6}→{}\n", number + 1, line(turn * lines + number))).collect();
        let call = json!({"type": "tool_use", "id": format!("c{turn}"), "name": "read", "input": {"path": format!("src/{turn}.rs")}});
        messages
            .push(json!({"role": "assistant", "content": [{"type": "text", "text": "Next file."}, call]}));
        messages.push(json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": format!("c{turn}"), "content": text}]}));
    }
    json!({"model": "claude-sonnet-5", "max_tokens": 1024, "tools": [{"name": "read", "input_schema": {"type": "object"}}], "messages": messages})
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let (code, o200k) = (source_lines(), tiktoken_rs::o200k_base_singleton());
    for (name, turns, lines) in
        [("100k", 100, 64), ("1M", 1000, 64), ("2000-turns", 2000, 6), ("200-turns", 200, 6)]
    {
        let value = request(&code, turns, lines);
        let (before, body) = (request(&code, turns - 1, lines).to_string(), value.to_string());
        let texts: Vec<_> = (1..=turns)
            .filter_map(|turn| value["messages"][2 * turn]["content"][0]["content"].as_str())
            .collect();
        let tokenise = || texts.iter().map(|text| o200k.encode_ordinary(text).len()).sum::<usize>();
        println!("{name}: {} tokens of results in {} bytes", tokenise(), body.len());

        let (mut group, id) = (criterion.benchmark_group("compile"), |what| BenchmarkId::new(what, name));
        group.bench_function(id("parse-and-print"), |bench| {
            bench.iter(|| serde_json::from_str::<Value>(black_box(&body)).map(|value| value.to_string()))
        });
        let warmed = || {
            let mut conversation = Compiler::new().conversation();
            conversation.compile(&before).expect("a valid request");
            conversation
        };
        group.bench_function(id("warm"), |bench| {
            bench.iter_batched_ref(
                warmed,
                |conversation| conversation.compile(&body),
                BatchSize::PerIteration,
            )
        });
        group.bench_function(id("tokenise"), |bench| bench.iter(tokenise));
        group.bench_function(id("cold"), |bench| bench.iter(|| Compiler::new().compile(black_box(&body))));
    }
    criterion.final_summary();
}
