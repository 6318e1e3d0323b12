//! The command line of the first release: its commands, flags, variables, JSON and files.
//!
//! A failure here breaks someone's scripts, so change the code and not the test.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

fn fixture(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/released").join(name);
    std::fs::read_to_string(path).expect(name)
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).expect(json)
}

/// A folder to run in, with two small requests and copies of the fixtures that flags name.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for name in ["catalogue.toml", "syntax.rules", "records.jsonl"] {
            folder.write(name, &fixture(name));
        }
        for (name, text) in [("a.json", "Hello"), ("b.json", "Goodbye")] {
            let request = json!({"model": "gpt-5.4", "messages": [{"role": "user", "content": text}]});
            folder.write(name, &request.to_string());
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).expect(name)
    }

    /// Runs a line of words, of which those that lead and start with `TERSEC_` set variables.
    fn attempt(&self, line: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tersec"));
        command.current_dir(self.0.path()).env_clear().env("TERSEC_MODELS", "none");
        let mut words = line.split_whitespace().peekable();
        while let Some(variable) = words.next_if(|word| word.starts_with("TERSEC_")) {
            command.envs(variable.split_once('='));
        }
        command.args(words).output().unwrap()
    }

    /// The output of a line that must succeed.
    #[track_caller]
    fn run(&self, line: &str) -> String {
        let output = self.attempt(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        parsed(&self.run(line))
    }
}

/// Each flag of `groups`, with each of its values.
fn uses<'a>(groups: impl IntoIterator<Item = &'a Value>) -> Vec<(&'a str, &'a str)> {
    let mut uses = Vec::new();
    for (flag, values) in groups.into_iter().flat_map(|group| group.as_object().unwrap()) {
        let values = values.as_array().unwrap();
        uses.extend(values.iter().map(|value| (flag.as_str(), value.as_str().unwrap())));
        if values.is_empty() {
            uses.push((flag.as_str(), ""));
        }
    }
    uses
}

#[track_caller]
fn assert_has(value: &Value, names: &str) {
    let missing: Vec<_> = names.split_whitespace().filter(|name| value.get(name).is_none()).collect();
    assert!(missing.is_empty(), "{value} lacks {missing:?}");
}

/// A server on loopback that gives one reply to all, its URL, and the first line and body of each request.
fn server(reply: Value) -> (String, Receiver<(String, Value)>) {
    let (listener, (seen, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let (url, reply) = (format!("http://{}/v1", listener.local_addr().unwrap()), reply.to_string());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let lines = stream.by_ref().lines().map(|line| line.unwrap().to_lowercase());
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let body = serde_json::from_reader(stream.by_ref().take(length.unwrap())).unwrap();
            let _ = seen.send((head[0].clone(), body));
            let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}", reply.len());
            write!(stream.get_mut(), "{head}\r\n\r\n{reply}").unwrap();
        }
    });
    (url, requests)
}

#[test]
fn every_command_takes_its_flags_and_names_its_variables() {
    let (folder, released) = (Folder::new(), parsed(&fixture("flags.json")));
    for (command, listed) in released["commands"].as_object().unwrap() {
        let sets =
            listed["sets"].as_array().unwrap().iter().map(|set| &released["sets"][set.as_str().unwrap()]);
        // The words ahead of `--help` are parsed, and nothing is run.
        assert_eq!(folder.attempt(&format!("{command} --no-such-flag --help")).status.code(), Some(2));
        for (flag, value) in uses(sets.chain([&listed["flags"]])) {
            let help = folder.run(&format!("{command} {flag} {value} --help"));
            let variable = released["variables"][flag].as_str().unwrap_or_default();
            assert!(help.contains(flag) && help.contains(variable), "{command} {flag}: {help}");
        }
    }
    for flag in ["--version", "-V", "--help", "-h", "help"] {
        assert!(folder.run(flag).contains("tersec"), "{flag}");
    }
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert!(folder.run(&format!("completions {shell}")).contains("compile"), "{shell}");
    }
}

#[test]
fn every_value_of_a_setting_makes_a_compiler() {
    let (folder, released) = (Folder::new(), parsed(&fixture("flags.json")));
    // With no line to compile, only the settings are checked.
    assert_eq!(folder.attempt("compile --lines --without no-such-pass").status.code(), Some(2));
    for (flag, value) in uses(["reading", "planning", "target", "models"].map(|set| &released["sets"][set])) {
        assert_eq!(folder.run(&format!("compile --lines {flag} {value}")), "");
    }
    let repeated = "--pin-tool a --pin-path b --without stub --define-bundle c=d ".repeat(2);
    assert_eq!(folder.run(&format!("compile --lines {repeated}")), "");
}

#[test]
fn a_state_file_goes_on_to_the_bytes_that_were_sent() {
    let folder = Folder::new();
    for name in ["state", "request"] {
        folder.write(&format!("{name}.json"), &fixture(&format!("states/recalls-chat/{name}.json")));
    }
    let sent = folder.run("compile request.json --state state.json --target speed --horizon 50");
    assert_eq!(sent, fixture("states/recalls-chat/sent.json") + "\n");

    let originals = parsed(&fixture("states/recalls-chat/originals.json"));
    let (id, original) = originals.as_object().unwrap().iter().next().unwrap();
    let function = json!({"name": "tersec_recall", "arguments": json!({"id": id}).to_string()});
    let call = json!({"id": "r", "type": "function", "function": function});
    assert_eq!(&folder.json(&format!("recall request.json --call {call}"))[0]["content"], original);
}

#[test]
fn a_proposed_edit_is_accepted_and_an_accepted_one_undone() {
    let folder = Folder::new();
    let [proposed, undo] = ["proposed", "undo"].map(|edit| fixture(&format!("edits/tersec.rules.{edit}")));
    let rules = fixture("edits/tersec.rules");
    for (command, name, edit) in [("accept", "proposed", proposed), ("undo", "undo", undo)] {
        folder.write("tersec.rules", &rules);
        folder.write(&format!("tersec.rules.{name}"), &edit);
        folder.run(&format!("rules {command}"));
        assert_eq!(folder.read("tersec.rules"), parsed(&edit)["to"].as_str().unwrap());
        assert_ne!(folder.read("tersec.rules"), rules);
    }
}

#[test]
fn printed_json_keeps_its_names() {
    let folder = Folder::new();
    let outcome = "requests dollars tokens cached_tokens recalls compile_seconds";
    let bench = folder.json("bench a.json b.json --json");
    assert_has(&bench["policies"][0], &format!("name bill worst {outcome}"));
    assert_has(&bench["conversations"][1], "path model outcomes");
    assert_has(&bench["conversations"][1]["outcomes"][0], outcome);
    let names: Vec<_> = bench["policies"].as_array().unwrap().iter().map(|policy| &policy["name"]).collect();
    assert_eq!(names[0], "plain");
    assert!(["masking", "cost", "quality", "speed"].iter().all(|name| names.contains(&&json!(name))));

    let suggestion = folder.json("rules suggest a.json b.json --records records.jsonl --json");
    assert_has(&suggestion, "rules drafted tallied replayed before after");
    assert_has(&folder.json("choose a.json --define-bundle look=read"), "chosen check");
    assert_has(&folder.json("diff a.json b.json --json"), "path before after cached_tokens_lost dollars");
    assert_has(&folder.json("inspect a.json --at 1 --json"), "model sent plain fragments");
    assert!(folder.json("count a.json").is_u64());

    folder.run("compile a.json --state state.json --time 2026-12-25T10:00:00Z --report report.json");
    assert_has(&parsed(&folder.read("report.json")), "model sent plain fragments");
    folder.write("usage.json", r#"{"prompt_tokens": 9}"#);
    assert_has(
        &folder.json("observe usage.json --state state.json --repair"),
        "predicted billed miss unbound",
    );

    let summary = folder.json("records records.jsonl");
    for (key, count) in parsed(&fixture("records.summary.json")).as_object().unwrap() {
        assert_eq!(&summary[key], count, "{key}");
    }

    let (url, _requests) = server(json!({"usage": {"prompt_tokens": 9}}));
    let live = folder.json(&format!("bench a.json --live {url} --samples 1 --yes --json"));
    assert_has(&live, "plain compiled plain_seconds compiled_seconds same_tool same_arguments");
}

#[cfg(feature = "scorers")]
#[test]
fn scorers_and_labelled_files_are_read() {
    let folder = Folder::new();
    folder.write("scorer.py", "def score(message, image):\n    return len(message + image['description'])\n");
    assert_eq!(folder.run("score scorer.py --message four --description three"), "9\n");
    let turns = json!([
        {"images": [{"id": "rain", "description": "A chart of rain"}], "user": "Look.", "assistant": "Yes."},
        {"user": "What does the chart of rain show?", "needs": ["rain"]},
    ]);
    folder.write("labelled.jsonl", &json!({"turns": turns}).to_string());
    assert_eq!(folder.json("bench images labelled.jsonl --decisions"), json!([[], ["rain"]]));
}

#[test]
fn variables_stand_for_their_flags() {
    let folder = Folder::new();
    assert!(
        folder.json("TERSEC_CATALOGUE=catalogue.toml count a.json --model every-key").as_u64() > Some(1000)
    );

    folder.write("request.json", &fixture("states/stubs-chat/request.json"));
    folder.write("fetch.rules", "keep(tool='fetch')");
    let report = folder.json("TERSEC_RULES=fetch.rules inspect request.json --json");
    assert!(report["fragments"].as_array().unwrap().iter().any(|fragment| fragment["rule"].is_string()));

    let answer = json!({"answer": "look"}).to_string();
    let (url, requests) = server(
        json!({"content": [{"type": "text", "text": answer}], "choices": [{"message": {"content": answer}}]}),
    );
    let (variables, choose) = (
        format!("TERSEC_SIDECAR={url} TERSEC_SIDECAR_MODEL=small"),
        "choose a.json --define-bundle look=read",
    );
    for (line, path) in [
        (format!("{variables} {choose}"), "/v1/chat/completions"),
        (format!("{variables} TERSEC_SIDECAR_API=anthropic {choose}"), "/v1/messages"),
        (format!("{choose} --sidecar {url} --sidecar-model small --sidecar-api anthropic"), "/v1/messages"),
    ] {
        assert_eq!(folder.json(&line)["chosen"], "look", "{line}");
        let (first_line, body) = requests.recv().unwrap();
        assert!(first_line.contains(path) && body["model"] == "small", "{line}: {first_line} {body}");
    }
}
