//! What a shell command does, by the programs that it starts.

use super::Activity;
use crate::text::pattern;

const READERS: [&str; 8] = ["cat", "sed", "nl", "head", "tail", "bat", "type", "Get-Content"];
const SEARCHERS: [&str; 7] = ["grep", "rg", "ag", "find", "fd", "ls", "tree"];
/// Programs that say nothing of what a command is for.
const HELPERS: [&str; 7] = ["cd", "echo", "printf", "pwd", "wc", "sort", "true"];

pub(super) fn activity(command: &str) -> Activity {
    let programs: Vec<_> = pipelines(command).map(program).collect();
    if writes(command) || programs.is_empty() {
        Activity::Run
    } else if programs.iter().all(|program| READERS.contains(program)) {
        Activity::Read
    } else if programs.iter().all(|program| reads_or_searches(program)) {
        Activity::Search
    } else {
        Activity::Run
    }
}

/// Whether a part of the command prints a file.
pub(super) fn prints_file(command: &str) -> bool {
    let at_start = pattern!(
        r#"(^|[;&\n"'`(]|\|\||\\n|-l?c )\s*(cat|sed|awk|nl|head|tail|bat|less|Get-Content|git show) "#
    );
    // As in `docker exec app cat a.py`. After a pipe, a reader only cuts another program's output.
    let handed_on = pattern!(r"[^|\s] +(cat|sed|awk|nl) ");
    at_start.is_match(command) || handed_on.is_match(command)
}

/// Whether every part of the command prints files, or their history.
pub(super) fn only_looks(command: &str) -> bool {
    let looks = |pipeline: &str| {
        reads_or_searches(program(pipeline))
            || pattern!(r"^\s*git (diff|log|show|grep|blame|status)\b").is_match(pipeline)
    };
    !writes(command) && pipelines(command).all(looks)
}

pub(super) fn words(command: &str) -> impl Iterator<Item = &str> {
    command.split(|c: char| c.is_whitespace() || "'\"`;|&<>()=,".contains(c))
}

fn writes(command: &str) -> bool {
    pattern!(r"<<|\s>>?\s*[^&\s]|sed -i").is_match(command)
}

fn reads_or_searches(program: &str) -> bool {
    READERS.contains(&program) || SEARCHERS.contains(&program)
}

/// The pipelines of a command that say something of what it is for.
fn pipelines(command: &str) -> impl Iterator<Item = &str> {
    let all = pattern!(r"&&|\|\||;\s|\n|^\S*sh -l?c ").split(command);
    all.filter(|pipeline| !pipeline.trim().is_empty() && !HELPERS.contains(&program(pipeline)))
}

fn program(pipeline: &str) -> &str {
    pipeline.split_whitespace().next().unwrap_or_default()
}
