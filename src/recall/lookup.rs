//! What a call of the recall tool asks for, looked up in the history.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::RangeInclusive;

use serde_json::Value;
use tersec_backends::{ImageSource, Lowered};
use tersec_ir::{FragmentId, History, RecallId};

use super::archive::Archive;
use super::original::{Original, hidden_ids};
use super::search::Search;
use super::{Sources, deferred};

const LOAD_APART: &str =
    "The tools that you named are not loaded yet. Give their names in a call of their own.";
const UNKNOWN_ID: &str = "No hidden content has that id. Copy the id from a [tersec] note, like f12.345678.";
const NO_RANGE: &str = "Give `lines` as a range like 10-40, or leave it out for all of the text.";
const MOST_IDS: usize = 32;

/// The arguments of a call of the recall tool.
#[derive(Default)]
pub(super) struct Query {
    pub ids: Option<String>,
    pub lines: Option<String>,
    pub find: Option<String>,
}

/// The text and the images that answer a call.
#[derive(Default)]
pub(super) struct Found {
    pub text: String,
    pub images: Vec<ImageSource>,
    /// Tools that the provider is to load, in place of the text.
    pub tools: Vec<String>,
    /// It is the definition of a deferred tool.
    pub is_definition: bool,
}

pub(super) struct Lookup<'a> {
    history: History,
    request: &'a Lowered,
    sources: Sources<'a>,
}

impl Query {
    pub fn parse(arguments: &str) -> Self {
        let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
        // Models also give a number or a list where the schema says a string.
        let argument = |key: &str| match &arguments[key] {
            Value::Null => None,
            Value::String(text) if text.trim().is_empty() => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        let ids = ["id", "ids"].into_iter().filter_map(argument).reduce(|ids, more| format!("{ids} {more}"));
        Self { ids, lines: argument("lines"), find: argument("find") }
    }
}

impl<'a> Lookup<'a> {
    pub fn new(sources: Sources<'a>) -> Self {
        let history = sources.request.fragments.iter().cloned().collect();
        Self { history, request: &sources.request.lowered, sources }
    }

    /// The answer to `query`, or what the model got wrong.
    pub fn answer(&self, query: &Query) -> Result<Found, String> {
        let Some(ids) = &query.ids else {
            return self.find(query.find.as_deref().ok_or(UNKNOWN_ID)?, self.hidden());
        };
        let Some(loaded) = deferred::load(ids, self.sources) else { return self.recall(ids, query) };
        let is_of_history = |id| self.original(id).is_some_and(|original| !original.is_tool());
        if !RecallId::written_in(ids).any(is_of_history) {
            return Ok(loaded);
        }
        let recalled = self.recall(ids, query)?;
        // The provider takes references to tools only in a result of their own.
        let of_tools = if loaded.tools.is_empty() { &loaded.text } else { LOAD_APART };
        Ok(Found { text: format!("{of_tools}\n{}", recalled.text), ..recalled })
    }

    fn recall(&self, ids: &str, query: &Query) -> Result<Found, String> {
        let mut named = Vec::new();
        for id in RecallId::written_in(ids) {
            if named.len() == MOST_IDS {
                return Err(format!("Give at most {MOST_IDS} ids in one call, or use `find`."));
            }
            if named.iter().all(|(earlier, _)| *earlier != id) {
                named.push((id, self.original(id)));
            }
        }
        if named.iter().all(|(_, original)| original.is_none()) {
            return Err(UNKNOWN_ID.into());
        }
        if let Some(wanted) = &query.find {
            let unknown = named.iter().filter(|(_, original)| original.is_none());
            let complaints: String = unknown.map(|(id, _)| format!("=== {id}\n{UNKNOWN_ID}\n")).collect();
            let found = self.find(wanted, named.into_iter().filter_map(|(_, original)| original))?;
            return Ok(Found { text: complaints + &found.text, ..found });
        }
        if let [(_, Some(only))] = &named[..] {
            return show(only, query);
        }
        let mut all = Found::default();
        for (id, original) in &named {
            let found = original.as_ref().ok_or(UNKNOWN_ID.into()).and_then(|original| show(original, query));
            let found = found.unwrap_or_else(|text| Found { text, ..Found::default() });
            let _ = writeln!(all.text, "=== {id}\n{}", found.text);
            all.images.extend(found.images);
        }
        Ok(all)
    }

    /// All that is hidden now or was before a summary, newest first.
    pub fn hidden(&self) -> impl Iterator<Item = Cow<'a, Original>> {
        let ids = hidden_ids(&self.history, self.sources.plan);
        let own = ids.map(|id| Cow::Owned(Original::of(id, &self.history, self.request)));
        own.chain(self.sources.archive.into_iter().flat_map(Archive::originals).map(Cow::Borrowed))
    }

    fn original(&self, id: &str) -> Option<Cow<'a, Original>> {
        let known = |id: FragmentId| (id.index() < self.history.len()).then(|| &self.history[id]);
        match RecallId::find(id, known) {
            Some(id) => Some(Cow::Owned(Original::of(id, &self.history, self.request))),
            None => self.sources.archive?.get(id).map(Cow::Borrowed),
        }
    }

    fn find(
        &self,
        wanted: &str,
        originals: impl Iterator<Item = Cow<'a, Original>>,
    ) -> Result<Found, String> {
        let mut search = Search::new(wanted)?;
        for original in originals {
            search.look_in(&original);
        }
        Ok(Found { text: search.finish(), ..Found::default() })
    }
}

fn show(original: &Original, query: &Query) -> Result<Found, String> {
    if let Some(image) = &original.image {
        let fragment = original.id.split('.').next().unwrap_or_default();
        return Ok(Found {
            text: format!("Image {fragment}:"),
            images: vec![image.clone()],
            ..Found::default()
        });
    }
    let text = match &query.lines {
        Some(lines) => {
            let ranges = ranges(lines).ok_or(NO_RANGE)?;
            original.lines(|number| ranges.iter().any(|range| range.contains(&number)))?
        }
        None => original.whole(),
    };
    Ok(Found { text, ..Found::default() })
}

/// Reads `10-40`, `10`, `10-`, several of them with commas between, or `[10, 40]`.
fn ranges(lines: &str) -> Option<Vec<RangeInclusive<u32>>> {
    if let Ok([first, last]) = serde_json::from_str::<[u32; 2]>(lines) {
        return Some(vec![first..=last]);
    }
    let range = |text: &str| {
        let (first, last) = text.split_once(['-', '–', ':']).unwrap_or((text, text));
        let last = if last.trim().is_empty() { u32::MAX } else { last.trim().parse().ok()? };
        Some(first.trim().parse().ok()?..=last)
    };
    lines.split(',').map(range).collect()
}
