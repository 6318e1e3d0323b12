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
    /// Append the records of image decisions, and of what was hidden and recalled, to this file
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
        let mut session = Session::open(&compiler, self.state.as_deref())?;
        let clock = Clock::parse(self.time.as_deref())?;
        let is_kept = self.input.lines || self.state.is_some() || self.records.is_some();
        let mut warned = HashSet::new();
        let answered = self.input.answer(|body, time| {
            session.refresh()?;
            let mut request = Request::from(body);
            if let Some(bundle) = &self.bundle {
                request = request.bundle(bundle);
            }
            if let Some(time) = time.or_else(|| clock.read()) {
                request = request.at(time);
            }
            let compiled =
                if is_kept { session.conversation.compile(request)? } else { compiler.compile(request)? };
            for warning in compiled.warnings() {
                if warned.insert(warning.clone()) {
                    warn(warning);
                }
            }
            if let Some(path) = &self.report {
                files::write(path, &serde_json::to_string_pretty(compiled.report())?)?;
            }
            if let Some(path) = &self.records {
                tersec::RecordFile::new(path).append(&session.conversation.take_records())?;
            }
            // The state goes first: a request must never be sent that the state does not know of.
            session.save()?;
            Ok(compiled.into_body())
        });
        // The answers are out, so the sidecar's scorers can now be waited for and kept.
        #[cfg(feature = "scorers")]
        if self.state.is_some() && session.conversation.wait_for_sidecar() {
            session.refresh()?;
            session.save()?;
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

/// A conversation, and the file that it is kept in, if any. `observe` may write to that between two lines.
struct Session<'a> {
    compiler: &'a Compiler,
    conversation: Conversation,
    path: Option<&'a Path>,
    /// What the file held when it was last read or written.
    known: Option<String>,
}

impl<'a> Session<'a> {
    fn open(compiler: &'a Compiler, path: Option<&'a Path>) -> Result<Self> {
        let mut session = Self { compiler, conversation: compiler.conversation(), path, known: None };
        session.refresh()?;
        Ok(session)
    }

    /// Takes the conversation from the file, if someone else has written that.
    fn refresh(&mut self) -> Result<()> {
        let Some(path) = self.path else { return Ok(()) };
        let Some(state) = files::read_if_present(path)? else { return Ok(()) };
        if self.known.as_ref() != Some(&state) {
            self.conversation = self.compiler.restore(&state).with_context(|| path.display().to_string())?;
            self.known = Some(state);
        }
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        let Some(path) = self.path else { return Ok(()) };
        files::write_private(path, self.known.insert(self.conversation.save()))
    }
}

/// What `--time` says.
enum Clock {
    Unknown,
    Now,
    Fixed(SystemTime),
}

impl Clock {
    fn parse(flag: Option<&str>) -> Result<Self> {
        Ok(match flag {
            None => Self::Unknown,
            Some("now") => Self::Now,
            Some(time) => Self::Fixed(time.parse::<jiff::Timestamp>().context("--time")?.into()),
        })
    }

    fn read(&self) -> Option<SystemTime> {
        match self {
            Self::Unknown => None,
            Self::Now => Some(SystemTime::now()),
            Self::Fixed(time) => Some(*time),
        }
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
    // Most lines are bare requests, and must not be parsed twice.
    let members = line.trim_start().strip_prefix('{').unwrap_or_default().trim_start();
    if !members.starts_with("\"time\"") && !members.starts_with("\"request\"") {
        return Ok((line, None));
    }
    let Timed { time, request } =
        serde_json::from_str(line).context(r#"expected {"time": UNIX_SECONDS, "request": …}"#)?;
    let Some(seconds) = time else { return Ok((request.get(), None)) };
    let time =
        Duration::try_from_secs_f64(seconds).ok().and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since));
    Ok((request.get(), Some(time.context("$.time: expected seconds since 1970")?)))
}

fn restore(compiler: &Compiler, path: &Path) -> Result<Conversation> {
    compiler.restore(&files::read(Some(path))?).with_context(|| path.display().to_string())
}

impl Input {
    /// Prints the answer to the request, or to each line. A line that fails is answered with its error.
    fn answer(&self, mut answer: impl FnMut(&str, Option<SystemTime>) -> Result<String>) -> Result<()> {
        let mut out = io::stdout().lock();
        if !self.lines {
            let request = files::read(self.file.as_deref())?;
            out.write_all((answer(&request, None)? + "\n").as_bytes())?;
            return Ok(());
        }
        let mut input = files::open(self.file.as_deref())?;
        let mut line = Vec::new();
        let mut failures = 0;
        while files::read_line(&mut input, &mut line)? {
            if line.trim_ascii().is_empty() {
                continue;
            }
            let text = match files::text(&line).and_then(timed).and_then(|(body, time)| answer(body, time)) {
                Ok(text) => text,
                Err(error) => {
                    failures += 1;
                    serde_json::json!({"error": format!("{error:#}")}).to_string()
                }
            };
            out.write_all((text + "\n").as_bytes())?;
            out.flush()?;
        }
        ensure!(failures == 0, "{failures} of the lines were refused; each must hold one whole request");
        Ok(())
    }
}
