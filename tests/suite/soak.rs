//! Many conversations through one compiler at once.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::json;
use tersec::Compiler;

use crate::common::*;

const CONVERSATIONS: usize = 200;
const TURNS: usize = 50;
const THREADS: usize = 4;

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Runs the conversations `ids` a turn at a time in rotation, and returns a fingerprint of what each sent.
fn run(compiler: &Compiler, ids: &[usize], restores: bool) -> Vec<u64> {
    let mut all: Vec<_> = ids
        .iter()
        .map(|&id| {
            (id, compiler.conversation(), json!({"role": "user", "content": id.to_string()}).to_string(), 0)
        })
        .collect();
    for turn in 0..TURNS {
        for (id, conversation, messages, sent) in &mut all {
            if restores && hash((*id, turn)).is_multiple_of(16) {
                *conversation = compiler.restore(&conversation.save()).unwrap();
            }
            let body = format!(
                r#"{{"model":"claude-sonnet-5","tools":[{{"name":"f","input_schema":{{}}}}],"messages":[{messages}]}}"#
            );
            *sent = hash((*sent, conversation.compile(&body).unwrap().body()));
            let call = json!({"role": "assistant", "content": [{"type": "tool_use", "id": turn.to_string(), "name": "f", "input": {}}]});
            let result = json!({"type": "tool_result", "tool_use_id": turn.to_string(), "content": prose(*id + turn, hash((turn, *id)) as usize % 16)});
            *messages += &format!(",{call},{}", json!({"role": "user", "content": [result]}));
        }
    }
    all.into_iter().map(|(.., sent)| sent).collect()
}

#[test]
fn interleaved_and_restored_conversations_match_those_run_alone() {
    let (compiler, ids) = (builder().build().unwrap(), Vec::from_iter(0..CONVERSATIONS));
    let together: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = ids
            .chunks(CONVERSATIONS / THREADS)
            .map(|ids| scope.spawn(|| run(&compiler, ids, true)))
            .collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let fresh = Compiler::new();
    assert_eq!(together, ids.iter().flat_map(|&id| run(&fresh, &[id], false)).collect::<Vec<_>>());
}
