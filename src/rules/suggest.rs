//! Tallies corrections across conversations, and proposes rules with a replay as evidence.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::json;
use tersec_ir::{Error, ErrorKind, Result};
use tersec_sidecar::{Prompt, Record};

use super::corrections::{self, Subject};
use crate::bench::{Outcome, Recording};
use crate::compile::compiler::Compiler;
use crate::rules::file::{VERSION, parse};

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

#[derive(Default)]
struct Tally {
    hidden: usize,
    needed: usize,
    hidden_in: usize,
    needed_in: usize,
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
        return Err(Error::new(
            ErrorKind::Input,
            "give at least two conversations: some to learn from, and others to check on",
        ));
    }
    let with = |rules: &str| compiler.to_builder().rules(rules).build();
    let (old, mut tallies) = (with(current)?, BTreeMap::<Subject, Tally>::new());
    let (tallied, held_out) = (recordings.iter().step_by(2), recordings.iter().skip(1).step_by(2));
    for recording in tallied.clone() {
        let findings = corrections::find(recording, &old)?;
        for (subject, count) in findings.hidden {
            let tally = tallies.entry(subject).or_default();
            (tally.hidden, tally.hidden_in) = (tally.hidden + count, tally.hidden_in + 1);
        }
        findings
            .needed
            .into_iter()
            .for_each(|(subject, count)| tallies.entry(subject).or_default().need(count));
    }
    let recalls = records.iter().filter(|record| record.purpose == "recall");
    let recalled: BTreeSet<_> =
        recalls.filter_map(|record| Some((record.candidates.first()?, record.fingerprint()))).collect();
    recalled.into_iter().for_each(|(tool, _)| tallies.entry((tool.clone(), None)).or_default().need(1));

    let start = if current.trim().is_empty() {
        format!("rules(version={VERSION})")
    } else {
        current.trim_end().to_owned()
    };
    let has = |line: &String| current.contains(line.split("  #").next().unwrap_or_default());
    let bill = |rules: &str| Ok::<_, Error>(replay(tallied.clone(), &with(rules)?)?.cautious_dollars());
    // A rule that spares recalls can cost more than they did, so each must earn its place.
    let (mut added, mut lowest) = (String::new(), bill(current)?);
    for line in tallies.iter().filter_map(|(subject, tally)| tally.rule(subject)).filter(|line| !has(line)) {
        let with_line = bill(&format!("{start}\n{added}{line}"))?;
        if with_line <= lowest {
            (added, lowest) = (added + &line, with_line);
        }
    }
    let prompt = Prompt {
        system: DRAFT,
        turns: vec![json!({"current": start, "evidence": added}).to_string()],
        image: None,
    };
    let sidecar = compiler.options.scorers.client().filter(|_| !added.is_empty());
    let check = |draft: &str| {
        parse(draft)
            .map_err(|error| error.to_string())?
            .first()
            .map(drop)
            .ok_or("the file has no rule".to_owned())
    };
    let draft = sidecar.and_then(|client| tersec_sidecar::draft_until_accepted(client, prompt, check).ok());
    let drafted = draft.is_some();
    let rules = if added.is_empty() {
        current.to_owned()
    } else {
        draft.map_or(format!("{start}\n{added}"), |draft| draft + "\n")
    };

    let (before, after) = (replay(held_out.clone(), &old)?, replay(held_out.clone(), &with(&rules)?)?);
    Ok(Suggestion { rules, drafted, tallied: tallied.len(), replayed: held_out.len(), before, after })
}

fn replay<'a>(recordings: impl Iterator<Item = &'a Recording>, compiler: &Compiler) -> Result<Outcome> {
    let mut total = Outcome::default();
    for recording in recordings {
        total += recording.replay(compiler, |_, _| {})?;
    }
    Ok(total)
}

impl Tally {
    fn need(&mut self, count: usize) {
        (self.needed, self.needed_in) = (self.needed + count, self.needed_in + 1);
    }

    /// The line of the rule that this tally supports, if it supports one.
    fn rule(&self, (tool, extension): &Subject) -> Option<String> {
        let path = extension.as_ref().map_or(String::new(), |extension| format!(", path=\"*.{extension}\""));
        let (tool, Self { hidden, needed, hidden_in, needed_in }) = (json!(tool), self);
        if *needed_in >= LEAST_CONVERSATIONS && *needed as f64 >= KEEP_FROM * *hidden as f64 {
            Some(format!(
                "keep(tool={tool}{path})  # needed {needed} times after being hidden, in {needed_in} conversations\n"
            ))
        } else {
            let is_idle = *needed == 0 && *hidden >= SHORTEN_FROM && *hidden_in >= LEAST_CONVERSATIONS;
            is_idle.then(|| format!("shorten(tool={tool}{path}, after=2)  # hidden {hidden} times in {hidden_in} conversations, never needed\n"))
        }
    }
}
