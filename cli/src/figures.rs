//! The figures of a replay, and the sentence that says them. `bench`, `inspect` and both pages use these.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;
use tersec::report::Dollars;
use tersec::{Compiler, Target};
use tersec_eval::{Billed, Lever, Outcome, Recording, ToolUse};

/// The policies ahead of the targets.
pub const BASELINES: [&str; 2] = ["plain", "masking"];
/// How far the simulated plain bill may be from the logged one, as a share of that.
const AGREEMENT: f64 = 0.05;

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
            tools: replays.into_iter().next().map(|first| first.tools).unwrap_or_default(),
        })
    }

    pub fn plain(&self) -> Outcome {
        self.outcomes[0]
    }
}

impl Figures {
    pub fn new(conversations: Vec<Conversation>, first: &Compiler, targets: &[Target]) -> Self {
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
        Self { sentences, policies, levers, conversations, tools, billed, guessed_models }
    }

    /// The policies that are no baselines.
    pub fn targets(&self) -> &[Policy] {
        &self.policies[BASELINES.len()..]
    }
}

/// What was saved, and against what.
pub fn saving(target: &str, compiled: Outcome, plain: Outcome) -> String {
    let saved = plain.dollars - compiled.dollars;
    let requests = counted(plain.requests, "request");
    let mut extras = counted(compiled.recalls, "estimated recall");
    if compiled.renewals > 0 {
        extras += &format!(" and {}", counted(compiled.renewals, "renewal"));
    }
    let drops = match compiled.drops {
        0 => String::new(),
        drops => {
            format!(" Old reasoning is left out at {}, and cannot be recalled.", counted(drops, "point"))
        }
    };
    format!(
        "Over {requests}, the {target} target {} {} ({:.0}%): the whole bill is {} with {extras}, against {} without tersec.{drops}",
        if saved < 0.0 { "loses" } else { "saves" },
        dollars(saved.abs()),
        100.0 * (1.0 - ratio(compiled.dollars, plain.dollars)).abs(),
        dollars(compiled.dollars),
        dollars(plain.dollars),
    )
}

pub fn dollars(amount: f64) -> String {
    Dollars(amount).to_string()
}

pub fn ratio(dollars: f64, plain: f64) -> f64 {
    if plain > 0.0 { dollars / plain } else { 1.0 }
}

pub fn counted(count: u64, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

/// How the simulated plain bill compares with the one that the logs give, if they give any.
pub fn simulation(billed: Billed) -> Option<String> {
    if billed.requests == 0 {
        return None;
    }
    let gap = gap(billed);
    Some(format!(
        "The logs give the usage of {}, which comes to {}. Simulated without tersec, they cost {}, which is {:.1}% {}.",
        counted(billed.requests, "request"),
        dollars(billed.dollars),
        dollars(billed.simulated_dollars),
        100.0 * gap.abs(),
        if gap < 0.0 { "less" } else { "more" },
    ))
}

/// Says which prices are a guess, if any are.
pub fn guesses(models: &BTreeSet<String>) -> Option<String> {
    if models.is_empty() {
        return None;
    }
    let names: Vec<_> = models.iter().map(|name| model_name(name)).collect();
    Some(format!(
        "The prices of {} are a guess, and so are these dollars. `tersec prices` loads newer ones, and --catalogue sets yours.",
        names.join(", ")
    ))
}

pub fn model_name(name: &str) -> &str {
    if name.is_empty() { "(no model)" } else { name }
}

/// Names the conversations whose figures deserve less trust.
fn disagreements(conversations: &[Conversation]) -> Option<String> {
    let disagreeing = conversations.iter().filter(|conversation| conversation.disagrees);
    let names: Vec<_> =
        disagreeing.map(|it| format!("{} ({:+.0}%)", it.path, 100.0 * gap(it.billed))).collect();
    if names.is_empty() {
        return None;
    }
    Some(format!("The simulation is over {:.0}% off for {}.", 100.0 * AGREEMENT, names.join(", ")))
}

/// By what share the simulated bill exceeds the logged one.
fn gap(billed: Billed) -> f64 {
    ratio(billed.simulated_dollars, billed.dollars) - 1.0
}

fn levers(conversations: &[Conversation], compiler: &Compiler, plain: f64) -> Vec<LeverFigures> {
    let mut levers = Vec::new();
    let mut before = plain;
    for (index, lever) in Lever::ALL.into_iter().enumerate() {
        let each = conversations.iter().map(|conversation| conversation.levers.get(index).copied());
        let Some(total) = each.sum::<Option<Outcome>>() else { break };
        let (saved_dollars, bill) = (before - total.dollars, ratio(total.dollars, plain));
        levers.push(LeverFigures {
            name: lever.name(),
            is_on: lever.is_on(compiler),
            saved_dollars,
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
