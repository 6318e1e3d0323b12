//! What is worth keeping in sight of a result that is hidden. Each value keeps what gives it meaning.

mod outcome;
mod outline;
mod records;

use rustc_hash::FxHashSet;

use crate::call::{Activity, Call};
use crate::input::Input;
use crate::text::{note, pattern};
pub(crate) use outcome::{Outcome, failures};

const MOST_FAILURES: usize = 5;
const MOST_PATHS: usize = 8;
const LONGEST_LINE: usize = 160;

/// The extract of a result, by its kind, under a word that says what it is.
pub(crate) fn of(input: &Input) -> Option<String> {
    match input.activity() {
        Activity::Read => outline::of(input.lines()),
        Activity::Write => None,
        Activity::Run if input.call().is_some_and(Call::prints_file) && Outcome::of(input).is_clean() => {
            outline::of(input.lines())
        }
        Activity::Run => changed_files(input).or_else(|| verdict(input)),
        Activity::Search | Activity::Other => {
            records::of(input.text()).or_else(|| paths(input)).or_else(|| opening(input))
        }
    }
}

/// The lines of a result without blank ones, and without what a shell tool wraps them in.
pub(crate) fn own_lines<'a>(input: &'a Input) -> impl DoubleEndedIterator<Item = &'a str> {
    let wrapping = pattern!(
        r"(?i)^(chunk id|wall time|original token count|total output lines|script completed)\b|^(output|stdout|stderr|observation):\s*$"
    );
    let lines = input.lines().iter().map(|line| line.body.trim());
    lines.filter(|line| !line.is_empty() && !wrapping.is_match(line) && outcome::status(line).is_none())
}

/// A run's failures, and its last lines, where tools sum up.
fn verdict(input: &Input) -> Option<String> {
    let mut seen = FxHashSet::default();
    let failed: Vec<_> = failures(input).map(str::trim).filter(|line| seen.insert(*line)).collect();
    let shown = &failed[..failed.len().min(MOST_FAILURES)];
    let mut last: Vec<_> = own_lines(input).rev().take(2).filter(|line| !shown.contains(line)).collect();
    last.reverse();
    let section = |heading: &str, lines: &[&str]| {
        let lines: Vec<_> = lines.iter().map(|line| note::clipped(line, LONGEST_LINE)).collect();
        (!lines.is_empty()).then(|| format!("{heading}:\n{}", lines.join("\n")))
    };
    let heading = if shown.len() < failed.len() {
        format!("{} of its {} lines on failures", shown.len(), failed.len())
    } else {
        "its lines on failures".into()
    };
    section(&heading, shown)
        .into_iter()
        .chain(section("it ends", &last))
        .reduce(|first, second| first + "\n" + &second)
}

/// The files that a diff is about.
fn changed_files(input: &Input) -> Option<String> {
    let files = own_lines(input).filter_map(|line| line.strip_prefix("+++ b/"));
    Some(listed(files))
        .filter(|files| !files.is_empty() && failures(input).next().is_none())
        .map(|files| format!("a diff of: {files}"))
}

/// The paths that a listing or a search of files starts its lines with.
fn paths(input: &Input) -> Option<String> {
    let path = pattern!(r"^([^\s:]*[/.][^\s:]*?[^\s:\d-])(?:[:-]\d+[:-]|:|$)");
    let named: Vec<_> =
        own_lines(input).filter_map(|line| Some(path.captures(line)?.get(1)?.as_str())).collect();
    (named.len() * 2 > own_lines(input).count()).then(|| format!("paths: {}", listed(named.into_iter())))
}

/// The first few distinct paths, and the number of the others.
fn listed<'a>(paths: impl Iterator<Item = &'a str>) -> String {
    let mut seen = FxHashSet::default();
    let mut distinct = paths.filter(|path| seen.insert(*path));
    let mut shown: Vec<_> = distinct.by_ref().take(MOST_PATHS).map(|path| note::clipped(path, 200)).collect();
    shown.extend(Some(distinct.count()).filter(|&more| more > 0).map(|more| format!("and {more} more")));
    shown.join(" ")
}

/// How any other text starts, and its headings.
fn opening(input: &Input) -> Option<String> {
    let start = format!("it starts: {}", note::clipped(own_lines(input).next()?, 2 * LONGEST_LINE));
    Some(outline::headings(input.lines()).map_or(start.clone(), |headings| format!("{start}\n{headings}")))
}
