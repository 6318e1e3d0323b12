//! `bench`: the user's conversations under each target.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use indicatif::ProgressIterator;
use serde::Serialize;
use tersec::bench::{Outcome, Recording, Trial};
use tersec::report::Bill;
use tersec::{Compiler, Target};

use crate::settings::{EachTarget, Flags};
use crate::table::{percent, table, wrapped};
use crate::{files, html, say, say_json, warn};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Bench {
    #[command(subcommand)]
    other: Option<Other>,
    /// Conversations, or folders of them: request bodies in any format, or Claude Code transcripts
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A target to replay; give it again for more [default: cost, quality and speed]
    #[arg(long)]
    target: Vec<Target>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// Also write a page with plots
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    /// Send sampled requests, plain and compiled, to your endpoint's base URL, which ends in its version
    #[arg(long, value_name = "URL", conflicts_with = "html")]
    live: Option<String>,
    /// The requests to sample from each conversation
    #[arg(long, value_name = "N", default_value_t = 3, requires = "live")]
    samples: usize,
    /// Send without asking, once the expected spend is shown
    #[arg(long, requires = "live")]
    yes: bool,
    #[command(flatten)]
    planning: Flags<EachTarget>,
}

#[derive(Subcommand)]
enum Other {
    /// Measure image decisions on a file of labelled conversations
    Images(crate::scorers::Images),
}

/// The figures of a run. The first policy is the plain request.
#[derive(Serialize)]
pub struct Figures {
    pub policies: Vec<Policy>,
    pub conversations: Vec<Conversation>,
}

#[derive(Serialize)]
pub struct Policy {
    pub name: String,
    /// Its dollars over the plain request's.
    pub bill: f64,
    /// The same for the conversation in which it is highest.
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
}

impl Bench {
    pub fn run(self) -> Result<()> {
        if let Some(Other::Images(command)) = self.other {
            return command.run();
        }
        let targets = if self.target.is_empty() {
            &[Target::COST, Target::QUALITY, Target::SPEED]
        } else {
            &self.target[..]
        };
        let plain = self.planning.builder()?.target(Target::NONE).build()?;
        let compilers = targets
            .iter()
            .map(|&target| plain.to_builder().target(target).build())
            .collect::<Result<Vec<_>, _>>()?;
        if let Some(url) = &self.live {
            return self.live(url, &compilers[0]);
        }
        let mut conversations = Vec::new();
        for (path, recording) in recordings(&self.paths, &plain)?.iter().progress() {
            let baselines = [recording.replay(&plain, |_, _| {}), recording.masked(&plain)];
            let outcomes = baselines
                .into_iter()
                .chain(compilers.iter().map(|compiler| recording.replay(compiler, |_, _| {})));
            let (path, model) = (path.display().to_string(), recording.model().to_owned());
            conversations.push(Conversation {
                outcomes: outcomes.collect::<Result<_, _>>().context(path.clone())?,
                path,
                model,
            });
        }
        let names = ["plain".to_owned(), "masking".to_owned()]
            .into_iter()
            .chain(targets.iter().map(Target::to_string));
        let policies = names.enumerate().map(|(index, name)| policy(name, index, &conversations)).collect();
        let figures = Figures { policies, conversations };
        self.html.iter().try_for_each(|path| files::write(path, &html::bench(&figures)?))?;
        if self.json { say_json(&figures) } else { say(summary(&figures)) }
    }

    fn live(&self, url: &str, compiler: &Compiler) -> Result<()> {
        let mut trial = Trial::default();
        // Nothing made up, such as reasoning, may go to a real endpoint.
        for path in files::conversations(&self.paths)? {
            let recording = Recording::read(&files::read(Some(&path))?, compiler)
                .with_context(|| path.display().to_string())?;
            trial.sample(&recording, compiler, self.samples)?;
        }
        eprintln!(
            "This sends {} requests to {url}. Their input costs up to ${:.4}, and their output comes on top.",
            trial.requests(),
            trial.dollars()
        );
        if !self.yes {
            eprint!("Send them? [y/N] ");
            let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(matches!(answer.trim(), "y" | "yes"), "nothing was sent");
        }
        let outcome = trial.send(url)?;
        if self.json {
            return say_json(&outcome);
        }
        let ways = [
            ("plain", &outcome.plain, outcome.plain_seconds),
            ("compiled", &outcome.compiled, outcome.compiled_seconds),
        ];
        let rows = ways.map(|(name, bills, seconds)| {
            let sum = |figure: fn(&Bill) -> f64| bills.iter().map(figure).sum::<f64>();
            let (tokens, read) = (sum(|bill| bill.tokens.into()), sum(|bill| bill.read.into()));
            vec![
                name.into(),
                format!("${:.4}", sum(|bill| bill.dollars)),
                tokens.to_string(),
                percent(read, tokens),
                format!("{seconds:.1}"),
            ]
        });
        let table = table(&[("", 10), ("input", 0), ("tokens", 0), ("cached", 0), ("seconds", 0)], rows);
        let (samples, tool, arguments) = (outcome.plain.len(), outcome.same_tool, outcome.same_arguments);
        say(format_args!(
            "{table}\n\nThe next tool call agreed in {tool} of {samples} samples, and its arguments in {arguments}."
        ))
    }
}

/// The conversations under `paths`. Of several files, one that is no conversation is skipped with a warning.
pub fn recordings(paths: &[PathBuf], compiler: &Compiler) -> Result<Vec<(PathBuf, Recording)>> {
    let read = |path: &Path| {
        Recording::read_as_live(&files::read(Some(path))?, compiler)
            .with_context(|| path.display().to_string())
    };
    let (paths, mut recordings) = (files::conversations(paths)?, Vec::new());
    for path in &paths {
        match read(path) {
            Ok(recording) => recordings.push((path.clone(), recording)),
            Err(error) if paths.len() == 1 => return Err(error),
            Err(error) => warn(format_args!("skipped {error:#}")),
        }
    }
    ensure!(!recordings.is_empty(), "none of the files is a conversation");
    let mut warnings: Vec<_> = recordings.iter().flat_map(|(_, recording)| recording.warnings()).collect();
    warnings.sort_unstable();
    warnings.dedup();
    warnings.into_iter().for_each(warn);
    Ok(recordings)
}

fn policy(name: String, index: usize, conversations: &[Conversation]) -> Policy {
    let (mut total, mut plain, mut worst) = (Outcome::default(), 0.0, 0.0_f64);
    let ratio = |dollars: f64, plain: f64| if plain > 0.0 { dollars / plain } else { 1.0 };
    for Conversation { outcomes, .. } in conversations {
        total += outcomes[index];
        plain += outcomes[0].dollars;
        worst = worst.max(ratio(outcomes[index].dollars, outcomes[0].dollars));
    }
    Policy { name, bill: ratio(total.dollars, plain), worst, total }
}

fn summary(figures: &Figures) -> String {
    let rows = figures.policies.iter().enumerate().map(|(index, Policy { name, bill, worst, total })| {
        let (requests, tokens) = (total.requests as f64, total.tokens as f64);
        let millis =
            if index < 2 { "-".into() } else { format!("{:.2}", total.compile_seconds * 1e3 / requests) };
        let (cached, recalls) =
            (percent(total.cached_tokens as f64, tokens), percent(total.recalls as f64, requests));
        vec![
            name.clone(),
            format!("${:.4}", total.dollars),
            format!("{bill:.3}"),
            format!("{worst:.3}"),
            tokens.to_string(),
            cached,
            recalls,
            millis,
        ]
    });
    let header = [
        ("", 28),
        ("input", 0),
        ("bill", 0),
        ("worst", 0),
        ("tokens", 0),
        ("cached", 0),
        ("recalls", 0),
        ("ms", 0),
    ];
    let (conversations, requests) = (figures.conversations.len(), figures.policies[0].total.requests);
    let legend = format!(
        "Conversations: {conversations}, requests: {requests}. The cache is simulated, and recalls are estimated and charged. \
         `bill` is against the plain request with the cache used well; `worst` is one conversation's."
    );
    format!("{}\n\n{}", table(&header, rows), wrapped(&legend))
}
