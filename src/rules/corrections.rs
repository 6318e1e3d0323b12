//! Finds in one conversation what was hidden, and what of that turned out to be needed.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use serde_json::json;
use tersec_ir::{FragmentId, History, Kind, RecallId, Result, Role, excerpt};
use tersec_passes::path_in;
use tersec_sidecar::{Client, Prompt};

use crate::bench::Recording;
use crate::compile::compiler::Compiler;

/// What a rule can single out: a tool, and perhaps the extension of a path.
pub(super) type Subject = (String, Option<String>);

/// How often content of each subject was hidden, and how often it was then needed.
#[derive(Default)]
pub(super) struct Findings {
    pub hidden: BTreeMap<Subject, usize>,
    pub needed: BTreeMap<Subject, usize>,
}

pub(super) fn find(recording: &Recording, compiler: &Compiler) -> Result<Findings> {
    let history: History = recording.requests.whole.fragments.iter().cloned().collect();
    let (mut hidden, mut needed) = (FxHashSet::default(), FxHashSet::default());
    recording.replay_recalls(
        compiler,
        &[compiler.options.settings.target],
        |_, index, compiled, quoted| {
            let out_of_sight: Vec<_> =
                compiled.account.history().ids().filter(|&id| !compiled.account.plan.shows(id)).collect();
            needed.extend(quoted);
            for call in recording
                .requests
                .reply(index)
                .map(|call| &history[FragmentId::new(call)])
                .filter(|call| call.kind == Kind::Call)
            {
                let recalled = RecallId::written_in(&call.text).find_map(|id| {
                    RecallId::find(id, |id| recording.requests.whole.fragments.get(id.index()))
                });
                // The same call again, whose result had been hidden and has not changed since.
                let answer = history
                    .ids()
                    .skip(recording.requests.reply(index).end)
                    .map(|id| &history[id])
                    .find(|result| result.call_id == call.call_id);
                let refetched = out_of_sight
                    .iter()
                    .rfind(|&&id| answer.is_some_and(|answer| answer.text == history[id].text));
                needed.extend(recalled.map(|id| id.fragment).or(refetched.copied()));
            }
            hidden.extend(out_of_sight);
        },
    )?;
    let tally = |ids: FxHashSet<FragmentId>| {
        let mut counts = BTreeMap::new();
        ids.into_iter()
            .filter_map(|id| subject(&history, id))
            .for_each(|subject| *counts.entry(subject).or_default() += 1);
        counts
    };
    let mut findings = Findings { hidden: tally(hidden), needed: tally(needed) };
    for tool in compiler.options.scorers.client().into_iter().flat_map(|client| complaints(client, &history))
    {
        *findings.needed.entry((tool, None)).or_default() += 1;
    }
    Ok(findings)
}

fn subject(history: &History, id: FragmentId) -> Option<Subject> {
    let path = path_in(&history[history.call_of(id).unwrap_or(id)].text);
    let extension = path.as_deref().and_then(|path| std::path::Path::new(path).extension()?.to_str());
    Some((
        history.tool_of(id)?.to_owned(),
        extension.filter(|extension| extension.chars().all(char::is_alphanumeric)).map(str::to_owned),
    ))
}

/// The tools whose output the user says the model lost sight of. A sidecar that fails finds none.
fn complaints(client: &Client, history: &History) -> BTreeSet<String> {
    let tools: BTreeSet<_> = history
        .ids()
        .filter(|&id| history[id].kind == Kind::Call)
        .filter_map(|id| history.tool_of(id))
        .collect();
    let said = history.ids().filter(|&id| {
        history[id].kind == Kind::Message && history[id].role == Role::User && history.turn_of(id) > 0
    });
    let said: Vec<_> = said.rev().take(40).map(|id| excerpt(&history[id].text, 300)).collect();
    let system = "These are a user's messages to an agent. List the tools whose earlier output the user says the agent forgot or could not see.";
    let prompt =
        Prompt { system, turns: vec![json!({"messages": said, "tools": tools}).to_string()], image: None };
    let named = (!said.is_empty() && !tools.is_empty())
        .then(|| client.ask_typed(&prompt, &json!({"type": "array", "items": {"type": "string"}})).ok());
    let named: BTreeSet<String> =
        named.flatten().and_then(|named| serde_json::from_value(named).ok()).unwrap_or_default();
    named.into_iter().filter(|tool| tools.contains(&**tool)).collect()
}
