//! Newer prices from LiteLLM's table, and guesses that are shown as such.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use serde_json::{Value, json};

use crate::tersec;

fn table() -> String {
    let row = |vendor, input: f64| {
        json!({
            "litellm_provider": vendor, "mode": "chat", "input_cost_per_token": input, "output_cost_per_token": 5.0 * input,
            "cache_read_input_token_cost": input / 20.0, "cache_creation_input_token_cost": 1.25 * input,
        })
    };
    json!({
        "sample_spec": {"mode": "one of: chat, embedding"},
        "claude-opus-9": row("anthropic", 7e-6),
        "claude-opus-5-5": row("anthropic", 4e-6),
        "gpt-5.4": row("openai", 9e-6),
        "azure/gpt-5.4": row("azure", 1.0),
        "dashscope/kimi-k9": row("dashscope", 1.0),
        "moonshot/kimi-k9": row("moonshot", 2e-6),
    })
    .to_string()
}

/// The price of a million tokens of input, and whether it is called a guess.
fn price(folder: &Path, model: &str, flags: &str) -> (f64, bool) {
    let request = json!({"model": model, "messages": [{"role": "user", "content": "Hello"}]}).to_string();
    let (code, output, messages) =
        tersec(folder, &format!("bench - --json --target none{flags}"), request.as_bytes());
    assert_eq!(code, 0, "{messages}");
    let figures: Value = serde_json::from_str(&output).unwrap();
    let plain = &figures["policies"][0];
    let price = 1e6 * plain["dollars"].as_f64().unwrap() / plain["tokens"].as_f64().unwrap();
    ((price * 100.0).round() / 100.0, figures["sentences"].to_string().contains("are a guess"))
}

#[cfg(unix)]
#[test]
fn loaded_prices_are_used_from_then_on_under_the_users_own() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert_eq!(price(folder, "claude-opus-9", ""), (4.0, true));
    let (code, output, messages) = tersec(folder, "prices -", table().as_bytes());
    assert!(code == 0 && output.contains("for 3 models"), "{output}{messages}");
    let prices = ["claude-opus-9", "gpt-5.4", "kimi-k9"].map(|model| price(folder, model, ""));
    assert_eq!(prices, [(7.0, false), (9.0, false), (2.0, false)]);

    std::fs::write(folder.join("mine.toml"), "[claude-opus-9]\nprice.input = 1.0").unwrap();
    assert_eq!(price(folder, "claude-opus-9", " --catalogue mine.toml"), (1.0, false));
    for wrong in ["{}", "[1]", "<html>"] {
        let (code, _, messages) = tersec(folder, "prices -", wrong.as_bytes());
        assert!(code == 2 && messages.contains("not LiteLLM's table"), "{messages}");
    }
    assert_eq!(price(folder, "claude-opus-9", ""), (7.0, false));
}

#[test]
fn the_table_may_be_at_an_address() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{}", table().len(), table()).unwrap();
    });
    let folder = tempfile::tempdir().unwrap();
    let (code, _, messages) =
        tersec(folder.path(), &format!("prices http://{address}/t --prices p.toml"), b"");
    assert_eq!(code, 0, "{messages}");
    server.join().unwrap();
    assert_eq!(price(folder.path(), "gpt-5.4", " --prices p.toml"), (9.0, false));
}
