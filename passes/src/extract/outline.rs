//! The outline of a file: what it defines, or its headings, each with its line.

use crate::text::{lines, note, numbering};

const DEFINERS: [&str; 10] =
    ["def", "class", "fn", "struct", "enum", "trait", "func", "function", "interface", "type"];
const MODIFIERS: [&str; 7] = ["pub", "pub(crate)", "async", "export", "default", "public", "abstract"];
const MOST_ENTRIES: usize = 12;

pub(super) fn of(text: &str) -> Option<String> {
    entries("defines", " ", text, defined_by).or_else(|| headings(text))
}

/// One `#` also starts a comment, so only lower headings count.
pub(crate) fn headings(text: &str) -> Option<String> {
    entries("headings", "; ", text, |line| line.strip_prefix("## "))
}

/// Each entry has the number by which the recall tool finds its line.
fn entries(label: &str, separator: &str, text: &str, name: fn(&str) -> Option<&str>) -> Option<String> {
    if !lines::is_readable(text) {
        return None;
    }
    let mut entries =
        numbering::of(text).into_iter().filter_map(|line| Some((name(line.body)?, line.number?)));
    let first = entries.by_ref().take(MOST_ENTRIES);
    let mut shown: Vec<_> =
        first.map(|(name, number)| format!("{}:{number}", note::clipped(name, 60))).collect();
    let others = entries.count();
    if others > 0 {
        shown.push(format!("and {others} more"));
    }
    (!shown.is_empty()).then(|| format!("{label}: {}", shown.join(separator)))
}

/// The name that a line of source code defines, unless it is indented.
fn defined_by(line: &str) -> Option<&str> {
    let mut words = line.split(' ').skip_while(|word| MODIFIERS.contains(word));
    if !DEFINERS.contains(&words.next()?) {
        return None;
    }
    let name = words.next()?;
    // A method in Go has its receiver ahead of its name.
    let name = if name.starts_with('(') { line.split_once(") ")?.1 } else { name };
    name.split(|c: char| !c.is_alphanumeric() && c != '_').next().filter(|name| !name.is_empty())
}
