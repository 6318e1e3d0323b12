//! The outline of a file: what it defines, or its headings, each with its line.

use crate::text::lines::Line;
use crate::text::note;

const DEFINERS: [&str; 10] =
    ["def", "class", "fn", "struct", "enum", "trait", "func", "function", "interface", "type"];
const MODIFIERS: [&str; 7] = ["pub", "pub(crate)", "async", "export", "default", "public", "abstract"];
const MOST_ENTRIES: usize = 12;

pub(super) fn of(lines: &[Line]) -> Option<String> {
    entries("defines", " ", lines, defined_by).or_else(|| headings(lines))
}

/// One `#` also starts a comment, so only lower headings count.
pub(super) fn headings(lines: &[Line]) -> Option<String> {
    entries("headings", "; ", lines, |line| line.strip_prefix("## "))
}

fn entries(heading: &str, separator: &str, lines: &[Line], name: fn(&str) -> Option<&str>) -> Option<String> {
    let entry = |(count, line): (u32, &Line)| {
        Some(format!("{}:{}", note::clipped(name(line.body)?, 60), line.number.unwrap_or(count)))
    };
    let mut entries = (1..).zip(lines).filter_map(entry);
    let mut shown: Vec<_> = entries.by_ref().take(MOST_ENTRIES).collect();
    shown.extend(Some(entries.count()).filter(|&more| more > 0).map(|more| format!("and {more} more")));
    (!shown.is_empty()).then(|| format!("{heading}: {}", shown.join(separator)))
}

/// The name that a line of source code defines, unless it is indented.
fn defined_by(line: &str) -> Option<&str> {
    let mut words = line.split(' ').skip_while(|word| MODIFIERS.contains(word));
    let name = words.next().filter(|word| DEFINERS.contains(word)).and(words.next())?;
    // A method in Go has its receiver ahead of its name.
    let name = if name.starts_with('(') { line.split_once(") ")?.1 } else { name };
    name.split(|c: char| !c.is_alphanumeric() && c != '_').next().filter(|name| !name.is_empty())
}
