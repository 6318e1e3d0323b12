//! Random sequences of all that callers do, against a provider that checks its signatures.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, SystemTime};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};
use tersec::{Format, Reasoning, Request, Target};

use crate::common::*;

/// Each format with a model that binds reasoning, and one that does not.
const MODELS: [(Format, [&str; 2]); 4] = [
    (Format::Anthropic, ["claude-opus-5-5", "claude-sonnet-5"]),
    (Format::OpenAiChat, ["anthropic/claude-opus-5-5", "gpt-5.4"]),
    (Format::OpenAiResponses, ["gpt-6.2-sol", "gpt-5.4"]),
    (Format::Gemini, ["gemini-binding", "gemini-2.5-flash"]),
];
const GEMINI: &str = "[gemini-binding]\nlike = 'gemini-2.5-flash'\nbinds_reasoning = true";

/// A reply, and what the caller added after it.
#[derive(Clone)]
struct Round {
    signature: Option<String>,
    /// The result of its call. Without one the reply is an answer, and the user goes on.
    result: Option<String>,
}

fn messages(format: Format, index: usize, Round { signature, result }: &Round) -> Vec<Value> {
    let (id, arguments, said) = (format!("c{index}"), json!({"page": index}), format!("Answer {index}."));
    let user = user(format, "Go on.");
    let mut reply = match (format, result) {
        (Format::Anthropic, Some(text)) => vec![
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "fetch", "input": arguments}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]}),
        ],
        (Format::OpenAiChat, Some(text)) => vec![
            json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": {"name": "fetch", "arguments": arguments.to_string()}}]}),
            json!({"role": "tool", "tool_call_id": id, "content": text}),
        ],
        (Format::OpenAiResponses, Some(text)) => vec![
            json!({"type": "function_call", "call_id": id, "name": "fetch", "arguments": arguments.to_string()}),
            json!({"type": "function_call_output", "call_id": id, "output": text}),
        ],
        (Format::Gemini, Some(text)) => vec![
            json!({"role": "model", "parts": [{"functionCall": {"name": "fetch", "args": arguments}}]}),
            json!({"role": "user", "parts": [{"functionResponse": {"name": "fetch", "response": {"output": text}}}]}),
        ],
        (Format::Gemini, None) => vec![json!({"role": "model", "parts": [{"text": said}]}), user],
        (Format::Anthropic, None) => {
            vec![json!({"role": "assistant", "content": [{"type": "text", "text": said}]}), user]
        }
        _ => vec![json!({"role": "assistant", "content": said}), user],
    };
    let thinking = json!({"type": "thinking", "thinking": "", "signature": signature});
    match format {
        _ if signature.is_none() => {}
        Format::Anthropic => reply[0]["content"].as_array_mut().unwrap().insert(0, thinking),
        Format::OpenAiChat => reply[0]["thinking_blocks"] = json!([thinking]),
        Format::OpenAiResponses => {
            reply.insert(0, json!({"type": "reasoning", "encrypted_content": signature}))
        }
        _ => reply[0]["parts"][0]["thoughtSignature"] = json!(signature),
    }
    reply
}

fn user(format: Format, text: &str) -> Value {
    if format == Format::Gemini {
        json!({"role": "user", "parts": [{"text": text}]})
    } else {
        json!({"role": "user", "content": text})
    }
}

fn body(opening: &Value, (format, model): (Format, &str), rounds: &[Round]) -> String {
    let mut body = opening.clone();
    body["model"] = json!(model);
    let key = ["messages", "input", "contents"].into_iter().find(|key| body[key].is_array()).unwrap();
    body[key]
        .as_array_mut()
        .unwrap()
        .extend(rounds.iter().enumerate().flat_map(|(at, round)| messages(format, at, round)));
    body.to_string()
}

fn sign(blocks: &[String]) -> String {
    format!("signed-{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(blocks))
}

/// Checks each signature against all that stands ahead of it, and counts them.
fn check_signatures(sent: &str, place: &str) -> usize {
    let blocks = blocks(sent);
    let signed = (0..blocks.len()).filter(|&at| blocks[at].contains("signed-"));
    signed
        .inspect(|&at| {
            assert!(blocks[at].contains(&sign(&blocks[..at])), "{place}: block {at} is no longer bound")
        })
        .count()
}

/// Runs one sequence, and returns the signatures that were checked and the requests that were rewritten.
fn run(seed: u8, (format, models): (Format, [&str; 2]), reasoning: Reasoning) -> (usize, usize) {
    let target = [Target::COST, Target::SPEED][usize::from(seed % 2)];
    let compiler =
        builder().from(format).target(target).reasoning(reasoning).catalogue(GEMINI).build().unwrap();
    let (mut rng, opening) = (
        TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]),
        parsed(&Agent::new().body((format, models[1]))),
    );
    let (mut live, mut state) = (compiler.conversation(), compiler.conversation().save());
    let (mut rounds, mut left): (Vec<Round>, Vec<Vec<Round>>) = Default::default();
    let (mut model, mut now, mut counts) = (usize::from(seed.is_multiple_of(3)), 0, (0, 0));
    for step in 0..50 {
        let place = format!("{format} seed {seed} step {step}");
        let request = body(&opening, (format, models[model]), &rounds);
        let request = Request::from(&request).at(SystemTime::UNIX_EPOCH + Duration::from_secs(now));
        let (compiled, mut restored) =
            (live.compile(request).expect(&place), compiler.restore(&state).expect(&place));
        assert_eq!(compiled.body(), restored.compile(request).unwrap().body(), "{place}");
        state = restored.save();
        assert_eq!(state, live.save(), "{place}");
        // Whatever the model, what is sent must read as a request again.
        compiler.to_builder().target(Target::NONE).build().unwrap().count(compiled.body()).expect(&place);
        counts.0 += check_signatures(compiled.body(), &place);
        counts.1 += usize::from(compiled.report().rewrite.is_some());

        now += 20;
        match rng.random_range(0..16) {
            0 => {}
            1 => now += 4000,
            2 => model = 1 - model,
            3 => {
                left.push(rounds.clone());
                rounds.truncate(rng.random_range(0..=rounds.len()));
            }
            4 if !left.is_empty() => {
                let at = rng.random_range(0..left.len());
                std::mem::swap(&mut rounds, &mut left[at]);
            }
            5 if !rounds.is_empty() => {
                // A caller that edits its history drops the reasoning after the edit, as it must without tersec.
                let at = rng.random_range(0..rounds.len());
                rounds[at].result = rounds[at].result.as_ref().map(|_| prose(step + 500, 30));
                rounds[at + 1..].iter_mut().for_each(|later| later.signature = None);
            }
            _ => rounds.push(Round {
                signature: (model == 0 && rng.random_bool(0.4)).then(|| sign(&blocks(compiled.body()))),
                result: rng
                    .random_bool(0.8)
                    .then(|| prose(rng.random_range(0..12), rng.random_range(20..120))),
            }),
        }
    }
    counts
}

#[test]
fn bound_reasoning_holds_and_a_restored_conversation_sends_the_same() {
    for models in MODELS {
        let runs =
            (0..6).map(|seed| run(seed, models, if seed < 4 { Reasoning::Keep } else { Reasoning::MayDrop }));
        let (signatures, rewrites) = runs.fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1));
        assert!(signatures > 50 && rewrites > 5, "{models:?}: {signatures} {rewrites}");
    }
}
