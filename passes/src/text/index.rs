//! The index that stands for folded rounds: a heading, and a line for each call.

use rustc_hash::FxHashMap;

use super::note::OPENING;
use super::pattern;

/// What stands for the folder that many lines of an index share.
pub const FOLDER: &str = "<dir>";
/// About what naming a folder costs, in bytes of path.
const NAMING: usize = 60;

/// What a reader must know of the call whose result an index is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bearer {
    /// It is shown without its long arguments.
    pub is_shortened: bool,
    /// The calls in the index that were made before the words that the model said with this one.
    pub calls_before_words: usize,
}

/// The index of these lines. It is sent as the result of the last call among them.
pub fn write(lines: &[String], bearer: Bearer) -> String {
    let what = match lines.len() {
        1 => "this call and its result".into(),
        calls => format!("your {calls} calls up to and including this one"),
    };
    let mut heading = format!("{OPENING}: {what}, hidden but intact");
    if bearer.is_shortened {
        heading += "; you gave this call more arguments than it shows";
    }
    if bearer.calls_before_words > 0 {
        heading += &format!("; the first {} came before your words above", bearer.calls_before_words);
    }
    let mut body = lines.join("\n");
    if let Some(folder) = shared_folder(&body)
        && !body.contains(FOLDER)
    {
        let (name, separator) = folder.split_at(folder.len() - 1);
        heading += &format!("; {FOLDER} is {name}");
        body = body.replace(folder, &format!("{FOLDER}{separator}"));
    }
    format!("{heading}]\n{body}")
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
