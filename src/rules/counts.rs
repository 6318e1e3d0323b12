//! Records of which kinds of content were hidden, and which were then needed. They hold none of it.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashSet;
use tersec_ir::{Digest, FragmentId, History, Kind, RecallId, Role};
use tersec_passes::path_in;
use tersec_planner::{Planner, Step};
use tersec_sidecar::{Check, Content, Record};

use crate::read::prepared::Prepared;

/// What follows a dot and is longer than this may be a part of a name.
const LONGEST_EXTENSION: usize = 8;

/// A kind of content that a rule can single out.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    /// The tool that returned it, or was called with it.
    pub tool: String,
    /// That of the path in its call.
    pub extension: Option<String>,
}

impl Subject {
    /// That of a call or a result.
    pub fn of(history: &History, id: FragmentId) -> Option<Self> {
        let tool = history.tool_of(id)?.to_owned();
        let path = path_in(&history[history.call_of(id).unwrap_or(id)].text);
        let extension = path.as_deref().and_then(|path| Path::new(path).extension()?.to_str());
        // It is written into a rule, so it may hold no quote or wildcard.
        let is_plain = |it: &&str| it.len() <= LONGEST_EXTENSION && it.chars().all(char::is_alphanumeric);
        Some(Self { tool, extension: extension.filter(is_plain).map(str::to_owned) })
    }
}

/// The records of what the request that has just been planned hides anew, and of the recalls that it answers.
pub(crate) fn records(planner: &Planner, request: &Prepared) -> Vec<Record> {
    let history = planner.history();
    let mut records = Vec::new();
    for (purpose, ids) in
        [(Record::HIDDEN, newly_hidden(planner)), (Record::RECALL, recalled(history, request))]
    {
        for (Subject { tool, extension }, content) in by_subject(&ids, history) {
            if !request.recall.matches(&tool) {
                let mut record = Record::new(purpose, vec![tool], opening(request), Check::NeverAsked);
                record.content = Some(Content { extension, ..content });
                records.push(record);
            }
        }
    }
    records
}

/// The user's first words, which stand for a conversation that has no id.
pub(crate) fn opening(request: &Prepared) -> Digest {
    let first = request.fragments.iter().find(|fragment| fragment.role == Role::User);
    first.map_or(Digest::default(), |words| words.digest)
}

fn newly_hidden(planner: &Planner) -> Vec<FragmentId> {
    let history = planner.history();
    let Some((last, earlier)) = planner.journal().steps.split_last() else { return Vec::new() };
    let hidden_by = |step: &Step| {
        let hidden =
            step.changes.iter().filter(|(_, sent)| sent.as_ref().is_some_and(|it| it.loss.needs_recall()));
        hidden.map(|&(id, _)| id).collect::<Vec<_>>()
    };
    let mut ids = hidden_by(last);
    ids.retain(|&id| history[id].role == Role::Tool);
    if !ids.is_empty() {
        // A stub that is folded later on was hidden only once.
        let known: FxHashSet<_> = earlier.iter().flat_map(hidden_by).collect();
        ids.retain(|id| !known.contains(id));
    }
    ids
}

/// What the last reply has asked the recall tool for.
fn recalled(history: &History, request: &Prepared) -> Vec<FragmentId> {
    let fragments = &request.fragments[..request.stable];
    let last_turn = history.ids().rev().take_while(|&id| history.turn_of(id) == history.turns());
    let mut ids = Vec::new();
    for call in last_turn.map(|id| &history[id]) {
        if call.kind == Kind::Call && call.tool.as_ref().is_some_and(|tool| request.recall.matches(tool)) {
            let found = RecallId::written_in(&call.text)
                .filter_map(|written| RecallId::find(written, |id| fragments.get(id.index())));
            ids.extend(found.map(|id| id.fragment));
        }
    }
    ids
}

fn by_subject(ids: &[FragmentId], history: &History) -> BTreeMap<Subject, Content> {
    let mut contents = BTreeMap::new();
    for &id in ids {
        let Some(subject) = Subject::of(history, id) else { continue };
        let age = (history.turns() - history.turn_of(id)) as u32;
        let content = contents.entry(subject).or_insert(Content { age, ..Content::default() });
        content.count += 1;
        content.tokens = content.tokens.saturating_add(history[id].tokens.0);
        content.age = content.age.min(age);
    }
    contents
}
