//! `inspect` and `diff`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use tersec::{Compiled, Compiler, Past};
use tersec_eval::Recording;

use crate::logs::Sources;
use crate::overview::overview;
use crate::sentences::{guesses, saving, simulation};
use crate::settings::{Flags, Planning, Reading};
use crate::table::{bold, printable, wrapped};
use crate::{figures, files, html, say, say_json, warn};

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
    /// Write a page that shows each request, or the 400 around --at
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
        let target = config.target.unwrap_or_default();
        // Nothing is sent from here, so a guess about the past can break nothing.
        let past = config.past.unwrap_or(Past::Replay);
        let builder = Compiler::builder().config(config);
        let compiler = builder.clone().build()?;
        let (name, recording) = self.pick_conversation(&compiler)?;
        let count = recording.requests();
        let at = self.at.map_or(count, |at| at as usize);
        ensure!(at <= count, "--at {at} is past the end: the conversation has {count} requests");
        if let Some(path) = &self.html {
            let title = name.rsplit(['/', '\\']).next().unwrap_or_default();
            return files::write(path, &html::inspection(title, recording, &builder, &[target], at - 1)?);
        }

        let compiled = recording.compile(&builder.past(past).build()?, at - 1)?;
        if let Some(id) = &self.fragment {
            return say(fragment(&compiled, id)?);
        }
        if self.ir {
            return Ok(write!(std::io::stdout(), "{}", compiled.ir())?);
        }
        if self.prompt {
            return say(printable(compiled.prompt().trim_end()));
        }

        let report = compiled.report();
        let total = recording.replay(&compiler, |_, _| {})?;
        let plain = recording.plain()?;
        if self.json {
            let mut report = json!(report);
            report["replay"] = json!({"compiled": total, "plain": plain.total()});
            return say_json(&report);
        }
        let mut sentences = vec![saving(&target.to_string(), total, plain.total())];
        sentences.extend(simulation(recording.billed(&plain)));
        sentences.extend(guesses(&recording.guessed_models()));
        let title = bold(&format!(
            "Request {at} of {count}, priced as {}: the input that the log holds",
            report.model
        ));
        say(format_args!("{}\n\n{title}\n{}", wrapped(&sentences.join("\n\n")), overview(report)))
    }

    fn pick_conversation(&self, compiler: &Compiler) -> Result<(String, Recording)> {
        let mut all = Sources::of(std::slice::from_ref(&self.file)).all(compiler)?;
        let count = all.len();
        let number = self.conversation.map_or(count, |number| number as usize);
        ensure!(number <= count, "--conversation {number} is past the end: the log has {count}");
        if count > 1 && self.conversation.is_none() {
            warn(format_args!(
                "this is the last of the log's {count} conversations; pick another with --conversation"
            ));
        }
        Ok(all.swap_remove(number - 1))
    }
}

/// One fragment, as given and as sent. The `f` of its id may be left out.
fn fragment(compiled: &Compiled, id: &str) -> Result<String> {
    let fragments = &compiled.report().fragments;
    let number = id.trim_start_matches('f');
    let index = fragments.iter().position(|fragment| fragment.id.trim_start_matches('f') == number);
    let index = index.with_context(|| {
        format!("no fragment is called {id}; this request has f0 to f{}", fragments.len().saturating_sub(1))
    })?;
    let fragment = &fragments[index];
    let mut out = wrapped(&format!(
        "{} is the {} {} at {}. {}",
        fragment.id, fragment.role, fragment.kind, fragment.path, fragment.reason
    ));
    let original = match &fragment.image {
        Some(image) => Some(format!("(image) {}", image.description)),
        None => compiled.original(index),
    };
    let scorer = fragment.image.as_ref().and_then(|image| image.source.as_deref());
    let line = compiled.index_line(index);
    let sections = [
        (format!("Given, {} tokens", fragment.tokens), original.as_deref()),
        (format!("Sent, {} tokens", fragment.sent_tokens), compiled.replacement(index)),
        ("Its line in the index".to_owned(), line.as_deref()),
        ("Scorer".to_owned(), scorer),
    ];
    for (title, text) in sections {
        if let Some(text) = text {
            out += &format!("\n\n{}\n{}", bold(&title), printable(text));
        }
    }
    Ok(out)
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let first = files::read(Some(&self.first))?;
        let second = files::read(Some(&self.second))?;
        match self.reading.builder()?.build()?.diff(&first, &second)? {
            difference if self.json => say_json(&difference),
            None => say("One request extends the other, so nothing that was cached is lost."),
            Some(found) => say(wrapped(&format!(
                "The first difference is at {}.\n- {}\n+ {}\nAt most {} cached tokens are kept and {} are lost, which costs about {}{}.",
                found.path,
                found.before,
                found.after,
                found.cached_tokens_kept,
                found.cached_tokens_lost,
                figures::precise_dollars(found.dollars),
                if found.guessed { " at guessed prices" } else { "" }
            ))),
        }
    }
}
