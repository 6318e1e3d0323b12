//! Lossless forms of text that comes in lines.
//!
//! - `gutter`: line numbers lose their padding.
//! - `prefix`: a start that many lines share, such as a folder or the label of a task, is written once.
//!
//! No line's own text changes in a file, so code can still be quoted in an edit.

use std::fmt::Write;
use std::ops::Range;

use tersec_ir::{Loss, Rendering};

use crate::call::Activity;
use crate::facts::ALL_LINES;
use crate::input::Input;
use crate::text::lines::{self, Line};
use crate::text::note::OPENING;

/// The length of a numbered run from which its note pays.
const SHORTEST_RENUMBERED: usize = 8;
const SHORTEST_PREFIX: usize = 12;
const LONGEST_GROUP: usize = 256;
/// About what a note costs, in bytes of path.
const PREFIX_NOTE: usize = 60;

/// The fragment in its shortest form as lines, unless it is better sent as data.
pub(crate) fn shortest(input: &Input) -> Option<Rendering> {
    if !input.takes_notes() || input.has_offer_of("data") {
        return None;
    }
    let listing = write(input, input.lines(), &[], true);
    (listing.text.len() < input.text().len()).then(|| listing.rendering(input))
}

/// Lines that a note stands in for.
pub(crate) struct Elision {
    pub lines: Range<usize>,
    pub note: String,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub text: String,
    /// The lines that stand in it letter for letter.
    literal: Vec<Range<usize>>,
}

/// Writes `lines` in their shortest form. The elisions are in order, and none crosses the end of a run.
pub(crate) fn write(input: &Input, lines: &[Line], mut elisions: &[Elision], may_group: bool) -> Listing {
    let may_group = may_group && input.enables("prefix") && !is_source(input, lines);
    let mut listing = Listing::default();
    let mut at = 0;
    for run in lines::runs(lines) {
        let end = at + run.len();
        // A note among numbered lines takes their numbers with it, so the run must say which it has.
        let has_elision = elisions.first().is_some_and(|elision| elision.lines.start < end);
        let is_worth_it = has_elision || run.len() >= SHORTEST_RENUMBERED && input.enables("gutter");
        let renumbers = is_worth_it && run[0].number.is_some();
        if renumbers && let Some(first) = run[0].number {
            let _ = writeln!(listing.text, "{OPENING}: lines {first}-{}]", first as usize + run.len() - 1);
        }
        while at < end {
            let shown = at..elisions.first().map_or(end, |elision| end.min(elision.lines.start));
            at = shown.end;
            if renumbers {
                listing.renumbered(lines, shown);
            } else {
                listing.grouped(lines, shown, may_group, input.activity() == Activity::Run);
            }
            if at < end
                && let Some(elision) = elisions.split_off_first()
            {
                listing.text.extend([&elision.note, "\n"]);
                at = elision.lines.end;
            }
        }
    }
    listing.text.pop();
    if let Some(last) = listing.literal.last_mut()
        && last.end == lines.len()
    {
        last.end = ALL_LINES.end;
    }
    listing
}

impl Listing {
    pub fn rendering(self, input: &Input) -> Rendering {
        Rendering { literal: self.literal, ..input.rendering(self.text, Loss::Nothing) }
    }

    /// A tab after the number joins the indentation's token, where any other separator is one of its own.
    fn renumbered(&mut self, lines: &[Line], shown: Range<usize>) {
        for line in &lines[shown.clone()] {
            let _ = writeln!(self.text, "{}\t{}", line.number.unwrap_or_default(), line.body);
        }
        self.shows(shown);
    }

    fn grouped(&mut self, lines: &[Line], mut shown: Range<usize>, may_group: bool, is_run: bool) {
        while let rest @ [first, ..] = &lines[shown.clone()] {
            let group = if may_group { best_group(rest, is_run) } else { None };
            let (count, shared) = group.unwrap_or((1, 0));
            if shared > 0 {
                let _ = writeln!(
                    self.text,
                    "{OPENING}: next {count} lines start with {}]",
                    &first.body[..shared]
                );
            } else {
                self.shows(shown.start..shown.start + 1);
            }
            for line in &rest[..count] {
                self.text.extend([line.gutter, &line.body[shared..], "\n"]);
            }
            shown.start += count;
        }
    }

    fn shows(&mut self, lines: Range<usize>) {
        match self.literal.last_mut() {
            Some(last) if last.end == lines.start => last.end = lines.end,
            _ if lines.is_empty() => {}
            _ => self.literal.push(lines),
        }
    }
}

/// Whether the lines may be those of a file, where a shared start is part of what an edit has to quote.
fn is_source(input: &Input, lines: &[Line]) -> bool {
    let Some(call) = input.call() else { return false };
    let is_listed = |path: &str| lines.iter().take(4).any(|line| line.body.starts_with(path));
    match call.activity {
        Activity::Read | Activity::Write => call.command.is_some() || !call.file().is_some_and(is_listed),
        Activity::Run | Activity::Search => call.prints_file,
        Activity::Other => false,
    }
}

/// How many lines from the first on, and how many of their leading bytes, save the most.
fn best_group(lines: &[Line], is_run: bool) -> Option<(usize, usize)> {
    let first = lines[0].body.as_bytes();
    let mut shared = first.iter().position(|byte| b"\t[]\"'".contains(byte)).unwrap_or(first.len());
    let first_space = first.iter().position(|&byte| byte == b' ').unwrap_or(first.len());
    let mut best = None;
    let mut most_saved = PREFIX_NOTE;
    for (before, line) in lines.iter().enumerate().take(LONGEST_GROUP).skip(1) {
        let common = first[..shared].iter().zip(line.body.as_bytes()).take_while(|(a, b)| a == b).count();
        // A path holds no space, and ends at a separator.
        let ends_path = |at: usize| {
            let ends_file = b":-".contains(&first[at])
                && first[at - 1].is_ascii_alphabetic()
                && first.get(at + 1).is_some_and(u8::is_ascii_digit);
            at < first_space && (first[at] == b'/' || ends_file)
        };
        // A runner puts a label such as `@shop/core test:` or `web-1 |` ahead of each line of a task.
        let ends_label = |at: usize| is_run && b":|".contains(&first[at]) && first.get(at + 1) == Some(&b' ');
        match (SHORTEST_PREFIX..common).rfind(|&at| ends_path(at) || ends_label(at)) {
            Some(at) if line.number.is_none() => shared = at + 1,
            _ => break,
        }
        if before * shared > most_saved {
            best = Some((before + 1, shared));
            most_saved = before * shared;
        }
    }
    best
}
