//! The figures of a replay. `bench`, `inspect` and both pages use these.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;
use tersec::report::Dollars;
use tersec::{Compiler, Target};
use tersec_eval::{Billed, Lever, Outcome, Pauses, Recording, ToolUse};

use crate::logs::Visited;
use crate::sentences::{disagreements, guesses, saving, simulation, why_idle};

/// The policies ahead of the targets.
pub const BASELINES: [&str; 2] = ["plain", "masking"];
/// How far the simulated plain bill may be from the logged one, as a share of that.
pub const AGREEMENT: f64 = 0.05;
/// A lever that moves the bill by a smaller share has done nothing worth telling.
const IDLE: f64 = 1e-6;

/// The figures of a run. The first policy is the plain request.
#[derive(Serialize)]
pub struct Figures {
    pub policies: Vec<Policy>,
    /// Under the first target. Each is on top of those ahead of it.
    pub levers: Vec<LeverFigures>,
    pub conversations: Vec<Conversation>,
    /// Under the first target.
    pub tools: BTreeMap<String, ToolUse>,
    pub billed: Billed,
    /// The models whose prices are a guess.
    pub guessed_models: BTreeSet<String>,
    /// What the first target came to, and how the simulation compares with the logs' own usage.
    pub sentences: Vec<String>,
    /// What was skipped, and what else to know of how the logs were read.
    pub warnings: Vec<String>,
}

/// One way to send the requests: a baseline or a target.
#[derive(Serialize)]
pub struct Policy {
    pub name: String,
    /// Its dollars over the plain request's.
    pub bill: f64,
    /// The same if recalls cost what they did in blind reading.
    pub cautious: f64,
    /// The bill of the conversation in which it is highest.
    pub worst: f64,
    #[serde(flatten)]
    pub total: Outcome,
}

#[derive(Serialize)]
pub struct LeverFigures {
    pub name: &'static str,
    /// The settings use it.
    pub is_on: bool,
    /// What it takes off the bill of the levers ahead of it.
    pub saved_dollars: f64,
    /// Why that is nothing, if it is.
    pub why_idle: Option<String>,
    /// The bill that is left, over the plain one.
    pub bill: f64,
    #[serde(flatten)]
    pub total: Outcome,
}

#[derive(Serialize)]
pub struct Conversation {
    pub path: String,
    pub model: String,
    /// One for each policy.
    pub outcomes: Vec<Outcome>,
    pub billed: Billed,
    /// Its simulated plain bill is not close to the one that its log gives.
    pub disagrees: bool,
    /// Those of its models whose prices are a guess.
    pub guessed_models: BTreeSet<String>,
    /// The address of its inspection, from the page of the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<String>,
    #[serde(skip)]
    levers: Vec<Outcome>,
    #[serde(skip)]
    pauses: Pauses,
    #[serde(skip)]
    tools: BTreeMap<String, ToolUse>,
}

impl Conversation {
    /// `first` is the compiler for the first of `targets`.
    pub fn replay(path: String, recording: &Recording, first: &Compiler, targets: &[Target]) -> Result<Self> {
        let baseline = recording.plain()?;
        let replays = recording.replay_targets(first, targets, |_, _| {})?;
        let mut outcomes = vec![baseline.total(), recording.masked()?];
        outcomes.extend(replays.iter().map(|replay| replay.total()));
        let mut levers = Vec::new();
        if targets[0] != Target::NONE {
            levers.extend(recording.levers(first, replays[0].total())?);
        }
        let billed = recording.billed(&baseline);
        Ok(Self {
            path,
            model: recording.model().to_owned(),
            outcomes,
            billed,
            disagrees: gap(billed).abs() > AGREEMENT,
            guessed_models: recording.guessed_models(),
            page: None,
            levers,
            pauses: recording.pauses(),
            tools: replays.into_iter().next().map(|first| first.tools).unwrap_or_default(),
        })
    }

    pub fn plain(&self) -> Outcome {
        self.outcomes[0]
    }
}

impl Figures {
    pub fn new(visited: Visited<Conversation>, first: &Compiler, targets: &[Target]) -> Self {
        let Visited { found: conversations, warnings } = visited;
        let names = BASELINES.map(str::to_owned).into_iter().chain(targets.iter().map(Target::to_string));
        let policies: Vec<_> =
            names.enumerate().map(|(index, name)| policy(name, index, &conversations)).collect();
        let mut tools = BTreeMap::<_, ToolUse>::new();
        let mut billed = Billed::default();
        let mut guessed_models = BTreeSet::new();
        for conversation in &conversations {
            guessed_models.extend(conversation.guessed_models.iter().cloned());
            billed += conversation.billed;
            for (name, used) in &conversation.tools {
                *tools.entry(name.clone()).or_default() += *used;
            }
        }
        let first_target = &policies[BASELINES.len()];
        let mut sentences = vec![saving(&first_target.name, first_target.total, policies[0].total)];
        sentences.extend(simulation(billed));
        sentences.extend(disagreements(&conversations));
        sentences.extend(guesses(&guessed_models));
        let levers = levers(&conversations, first, policies[0].total.dollars);
        Self { sentences, warnings, policies, levers, conversations, tools, billed, guessed_models }
    }

    /// The policies that are no baselines.
    pub fn targets(&self) -> &[Policy] {
        &self.policies[BASELINES.len()..]
    }
}

pub fn dollars(amount: f64) -> String {
    Dollars(amount).to_string()
}

/// The same for the figures of one request.
pub fn precise_dollars(amount: f64) -> String {
    Dollars(amount).precise()
}

pub fn ratio(dollars: f64, plain: f64) -> f64 {
    if plain > 0.0 { dollars / plain } else { 1.0 }
}

pub fn counted(count: u64, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

pub fn model_name(name: &str) -> &str {
    if name.is_empty() { "(no model)" } else { name }
}

/// By what share the simulated bill exceeds the logged one.
pub fn gap(billed: Billed) -> f64 {
    ratio(billed.simulated_dollars, billed.dollars) - 1.0
}

fn levers(conversations: &[Conversation], compiler: &Compiler, plain: f64) -> Vec<LeverFigures> {
    let mut levers = Vec::new();
    let mut before = plain;
    let mut pauses = Pauses::default();
    for conversation in conversations {
        pauses += conversation.pauses;
    }
    for (index, lever) in Lever::ALL.into_iter().enumerate() {
        let each = conversations.iter().map(|conversation| conversation.levers.get(index).copied());
        let Some(total) = each.sum::<Option<Outcome>>() else { break };
        let (saved_dollars, bill) = (before - total.dollars, ratio(total.dollars, plain));
        levers.push(LeverFigures {
            name: lever.name(),
            is_on: lever.is_on(compiler),
            saved_dollars,
            why_idle: (saved_dollars.abs() <= IDLE * plain).then(|| why_idle(lever, total, pauses)),
            bill,
            total,
        });
        before = total.dollars;
    }
    levers
}

/// The figures of the policy at `index`, over all conversations.
fn policy(name: String, index: usize, conversations: &[Conversation]) -> Policy {
    let mut total = Outcome::default();
    let mut plain = Outcome::default();
    let mut worst = 0.0;
    for conversation in conversations {
        let outcome = conversation.outcomes[index];
        total += outcome;
        plain += conversation.plain();
        worst = f64::max(worst, ratio(outcome.dollars, conversation.plain().dollars));
    }
    let bill = ratio(total.dollars, plain.dollars);
    let cautious = ratio(total.cautious_dollars(), plain.dollars);
    Policy { name, bill, cautious, worst, total }
}
