//! `inspect` and `diff`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tersec::bench::Recording;
use tersec::{Compiled, Compiler, Past, Report};

use crate::settings::{Flags, Planning, Reading};
use crate::table::{bold, printable, table, wrapped};
use crate::{files, html, say, say_json};

#[derive(Args)]
pub struct Inspect {
    /// A request, a finished conversation or a Claude Code transcript
    file: PathBuf,
    /// Show the Nth request of the conversation [default: the last]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    at: Option<u32>,
    /// Write a page that shows every request
    #[arg(long, value_name = "OUT", group = "view")]
    html: Option<PathBuf>,
    /// Show one fragment, such as f12, as given and as sent
    #[arg(long, value_name = "ID", group = "view")]
    fragment: Option<String>,
    /// Show the IR's text form
    #[arg(long, group = "view")]
    ir: bool,
    /// Show the prompt as the model reads it
    #[arg(long, group = "view")]
    prompt: bool,
    /// Print the report as JSON
    #[arg(long, group = "view")]
    json: bool,
    #[command(flatten)]
    planning: Flags<Planning>,
}

#[derive(Args)]
pub struct Diff {
    /// The earlier request
    first: PathBuf,
    /// The later request
    second: PathBuf,
    /// Print the difference as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Flags<Reading>,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let config = self.planning.config()?;
        let (target, past) = (config.target.unwrap_or_default(), config.past);
        let builder = Compiler::builder().config(config);
        let compiler = builder.clone().build()?;
        let recording = Recording::read(&files::read(Some(&self.file))?, &compiler)
            .with_context(|| self.file.display().to_string())?;
        let (count, at) = (recording.requests(), self.at.map_or(recording.requests(), |at| at as usize));
        ensure!(at <= count, "--at {at} is past the end: the conversation has {count} requests");
        if let Some(path) = &self.html {
            return files::write(path, &html::inspection(&self.file, &recording, &builder, target, at - 1)?);
        }
        // Nothing is sent from here, so a guess about the past can break nothing.
        let compiled = recording.compile(&builder.past(past.unwrap_or(Past::Replay)).build()?, at - 1)?;
        match &self.fragment {
            Some(id) => say(fragment(&compiled, id)?),
            None if self.json => say_json(compiled.report()),
            None if self.ir => Ok(write!(std::io::stdout(), "{}", compiled.ir())?),
            None if self.prompt => say(printable(compiled.prompt().trim_end())),
            None => say(format_args!(
                "{}\n{}",
                bold(&format!("Request {at} of {count}")),
                overview(compiled.report())
            )),
        }
    }
}

fn overview(report: &Report) -> String {
    let mut sections = vec![wrapped(&report.to_string())];
    let notes = report.warnings.iter().map(|warning| format!("Warning: {warning}."));
    let notes = notes.chain(report.miss.iter().map(|miss| format!("Cache: {}.", miss.detail)));
    let rewrite = report.rewrite.iter().map(|rewrite| {
        let (from, saved, lost) = (rewrite.from, rewrite.tokens_saved, rewrite.cached_tokens_lost);
        format!("Rewritten from f{from}: {saved} tokens out, {lost} cached tokens lost, {:+.0} over {:.0} requests.", rewrite.sum, report.horizon)
    });
    sections.extend(notes.chain(rewrite).map(|note| wrapped(&note)));

    let passes = report.passes.iter().map(|pass| {
        let (on, taken) =
            (if pass.rewrites { "sent" } else { "new" }, if pass.taken { "taken" } else { "not taken" });
        let figures = [pass.fragments as u32, pass.tokens_saved, pass.cached_tokens_lost]
            .map(|figure| figure.to_string());
        [&[pass.name.clone(), on.into()][..], &figures, &[format!("{:+.0}", pass.sum), taken.into()]].concat()
    });
    let header =
        [("pass", 10), ("on", 4), ("fragments", 0), ("saves", 0), ("cache lost", 0), ("sum", 0), ("", 9)];
    sections.extend((!report.passes.is_empty()).then(|| table(&header, passes)));

    let images = report.fragments.iter().filter_map(|fragment| {
        let image = fragment.image.as_ref()?;
        let score = image.score.map_or("-".into(), |score| format!("{score:.0}"));
        Some(vec![
            fragment.id.clone(),
            score,
            image.scorer.clone().unwrap_or_default(),
            image.fate.into(),
            image.description.clone(),
        ])
    });
    if report.fragments.iter().any(|fragment| fragment.image.is_some()) {
        sections.push(table(
            &[("image", 6), ("score", 0), ("scorer", 7), ("fate", 11), ("description", 62)],
            images,
        ));
    }
    let fallback = report.fragments.iter().find_map(|fragment| fragment.image.as_ref()?.fallback.as_ref());
    sections.extend(fallback.map(|fallback| wrapped(&format!("Fallback: {fallback}."))));

    let fragments = report.fragments.iter().map(|fragment| {
        let what = [fragment.kind, fragment.tool.as_deref().unwrap_or(fragment.role)].join(" ");
        let cache = format!("{}{}", fragment.cache, if fragment.marker { "*" } else { "" });
        let why = if fragment.reason.starts_with("No pass") {
            format!("“{}”", fragment.excerpt)
        } else {
            fragment.reason.clone()
        };
        vec![
            fragment.id.clone(),
            what,
            fragment.tokens.to_string(),
            fragment.sent_tokens.to_string(),
            cache,
            fragment.rendering.clone(),
            why,
        ]
    });
    sections.push(table(
        &[("id", 5), ("what", 15), ("given", 0), ("sent", 0), ("cache", 6), ("rendering", 9), ("why", 41)],
        fragments,
    ));
    sections.push("* a cache marker. See one fragment whole with --fragment ID.".into());
    sections.join("\n\n")
}

fn fragment(compiled: &Compiled, id: &str) -> Result<String> {
    let fragments = &compiled.report().fragments;
    let index = fragments
        .iter()
        .position(|fragment| fragment.id.trim_start_matches('f') == id.trim_start_matches('f'));
    let index = index.with_context(|| {
        format!("no fragment is called {id}; this request has f0 to f{}", fragments.len().saturating_sub(1))
    })?;
    let fragment = &fragments[index];
    let mut out = wrapped(&format!(
        "{} is the {} {} at {}. {}",
        fragment.id, fragment.role, fragment.kind, fragment.path, fragment.reason
    ));
    let original = fragment
        .image
        .as_ref()
        .map(|image| format!("(image) {}", image.description))
        .or_else(|| compiled.original(index));
    let source = fragment.image.as_ref().and_then(|image| image.source.as_deref());
    let parts = [
        (format!("Given, {} tokens", fragment.tokens), original.as_deref()),
        (format!("Sent, {} tokens", fragment.sent_tokens), compiled.replacement(index)),
        ("Scorer".to_owned(), source),
    ];
    for (title, text) in parts {
        out.extend(text.map(|text| format!("\n\n{}\n{}", bold(&title), printable(text))));
    }
    Ok(out)
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let (first, second) = (files::read(Some(&self.first))?, files::read(Some(&self.second))?);
        match self.reading.builder()?.build()?.diff(&first, &second)? {
            difference if self.json => say_json(&difference),
            None => say("One request extends the other, so nothing that was cached is lost."),
            Some(found) => say(wrapped(&format!(
                "The first difference is at {}.\n- {}\n+ {}\nAt most {} cached tokens are kept and {} are lost, which costs about ${:.4}.",
                found.path,
                found.before,
                found.after,
                found.cached_tokens_kept,
                found.cached_tokens_lost,
                found.dollars
            ))),
        }
    }
}
