//! Finds in one conversation what was hidden, and what of that turned out to be needed.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use serde_json::json;
use tersec::measure::Subject;
use tersec::{Compiler, measure};
use tersec_ir::{Fragment, FragmentId, History, Kind, RecallId, Result, Role, excerpt};
use tersec_sidecar::{Client, Prompt};

use crate::recording::Recording;

const FIND_COMPLAINTS: &str = "These are a user's messages to an agent. List the tools whose earlier output the user \
    says the agent forgot or could not see.";

/// How often content of each subject was hidden, and how often it was then needed.
pub(super) struct Findings {
    pub hidden: BTreeMap<Subject, usize>,
    pub needed: BTreeMap<Subject, usize>,
    /// The tools whose output the user says the model lost sight of.
    pub corrected: BTreeSet<String>,
}

pub(super) fn find(recording: &Recording, compiler: &Compiler) -> Result<Findings> {
    let fragments = &recording.whole().fragments;
    let history: History = fragments.iter().cloned().collect();
    let mut hidden = FxHashSet::default();
    let mut needed = FxHashSet::default();
    recording.replay_steps(compiler, |step| {
        let hidden_now = measure::hidden_fragments(&step.compiled);
        let reply = recording.reply(step.index);
        needed.extend(step.recalled);
        for call in fragments[reply.clone()].iter().filter(|fragment| fragment.kind == Kind::Call) {
            let recalled = RecallId::written_in(&call.text)
                .find_map(|id| RecallId::find(id, |id| fragments.get(id.index())));
            if let Some(id) = recalled {
                needed.insert(id.fragment);
            } else if let Some(result) =
                fragments[reply.end..].iter().find(|result| result.call_id == call.call_id)
            {
                needed.extend(fetched_again(result, &hidden_now, &history));
            }
        }
        hidden.extend(hidden_now);
    })?;

    Ok(Findings {
        hidden: by_subject(hidden, &history),
        needed: by_subject(needed, &history),
        corrected: measure::sidecar(compiler)
            .map(|sidecar| complaints(sidecar, &history))
            .unwrap_or_default(),
    })
}

/// The hidden fragment that a new `result` merely repeats: the model made the call again to see it.
fn fetched_again(result: &Fragment, hidden: &[FragmentId], history: &History) -> Option<FragmentId> {
    hidden.iter().copied().rfind(|&id| history[id].text == result.text)
}

fn by_subject(ids: FxHashSet<FragmentId>, history: &History) -> BTreeMap<Subject, usize> {
    let mut counts = BTreeMap::new();
    for subject in ids.into_iter().filter_map(|id| Subject::of(history, id)) {
        *counts.entry(subject).or_default() += 1;
    }
    counts
}

/// A sidecar that fails finds none, and its activity tells of that.
fn complaints(sidecar: &Client, history: &History) -> BTreeSet<String> {
    let calls = history.ids().filter(|&id| history[id].kind == Kind::Call);
    let tools: BTreeSet<_> = calls.filter_map(|id| history.tool_of(id)).collect();
    let follow_ups = history.ids().filter(|&id| {
        history[id].kind == Kind::Message && history[id].role == Role::User && history.turn_of(id) > 0
    });
    let messages: Vec<_> = follow_ups.rev().take(40).map(|id| excerpt(&history[id].text, 300)).collect();
    if messages.is_empty() || tools.is_empty() {
        return BTreeSet::new();
    }
    let question = json!({"messages": messages, "tools": tools}).to_string();
    let prompt = Prompt { system: FIND_COMPLAINTS, turns: vec![question], image: None };
    let answer = sidecar.ask_json(&prompt, &json!({"type": "array", "items": {"type": "string"}}));
    let mut named: BTreeSet<String> = serde_json::from_value(answer.unwrap_or_default()).unwrap_or_default();
    named.retain(|tool| tools.contains(tool.as_str()));
    named
}
