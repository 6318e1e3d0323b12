//! JSON and Python reprs in a terse notation that decodes to the same values.

use tersec_ir::{Kind, Loss, Rendering};

use crate::call::Activity;
use crate::facts::ALL_LINES;
use crate::input::{Input, Pass, Stage};
use crate::text::{lines, pattern};
use crate::value::{Value, leading_json, notation};

pub(super) const PASS: Pass = Pass {
    kinds: &[Kind::Result, Kind::Data],
    stage: Stage::Arrival,
    propose: |input| Vec::from_iter(propose(input)),
};

/// A shorter value among other text is left as it is.
const SHORTEST_EMBEDDED: usize = 200;
/// Lines that may fail to open a value before the rest is left alone, which keeps the search linear.
const MOST_MISSES: usize = 16;

fn propose(input: &Input) -> Option<Rendering> {
    let text = input.text();
    if !lines::is_readable(text) {
        return None;
    }
    let terse = if may_be_file(input) {
        // No file looks like a tool's envelope around it. The text inside stays letter for letter.
        let is_envelope =
            input.call().is_some_and(|call| call.command.is_none()) && text.contains("content=[");
        if !is_envelope {
            return None;
        }
        notation::write(&printed_fields(text)?)
    } else {
        let whole = Value::json(text).or_else(|| printed_fields(text)).or_else(|| Value::cut_short(text));
        match whole.filter(Value::is_container) {
            Some(value) => notation::write(&value.unnested().without_repeats()),
            None => embedded(text)?,
        }
    };
    Some(Rendering { literal: vec![ALL_LINES], ..input.rendering(terse, Loss::Nothing) })
}

/// A program's own printout of fields has one line, where a file of settings has many.
fn printed_fields(text: &str) -> Option<Value<'_>> {
    if text.trim_end().contains('\n') { None } else { Value::python(text) }
}

/// Whether the text could be that of a file, which the model may quote in an edit.
fn may_be_file(input: &Input) -> bool {
    if let Some(source) = &input.fragment.source {
        return source.title.as_ref().is_some_and(|title| pattern!(r"\.[[:alnum:]]+$").is_match(title));
    }
    let Some(call) = input.call() else { return false };
    match &call.command {
        // Any program can print a file, so only those count that surely print an answer.
        Some(command) => {
            call.prints_file
                || !pattern!(r"\bcurl |\bgh api |--json\b|(-o|--output|--format)[ =]json\b").is_match(command)
        }
        None => {
            call.activity == Activity::Run
                || !call.paths.is_empty()
                || input.facts.recalled
                || call.is_of(&input.resources.policy.agents.file_tools)
        }
    }
}

/// The text with each JSON value that has lines to itself written as `json{…}` or `json[…]`.
fn embedded(text: &str) -> Option<String> {
    if text.contains("json{") || text.contains("json[") {
        return None;
    }
    let mut out = String::new();
    let mut rest = text;
    let mut misses = 0;
    while !rest.is_empty() {
        if misses < MOST_MISSES && ["{\"", "{\n", "[{", "[\n"].iter().any(|start| rest.starts_with(start)) {
            match leading_json(rest) {
                Some((value, after)) if rest.len() - after.len() >= SHORTEST_EMBEDDED && ends_line(after) => {
                    out += &notation::write(&Value::Named("json".into(), Box::new(value.unnested())));
                    rest = after;
                    continue;
                }
                Some(_) => {}
                None => misses += 1,
            }
        }
        let (line, after) = rest.split_at(rest.find('\n').map_or(rest.len(), |end| end + 1));
        out += line;
        rest = after;
    }
    (out != text).then_some(out)
}

fn ends_line(after: &str) -> bool {
    after.is_empty() || after.starts_with('\n')
}
