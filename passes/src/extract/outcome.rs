//! Whether a call succeeded, as far as its result says so.

use std::fmt;

use crate::call::{Activity, Call};
use crate::input::Input;
use crate::text::pattern;

/// Tools put a command's status in its first or last few lines.
const EDGE: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Exited(i64),
    Failed,
    Running,
    /// There is no status, but a command's output has lines that report failures.
    ReportsFailures,
    NoError,
}

impl Outcome {
    pub fn of(input: &Input) -> Self {
        let (text, is_command) = (
            input.text(),
            input.activity() == Activity::Run || input.call().is_some_and(|call| call.command.is_some()),
        );
        let edges =
            text.lines().take(EDGE).chain(text.trim_end().lines().rev().take(2)).filter(|_| is_command);
        let status = edges.filter(|line| line.len() < 80).find_map(status);
        let in_json = || {
            let code = pattern!(r#"[{,]\s*"(?:exit_?[cC]ode|returncode)":\s*(-?\d+)"#);
            (is_command && text.starts_with('{')).then(|| code.captures(text))??[1]
                .parse()
                .ok()
                .map(Self::Exited)
        };
        let stated = status.or_else(in_json);
        // The first line of a long file or search is no message from the tool.
        let may_be_message =
            !matches!(input.activity(), Activity::Read | Activity::Search) || text.lines().nth(2).is_none();
        let opens_with_error =
            pattern!(r#"^\s*((?i:error|fatal)[: ]|<tool_use_error>|Traceback \(|\{\s*"error":\s*["{])"#)
                .is_match(text);
        let is_flagged =
            input.fragment.failed || pattern!(r#"(isError=True|"isError":\s*true\s*\})\s*$"#).is_match(text);
        match stated {
            Some(Self::Exited(0)) | None if is_flagged => Self::Failed,
            Some(outcome) => outcome,
            None if may_be_message && opens_with_error => Self::Failed,
            None if failures(input).next().is_some() => Self::ReportsFailures,
            None => Self::NoError,
        }
    }

    pub fn is_clean(self) -> bool {
        matches!(self, Self::Exited(0) | Self::NoError)
    }
}

/// The lines in which a run reports a failure. What only shows source code has none.
pub(crate) fn failures<'a>(input: &'a Input) -> impl Iterator<Item = &'a str> {
    let shows_code = |call: &Call| {
        call.prints_file()
            || call
                .command
                .as_ref()
                .is_some_and(|command| pattern!(r"\bgit (diff|log|grep|blame)\b").is_match(command))
    };
    let is_run = input.activity() == Activity::Run && !input.call().is_some_and(shows_code);
    let reports = pattern!(
        r"^\s*(--- FAIL|FAIL(ED)?\b|\(fail\)|[✗✕×] |not ok )|^(ERROR\b|panic: |fatal: |error(\[\w+\])?: |[\w.]+(Error|Exception): )|^\S+[:(]\d+[:,]\d+\)?:? (- )?error\b"
    );
    input.lines().iter().filter(move |line| is_run && reports.is_match(line.body)).map(|line| line.body)
}

/// What a line says if it is nothing but a status.
pub(super) fn status(line: &str) -> Option<Outcome> {
    if pattern!(r"^(Process|Script) running\b").is_match(line) {
        return Some(Outcome::Running);
    }
    let exit = pattern!(
        r"(?i)^\W*(?:(?:the|command|process|script|finished|completed|failed|with) )*(?:exit|exited with)(?: exit)? (?:code|status):? (-?\d+)\W*$"
    );
    exit.captures(line)?[1].parse().ok().map(Outcome::Exited)
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(0) => f.write_str("exit code 0"),
            Self::Exited(code) => write!(f, "failed with exit code {code}"),
            Self::Failed => f.write_str("failed"),
            Self::Running => f.write_str("still running"),
            Self::ReportsFailures => f.write_str("reported failures"),
            Self::NoError => f.write_str("no error"),
        }
    }
}
