//! `bench`: the user's conversations under each target.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use tersec::Target;
use tersec_eval::ToolUse;

use crate::figures::{BASELINES, Conversation, Figures, Policy, dollars, model_name, ratio};
use crate::live::Live;
use crate::logs::Sources;
use crate::settings::{EachTarget, Flags};
use crate::table::Column::{Number, Text};
use crate::table::{percent, table, wrapped};
use crate::{files, html, say, say_json};

/// The tools that a terminal is shown.
const MOST_TOOLS: usize = 12;
/// The characters of a conversation's name that it is shown.
const LONGEST_NAME: usize = 36;
const LEVERS: &str = "A lever is one way in which tersec saves, each on top of those above it. A renewal is a request that \
    keeps the cache alive through a pause; only the proxy sends them, and only with an API key. --reasoning says whether \
    reasoning may be dropped.";
const PARTS: &str = "A log has several parts where a summary, a rewind or a subagent began a new history.";

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Bench {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    sources: Sources,
    /// A target to replay; give it again for more [default: cost, quality and speed]
    #[arg(long)]
    target: Vec<Target>,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// Also write a page with plots, and in a folder beside it each conversation's inspection
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    #[command(flatten)]
    live: Live,
    #[command(flatten)]
    planning: Flags<EachTarget>,
}

#[derive(Subcommand)]
enum Other {
    /// Measure image decisions on a file of labelled conversations
    Images(crate::scorers::Images),
}

impl Bench {
    pub fn run(self) -> Result<()> {
        if let Some(Other::Images(command)) = self.other {
            return command.run();
        }
        let targets = if self.target.is_empty() { &html::TARGETS } else { &self.target[..] };
        let plain = self.planning.builder()?.target(Target::NONE).build()?;
        let first = plain.to_builder().target(targets[0]).build()?;
        if let Some(url) = &self.live.url {
            return self.live.run(url, &self.sources, &first, self.json);
        }
        let mut pages = 0;
        let conversations = self.sources.visit(&plain, |name, recording| {
            let mut conversation = Conversation::replay(name, &recording, &first, targets)?;
            if let Some(out) = &self.html {
                let last = recording.requests() - 1;
                let page =
                    html::inspection(&conversation.path, recording, &plain.to_builder(), targets, last)?;
                pages += 1;
                conversation.page = Some(write_beside(out, pages, &page)?);
            }
            Ok(conversation)
        })?;
        let figures = Figures::new(conversations, &first, targets);
        if let Some(path) = &self.html {
            files::write(path, &html::bench(&figures)?)?;
        }
        if self.json { say_json(&figures) } else { say(summary(&figures)) }
    }
}

/// Writes a page into the folder that goes with `out`, and returns its path from there.
fn write_beside(out: &Path, number: usize, page: &str) -> Result<String> {
    let name = format!("{}_files", out.file_stem().unwrap_or_default().to_string_lossy());
    let folder = out.with_file_name(&name);
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    files::write(&folder.join(format!("{number}.html")), page)?;
    Ok(format!("{name}/{number}.html"))
}

fn summary(figures: &Figures) -> String {
    let models: BTreeSet<_> =
        figures.conversations.iter().map(|conversation| model_name(&conversation.model)).collect();
    let legend = format!(
        "Conversations: {}, priced as {}. The cache is simulated.\n\
         Rows: `plain` is without tersec, and `masking` a common alternative that clears all but the last 10 results. \
         The rest are tersec's targets.\n\
         Columns: `bill` is a share of the plain one, and `worst` that of the worst conversation. `recalls` are the \
         requests whose reply quotes hidden text, and so needs one more. `cautious` is the bill if those cost 2.3 times \
         as much, as they did with a real model. `ms` is the time to compile a request.",
        figures.conversations.len(),
        Vec::from_iter(models).join(", ")
    );
    let mut sections = vec![wrapped(&figures.sentences.join("\n")), policies(figures), wrapped(&legend)];
    if !figures.levers.is_empty() {
        sections.extend([levers(figures), wrapped(LEVERS)]);
    }
    if !figures.tools.is_empty() {
        sections.push(tools(figures));
    }
    sections.push(conversations(figures));
    if figures.conversations.iter().any(|conversation| conversation.path.contains(", part ")) {
        sections.push(wrapped(PARTS));
    }
    sections.join("\n\n")
}

fn policies(figures: &Figures) -> String {
    let rows =
        figures.policies.iter().enumerate().map(|(index, Policy { name, bill, cautious, worst, total })| {
            let requests = total.requests as f64;
            let is_compiled = index >= BASELINES.len();
            let millis = total.compile_seconds * 1e3 / requests.max(1.0);
            vec![
                name.clone(),
                dollars(total.dollars),
                format!("{bill:.3}"),
                format!("{cautious:.3}"),
                format!("{worst:.3}"),
                total.tokens.to_string(),
                percent(total.cached_tokens as f64, total.tokens as f64),
                percent(total.recalls as f64, requests),
                if is_compiled { format!("{millis:.2}") } else { "-".into() },
            ]
        });
    let mut columns = vec![Text("", 24)];
    columns.extend(["dollars", "bill", "cautious", "worst", "tokens", "cached", "recalls", "ms"].map(Number));
    table(&columns, rows)
}

fn levers(figures: &Figures) -> String {
    let rows = figures.levers.iter().map(|lever| {
        let name = format!("{}{}", lever.name, if lever.is_on { "" } else { " (off)" });
        let saved = dollars(lever.saved_dollars).replace('-', "loses ");
        vec![name, saved, format!("{:.3}", lever.bill), lever.why_idle.clone().unwrap_or_default()]
    });
    let title = format!("lever, under {}", figures.targets()[0].name);
    table(&[Text(&title, 26), Number("saves"), Number("bill"), Text("", 52)], rows)
}

fn tools(figures: &Figures) -> String {
    let mut tools: Vec<_> = figures.tools.clone().into_iter().collect();
    tools.sort_by_key(|(_, used)| Reverse(used.tokens));
    // The rest share a row, so that the recalls add up.
    if tools.len() > MOST_TOOLS {
        let mut rest = ToolUse::default();
        for (_, used) in tools.drain(MOST_TOOLS - 1..) {
            rest += used;
        }
        tools.push(("(the rest)".into(), rest));
    }
    let rows = tools.into_iter().map(|(name, used)| {
        let share =
            if used.tokens > 0 { percent(used.sent_tokens as f64, used.tokens as f64) } else { "-".into() };
        vec![name, used.tokens.to_string(), share, used.recalls.to_string()]
    });
    let sent = format!("sent under {}", figures.targets()[0].name);
    table(&[Text("tool", 40), Number("tokens in all requests"), Number(&sent), Number("recalls")], rows)
}

fn conversations(figures: &Figures) -> String {
    let mut dearest_first: Vec<_> = figures.conversations.iter().collect();
    dearest_first.sort_by(|a, b| b.plain().dollars.total_cmp(&a.plain().dollars));
    let rows = dearest_first.into_iter().map(|conversation| {
        let plain = conversation.plain();
        let mut cells = vec![
            end_of(&conversation.path),
            model_name(&conversation.model).into(),
            plain.requests.to_string(),
            format!(
                "{}{}",
                if conversation.guessed_models.is_empty() { "" } else { "(guess) " },
                dollars(plain.dollars)
            ),
        ];
        for outcome in &conversation.outcomes[BASELINES.len()..] {
            cells.push(format!("{:.3}", ratio(outcome.dollars, plain.dollars)));
        }
        cells
    });
    let mut columns = vec![
        Text("conversation", LONGEST_NAME as u16),
        Text("model", 18),
        Number("requests"),
        Number("plain"),
    ];
    columns.extend(figures.targets().iter().map(|policy| Number(&policy.name)));
    table(&columns, rows)
}

/// A long path is cut at its start, since its end tells more.
fn end_of(path: &str) -> String {
    match path.chars().count().saturating_sub(LONGEST_NAME) {
        0 => path.to_owned(),
        excess => "…".chars().chain(path.chars().skip(excess + 1)).collect(),
    }
}
