//! Proposes rules from what many conversations show, with a replay as evidence where there are logs.

mod corrections;
mod tally;

use serde::Serialize;
use serde_json::json;
use tally::{Proposal, Tallies};
use tersec::{Compiler, Record, measure};
use tersec_ir::{Dollars, Error, ErrorKind, Result};
use tersec_sidecar::{Client, Prompt};

use crate::outcome::Outcome;
use crate::recording::Recording;

const DRAFT: &str = "These rules are to be added to the rules file of a context compiler. Its statements are keep(tool=, path=, image=) and \
    shorten(tool=, path=, after=), with string patterns in which * is a wildcard. Merge rules that say the same, keep their comments, \
    and reply with the rules alone.";

/// A proposed rules file, and what it did on conversations that had no part in making it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// The whole file: the current one as it stands, and after that any rules to add.
    pub rules: String,
    /// The sidecar drafted those.
    pub drafted: bool,
    /// The conversations that were tallied.
    pub tallied: usize,
    /// Those that were replayed. Records cannot be, since they hold no content.
    pub replayed: usize,
    /// Their outcome under the current rules.
    pub before: Outcome,
    /// Their outcome under the proposed ones.
    pub after: Outcome,
    /// What each proposed rule costs, if it does, and why any other was passed over.
    pub notes: Vec<String>,
    /// What the sidecar cost for this.
    pub sidecar_dollars: f64,
    /// How it failed, if it did.
    pub warning: Option<String>,
}

/// The proposals that have been weighed.
#[derive(Default)]
struct Additions {
    taken: Vec<Proposal>,
    /// Their lines for the file.
    lines: String,
    notes: Vec<String>,
}

/// Proposes rules to add to the file `current`, from every other one of `recordings` and from `records`.
///
/// `compiler` must not hold those rules already. Nothing is changed.
pub fn suggest(
    compiler: &Compiler,
    current: &str,
    recordings: &[Recording],
    records: &[Record],
) -> Result<Suggestion> {
    if recordings.len() < 2 && records.is_empty() {
        let message =
            "give records, or at least two conversations: some to learn from, and others to check on";
        return Err(Error::new(ErrorKind::Input, message));
    }
    let compiler = &measure::deferring_sidecar_bill(compiler);
    let learnt_from: Vec<_> = recordings.iter().step_by(2).collect();
    let held_out: Vec<_> = recordings.iter().skip(1).step_by(2).collect();
    let logged = tally::of_recordings(&learnt_from, &compiler.to_builder().rules(current).build()?)?;
    let (recorded, recorded_conversations) = tally::of_records(records);
    let additions = weigh(&tally::join(recorded, logged), &learnt_from, compiler, current)?;

    let mut rules = current.to_owned();
    let mut drafted = false;
    if !additions.taken.is_empty() {
        let draft = measure::sidecar(compiler).and_then(|sidecar| draft(sidecar, &additions));
        drafted = draft.is_some();
        rules = with_lines(current, &draft.unwrap_or(additions.lines));
    }
    let before = replay(&held_out, compiler, current)?;
    let after = replay(&held_out, compiler, &rules)?;
    let sidecar = measure::take_sidecar_activity(compiler);
    Ok(Suggestion {
        rules,
        drafted,
        tallied: learnt_from.len().max(recorded_conversations),
        replayed: held_out.len(),
        before,
        after,
        notes: additions.notes,
        sidecar_dollars: sidecar.dollars,
        warning: sidecar.warning,
    })
}

/// A rule that spares recalls can cost more than they did, so each must earn its place, unless users asked for it.
fn weigh(
    tallies: &Tallies,
    recordings: &[&Recording],
    compiler: &Compiler,
    current: &str,
) -> Result<Additions> {
    let own_rules = measure::parse_rules(current)?;
    let mut additions = Additions::default();
    let mut bill = replay(recordings, compiler, current)?.cautious_dollars();
    for proposal in tallies.iter().filter_map(|(subject, tally)| tally.proposal(subject)) {
        if proposal.is_met_by(&own_rules) || proposal.is_met_by(&measure::parse_rules(&additions.lines)?) {
            continue;
        }
        let rule = proposal.rule();
        let lines = format!("{}{rule}  # {}\n", additions.lines, proposal.evidence);
        let new_bill = replay(recordings, compiler, &with_lines(current, &lines))?.cautious_dollars();
        if new_bill > bill {
            let rise = format!("raises the bill by {}", Dollars(new_bill - bill));
            if !proposal.is_correction {
                additions.notes.push(format!("{rule} is not proposed, since it {rise}."));
                continue;
            }
            additions.notes.push(format!("{rule} {rise}. It is proposed since users keep asking for it."));
        } else if let Some(tokens) = proposal.tokens_each {
            additions
                .notes
                .push(format!("{rule} adds about {tokens} tokens to later requests for each result."));
        }
        bill = new_bill;
        additions.lines = lines;
        additions.taken.push(proposal);
    }
    Ok(additions)
}

/// The file `current`, letter for letter, with `lines` after it.
fn with_lines(current: &str, lines: &str) -> String {
    match current.trim_end() {
        "" => format!("rules(version={})\n{lines}", measure::RULES_VERSION),
        rules => format!("{rules}\n{lines}"),
    }
}

/// The sidecar's own wording of the rules to add, if it can write one that does all that they do.
fn draft(sidecar: &Client, additions: &Additions) -> Option<String> {
    let check = |draft: &str| {
        let rules = measure::parse_rules(draft).map_err(|error| error.to_string())?;
        match additions.taken.iter().find(|proposal| !proposal.is_met_by(&rules)) {
            Some(lost) => Err(format!("nothing in it does what {} does", lost.rule())),
            None => Ok(()),
        }
    };
    let prompt =
        Prompt { system: DRAFT, turns: vec![json!({"rules": additions.lines}).to_string()], image: None };
    Some(tersec_sidecar::draft_until_accepted(sidecar, prompt, check).ok()? + "\n")
}

fn replay(recordings: &[&Recording], compiler: &Compiler, rules: &str) -> Result<Outcome> {
    let compiler = compiler.to_builder().rules(rules).build()?;
    recordings.iter().map(|recording| recording.replay(&compiler, |_, _| {})).sum()
}
