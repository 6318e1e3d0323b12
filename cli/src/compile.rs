//! The commands that stand in a request's way: `compile`, `count`, `recall` and `observe`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Deserialize;
use serde_json::value::RawValue;
use tersec::{Compiler, Conversation, Request};

use crate::settings::{Flags, Planning, Reading};
use crate::{files, say_json, warn};

#[derive(Args)]
pub struct Input {
    /// The request [default: standard input]
    file: Option<PathBuf>,
    /// Take one request a line, or {"time": UNIX_SECONDS, "request": …}, and answer each with a line
    #[arg(long)]
    lines: bool,
}

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    input: Input,
    /// Keep the conversation in this file between runs
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// When the request is sent: `now`, or a time such as 2026-12-25T10:00:00Z [default: the cache is warm]
    #[arg(long, value_name = "TIME")]
    time: Option<String>,
    /// Narrow the tools to this bundle
    #[arg(long, value_name = "NAME")]
    bundle: Option<String>,
    /// Write the report of the last request to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Append the records of image decisions and recalls to this file
    #[arg(long, value_name = "FILE")]
    records: Option<PathBuf>,
    #[command(flatten)]
    planning: Flags<Planning>,
}

#[derive(Args)]
pub struct Count {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    reading: Flags<Reading>,
}

#[derive(Args)]
pub struct Recall {
    /// The request whose history holds the content [default: standard input]
    file: Option<PathBuf>,
    /// The call, as the JSON that the provider's reply holds
    #[arg(long, value_name = "JSON")]
    call: String,
    #[command(flatten)]
    reading: Flags<Reading>,
}

#[derive(Args)]
pub struct Observe {
    /// The response, its usage, its stream, or an error about bound reasoning [default: standard input]
    file: Option<PathBuf>,
    /// The conversation's state
    #[arg(long, value_name = "FILE")]
    state: PathBuf,
    /// If the provider refused or dropped reasoning, leave it out from now on
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    reading: Flags<Reading>,
}

impl Compile {
    pub fn run(self) -> Result<()> {
        let compiler = self.planning.builder()?.build()?;
        let (mut conversation, mut file) =
            (compiler.conversation(), self.state.as_deref().map(StateFile::new));
        file.iter_mut().try_for_each(|file| file.refresh(&mut conversation, &compiler))?;
        let fixed_time = self
            .time
            .as_deref()
            .filter(|&time| time != "now")
            .map(str::parse::<jiff::Timestamp>)
            .transpose()
            .context("--time")?;
        let is_kept = self.input.lines || self.state.is_some() || self.records.is_some();
        let mut warned = HashSet::new();
        let answered = self.input.answer(|body, time| {
            file.iter_mut().try_for_each(|file| file.refresh(&mut conversation, &compiler))?;
            let mut request =
                self.bundle.iter().fold(Request::from(body), |request, bundle| request.bundle(bundle));
            let flagged =
                self.time.as_ref().map(|_| fixed_time.map_or_else(SystemTime::now, SystemTime::from));
            request = time.or(flagged).into_iter().fold(request, Request::at);
            let compiled = if is_kept { conversation.compile(request) } else { compiler.compile(request) }?;
            compiled.warnings().into_iter().filter(|warning| warned.insert(warning.clone())).for_each(warn);
            if let Some(path) = &self.report {
                files::write(path, &serde_json::to_string_pretty(compiled.report())?)?;
            }
            files::append(self.records.as_deref(), &conversation.take_records())?;
            // The state goes first: a request must never be sent that the state does not know of.
            file.iter_mut().try_for_each(|file| file.save(&conversation))?;
            Ok(compiled.into_body())
        });
        // The answers are out, so the sidecar's scorers can now be waited for and kept.
        if let Some(mut file) = file.filter(|_| conversation.wait_for_sidecar()) {
            file.refresh(&mut conversation, &compiler)?;
            file.save(&conversation)?;
        }
        answered
    }
}

impl Count {
    pub fn run(self) -> Result<()> {
        let compiler = self.reading.builder()?.build()?;
        self.input.answer(|body, _| Ok(compiler.count(body)?.to_string()))
    }
}

impl Recall {
    pub fn run(self) -> Result<()> {
        let request = files::read(self.file.as_deref())?;
        say_json(&self.reading.builder()?.build()?.recall(&request, &self.call)?.messages())
    }
}

impl Observe {
    pub fn run(self) -> Result<()> {
        let mut conversation = restore(&self.reading.builder()?.build()?, &self.state)?;
        let response = files::read(self.file.as_deref())?;
        let observation = conversation.observe(&response)?;
        if self.repair {
            conversation.repair(&response);
        }
        files::write_private(&self.state, &conversation.save())?;
        say_json(&observation)
    }
}

/// The file of a conversation, which `observe` may write to between two lines.
struct StateFile<'a> {
    path: &'a Path,
    /// What it held when it was last read or written.
    known: Option<String>,
}

impl<'a> StateFile<'a> {
    fn new(path: &'a Path) -> Self {
        Self { path, known: None }
    }

    /// Makes `conversation` the one in the file, if someone else has written that.
    fn refresh(&mut self, conversation: &mut Conversation, compiler: &Compiler) -> Result<()> {
        let held = self.path.exists().then(|| files::read(Some(self.path))).transpose()?;
        if let Some(state) = held.filter(|held| Some(held) != self.known.as_ref()) {
            *conversation = compiler.restore(&state).with_context(|| self.path.display().to_string())?;
            self.known = Some(state);
        }
        Ok(())
    }

    fn save(&mut self, conversation: &Conversation) -> Result<()> {
        files::write_private(self.path, self.known.insert(conversation.save()))
    }
}

/// The request on a line, and its time if the line gives one.
fn timed(line: &str) -> Result<(&str, Option<SystemTime>)> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Timed<'a> {
        time: Option<f64>,
        #[serde(borrow)]
        request: &'a RawValue,
    }
    let members = line.trim_start().strip_prefix('{').unwrap_or_default().trim_start();
    if !members.starts_with("\"time\"") && !members.starts_with("\"request\"") {
        return Ok((line, None));
    }
    let Timed { time, request } =
        serde_json::from_str(line).context(r#"expected {"time": UNIX_SECONDS, "request": …}"#)?;
    let at = |seconds| SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?);
    Ok((
        request.get(),
        time.map(|seconds| at(seconds).context("$.time: expected seconds since 1970")).transpose()?,
    ))
}

fn restore(compiler: &Compiler, path: &Path) -> Result<Conversation> {
    compiler.restore(&files::read(Some(path))?).with_context(|| path.display().to_string())
}

impl Input {
    /// Prints the answer to the request, or to each line. A line that fails is answered with its error.
    fn answer(&self, mut answer: impl FnMut(&str, Option<SystemTime>) -> Result<String>) -> Result<()> {
        let mut out = io::stdout().lock();
        if !self.lines {
            return Ok(out.write_all((answer(&files::read(self.file.as_deref())?, None)? + "\n").as_bytes())?);
        }
        let (mut input, mut line, mut failures) = (files::open(self.file.as_deref())?, Vec::new(), 0);
        while files::read_line(&mut input, &mut line)? {
            if line.trim_ascii().is_empty() {
                continue;
            }
            let text = files::text(&line)
                .and_then(timed)
                .and_then(|(body, time)| answer(body, time))
                .unwrap_or_else(|error| {
                    failures += 1;
                    serde_json::json!({"error": format!("{error:#}")}).to_string()
                });
            out.write_all((text + "\n").as_bytes())?;
            out.flush()?;
        }
        ensure!(failures == 0, "{failures} of the lines were refused; each must hold one whole request");
        Ok(())
    }
}
