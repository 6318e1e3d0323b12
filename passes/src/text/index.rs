//! The index that stands for folded rounds: a heading, and a line for each call.

use rustc_hash::FxHashMap;

use super::pattern;

/// The first line of an index.
pub const HEADING: &str = "[tersec: your earlier tool calls, hidden but intact]";
const FOLDER: &str = "<dir>";
/// About what naming a folder costs, in bytes of path.
const NAMING: usize = 60;

/// The index of these lines. A folder that many of them hold is named once.
pub fn write(lines: &[String]) -> String {
    let body = lines.join("\n");
    match shared_folder(&body).filter(|_| !body.contains(FOLDER)) {
        Some(folder) => {
            let (ours, short) = (
                format!("{}; {FOLDER} is {}]", HEADING.trim_end_matches(']'), &folder[..folder.len() - 1]),
                format!("{FOLDER}{}", &folder[folder.len() - 1..]),
            );
            format!("{ours}\n{}", body.replace(folder, &short))
        }
        None => format!("{HEADING}\n{body}"),
    }
}

/// The start of a path, with its last separator, that saves the most.
fn shared_folder(text: &str) -> Option<&str> {
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    for path in
        pattern!(r"(?:[A-Z]:)?(?:[/\\][\w.@+-]+){2,16}[/\\]").find_iter(text).map(|path| path.as_str())
    {
        path.match_indices(['/', '\\']).for_each(|(at, _)| *counts.entry(&path[..=at]).or_default() += 1);
    }
    let saving = |(folder, count): (&str, usize)| (count - 1) * folder.len().saturating_sub(2 * FOLDER.len());
    let best = counts.into_iter().max_by_key(|&(folder, count)| (saving((folder, count)), folder));
    best.filter(|&best| saving(best) > NAMING).map(|(folder, _)| folder)
}
