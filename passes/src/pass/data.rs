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
    let text = Some(input.text()).filter(|text| lines::is_readable(text))?;
    // A program's own printout of fields has one line, where a file of settings has many.
    let fields = || Value::python(text).filter(|_| !text.trim_end().contains('\n'));
    let terse = if may_be_file(input) {
        // No file looks like a tool's envelope around it. The text inside stays letter for letter.
        notation::write(&fields().filter(|_| {
            input.call().is_some_and(|call| call.command.is_none()) && text.contains("content=[")
        })?)
    } else {
        let whole =
            Value::json(text).or_else(fields).or_else(|| Value::cut_short(text)).filter(Value::is_container);
        whole.map(|value| notation::write(&value.unnested().without_repeats())).or_else(|| embedded(text))?
    };
    Some(Rendering { literal: vec![ALL_LINES], ..input.rendering(terse, Loss::Nothing) })
}

/// Whether the text could be that of a file, which the model may quote in an edit.
fn may_be_file(input: &Input) -> bool {
    let Some(call) = input.call() else { return false };
    match &call.command {
        // Any program can print a file, so only those count that surely print an answer.
        Some(command) => {
            call.prints_file()
                || !pattern!(r"\bcurl |\bgh api |--json\b|(-o|--output|--format)[ =]json\b").is_match(command)
        }
        None => {
            call.activity == Activity::Run
                || !call.paths.is_empty()
                || input.facts.recalled
                || call.is_named(&["file", "cat"])
        }
    }
}

/// The text with each JSON value that has lines to itself written as `json{…}` or `json[…]`.
fn embedded(text: &str) -> Option<String> {
    if text.contains("json{") || text.contains("json[") {
        return None;
    }
    let (mut out, mut rest, mut misses) = (String::new(), text, 0);
    while !rest.is_empty() {
        let opens =
            misses < MOST_MISSES && ["{\"", "{\n", "[{", "[\n"].iter().any(|start| rest.starts_with(start));
        let value = opens.then(|| leading_json(rest)).flatten();
        misses += usize::from(opens && value.is_none());
        match value.filter(|(_, after)| {
            rest.len() - after.len() >= SHORTEST_EMBEDDED && (after.is_empty() || after.starts_with('\n'))
        }) {
            Some((value, after)) => {
                out += &notation::write(&Value::Named("json".into(), Box::new(value.unnested())));
                rest = after;
            }
            None => {
                let (line, after) = rest.split_at(rest.find('\n').map_or(rest.len(), |end| end + 1));
                out += line;
                rest = after;
            }
        }
    }
    (out != text).then_some(out)
}
