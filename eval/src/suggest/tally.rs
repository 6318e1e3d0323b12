//! What happened to each kind of content over many conversations, and the rule that this supports.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tersec::measure::{Action, Rule, Subject};
use tersec::{Compiler, Content, Record};
use tersec_ir::Result;

use super::corrections;
use crate::recording::Recording;

/// One occurrence makes no rule.
const LEAST_CONVERSATIONS: usize = 2;
/// Content is kept once this share of what was hidden of it was needed after all.
const KEEP_FROM: f64 = 0.25;
/// Content is shortened sooner once this much of it was hidden and none of it needed.
const SHORTEN_FROM: usize = 8;
/// The fewest replies after which a learnt rule shortens anything.
const SOONEST: u32 = 2;

/// A rule that the evidence supports.
pub(super) struct Proposal {
    subject: Subject,
    action: Action,
    pub evidence: String,
    /// Users have asked for it, so it is about answers and need not lower the bill.
    pub is_correction: bool,
    /// The mean size of that content, where records give it.
    pub tokens_each: Option<usize>,
}

/// What happened to the content of one subject.
#[derive(Default)]
pub(super) struct Tally {
    hidden: Count,
    needed: Count,
    /// The conversations in which the user said that the model had lost sight of it.
    corrected: usize,
    /// From records alone: the least age at which it was hidden, and its size in all.
    least_age: Option<u32>,
    hidden_tokens: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Count {
    conversations: usize,
    times: usize,
}

pub(super) type Tallies = BTreeMap<Subject, Tally>;

pub(super) fn of_recordings(recordings: &[&Recording], compiler: &Compiler) -> Result<Tallies> {
    let mut tallies = Tallies::new();
    for recording in recordings {
        let findings = corrections::find(recording, compiler)?;
        for (subject, times) in findings.hidden {
            tallies.entry(subject).or_default().hidden.add(times, true);
        }
        for (subject, times) in findings.needed {
            tallies.entry(subject).or_default().needed.add(times, true);
        }
        for tool in findings.corrected {
            tallies.entry(Subject { tool, extension: None }).or_default().corrected += 1;
        }
    }
    Ok(tallies)
}

/// The tallies of `records`, and the number of conversations that they come from.
pub(super) fn of_records(records: &[Record]) -> (Tallies, usize) {
    let mut tallies = Tallies::new();
    let mut conversations = BTreeSet::new();
    let mut counted = BTreeSet::new();
    for record in records {
        let purpose = record.purpose.as_str();
        let (Record::HIDDEN | Record::RECALL, Some(tool)) = (purpose, record.candidates.first()) else {
            continue;
        };
        let content = record.content.clone().unwrap_or(Content { count: 1, ..Content::default() });
        // A file of records may have been edited, and this goes into a rule.
        let extension = content.extension.filter(|it| it.chars().all(char::is_alphanumeric));
        let subject = Subject { tool: tool.clone(), extension };
        let conversation = record.conversation.clone().unwrap_or(record.fingerprint().to_string());
        conversations.insert(conversation.clone());
        let is_first = counted.insert((purpose, subject.clone(), conversation));
        let tally = tallies.entry(subject).or_default();
        if purpose == Record::RECALL {
            tally.needed.add(content.count as usize, is_first);
        } else {
            tally.hidden.add(content.count as usize, is_first);
            tally.hidden_tokens += content.tokens as usize;
            tally.least_age = Some(tally.least_age.map_or(content.age, |age| age.min(content.age)));
        }
    }
    (tallies, conversations.len())
}

/// Logs and records may tell of the same conversations, so the larger count stands and not their sum.
pub(super) fn join(mut recorded: Tallies, logged: Tallies) -> Tallies {
    for (subject, Tally { hidden, needed, corrected, .. }) in logged {
        let tally = recorded.entry(subject).or_default();
        if hidden > tally.hidden {
            *tally = Tally { hidden, needed: tally.needed, ..Tally::default() };
        }
        tally.needed = tally.needed.max(needed);
        tally.corrected = corrected;
    }
    recorded
}

impl Count {
    fn add(&mut self, times: usize, is_new_conversation: bool) {
        self.times += times;
        self.conversations += usize::from(is_new_conversation);
    }
}

impl Tally {
    pub fn proposal(&self, subject: &Subject) -> Option<Proposal> {
        let Self { hidden, needed, corrected, .. } = self;
        let is_correction = *corrected >= LEAST_CONVERSATIONS;
        let is_often_needed = needed.conversations >= LEAST_CONVERSATIONS
            && needed.times as f64 >= KEEP_FROM * hidden.times as f64;
        let is_never_needed = needed.times + corrected == 0
            && hidden.times >= SHORTEN_FROM
            && hidden.conversations >= LEAST_CONVERSATIONS;
        let (action, evidence) = if is_correction {
            (Action::Keep, format!("the user said it was forgotten in {corrected} conversations"))
        } else if is_often_needed {
            let Count { times, conversations } = needed;
            (
                Action::Keep,
                format!("needed {times} times after being hidden, in {conversations} conversations"),
            )
        } else if is_never_needed {
            let Count { times, conversations } = hidden;
            let after = self.least_age.unwrap_or_default().max(SOONEST);
            (
                Action::Shorten { after },
                format!("hidden {times} times in {conversations} conversations, never needed"),
            )
        } else {
            return None;
        };
        let has_sizes = action == Action::Keep && self.hidden_tokens > 0;
        let tokens_each = if has_sizes { Some(self.hidden_tokens / hidden.times.max(1)) } else { None };
        Some(Proposal { subject: subject.clone(), action, evidence, is_correction, tokens_each })
    }
}

impl Proposal {
    /// The rule as a rules file has it.
    pub fn rule(&self) -> String {
        let mut pattern = format!("tool={}", json!(self.subject.tool));
        if let Some(extension) = &self.subject.extension {
            pattern += &format!(", path=\"*.{extension}\"");
        }
        match self.action {
            Action::Keep => format!("keep({pattern})"),
            Action::Shorten { after } => format!("shorten({pattern}, after={after})"),
        }
    }

    /// Whether one of `rules` does what it would.
    pub fn is_met_by(&self, rules: &[Rule]) -> bool {
        let paths =
            Vec::from_iter(self.subject.extension.as_ref().map(|extension| format!("any.{extension}")));
        let mut matching =
            rules.iter().filter(|rule| rule.matches(std::slice::from_ref(&self.subject.tool), &paths, None));
        // Any `keep` wins over a `shorten`, which would then do nothing.
        matching.any(|rule| rule.action == Action::Keep || self.action != Action::Keep)
    }
}
