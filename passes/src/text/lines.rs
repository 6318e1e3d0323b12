//! Text as lines, with the numbers that tools such as `cat -n` put ahead of them.

use std::ops::RangeInclusive;

const SEPARATORS: [&str; 4] = ["→", "\t", "| ", ": "];
/// Fewer numbered lines than this are as likely to be a list.
const SHORTEST_RUN: usize = 4;

/// One line, without its line feed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Line<'a> {
    /// Its number, if it is in a run of lines that are numbered alike.
    pub number: Option<u32>,
    pub gutter: &'a str,
    pub body: &'a str,
}

impl Line<'_> {
    /// Whether `next` has the very gutter that would follow this one.
    pub fn leads_to(&self, next: &Line) -> bool {
        let separator = |gutter| str::trim_start_matches(gutter, |c: char| c == ' ' || c.is_ascii_digit());
        let width = |gutter: &str| gutter.len();
        self.number.zip(next.number).is_some_and(|(this, that)| this + 1 == that)
            && separator(self.gutter) == separator(next.gutter)
            && (width(self.gutter) == width(next.gutter)
                || !self.gutter.starts_with(' ') && !next.gutter.starts_with(' '))
    }
}

pub(crate) fn split(text: &str) -> Vec<Line<'_>> {
    let whole: Vec<_> = text.split('\n').map(|body| Line { number: None, gutter: "", body }).collect();
    let mut lines: Vec<_> = whole.iter().map(|line| numbered(line.body).unwrap_or(*line)).collect();
    let mut start = 0;
    for run in lines.chunk_by_mut(|line, next| line.leads_to(next)) {
        // Rows that start with a bare serial number are data, and that number is their id.
        let is_table = || {
            run.iter().all(|line| {
                !line.gutter.contains([' ', '→']) && line.body.starts_with(|c: char| !c.is_whitespace())
            })
        };
        let is_list = || {
            run[0].gutter.ends_with(": ")
                && run.iter().all(|line| line.body.starts_with(|c: char| !c.is_whitespace()))
        };
        if run.len() < SHORTEST_RUN || is_table() || is_list() {
            run.copy_from_slice(&whole[start..start + run.len()]);
        }
        start += run.len();
    }
    lines
}

fn numbered(line: &str) -> Option<Line<'_>> {
    let digits = line.trim_start_matches(' ');
    let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = Some(&digits[..digits.len() - rest.len()])
        .filter(|number| number.len() < 9 && !number.starts_with('0'))?;
    let body = SEPARATORS.iter().find_map(|separator| rest.strip_prefix(separator))?;
    Some(Line { number: Some(number.parse().ok()?), gutter: &line[..line.len() - body.len()], body })
}

/// Whether the lines hold exactly one numbered run, so that a number names one line.
pub(crate) fn one_run(lines: &[Line]) -> bool {
    lines.chunk_by(|line, next| line.leads_to(next)).filter(|run| run[0].number.is_some()).count() == 1
}

/// The lines of `text` in `range`: by the numbers that they show, or else counted from 1.
pub fn slice(text: &str, range: &RangeInclusive<u32>) -> Option<String> {
    let lines = split(text);
    let by_number = one_run(&lines);
    let wanted = (1..).zip(&lines).filter(|(count, line)| match by_number {
        true => line.number.is_some_and(|number| range.contains(&number)),
        false => range.contains(count),
    });
    let wanted: Vec<_> = wanted.map(|(_, line)| [line.gutter, line.body].concat()).collect();
    (!wanted.is_empty()).then(|| wanted.join("\n"))
}

/// The lines of `text` without their numbers.
pub(crate) fn bodies(text: &str) -> impl Iterator<Item = &str> {
    split(text).into_iter().map(|line| line.body)
}
