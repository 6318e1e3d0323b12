//! Lossless forms of text that comes in lines.
//!
//! - `gutter`: line numbers lose their padding, and empty lines their numbers.
//! - `prefix`: a start that many lines share, such as a folder, is written once.
//!
//! No line's own text changes, so code can still be quoted in an edit.

use std::fmt::Write;

use tersec_ir::{Loss, Rendering};

use crate::facts::Subject;
use crate::input::Input;
use crate::text::lines::Line;
use crate::text::note::OPENING;

/// The length of a numbered run from which its note pays.
const SHORTEST_RENUMBERED: usize = 8;
const SHORTEST_PREFIX: usize = 12;
const LONGEST_GROUP: usize = 256;
/// About what a note costs, in bytes of path.
const PREFIX_NOTE: usize = 60;

/// The fragment in its shortest form as lines, unless it is better sent as data.
pub(crate) fn shortest(input: &Input) -> Option<Rendering> {
    let text =
        (input.takes_notes() && !input.has_offer_of("data")).then(|| write(input, input.lines(), &[]))?;
    (text.len() < input.text().len()).then(|| input.rendering(text, Loss::Nothing))
}

/// Lines that a note stands in for.
pub(crate) struct Elision {
    pub start: usize,
    pub len: usize,
    pub note: String,
}

/// Writes `lines` in their shortest form. The elisions are in order, and none crosses the end of a run.
pub(crate) fn write(input: &Input, lines: &[Line], mut elisions: &[Elision]) -> String {
    let mut out = String::with_capacity(input.text().len());
    let mut start = 0;
    for run in lines.chunk_by(|line, next| line.leads_to(next) || line.number.or(next.number).is_none()) {
        let elided = elisions.first().is_some_and(|elision| elision.start < start + run.len());
        let numbers =
            run[0].number.filter(|_| elided || run.len() >= SHORTEST_RENUMBERED && input.enables("gutter"));
        if let Some(first) = numbers {
            let _ = writeln!(out, "{OPENING}: lines {first}-{}]", first as usize + run.len() - 1);
        }
        let mut at = 0;
        while at < run.len() {
            let end = elisions.first().map_or(run.len(), |elision| run.len().min(elision.start - start));
            match numbers {
                Some(_) => renumbered(&run[at..end], &mut out),
                // In a file, a shared start is part of what an edit would have to quote.
                None => grouped(
                    &run[at..end],
                    input.enables("prefix") && !is_source(input, &run[at..end]),
                    &mut out,
                ),
            }
            at = end;
            if let Some(elision) = (end < run.len()).then(|| elisions.split_off_first()).flatten() {
                out.extend([&elision.note, "\n"]);
                at += elision.len;
            }
        }
        start += run.len();
    }
    out.pop();
    out
}

fn is_source(input: &Input, lines: &[Line]) -> bool {
    let names_file =
        |path: &str| path.rsplit('/').next().is_some_and(|name| name.contains('.') && name != ".");
    let is_listed = |path: &str| lines.iter().take(4).any(|line| line.body.starts_with(path));
    input.facts.subject == Subject::File
        && input.facts.path.as_deref().is_some_and(|path| names_file(path) && !is_listed(path))
}

/// A tab after the number joins the indentation's token, where any other separator is one of its own.
fn renumbered(lines: &[Line], out: &mut String) {
    for line in lines {
        let _ = match line.number.filter(|_| !line.body.is_empty()) {
            Some(number) => writeln!(out, "{number}\t{}", line.body),
            None => writeln!(out),
        };
    }
}

fn grouped(mut lines: &[Line], may_group: bool, out: &mut String) {
    while let Some(first) = lines.first() {
        let (count, shared) = may_group.then(|| best_group(lines)).flatten().unwrap_or((1, 0));
        if shared > 0 {
            let _ = writeln!(out, "{OPENING}: next {count} lines start with {}]", &first.body[..shared]);
        }
        let (group, rest) = lines.split_at(count);
        group.iter().for_each(|line| out.extend([line.gutter, &line.body[shared..], "\n"]));
        lines = rest;
    }
}

/// How many lines from the first on, and how many of their leading bytes, save the most.
fn best_group(lines: &[Line]) -> Option<(usize, usize)> {
    let first = lines[0].body.as_bytes();
    // A path holds no space, and ends at a separator.
    let mut shared = first.iter().position(|byte| b" \t[]\"'".contains(byte)).unwrap_or(first.len());
    let mut best = None;
    let mut most_saved = PREFIX_NOTE;
    for (before, line) in lines.iter().enumerate().take(LONGEST_GROUP).skip(1) {
        let common = first[..shared].iter().zip(line.body.as_bytes()).take_while(|(a, b)| a == b).count();
        let ends_name = |at: usize| {
            first[at] == b'/'
                || b":-".contains(&first[at])
                    && first[at - 1].is_ascii_alphabetic()
                    && first.get(at + 1).is_some_and(u8::is_ascii_digit)
        };
        match (SHORTEST_PREFIX..common).rfind(|&at| ends_name(at)) {
            Some(at) if line.number.is_none() => shared = at + 1,
            _ => break,
        }
        if before * shared > most_saved {
            (best, most_saved) = (Some((before + 1, shared)), before * shared);
        }
    }
    best
}
