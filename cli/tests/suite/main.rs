//! The command line, as a process.

mod logs;
mod prices;
mod proxied;
mod released;
mod transcripts;
#[cfg(not(feature = "scorers"))]
mod without_scorers;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const HELLO: &str = r#"{"model":"gpt-5.4","messages":[{"role":"user","content":"Hello"}]}"#;

/// The exit code, the output and the messages.
fn tersec(folder: &Path, arguments: &str, input: &[u8]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tersec"));
    command.current_dir(folder).args(arguments.split(' ')).env("TERSEC_MODELS", "none");
    // No test may read or write the prices that the user has loaded.
    command.env("HOME", folder).env_remove("XDG_CONFIG_HOME");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that refuses its flags or its state does not read its input.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn a_line_that_fails_is_answered_and_the_rest_go_on() {
    let input = [b"\xef\xbb\xbf", HELLO.as_bytes(), b"\r\n{\n\xff\n\n", HELLO.as_bytes()].concat();
    let (code, output, _) = tersec(Path::new("."), "compile --lines", &input);
    let failed: Vec<_> = output
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap().get("error").is_some())
        .collect();
    assert_eq!((code, failed), (2, vec![false, true, true, false]));
}

#[test]
fn state_is_kept_between_runs_and_a_damaged_one_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(tersec(folder.path(), "compile --state s.json", HELLO.as_bytes()).1.trim(), HELLO);
    assert!(
        tersec(folder.path(), "observe --state s.json", br#"{"prompt_tokens": 9}"#)
            .1
            .contains("under_minimum")
    );
    std::fs::write(folder.path().join("s.json"), "{\"vers").unwrap();
    let (code, output, message) = tersec(folder.path(), "compile --state s.json", HELLO.as_bytes());
    assert!(code == 2 && output.is_empty() && message.contains("s.json: the state is damaged"));
    assert_eq!(std::fs::read_to_string(folder.path().join("s.json")).unwrap(), "{\"vers");
}

#[test]
fn a_running_compile_keeps_what_observe_saved_and_the_time_on_each_line() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tersec"));
    command
        .current_dir(folder.path())
        .args(["compile", "--lines", "--state", "s.json"])
        .env("TERSEC_MODELS", "none");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut send = |time: &str, request: &str| {
        writeln!(input, r#"{{"time": {time}, "request": {request}}}"#).unwrap();
        output.next().unwrap().unwrap()
    };
    assert_eq!(send("1700000000", HELLO), HELLO);
    assert_eq!(tersec(folder.path(), "observe --state s.json", br#"{"prompt_tokens": 7654321}"#).0, 0);
    let next =
        HELLO.replace("}]", r#"},{"role":"assistant","content":"Hi"},{"role":"user","content":"Bye"}]"#);
    assert_eq!(send("1700000060", &next), next);
    assert!(send("-1", &next).contains("$.time"));
    drop(input);
    child.wait().unwrap();
    let state = std::fs::read_to_string(folder.path().join("s.json")).unwrap();
    assert!(state.contains("7654321") && state.contains("1700000060"), "{state}");
}

#[test]
fn flags_win_over_a_settings_file_whose_paths_start_at_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("etc")).unwrap();
    let write = |name, text| std::fs::write(folder.path().join("etc").join(name), text).unwrap();
    write("tersec.toml", "model = 'mine'\ncatalogue_file = 'models.toml'");
    write("models.toml", "[mine]\nlike = 'gpt-4o'");
    let run =
        |flags| tersec(folder.path(), &format!("compile --config etc/tersec.toml{flags}"), HELLO.as_bytes());
    assert_eq!(run(""), (0, HELLO.replace("gpt-5.4", "mine") + "\n", String::new()));
    assert_eq!(run(" --model gpt-5.4").1.trim(), HELLO);
    write("tersec.toml", "modle = 'mine'");
    assert!(run("").2.contains("etc/tersec.toml: modle: there is no such setting; did you mean `model`?"));
}

#[test]
fn inspect_fits_a_hundred_columns_and_content_cannot_drive_the_terminal() {
    for view in [
        "coding.json",
        "research.json --target quality",
        "coding.json --at 2",
        "coding.json --at 2 --fragment f8",
    ] {
        let (code, output, _) = tersec(Path::new("../examples"), &format!("inspect {view}"), b"");
        assert!(
            code == 0 && !output.contains('\x1b') && output.lines().all(|line| line.chars().count() <= 100),
            "{output}"
        );
    }
}

#[test]
fn a_transcripts_timestamps_expire_the_cache() {
    let cached_share = |minutes: usize| {
        let entry = |index: usize| {
            let role = ["user", "assistant"][index % 2];
            let message = json!({"role": role, "model": "claude-sonnet-5", "content": "word ".repeat(2000)});
            let (parent, time) = (
                index.checked_sub(1).map(|parent| parent.to_string()),
                format!("2026-01-01T{:02}:{:02}:00Z", index * minutes / 60, index * minutes % 60),
            );
            json!({"type": role, "uuid": index.to_string(), "parentUuid": parent, "timestamp": time, "message": message}).to_string() + "\n"
        };
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("t.jsonl"), (0..6).map(entry).collect::<String>()).unwrap();
        serde_json::from_str::<Value>(&tersec(folder.path(), "bench . --json", b"").1).unwrap()["policies"][0]
            ["cached_tokens"]
            .as_u64()
            .unwrap()
    };
    assert!(cached_share(1) > 0 && cached_share(60) == 0);
}

#[test]
fn rules_change_only_when_accepted_and_can_be_undone() {
    let folder = tempfile::tempdir().unwrap();
    let (rules, run) =
        (folder.path().join("tersec.rules"), |arguments| tersec(folder.path(), arguments, b""));
    let recall = |conversation| json!({"version": 1, "purpose": "recall", "candidates": ["query"], "fingerprint": conversation, "check": "never_asked", "chosen": []});
    std::fs::write(folder.path().join("records"), format!("{}\n{}\n", recall("01"), recall("02"))).unwrap();
    ["a.json", "b.json"]
        .into_iter()
        .for_each(|name| std::fs::write(folder.path().join(name), HELLO).unwrap());
    assert!(run("rules suggest . --records records").1.contains("+ keep(tool=\"query\")") && !rules.exists());
    assert!(
        run("rules accept").0 == 0
            && std::fs::read_to_string(&rules).unwrap().contains("keep(tool=\"query\")")
    );
    assert!(run("rules accept").0 == 2 && run("rules undo").0 == 0 && !rules.exists());
}
