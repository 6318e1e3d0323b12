//! Tallies corrections across conversations, and proposes rules with a replay as evidence.

mod corrections;

use std::collections::{BTreeMap, BTreeSet};

use corrections::Subject;
use serde::Serialize;
use serde_json::json;
use tersec::{Compiler, measure};
use tersec_ir::{Error, ErrorKind, Result};
use tersec_sidecar::{Client, Prompt, Record};

use crate::outcome::Outcome;
use crate::recording::Recording;

/// One occurrence makes no rule.
const LEAST_CONVERSATIONS: usize = 2;
/// Content is kept once this share of what was hidden of it was needed after all.
const KEEP_FROM: f64 = 0.25;
/// Content is shortened sooner once this much of it was hidden and none of it needed.
const SHORTEN_FROM: usize = 8;

const DRAFT: &str = "Edit a rules file for a context compiler. Its statements are keep(tool=, path=, image=) and shorten(tool=, path=, after=), \
    with string patterns in which * is a wildcard. Keep the current rules, add those that the evidence supports, merge rules that say the same, \
    and reply with the whole file alone.";

/// A proposed rules file, and what it did on conversations that had no part in making it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// The whole file. It equals the current one if there is nothing to propose.
    pub rules: String,
    /// The sidecar drafted it.
    pub drafted: bool,
    /// The conversations that were tallied.
    pub tallied: usize,
    /// Those that were replayed.
    pub replayed: usize,
    /// Their outcome under the current rules.
    pub before: Outcome,
    /// Their outcome under the proposed ones.
    pub after: Outcome,
}

/// What happened to the content of one subject.
#[derive(Default)]
struct Tally {
    hidden: Count,
    needed: Count,
}

#[derive(Default)]
struct Count {
    times: usize,
    conversations: usize,
}

/// A rule that the evidence supports.
struct Proposal {
    rule: String,
    evidence: String,
}

/// Proposes an edit to the rules file `current`, from every other one of `recordings` and from `records`.
///
/// `compiler` must not hold those rules already. Nothing is changed.
pub fn suggest(
    compiler: &Compiler,
    current: &str,
    recordings: &[Recording],
    records: &[Record],
) -> Result<Suggestion> {
    if recordings.len() < 2 {
        let message = "give at least two conversations: some to learn from, and others to check on";
        return Err(Error::new(ErrorKind::Input, message));
    }
    let tallied: Vec<_> = recordings.iter().step_by(2).collect();
    let held_out: Vec<_> = recordings.iter().skip(1).step_by(2).collect();
    let tallies = tally(&tallied, records, &compiler.to_builder().rules(current).build()?)?;
    let start = match current.trim_end() {
        "" => format!("rules(version={})", measure::RULES_VERSION),
        rules => rules.to_owned(),
    };

    // A rule that spares recalls can cost more than they did, so each must earn its place.
    let mut added = String::new();
    let mut lowest_bill = replay(&tallied, compiler, current)?.cautious_dollars();
    for Proposal { rule, evidence } in tallies.iter().filter_map(|(subject, tally)| tally.proposal(subject)) {
        if current.contains(&rule) {
            continue;
        }
        let line = format!("{rule}  # {evidence}\n");
        let bill = replay(&tallied, compiler, &format!("{start}\n{added}{line}"))?.cautious_dollars();
        if bill <= lowest_bill {
            added += &line;
            lowest_bill = bill;
        }
    }

    let mut rules = current.to_owned();
    let mut drafted = false;
    if !added.is_empty() {
        let draft = measure::sidecar(compiler).and_then(|sidecar| draft(sidecar, &start, &added));
        drafted = draft.is_some();
        rules = draft.unwrap_or(format!("{start}\n{added}"));
    }
    let before = replay(&held_out, compiler, current)?;
    let after = replay(&held_out, compiler, &rules)?;
    Ok(Suggestion { rules, drafted, tallied: tallied.len(), replayed: held_out.len(), before, after })
}

fn tally(
    recordings: &[&Recording],
    records: &[Record],
    compiler: &Compiler,
) -> Result<BTreeMap<Subject, Tally>> {
    let mut tallies = BTreeMap::<Subject, Tally>::new();
    for recording in recordings {
        let findings = corrections::find(recording, compiler)?;
        for (subject, times) in findings.hidden {
            tallies.entry(subject).or_default().hidden.add_conversation(times);
        }
        for (subject, times) in findings.needed {
            tallies.entry(subject).or_default().needed.add_conversation(times);
        }
    }
    // A record's fingerprint is that of its conversation, so each tool counts once in each.
    let recalls = records.iter().filter(|record| record.purpose == "recall");
    let recalled: BTreeSet<_> =
        recalls.filter_map(|record| Some((record.candidates.first()?, record.fingerprint()))).collect();
    for (tool, _) in recalled {
        tallies
            .entry(Subject { tool: tool.clone(), extension: None })
            .or_default()
            .needed
            .add_conversation(1);
    }
    Ok(tallies)
}

/// The sidecar's own version of the file, if it can write one that is valid.
fn draft(sidecar: &Client, current: &str, added: &str) -> Option<String> {
    let task = json!({"current": current, "evidence": added}).to_string();
    let check = |draft: &str| match measure::parse_rules(draft) {
        Ok(rules) if rules.is_empty() => Err("the file has no rule".to_owned()),
        Ok(_) => Ok(()),
        Err(error) => Err(error.to_string()),
    };
    let prompt = Prompt { system: DRAFT, turns: vec![task], image: None };
    Some(tersec_sidecar::draft_until_accepted(sidecar, prompt, check).ok()? + "\n")
}

fn replay(recordings: &[&Recording], compiler: &Compiler, rules: &str) -> Result<Outcome> {
    let compiler = compiler.to_builder().rules(rules).build()?;
    recordings.iter().map(|recording| recording.replay(&compiler, |_, _| {})).sum()
}

impl Count {
    fn add_conversation(&mut self, times: usize) {
        self.times += times;
        self.conversations += 1;
    }
}

impl Tally {
    fn proposal(&self, subject: &Subject) -> Option<Proposal> {
        let Self { hidden, needed } = self;
        let mut pattern = format!("tool={}", json!(subject.tool));
        if let Some(extension) = &subject.extension {
            pattern += &format!(", path=\"*.{extension}\"");
        }
        if needed.conversations >= LEAST_CONVERSATIONS
            && needed.times as f64 >= KEEP_FROM * hidden.times as f64
        {
            let Count { times, conversations } = needed;
            let evidence =
                format!("needed {times} times after being hidden, in {conversations} conversations");
            return Some(Proposal { rule: format!("keep({pattern})"), evidence });
        }
        if needed.times == 0 && hidden.times >= SHORTEN_FROM && hidden.conversations >= LEAST_CONVERSATIONS {
            let Count { times, conversations } = hidden;
            let evidence = format!("hidden {times} times in {conversations} conversations, never needed");
            return Some(Proposal { rule: format!("shorten({pattern}, after=2)"), evidence });
        }
        None
    }
}
