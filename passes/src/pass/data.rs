//! JSON and Python reprs in a terse notation that decodes to the same values.

use tersec_ir::{Kind, Loss, Rendering};

use crate::input::{Input, Pass, Stage};
use crate::value::{Value, leading_json, notation};

pub(super) const PASS: Pass = Pass {
    kinds: &[Kind::Result, Kind::Data],
    stage: Stage::Arrival,
    propose: |input| Vec::from_iter(propose(input)),
};

/// Files of data, which a model edits by quoting them.
const EDITED_AS_TEXT: [&str; 4] = [".json", ".ipynb", ".lock", "rc\""];
/// A shorter value among other text is left as it is.
const SHORTEST_EMBEDDED: usize = 200;
/// Lines that may fail to open a value before the rest is left alone, which keeps the search linear.
const MOST_MISSES: usize = 16;

fn propose(input: &Input) -> Option<Rendering> {
    if is_quotable(input) {
        return None;
    }
    let text = input.text();
    let whole = Value::json(text).or_else(|| Value::python(text)).filter(Value::is_container);
    let terse = whole.map(|value| notation::write(&value.unnested())).or_else(|| embedded(text))?;
    Some(input.rendering(terse, Loss::Nothing))
}

/// Whether the text may be a file that the model will quote in an edit.
fn is_quotable(input: &Input) -> bool {
    let call = input.history.call_of(input.id).map_or("", |call| &input.history[call].text);
    let reads_file = !call.contains("://") || input.facts.path.is_some();
    reads_file && EDITED_AS_TEXT.iter().any(|extension| call.contains(extension))
        || input.facts.path.is_some() && input.text().trim_end().contains('\n')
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
