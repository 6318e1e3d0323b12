//! The figures of a replay, and the sentence that says them. `bench`, `inspect` and both pages use these.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use tersec::bench::{Billed, Outcome, Recording, ToolUse};
use tersec::{Compiler, Target};

/// The policies ahead of the targets.
pub const BASELINES: [&str; 2] = ["plain", "masking"];

/// The figures of a run. The first policy is the plain request.
#[derive(Serialize)]
pub struct Figures {
    pub policies: Vec<Policy>,
    pub conversations: Vec<Conversation>,
    /// Under the first target.
    pub tools: BTreeMap<String, ToolUse>,
    pub billed: Billed,
    /// What the first target came to, and how the simulation compares with the logs' own usage.
    pub sentences: Vec<String>,
}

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
pub struct Conversation {
    pub path: String,
    pub model: String,
    /// One for each policy.
    pub outcomes: Vec<Outcome>,
    pub billed: Billed,
    /// The address of its inspection, from the page of the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<String>,
    #[serde(skip)]
    tools: BTreeMap<String, ToolUse>,
}

impl Conversation {
    pub fn replay(path: String, recording: &Recording, plain: &Compiler, targets: &[Target]) -> Result<Self> {
        let baseline = recording.plain()?;
        let (mut outcomes, mut tools) = (vec![baseline.total(), recording.masked(plain)?], None);
        for replay in recording.replay_targets(plain, targets, |_, _| {})? {
            outcomes.push(replay.total());
            tools.get_or_insert(replay.tools);
        }
        let (model, billed) = (recording.model().to_owned(), recording.billed(&baseline));
        Ok(Self { path, model, outcomes, billed, page: None, tools: tools.unwrap_or_default() })
    }
}

impl Figures {
    pub fn new(conversations: Vec<Conversation>, targets: &[Target]) -> Self {
        let names = BASELINES.map(str::to_owned).into_iter().chain(targets.iter().map(Target::to_string));
        let policies: Vec<_> =
            names.enumerate().map(|(index, name)| policy(name, index, &conversations)).collect();
        let (mut tools, mut billed) = (BTreeMap::<_, ToolUse>::new(), Billed::default());
        for conversation in &conversations {
            billed += conversation.billed;
            conversation
                .tools
                .iter()
                .for_each(|(name, used)| *tools.entry(name.clone()).or_default() += *used);
        }
        let first = &policies[BASELINES.len()];
        let sentences = [Some(saving(&first.name, first.total, policies[0].total)), simulation(billed)];
        Self { sentences: sentences.into_iter().flatten().collect(), policies, conversations, tools, billed }
    }
}

/// What was saved, and against what.
pub fn saving(target: &str, compiled: Outcome, plain: Outcome) -> String {
    let (saved, requests) = (plain.dollars - compiled.dollars, counted(plain.requests, "request"));
    format!(
        "Over {requests}, the {target} target {} {} ({:.0}%): the input costs {}, with {}, against {} uncompiled with the \
         cache used well.",
        if saved < 0.0 { "loses" } else { "saves" },
        dollars(saved.abs()),
        100.0 * (1.0 - ratio(compiled.dollars, plain.dollars)).abs(),
        dollars(compiled.dollars),
        counted(compiled.recalls, "estimated recall"),
        dollars(plain.dollars),
    )
}

pub fn dollars(amount: f64) -> String {
    format!("${amount:.*}", if amount.abs() < 1.0 { 4 } else { 2 })
}

pub fn ratio(dollars: f64, plain: f64) -> f64 {
    if plain > 0.0 { dollars / plain } else { 1.0 }
}

pub fn counted(count: u64, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

/// How the simulated plain bill compares with the one that the logs give, if they give any.
pub fn simulation(billed: Billed) -> Option<String> {
    let gap = ratio(billed.simulated_dollars, billed.dollars) - 1.0;
    let why = " Whatever a log leaves out, such as an agent's system prompt and tools, is billed but cannot be replayed.";
    (billed.requests > 0).then(|| {
        format!(
            "The logs give the usage of {}, which comes to {}. Simulated uncompiled, they cost {}, which is {:.0}% {}.{}",
            counted(billed.requests, "request"),
            dollars(billed.dollars),
            dollars(billed.simulated_dollars),
            100.0 * gap.abs(),
            if gap < 0.0 { "less" } else { "more" },
            if gap < -0.1 { why } else if gap > 0.1 { " So trust the shares here more than the dollars." } else { "" },
        )
    })
}

fn policy(name: String, index: usize, conversations: &[Conversation]) -> Policy {
    let sum =
        |index: usize| conversations.iter().map(|conversation| conversation.outcomes[index]).sum::<Outcome>();
    let (total, plain) = (sum(index), sum(0).dollars);
    let each = conversations.iter().map(|it| ratio(it.outcomes[index].dollars, it.outcomes[0].dollars));
    let (bill, cautious) = (ratio(total.dollars, plain), ratio(total.cautious_dollars(), plain));
    Policy { name, bill, cautious, worst: each.fold(0.0, f64::max), total }
}
