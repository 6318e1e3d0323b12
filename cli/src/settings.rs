//! The flags that set up a compiler.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use tersec::{Builder, Compiler, Format, Lifetime, Overflow, Past, Recall};

use crate::files;
use crate::scorers::Scoring;

/// What a request is, which every command needs to know.
#[derive(Args)]
#[command(next_help_heading = "Request")]
pub struct Reading {
    /// The request's format: anthropic, openai-chat, openai-responses or gemini [default: inferred]
    #[arg(long, value_name = "FORMAT")]
    from: Option<Format>,
    /// The format to write [default: the request's]
    #[arg(long, value_name = "FORMAT")]
    to: Option<Format>,
    /// Convert even if something cannot be carried over
    #[arg(long)]
    lossy: bool,
    /// Replace the request's model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Lay a TOML file of models over the catalogue
    #[arg(long, value_name = "FILE", env = "TERSEC_CATALOGUE")]
    catalogue: Option<PathBuf>,
}

/// How requests are planned.
#[derive(Args)]
#[command(next_help_heading = "Planning")]
pub struct Planning {
    /// Whether the earlier requests went through tersec (replay) or were sent as they stand (adopt)
    #[arg(long)]
    past: Option<PastFlag>,
    /// The requests to price over, this one included [default: estimated]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    horizon: Option<u32>,
    /// The most input tokens that a request may have
    #[arg(long, value_name = "TOKENS")]
    budget: Option<u32>,
    /// The last resort when bound reasoning keeps a request from fitting
    #[arg(long)]
    overflow: Option<OverflowFlag>,
    /// How long cache entries live [default: by the gaps between requests]
    #[arg(long)]
    lifetime: Option<LifetimeFlag>,
    /// Whether to declare the recall tool [default: where the request has tools]
    #[arg(long)]
    recall: Option<RecallFlag>,
    /// Never shorten the calls and results of matching tools
    #[arg(long, value_name = "PATTERN")]
    pin_tool: Vec<String>,
    /// Never shorten the calls and results for matching paths
    #[arg(long, value_name = "PATTERN")]
    pin_path: Vec<String>,
    /// A file of rules on what to keep and what to shorten
    #[arg(long, value_name = "FILE", env = "TERSEC_RULES")]
    pub rules: Option<PathBuf>,
    /// Switch off a pass
    #[arg(long, value_name = "PASS")]
    without: Vec<String>,
    /// Name a set of tools, as NAME=TOOL,TOOL
    #[arg(long, value_name = "NAME=TOOLS")]
    define_bundle: Vec<String>,
    /// Take an image as needed from a score of 65, in place of pricing its score
    #[arg(long)]
    threshold: bool,
    /// Let new images shrink to this many pixels a side; that shifts coordinates in them
    #[arg(long, value_name = "PIXELS", value_parser = clap::value_parser!(u32).range(1..))]
    downscale: Option<u32>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    scoring: Scoring,
}

#[derive(Clone, Copy, ValueEnum)]
enum PastFlag {
    Replay,
    Adopt,
}

#[derive(Clone, Copy, ValueEnum)]
enum OverflowFlag {
    DropReasoning,
    ProviderClears,
}

#[derive(Clone, Copy, ValueEnum)]
enum LifetimeFlag {
    Short,
    Long,
}

#[derive(Clone, Copy, ValueEnum)]
enum RecallFlag {
    On,
    Off,
}

/// Applies `set` if the flag was given.
fn given<T>(builder: Builder, flag: Option<T>, set: impl FnOnce(Builder, T) -> Builder) -> Builder {
    match flag {
        Some(value) => set(builder, value),
        None => builder,
    }
}

impl Reading {
    pub fn builder(&self) -> Result<Builder> {
        let catalogue = self.catalogue.as_deref().map(|path| files::read(Some(path))).transpose()?;
        let builder = given(Compiler::builder(), catalogue.as_deref(), Builder::catalogue);
        let builder = given(builder, self.to, Builder::to).lossy_conversion(self.lossy);
        Ok(given(given(builder, self.from, Builder::from), self.model.as_ref(), Builder::model))
    }
}

impl Planning {
    pub fn names_past(&self) -> bool {
        self.past.is_some()
    }

    pub fn builder(&self) -> Result<Builder> {
        let mut builder = self.reading.builder()?.image_threshold(self.threshold);
        builder = given(builder, self.horizon, Builder::horizon);
        builder = given(builder, self.budget, Builder::budget);
        builder = given(builder, self.downscale, Builder::downscale);
        builder =
            given(builder, self.past.map(|past| [Past::Replay, Past::Adopt][past as usize]), Builder::past);
        builder = given(
            builder,
            self.lifetime.map(|lifetime| [Lifetime::Short, Lifetime::Long][lifetime as usize]),
            Builder::lifetime,
        );
        builder = given(
            builder,
            self.recall.map(|recall| [Recall::On, Recall::Off][recall as usize]),
            Builder::recall,
        );
        let overflow = self
            .overflow
            .map(|overflow| [Overflow::DropReasoning, Overflow::ProviderClears][overflow as usize]);
        builder = given(builder, overflow, Builder::overflow);
        builder = self.pin_tool.iter().fold(builder, |builder, pattern| builder.pin_tool(pattern));
        builder = self.pin_path.iter().fold(builder, |builder, pattern| builder.pin_path(pattern));
        builder = self.without.iter().fold(builder, |builder, pass| builder.without_pass(pass));
        for bundle in &self.define_bundle {
            let (name, tools) = bundle
                .split_once('=')
                .with_context(|| format!("the bundle {bundle:?} is not NAME=TOOL,TOOL"))?;
            builder = builder.bundle(name, tools.split(',').filter(|tool| !tool.is_empty()));
        }
        if let Some(path) = &self.rules {
            let rules = files::read(Some(path))?;
            Compiler::builder().rules(&rules).build().with_context(|| path.display().to_string())?;
            builder = builder.rules(&rules);
        }
        Ok(builder.scorers(self.scoring.scorers()))
    }
}
