//! The index that stands for folded rounds: a heading, and a line for each call.

use rustc_hash::FxHashMap;

use super::note::OPENING;
use super::pattern;

/// What stands for the folder that many lines of an index share.
pub const FOLDER: &str = "<dir>";
/// About what naming a folder costs, in bytes of path.
const NAMING: usize = 60;

/// The index of these lines. It is sent as the result of the last call among them.
pub fn write(lines: &[String]) -> String {
    let what = match lines.len() {
        1 => "this call and its result".into(),
        calls => format!("your {calls} calls up to and including this one"),
    };
    let body = lines.join("\n");
    match shared_folder(&body) {
        Some(folder) if !body.contains(FOLDER) => {
            let (name, separator) = folder.split_at(folder.len() - 1);
            let short = body.replace(folder, &format!("{FOLDER}{separator}"));
            format!("{OPENING}: {what}, hidden but intact; {FOLDER} is {name}]\n{short}")
        }
        _ => format!("{OPENING}: {what}, hidden but intact]\n{body}"),
    }
}

/// The start of a path, with its last separator, that saves the most.
fn shared_folder(text: &str) -> Option<&str> {
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    for path in pattern!(r"(?:[A-Z]:)?(?:[/\\][\w.@+-]+){2,16}[/\\]").find_iter(text) {
        let path = path.as_str();
        for (separator, _) in path.match_indices(['/', '\\']) {
            *counts.entry(&path[..=separator]).or_default() += 1;
        }
    }
    let saving = |folder: &str, count: usize| (count - 1) * folder.len().saturating_sub(2 * FOLDER.len());
    let (saved, folder) = counts.into_iter().map(|(folder, count)| (saving(folder, count), folder)).max()?;
    (saved > NAMING).then_some(folder)
}
