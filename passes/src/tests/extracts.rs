//! What stands in for a hidden result claims only what is proved, and keeps values with their meaning.

use serde_json::json;

use super::{Round, offered, shell};
use crate::index;

/// Compares a stub, without its id, and the line of a fold, without its id.
#[track_caller]
fn check(round: Round, stub: &str, line: &str) {
    let sent = offered("stub", round.clone()).unwrap();
    let (note, rest) = sent.strip_prefix("[tersec: ").unwrap().split_once(" hidden but intact").unwrap();
    assert_eq!(note.to_owned() + rest.split_once(']').unwrap().1, stub);
    assert_eq!(line_of(round), line);
}

fn line_of(round: Round) -> String {
    offered("fold", round).unwrap().rsplit_once("; recall f2.").unwrap().0.to_owned()
}

const FILLER: &str = "one\ntwo\nthree\nfour";

#[test]
fn a_run_keeps_its_failures_and_its_last_words() {
    check(
        shell(
            "pytest",
            "Exit code 1\ncollected 9\nFAILED a.py::b - assert 3,739 == 1\nnoise\n\nslow: none\n1 failed, 8 passed",
        ),
        "failed with exit code 1; 6 lines\namong its lines:\nFAILED a.py::b - assert 3,739 == 1\nit ends:\nslow: none\n1 failed, 8 passed",
        "- Bash `pytest` → failed with exit code 1, 6 lines, has \"FAILED a.py::b - assert 3,739 == 1\", ends \"1 failed, 8 passed\"",
    );
    let silent = "Wall time: 1s\nProcess exited with code 0\nOutput:\n";
    assert_eq!(line_of(shell("make", silent)), "- Bash `make` → exit code 0, no output");
}

#[test]
fn only_a_flag_or_a_status_from_the_agent_gives_a_verdict() {
    let verdict = |command: &str, output: String| {
        let line = line_of(shell(command, &output));
        let first = line.split_once(" → ").unwrap().1.split(", ").next().unwrap();
        if first.ends_with(" lines") { String::new() } else { first.to_owned() }
    };
    assert_eq!(
        verdict("make", format!("<returncode>0</returncode>\n<output>\n{FILLER}\n</output>")),
        "exit code 0"
    );
    assert_eq!(verdict("make", format!("Script failed\nWall time 1 seconds\nOutput:\n{FILLER}")), "failed");
    assert_eq!(verdict("make", format!("(flagged) {}", "long enough\n".repeat(200))), "failed");
    assert_eq!(verdict("make", format!("Script completed\nWall time 1 seconds\nOutput:\n{FILLER}")), "");
    assert_eq!(verdict("make", format!("{FILLER}\nKaputt")), "");
    for status in ["exit code 0", "Process exited with code 0", "Exit code 1"] {
        assert_eq!(verdict("cat build.log", format!("{FILLER}\n{status}")), "");
    }
}

#[test]
fn a_script_succeeds_only_if_each_of_its_commands_is_seen_to() {
    let printed =
        r#"{"chunk_id":"a1","wall_time_seconds":0.1,"exit_code":0,"output":"one\ntwo\nthree\nall good\n"}"#;
    let line = |code: &str| line_of(("exec", json!({"code": code}), printed));
    let make = r#"text(await tools.exec_command({cmd: "make", workdir: "db", yield_time_ms: 9}));"#;
    assert_eq!(line(make), "- exec `make` workdir=\"db\" → exit code 0, 4 lines, ends \"all good\"");
    assert!(line(&format!("await tools.exec_command({{cmd: 'lint'}}); {make}")).contains("→ 4 lines"));
    assert!(line(&format!("for (const part of parts) {{ {make} }}")).contains("→ 4 lines"));
}

#[test]
fn no_field_beside_a_commands_output_is_lost() {
    assert!(
        line_of(shell("./migrate", r#"{"stdout":"","code":1,"error":{"message":"locked"}}"#))
            .contains("locked")
    );
}

#[test]
fn a_line_keeps_its_heading() {
    check(
        shell(
            "./compare",
            "start\nFIXED:\n  FAILED a\n  FAILED b\n\nSTILL BROKEN\n\nFAILED c\n\nsome\nrest\nof it",
        ),
        "12 lines\namong its lines:\nFIXED:\n  FAILED a\n  FAILED b\nSTILL BROKEN\n  FAILED c\nit ends:\nrest\nof it",
        "- Bash `./compare` → 12 lines, has \"FAILED a\" under \"FIXED:\", later \"FAILED c\" under \"STILL BROKEN\", ends \"of it\"",
    );
}

#[test]
fn a_call_keeps_its_flags() {
    let write = json!({"path": "a.txt", "content": "one\ntwo", "dry_run": true, "mode": "append"});
    assert_eq!(line_of(("save", write, "ok")), "- save a.txt dry_run=true mode=\"append\" → \"ok\"");
    let run = json!({"command": "make", "description": "Build", "run_in_background": true});
    assert_eq!(line_of(("Bash", run, "ok")), "- Bash `make` run_in_background=true → \"ok\"");
    let files = "some/file ".repeat(20);
    let line = line_of(shell(&format!("purge {files} --dry-run {files} && pytest"), "ok"));
    assert!(line.contains("&& pytest` with --dry-run → "), "{line}");
}

#[test]
fn a_page_keeps_its_notice_and_a_job_its_id() {
    let notices = [
        "…812 tokens truncated…",
        "(Showing lines 1-2000 of 5000. Use offset=2001 to continue.)",
        "[Showing results with pagination = limit: 250]",
        "Process running with session ID 48213",
        "running in background with ID: bgdldpoae",
        "background job 12",
        "Started the server with PID 4412",
        "\"next_cursor\": \"c9\"",
        "\"isError\": true",
    ];
    for notice in notices {
        let output = format!("{FILLER}\n{notice}\n{FILLER}");
        for pass in ["stub", "fold"] {
            let note = offered(pass, shell("./list", &output)).unwrap();
            assert!(note.contains(notice.trim_matches('…')), "{note}");
        }
    }
}

#[test]
fn code_reports_no_error() {
    let code =
        "1: def parse():\n2:     pass\n3: ValueError: is what it raises\n4: class Error:\n5:     [truncated]";
    check(shell("cat a.py", code), "5 lines\ndefines: parse:1 Error:4", "- Bash `cat a.py` → 5 lines");
    check(
        shell("git diff", "+++ b/a.py\nFAILED = 1\nerror: x\n+one\n+two"),
        "5 lines\na diff of: a.py\nit ends:\n+one\n+two",
        "- Bash `git diff` → 5 lines, ends \"+two\"",
    );
}

#[test]
fn records_keep_their_telling_fields_with_their_keys() {
    let hit = |at| json!({"url": format!("http://a/{at}"), "title": "Fares, 2024", "score": 0.7, "content": "word ".repeat(90)});
    let text =
        json!({"total": 90, "results": json!((0..12).map(hit).collect::<Vec<_>>()).to_string()}).to_string();
    let stub = offered("stub", ("web_search", json!({"query": "fares"}), &text)).unwrap();
    assert!(
        stub.contains(
            "some of its fields: {total:90,results:(10 of 12)[|url|title\nhttp://a/0|Fares, 2024\n"
        ),
        "{stub}"
    );
}

#[test]
fn a_search_keeps_its_paths_and_a_write_its_own_words() {
    check(
        (
            "Grep",
            json!({"pattern": "fee"}),
            "src/a-1.rs:3:fee\nsrc/a-1.rs:9:fee\nsrc/b.rs-4-x\nsrc/b.rs:5:fee",
        ),
        "4 lines\npaths: src/a-1.rs src/b.rs\nit ends:\nsrc/b.rs-4-x\nsrc/b.rs:5:fee",
        "- Grep pattern=\"fee\" → 4 lines, ends \"src/b.rs:5:fee\"",
    );
    let write = |result| line_of(("Write", json!({"path": "db/a.txt", "content": "one\ntwo"}), result));
    assert_eq!(write("Created db/a.txt today."), "- Write db/a.txt → \"Created … today.\"");
    assert_eq!(write("It was [tersec: not] created"), "- Write db/a.txt → \"It was (tersec: not] created\"");
}

#[test]
fn an_index_names_a_shared_folder_once() {
    let lines =
        ["a", "b", "c/d"].map(|name| format!("- Read /home/someone/projects/the-shop/server/src/{name}.rs"));
    let expected = "[tersec: your 3 calls up to and including this one, hidden but intact; \
        <dir> is /home/someone/projects/the-shop/server/src]\n- Read <dir>/a.rs\n- Read <dir>/b.rs\n- Read <dir>/c/d.rs";
    assert_eq!(index::write(&lines, index::Bearer::default()), expected);
}
