//! A made-up agent that reads this repository's code.

use serde_json::{Value, json};

/// A name, the turns, and the lines read in each.
pub const SIZES: [(&str, usize, usize); 4] =
    [("100k", 100, 64), ("1M", 1000, 64), ("200-turns", 200, 6), ("2000-turns", 2000, 6)];

/// Real code, so that words repeat no more than they do in life.
pub fn source_lines() -> Vec<String> {
    let mut code = String::new();
    for folder in ["src", "passes/src", "planner/src", "backends/src", "sandbox/src", "cli/src"] {
        let entries = std::fs::read_dir(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR")))
            .expect("run from a checkout");
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.sort();
        code.extend(paths.into_iter().filter_map(|path| std::fs::read_to_string(path).ok()));
    }
    // The code holds tersec's own notes, which would be taken for a request that was compiled before.
    code.replace("[tersec", "[note").lines().map(str::to_owned).collect()
}

/// An agent that reads `lines` lines of code in each of `turns` turns. Each pass over the code renames its words.
pub fn request(code: &[String], turns: usize, lines: usize) -> Value {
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
