//! What is worth keeping in sight of a result that is hidden. Each value keeps what gives it meaning.

mod outline;
mod output;
mod records;
mod verdict;

use rustc_hash::FxHashSet;

use crate::call::{Activity, Call};
use crate::input::Input;
use crate::text::{lines, note, pattern};
pub(crate) use outline::headings;
pub(crate) use output::{Output, Quote, alarms, last_words, opens_with_complaint, quote};
pub(crate) use verdict::Verdict;

const MOST_ALARMS: usize = 5;
const LAST_LINES: usize = 2;
const MOST_PATHS: usize = 8;
const LONGEST_LINE: usize = 160;

/// The extract of a result, in sections. Each opens with a word that says what it is.
pub(crate) fn of(input: &Input, output: &Output, verdict: Option<Verdict>) -> Vec<String> {
    let lines = output.lines();
    let overview = match input.activity() {
        Activity::Read => outline::of(input.text()),
        Activity::Write => None,
        Activity::Run if input.call().is_some_and(|call| call.prints_file) => outline::of(input.text()),
        Activity::Run => changed_files(&lines),
        Activity::Search | Activity::Other => match records::of(&output.text) {
            // The fields say more than the end of their one line would.
            Some(fields) => return vec![fields],
            None => paths(&lines).or_else(|| opening(&lines, input.text())),
        },
    };
    let mut sections = Vec::from_iter(overview);

    let ending =
        if needs_last_words(input, &lines, verdict) { last_words(&lines, LAST_LINES) } else { Vec::new() };
    let mut alarms = alarms(&lines, input, verdict);
    alarms.retain(|&index| ending.iter().all(|last| last.index != index));
    if !alarms.is_empty() {
        let shown: Vec<_> = alarms.iter().take(MOST_ALARMS).map(|&index| quote(&lines, index)).collect();
        let label = match alarms.len() - shown.len() {
            0 => "among its lines".into(),
            others => format!("among its lines, with {others} more like them"),
        };
        sections.push(section(&label, &shown));
    }
    if !ending.is_empty() {
        sections.push(section("it ends", &ending));
    }
    sections
}

/// Whether the end of a result may say how the call went. The end of a file that was surely read does not.
pub(crate) fn needs_last_words(input: &Input, lines: &[&str], verdict: Option<Verdict>) -> bool {
    let ends_in_file = match verdict {
        Some(verdict) => verdict == Verdict::SUCCESS,
        None => lines
            .iter()
            .rfind(|line| !line.trim().is_empty())
            .is_some_and(|last| lines::starts_with_number(last)),
    };
    !(ends_in_file && input.call().is_some_and(Call::only_looks))
}

/// How much text there is, in the unit that suits it.
pub(crate) fn extent(output: &Output) -> String {
    match output.text.lines().count() {
        _ if output.is_huge => "a very long text".into(),
        0..=2 => format!("{} characters", output.text.chars().count()),
        lines => format!("{lines} lines"),
    }
}

/// Quoted lines under their headings. A gap is marked wherever a line could seem to belong to the heading above.
fn section(label: &str, quotes: &[Quote]) -> String {
    let mut text = format!("{label}:");
    let mut previous: Option<&Quote> = None;
    for quote in quotes {
        let is_under_previous = previous.is_some_and(|above| quote.heading == Some(above.line));
        let has_same_heading = previous.and_then(|above| above.heading) == quote.heading;
        if !is_under_previous && !has_same_heading {
            text += "\n";
            text += &quote.heading.map_or("…".into(), |heading| note::ends(heading, LONGEST_LINE));
        }
        text += if quote.heading.is_some() { "\n  " } else { "\n" };
        text += &note::ends(quote.line, LONGEST_LINE);
        previous = Some(quote);
    }
    text
}

/// The files that a diff is about.
fn changed_files(lines: &[&str]) -> Option<String> {
    let files = listed(lines.iter().filter_map(|line| line.strip_prefix("+++ b/")));
    (!files.is_empty()).then(|| format!("a diff of: {files}"))
}

/// The paths that a listing or a search of files starts most of its lines with.
fn paths(lines: &[&str]) -> Option<String> {
    let path = pattern!(r"^([^\s:]*[/.][^\s:]*?[^\s:\d-])(?:[:-]\d+[:-]|:|$)");
    let filled = || lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty());
    let named: Vec<_> = filled().filter_map(|line| Some(path.captures(line)?.get(1)?.as_str())).collect();
    (named.len() * 2 > filled().count()).then(|| format!("paths: {}", listed(named.into_iter())))
}

/// The first few distinct paths, and the number of the others.
fn listed<'a>(paths: impl Iterator<Item = &'a str>) -> String {
    let mut seen = FxHashSet::default();
    let mut distinct = paths.filter(|path| seen.insert(*path));
    let mut shown: Vec<_> = distinct.by_ref().take(MOST_PATHS).map(|path| note::clipped(path, 200)).collect();
    let others = distinct.count();
    if others > 0 {
        shown.push(format!("and {others} more"));
    }
    shown.join(" ")
}

/// How any other text starts, and its headings.
fn opening(lines: &[&str], text: &str) -> Option<String> {
    let first = lines.iter().find(|line| !line.trim().is_empty())?;
    let start = format!("it starts: {}", note::clipped(first, 2 * LONGEST_LINE));
    Some(match headings(text) {
        Some(headings) => format!("{start}\n{headings}"),
        None => start,
    })
}
