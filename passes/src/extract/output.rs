//! A tool's output as lines to quote from. A line is never quoted without its heading.

use heck::ToSnakeCase;
use rustc_hash::FxHashSet;
use tersec_ir::Fragment;

use super::Verdict;
use crate::call::Activity;
use crate::input::Input;
use crate::split::Split;
use crate::text::{lines, pattern};
use crate::value::Value;

/// How many lines above a line its heading is looked for.
const REACH: usize = 400;
/// A title over lines that are not indented covers no more than this many, unless they are all of a kind.
const LONGEST_FLAT_LIST: usize = 12;
/// Of a text that is too large to take apart, the bytes at each end that are read.
const ENDS_OF_HUGE: usize = 64 << 10;

/// What the tool itself wrote, without what the agent put around it.
pub(crate) struct Output {
    pub text: String,
    /// It is too large to read, so `text` has only its two ends.
    pub is_huge: bool,
}

/// Whether a result opens as a tool's complaint does. That proves nothing, but nothing should be built on such a call.
pub(crate) fn opens_with_complaint(text: &str) -> bool {
    pattern!(r"(?i-u)\A[[:space:][:punct:]]*(error|fatal|failed|invalid|cannot|could not|unable to|no such|traceback)\b").is_match(text)
}

/// A line of an output, by its index, with the line that says what it is one of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Quote<'a> {
    pub index: usize,
    pub line: &'a str,
    pub heading: Option<&'a str>,
}

impl Output {
    /// The output in some parts of the input's result, as one text.
    pub fn of<'a>(input: &Input, parts: impl Iterator<Item = (&'a Fragment, &'a Split)>) -> Self {
        let mut output = Self { text: String::new(), is_huge: false };
        for stretch in parts.flat_map(|(fragment, split)| split.own_text(&fragment.text)) {
            if !lines::is_readable(stretch) {
                output.is_huge = true;
                output.push(&stretch[..stretch.floor_char_boundary(ENDS_OF_HUGE)]);
                output.push(&stretch[stretch.ceil_char_boundary(stretch.len() - ENDS_OF_HUGE)..]);
            } else if let Some(printed) = in_envelope(stretch, input) {
                output.push(&printed);
            } else {
                output.push(stretch);
            }
        }
        output
    }

    pub fn lines(&self) -> Vec<&str> {
        self.text.lines().collect()
    }

    fn push(&mut self, stretch: &str) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text.push_str(&pattern!(r"\x1b\[[0-9;]*m").replace_all(stretch, ""));
    }
}

/// The last `count` lines that say something, in order. Tools sum up there.
pub(crate) fn last_words<'a>(lines: &[&'a str], count: usize) -> Vec<Quote<'a>> {
    let says_something = |&index: &usize| lines[index].contains(char::is_alphanumeric);
    let newest_first = (0..lines.len()).rev().filter(says_something).take(count);
    let mut quotes: Vec<_> = newest_first.map(|index| quote(lines, index)).collect();
    quotes.reverse();
    quotes
}

/// The indexes of the distinct lines that sound like trouble. They are worth quoting, and prove nothing.
pub(crate) fn alarms(lines: &[&str], input: &Input, verdict: Option<Verdict>) -> Vec<usize> {
    let report = pattern!(
        r"^\s*(--- FAIL|FAIL(ED)?\b|\(fail\)|[✗✕×] |not ok )|^(\[?ERROR\b|panic: |fatal: |[Ee]rror(\[\w+\])?: |[\w.]+(Error|Exception): )|^\S+[:(]\d+[:,]\d+\)?:? (- )?error\b"
    );
    let complaint =
        pattern!(r"^[[:word:]./-]+: .*(No such file|Permission denied|not found|[Ii]s a directory)");
    let any_trouble = pattern!(
        r"(?i-u)(^|[\s\[(:])(errors?|fail(s|ed|ure|ures|ing)?|fatal|panic(ked)?|exception|denied|refused|aborted|killed|not found|timed out|cannot|could not|unable to)($|[\s\]):!,.])"
    );
    // Source code is full of such words, so the more of it a result may hold, the stricter the pattern.
    let patterns = match input.call() {
        Some(call) if call.only_looks() => vec![complaint],
        Some(call) if call.prints_file || verdict == Some(Verdict::SUCCESS) => vec![report, complaint],
        Some(call) if call.activity == Activity::Run => vec![report, any_trouble],
        _ => vec![report],
    };
    for pattern in patterns {
        let mut seen = FxHashSet::default();
        let is_new_match =
            |&index: &usize| pattern.is_match(lines[index]) && seen.insert(lines[index].trim());
        let found: Vec<_> = (0..lines.len()).filter(is_new_match).collect();
        if !found.is_empty() {
            return found;
        }
    }
    Vec::new()
}

pub(crate) fn quote<'a>(lines: &[&'a str], index: usize) -> Quote<'a> {
    Quote { index, line: lines[index].trim(), heading: heading_of(lines, index).map(str::trim) }
}

/// The nearest line above that this one is indented under, or that opens its paragraph as a title.
fn heading_of<'a>(lines: &[&'a str], index: usize) -> Option<&'a str> {
    let indentation = |line: &str| line.len() - line.trim_start().len();
    let depth = indentation(lines[index]);
    if depth == 0 && is_title(lines[index]) {
        return None;
    }
    let first_word = |line: &'a str| line.split_whitespace().next();
    let mut has_left_paragraph = false;
    let mut unlike = 0;
    for &above in lines[index.saturating_sub(REACH)..index].iter().rev() {
        if !above.contains(char::is_alphanumeric) {
            has_left_paragraph |= above.trim().is_empty();
        } else if indentation(above) < depth || indentation(above) == depth && is_title(above) {
            return Some(above);
        } else if depth == 0 && has_left_paragraph {
            // Only a title may stand a blank line away from its list.
            return None;
        } else if depth == 0 && first_word(above) != first_word(lines[index]) {
            unlike += 1;
            if unlike > LONGEST_FLAT_LIST {
                return None;
            }
        }
    }
    None
}

fn is_title(line: &str) -> bool {
    let title = pattern!(r"^(#+ |[=*_-]{2,} ?[[:word:]].*[=*_-]{2,}$|[A-Z][A-Z ]+[A-Z]( \([0-9]+\))?$)");
    let line = line.trim();
    line.ends_with(':') || title.is_match(line)
}

/// What a command printed, if the agent returns that in the fields of a JSON object.
fn in_envelope(text: &str, input: &Input) -> Option<String> {
    let call = input.call()?;
    let is_command = call.command.is_some() || matches!(call.activity, Activity::Run | Activity::Write);
    if !is_command || !text.starts_with('{') {
        return None;
    }
    let Value::Map(members) = Value::json(text)? else { return None };
    let agents = &input.resources.policy.agents;
    let mut printed = Vec::new();
    for (key, value) in &members {
        let key = key.to_snake_case();
        match value {
            Value::Text(text) if agents.output_keys.has(&key) => printed.push(text.trim_end()),
            _ if agents.status_keys.has(&key) => {}
            Value::Word(word) if word == "null" => {}
            // Any other field may be what matters, so the object is then quoted as it stands.
            _ => return None,
        }
    }
    (!printed.is_empty()).then(|| printed.join("\n"))
}
