//! Compile time against the work that any program must do on the same request.
//!
//! `warm` is one new turn against parsing and printing the JSON; `cold` is a replay of the whole
//! conversation, with an empty token cache, against tokenising it once.

mod agent;

use std::hint::black_box;

use agent::{SIZES, request, source_lines};
use criterion::{BatchSize, BenchmarkId, Criterion};
use serde_json::Value;
use tersec::Compiler;

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let code = source_lines();
    let o200k = tiktoken_rs::o200k_base_singleton();
    for (name, turns, lines) in SIZES {
        let value = request(&code, turns, lines);
        let body = value.to_string();
        let before = request(&code, turns - 1, lines).to_string();
        let texts: Vec<_> = (1..=turns)
            .filter_map(|turn| value["messages"][2 * turn]["content"][0]["content"].as_str())
            .collect();
        let tokenise = || texts.iter().map(|text| o200k.encode_ordinary(text).len()).sum::<usize>();
        println!("{name}: {} tokens of results in {} bytes", tokenise(), body.len());

        let mut group = criterion.benchmark_group("compile");
        let id = |what| BenchmarkId::new(what, name);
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
