//! Whether the model has copied one of tersec's notes into a call, in place of the text that it stands for.
//!
//! A caller's own files may hold things that look like notes, and the model must be able to edit those. So each note
//! in a call is judged by itself, by where the model can have got it.

use tersec_ir::{Body, FragmentId, Kind, RecallId};
use tersec_passes::{OPENING, index, strings_in};

use super::Sources;

/// No note of ours has more bytes on its first line.
const LONGEST_NOTE: usize = 600;
/// A call with more notes than this has not written them all by itself.
const MOST_NOTES: usize = 256;

pub(super) fn holds_copy(arguments: &str, sources: Sources) -> bool {
    // The keys of JSON within an argument are no strings of the call's, so the whole is looked at too.
    let strings = strings_in(arguments);
    strings.iter().map(|(_, text)| text.as_str()).chain([arguments]).any(|text| {
        let mut notes = notes_in(text);
        names_hidden_text(text, sources)
            || names_shared_folder(text, sources)
            || notes.by_ref().take(MOST_NOTES).any(|note| is_copy(note, sources))
            || notes.next().is_some()
    })
}

/// Whether `text` has an id that works here, after the word that notes and the lines of an index put ahead of one.
fn names_hidden_text(text: &str, sources: Sources) -> bool {
    let known = |id: FragmentId| sources.request.fragments.get(id.index());
    let works = |id: &str| {
        RecallId::find(id, known).is_some()
            || sources.archive.is_some_and(|archive| archive.get(id).is_some())
    };
    let after_word = text.split("recall ").skip(1).filter_map(|rest| rest.split_whitespace().next());
    after_word.flat_map(RecallId::written_in).any(works)
}

/// Whether `text` has a path as an index abbreviates it.
fn names_shared_folder(text: &str, sources: Sources) -> bool {
    let is_callers = |path: &str| {
        let mut content = sources.request.fragments.iter().filter(|given| given.kind != Kind::Call);
        content
            .any(|given| given.text.contains(path) && abbreviated_paths(&given.text).any(|own| own == path))
    };
    let mut paths = abbreviated_paths(text).take(MOST_NOTES).peekable();
    paths.peek().is_some() && is_sent(&format!("; {} is ", index::FOLDER), sources) && !paths.all(is_callers)
}

/// With no separator after it, the same word is a placeholder, as in a usage line.
fn abbreviated_paths(text: &str) -> impl Iterator<Item = &str> {
    let starts_path =
        |word: &&str| word.split(index::FOLDER).skip(1).any(|rest| rest.starts_with(['/', '\\']));
    text.split(|c: char| c.is_whitespace() || "\"'`".contains(c)).filter(starts_path)
}

fn is_copy(note: &str, sources: Sources) -> bool {
    let is_content = |kind| matches!(kind, Kind::Result | Kind::Data);
    if is_given(note, sources, is_content) {
        return false;
    }
    // A summary, or the model's own words, may repeat a note from before.
    let is_repeated =
        RecallId::written_in(note).next().is_some() && is_given(note, sources, |kind| kind == Kind::Message);
    // The model imitates what it sees. Only where the caller's own content has such notes may it write new ones.
    let has_likeness =
        is_given(&format!("{OPENING}:"), sources, |kind| is_content(kind) || kind == Kind::Prompt)
            || is_given(note, sources, |kind| kind == Kind::Message);
    is_sent(note, sources) || is_repeated || !has_likeness
}

fn notes_in(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices(OPENING).map(|(start, _)| &text[start..]);
    starts.filter(|rest| rest[OPENING.len()..].starts_with(':')).map(|rest| {
        let line = rest[..rest.floor_char_boundary(LONGEST_NOTE)].lines().next().unwrap_or_default();
        line.find(']').map_or(line, |end| &line[..=end])
    })
}

/// Whether a rendering in the last request holds `words`.
fn is_sent(words: &str, sources: Sources) -> bool {
    let mut renderings = sources.plan.iter().flat_map(|plan| &plan.renderings).flatten();
    renderings.any(|sent| matches!(&sent.body, Body::Text(text) | Body::Index(text) if text.contains(words)))
}

/// Whether the caller's own history holds `words` in a fragment of one of the `kinds`.
fn is_given(words: &str, sources: Sources, kinds: impl Fn(Kind) -> bool) -> bool {
    sources.request.fragments.iter().any(|given| kinds(given.kind) && given.text.contains(words))
}
