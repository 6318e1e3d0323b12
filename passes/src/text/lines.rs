//! Text as lines, with the numbers that tools such as `cat -n` put ahead of them.

/// What may follow a line's number. After a colon or a bar, a space could be the line's own.
pub(super) const SEPARATORS: [&str; 2] = ["→", "\t"];
/// What else is taken for a separator when lines are only looked up, not rewritten.
pub(super) const LOOSE_SEPARATORS: [&str; 4] = ["→", "\t", "| ", ": "];
/// Fewer numbered lines than this are as likely to be a list.
const SHORTEST_RUN: usize = 4;
const MOST_BYTES: usize = 4 << 20;
const MOST_LINES: usize = 200_000;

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
        let is_padded = self.gutter.starts_with(' ') || next.gutter.starts_with(' ');
        self.number.zip(next.number).is_some_and(|(this, that)| this + 1 == that)
            && self.separator() == next.separator()
            && (self.gutter.len() == next.gutter.len() || !is_padded)
    }

    pub fn separator(&self) -> &str {
        self.gutter.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit())
    }
}

/// The lines of `text`. Unless it `is_listing` of a file, bare numbers ahead of a tab are a table's first column.
pub(crate) fn split(text: &str, is_listing: bool) -> Vec<Line<'_>> {
    let whole: Vec<_> = text.split('\n').map(|body| Line { number: None, gutter: "", body }).collect();
    let mut lines: Vec<_> =
        whole.iter().map(|line| numbered(line.body, &SEPARATORS).unwrap_or(*line)).collect();
    let mut start: usize = 0;
    for run in lines.chunk_by_mut(|line, next| line.leads_to(next)) {
        let above = start.checked_sub(1).map(|above| whole[above].body);
        if run.len() < SHORTEST_RUN || may_be_table(run, above, is_listing) {
            run.copy_from_slice(&whole[start..start + run.len()]);
        }
        start += run.len();
    }
    lines
}

/// Whether the numbers of `run` may be a table's first column, which must not be rewritten.
fn may_be_table(run: &[Line], above: Option<&str>, is_listing: bool) -> bool {
    if run[0].gutter.ends_with('→') {
        return false;
    }
    let is_padded = run[0].gutter.starts_with(' ');
    if is_listing {
        let is_flat = run.iter().all(|line| line.body.starts_with(|c: char| !c.is_whitespace()));
        !is_padded && is_flat
    } else {
        !is_padded || above.is_some_and(|header| header.contains('\t'))
    }
}

/// Whether `text` starts like a line of a numbered listing.
pub(crate) fn starts_with_number(text: &str) -> bool {
    numbered(text, &LOOSE_SEPARATORS).is_some()
}

pub(super) fn numbered<'a>(line: &'a str, separators: &[&str]) -> Option<Line<'a>> {
    let digits = line.trim_start_matches(' ');
    let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = &digits[..digits.len() - rest.len()];
    if number.len() > 8 || number.starts_with('0') {
        return None;
    }
    let body = separators.iter().find_map(|separator| rest.strip_prefix(separator))?;
    Some(Line { number: Some(number.parse().ok()?), gutter: &line[..line.len() - body.len()], body })
}

/// The stretches of `lines` that are numbered in one sequence, or not at all.
pub(crate) fn runs<'a, 'b>(lines: &'b [Line<'a>]) -> impl Iterator<Item = &'b [Line<'a>]> {
    lines.chunk_by(|line, next| line.leads_to(next) || line.number.or(next.number).is_none())
}

/// Whether `text` is small enough to be taken apart, which needs many times its size.
pub(crate) fn is_readable(text: &str) -> bool {
    text.len() <= MOST_LINES
        || text.len() <= MOST_BYTES && text.bytes().filter(|&byte| byte == b'\n').count() <= MOST_LINES
}

/// Whether the lines hold exactly one numbered run, so that a number names one line.
pub(crate) fn one_run(lines: &[Line]) -> bool {
    lines.chunk_by(|line, next| line.leads_to(next)).filter(|run| run[0].number.is_some()).count() == 1
}
