//! What a compiler works from: its settings, resolved, and the caches that its conversations share.

use std::sync::Arc;

use tersec_backends::{Catalogue, Hosts, Tokenizer};
use tersec_ir::{Digest, Horizon, Tokens};
use tersec_passes::{Action, Agents, CustomPass, Policy, Rule};
use tersec_planner::{Pauses, Settings, Siblings};
use tersec_sidecar::Activity;

use crate::config::{Config, Overflow, Reasoning};
use crate::scoring::Scorers;

#[derive(Clone, Default)]
pub(crate) struct Options {
    /// Without its catalogue, hosts, agents, rules and scorers, which have been made into the fields of those names.
    pub config: Config,
    /// The model that the request's address names, for a body that names none.
    pub addressed_model: Option<String>,
    /// Whoever compiles keeps what is hidden when the caller replaces its history by a summary.
    pub keeps_archives: bool,
    /// Whoever compiles reads the replies, and keeps from the caller the calls that must not run.
    pub intercepts_calls: bool,
    /// The host does not take the provider's own way to defer tools.
    pub refuses_deferral: bool,
    /// The application's other requests, if whoever compiles sees them.
    pub siblings: Option<Arc<Siblings>>,
    /// The host refuses a lifetime that the caller has not asked for.
    pub keeps_lifetimes: bool,
    /// The pauses of the user's other conversations.
    pub habits: Pauses,
    /// Whoever compiles takes the sidecar's bill itself, so no report has it.
    pub defers_sidecar_bill: bool,
    /// No tool is left out for a bundle, since it would soon have to come back.
    pub keeps_all_tools: bool,
    pub catalogue: Catalogue,
    pub hosts: Hosts,
    pub agents: Agents,
    pub rules: Vec<Rule>,
    pub passes: Vec<CustomPass>,
    pub scorers: Scorers,
    pub tokenizer: Arc<Tokenizer>,
    /// What the planner is told of the above.
    pub settings: Settings,
    /// Changes whenever a setting does that bears on a plan.
    pub fingerprint: Digest,
}

impl Options {
    /// What the sidecar has done since this was last called.
    pub fn take_sidecar_activity(&self) -> Activity {
        self.scorers.client().map(|client| client.take_activity(&self.catalogue)).unwrap_or_default()
    }

    /// Works out `settings` and `fingerprint` from the rest.
    pub fn resolved(mut self) -> Self {
        let config = &self.config;
        let mut rules = pins(config);
        rules.extend_from_slice(&self.rules);
        let target = config.target.unwrap_or_default();
        self.settings = Settings {
            target,
            horizon: config.horizon.map(|requests| Horizon::new(requests.into())),
            budget: config.budget.map(Tokens),
            lifetime: config.lifetime,
            threshold: config.threshold.unwrap_or_default(),
            drop_reasoning: config.overflow == Some(Overflow::DropReasoning),
            may_drop_reasoning: config.reasoning == Some(Reasoning::MayDrop) && !target.favours_quality(),
            policy: Policy {
                rules,
                disabled: config.without.clone(),
                custom: self.passes.clone(),
                downscale: config.downscale.map(|side| side.max(1)),
                agents: self.agents.clone(),
            },
            numbers: self.settings.numbers,
        };
        // These say how to read a request, and leave the plan of one that reads the same alone.
        let planning =
            Config { format: None, to: None, lossy: None, model: None, past: None, ..config.clone() };
        self.fingerprint =
            Digest::of(serde_json::json!([planning, self.rules]).to_string()).then(self.agents.digest());
        for pass in &self.passes {
            self.fingerprint = self.fingerprint.and(&pass.name);
        }
        self
    }
}

/// The pinned tools and paths, as rules.
fn pins(config: &Config) -> Vec<Rule> {
    let keep = |label| Rule { action: Action::Keep, tool: None, path: None, image: None, label };
    let mut rules = Vec::new();
    for pattern in &config.pin_tools {
        rules.push(Rule { tool: Some(pattern.clone()), ..keep(format!("the pin on tool {pattern}")) });
    }
    for pattern in &config.pin_paths {
        rules.push(Rule { path: Some(pattern.clone()), ..keep(format!("the pin on path {pattern}")) });
    }
    rules
}
