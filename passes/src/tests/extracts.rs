//! What stands in for a hidden result says how it ended, and keeps values with their meaning.

use serde_json::json;

use super::{Round, offered, shell};
use crate::index;

/// Compares a stub, without its size and id, and the line of a fold, without its id.
fn check(round: Round, stub: &str, line: &str) {
    let sent = offered("stub", round.clone()).unwrap();
    let (outcome, rest) = sent.strip_prefix("[tersec: ").unwrap().split_once("; ").unwrap();
    assert_eq!(outcome.to_owned() + rest.split_once(']').unwrap().1, stub);
    assert_eq!(offered("fold", round).unwrap().rsplit_once("; recall f2.").unwrap().0, line);
}

#[test]
fn a_run_keeps_its_failures_and_its_verdict() {
    check(
        shell(
            "pytest",
            "Exit code 1\ncollected 9\nFAILED a.py::b - assert 3,739 == 1\nnoise\n\nslow: none\n1 failed, 8 passed",
        ),
        "failed with exit code 1\nits lines on failures:\nFAILED a.py::b - assert 3,739 == 1\nit ends:\nslow: none\n1 failed, 8 passed",
        "- Bash `pytest` → failed with exit code 1, 7 lines, with \"FAILED a.py::b - assert 3,739 == 1\"",
    );
    check(
        shell("make", "Wall time: 1s\nProcess exited with code 0\nOutput:\n"),
        "exit code 0",
        "- Bash `make` → exit code 0, no output",
    );
}

#[test]
fn code_reports_no_error() {
    let code = "def parse():\n    pass\nValueError: is what it raises\nclass Error:\n    exit code 1 is in a comment";
    check(
        shell("cat a.py", code),
        "no error\ndefines: parse:1 Error:4",
        "- Bash `cat a.py` → returned 5 lines",
    );
    let diff = "+++ b/a.py\nFAILED = 1\nerror: x\n+ok";
    check(
        shell("git diff", diff),
        "no error\na diff of: a.py",
        "- Bash `git diff` → no error, 4 lines, with \"+ok\"",
    );
}

#[test]
fn records_keep_their_telling_fields_with_their_keys() {
    let hit = |at| json!({"url": format!("http://a/{at}"), "title": "Fares, 2024", "score": 0.7, "content": "word ".repeat(90)});
    let text = json!({"results": json!((0..12).map(hit).collect::<Vec<_>>()).to_string()}).to_string();
    let stub = offered("stub", ("web_search", json!({"query": "fares"}), &text)).unwrap();
    assert!(
        stub.contains("some of its fields: {results:(10 of 12)[|url|title\nhttp://a/0|Fares, 2024\n"),
        "{stub}"
    );
}

#[test]
fn a_search_keeps_its_paths_and_a_write_its_file() {
    check(
        (
            "Grep",
            json!({"pattern": "fee"}),
            "src/a-1.rs:3:fee\nsrc/a-1.rs:9:fee\nsrc/b.rs-4-x\nsrc/b.rs:5:fee",
        ),
        "no error\npaths: src/a-1.rs src/b.rs",
        "- Grep pattern=\"fee\" → returned 4 lines",
    );
    let write = |result| ("Write", json!({"path": "a.txt", "content": "one\ntwo"}), result);
    check(write("File created."), "no error", "- Write a.txt → done");
    check(
        write("Error: [tersec: not updated]"),
        "failed",
        "- Write a.txt → failed: \"Error: (tersec: not updated]\"",
    );
}

#[test]
fn an_index_names_a_shared_folder_once() {
    let lines =
        ["a", "b", "c/d"].map(|name| format!("- Read /home/someone/projects/the-shop/server/src/{name}.rs"));
    let expected = "[tersec: your earlier tool calls, hidden but intact; <dir> is /home/someone/projects/the-shop/server/src]\n\
        - Read <dir>/a.rs\n- Read <dir>/b.rs\n- Read <dir>/c/d.rs";
    assert_eq!(index::write(&lines), expected);
}
