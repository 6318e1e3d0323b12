//! `inspect` and `diff`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use tersec::{Compiled, Compiler, Past, Report};

use crate::figures;
use crate::logs::Sources;
use crate::settings::{Flags, Planning, Reading};
use crate::table::{bold, printable, table, wrapped};
use crate::{files, html, say, say_json, warn};

#[derive(Args)]
pub struct Inspect {
    /// A request, a saved context, or any log that `bench` reads; - is standard input
    file: PathBuf,
    /// Show the Nth conversation of a log that holds several [default: the last]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    conversation: Option<u32>,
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
        let mut all = Sources::of(std::slice::from_ref(&self.file)).all(&compiler)?;
        let (held, number) = (all.len(), self.conversation.map_or(all.len(), |number| number as usize));
        ensure!(number <= held, "--conversation {number} is past the end: the log has {held}");
        if held > 1 && self.conversation.is_none() {
            warn(format_args!(
                "this is the last of the log's {held} conversations; pick another with --conversation"
            ));
        }
        let (name, recording) = all.swap_remove(number - 1);
        let (count, at) = (recording.requests(), self.at.map_or(recording.requests(), |at| at as usize));
        ensure!(at <= count, "--at {at} is past the end: the conversation has {count} requests");
        if let Some(path) = &self.html {
            let title = name.rsplit(['/', '\\']).next().unwrap_or_default();
            return files::write(path, &html::inspection(title, &recording, &builder, target, at - 1)?);
        }
        // Nothing is sent from here, so a guess about the past can break nothing.
        let compiled =
            recording.compile(&builder.clone().past(past.unwrap_or(Past::Replay)).build()?, at - 1)?;
        let totals = || anyhow::Ok((recording.replay(&compiler, |_, _| {})?, recording.plain()?.total()));
        match &self.fragment {
            Some(id) => say(fragment(&compiled, id)?),
            None if self.ir => Ok(write!(std::io::stdout(), "{}", compiled.ir())?),
            None if self.prompt => say(printable(compiled.prompt().trim_end())),
            None if self.json => {
                let (mut report, (total, plain)) = (json!(compiled.report()), totals()?);
                report["replay"] = json!({"compiled": total, "plain": plain});
                say_json(&report)
            }
            None => {
                let ((total, plain), report) = (totals()?, compiled.report());
                let simulation = figures::simulation(recording.billed(&recording.plain()?));
                let sentences =
                    [figures::saving(&target.to_string(), total, plain)].into_iter().chain(simulation);
                let saving = wrapped(&Vec::from_iter(sentences).join("\n\n"));
                let title = bold(&format!("Request {at} of {count}, priced as {}", report.model));
                say(format_args!("{saving}\n\n{title}\n{}", overview(report)))
            }
        }
    }
}

fn overview(report: &Report) -> String {
    let bills = [
        ("compiled", report.sent),
        ("plain, with the cache used well", report.plain),
        ("as given", report.given),
    ];
    let bills = bills.map(|(name, bill)| {
        vec![name.into(), bill.tokens.to_string(), bill.read.to_string(), figures::dollars(bill.dollars)]
    });
    let mut sections = vec![table(&[("", 32), ("tokens", 0), ("from the cache", 0), ("input", 0)], bills)];
    let has_recall = report.added.iter().any(|added| added.text.is_some())
        || report.fragments.iter().any(|it| {
            it.kind == "tool" && it.tool.as_ref().is_some_and(|name| name.contains("tersec_recall"))
        });
    let notes =
        (!has_recall).then(|| "Recall is off in this request, so nothing is hidden from the model.".into());
    let notes = notes.into_iter().chain(report.warnings.iter().map(|warning| format!("Warning: {warning}.")));
    let miss = report
        .miss
        .iter()
        .filter(|_| report.rewrite.is_none())
        .map(|miss| format!("Cache: {}.", miss.detail));
    sections.extend(
        notes.chain(miss).chain(report.rewrite.iter().map(ToString::to_string)).map(|note| wrapped(&note)),
    );

    let passes = report.passes.iter().map(|pass| {
        let fragments = format!("{} {}", pass.fragments, if pass.rewrites { "already sent" } else { "new" });
        let gain =
            format!("{}{}", if pass.dollars < 0.0 { "-" } else { "+" }, figures::dollars(pass.dollars.abs()));
        let verdict = if pass.taken {
            "done"
        } else if pass.sum > 0.0 {
            "waits for more"
        } else {
            "not done"
        };
        let [saved, lost] = [pass.tokens_saved, pass.cached_tokens_lost].map(|tokens| tokens.to_string());
        vec![pass.name.clone(), fragments, saved, lost, gain, verdict.into()]
    });
    let gain = format!("gain over {:.0} requests", report.horizon);
    let header =
        [("pass", 10), ("fragments", 17), ("tokens saved", 0), ("cache lost", 0), (&*gain, 0), ("", 14)];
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

    let added = report.added.iter().map(|added| {
        let by = if added.text.is_some() {
            "Added by tersec."
        } else {
            "What the provider puts ahead of a request."
        };
        ["", added.name, "", &added.tokens.to_string(), "", "", by].map(str::to_owned).to_vec()
    });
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
        &[("id", 5), ("what", 14), ("given", 0), ("sent", 0), ("cache", 6), ("rendering", 9), ("why", 40)],
        added.chain(fragments),
    ));
    sections.push(
        "* is a cache marker. --fragment ID shows one fragment with its whole reason; --html OUT shows all."
            .into(),
    );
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
