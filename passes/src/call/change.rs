//! What an edit changes, in a few words. With only the file's name, a model must recall its own edit to say what it did.

use rustc_hash::FxHashSet;

use super::arguments::Arguments;
use crate::agents::Agents;
use crate::text::note;

const LONGEST_LINE: usize = 80;

/// The first line that an edit takes out and the first that it puts in, if its arguments tell.
pub(super) fn in_short(arguments: &Arguments, agents: &Agents) -> Option<String> {
    let mut before = Vec::new();
    let mut after = Vec::new();
    for (key, text) in arguments.strings() {
        if agents.old_text_keys.is_in(key) {
            before.extend(text.lines());
        } else if agents.new_text_keys.is_in(key) {
            after.extend(text.lines());
        } else if agents.patched_files.groups(text).next().is_some() {
            before.extend(text.lines().filter_map(|line| line.strip_prefix('-')));
            after.extend(text.lines().filter_map(|line| line.strip_prefix('+')));
        }
    }
    let removed = quoted(&before, &after).map(|lines| format!("removing {lines}"));
    let added = quoted(&after, &before).map(|lines| format!("adding {lines}"));
    removed.into_iter().chain(added).reduce(|removed, added| format!("{removed}, {added}"))
}

/// The first of `lines` that has words and is not among the `others`, and how many more there are.
fn quoted(lines: &[&str], others: &[&str]) -> Option<String> {
    let others: FxHashSet<_> = others.iter().map(|line| line.trim()).collect();
    let lines = lines.iter().map(|line| line.trim());
    let changed: Vec<_> = lines.filter(|line| !line.is_empty() && !others.contains(line)).collect();
    let first =
        note::clipped(changed.iter().find(|line| line.contains(char::is_alphanumeric))?, LONGEST_LINE);
    Some(match changed.len() {
        1 => format!("`{first}`"),
        lines => format!("{lines} lines with `{first}`"),
    })
}
