//! Finding the user's logs, and reading them with a progress bar.

mod agents;
mod opencode;
mod proxy;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use tersec::Compiler;
use tersec_eval::{Logs, NamedRecording, Recording};

use crate::serve::Folder;
use crate::{files, warn};

const ENDINGS: [&str; 5] = [".json", ".jsonl", ".ndjson", ".gz", ".zst"];
const STANDARD_INPUT: &str = "-";
/// The first bytes of each kind of file that is not text.
const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTANDARD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const SQLITE: &[u8] = b"SQLite format 3\0";

#[derive(Args, Clone, Default)]
pub struct Sources {
    /// Logs, or folders of them, or - for standard input: requests, batch files, transcripts or OpenTelemetry exports
    #[arg(value_name = "PATH", required_unless_present_any = ["sessions", "proxy"])]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    agents: agents::Agents,
    /// Read what the proxy kept under --record
    #[arg(long)]
    proxy: bool,
    #[command(flatten)]
    folder: Folder,
    #[arg(skip)]
    as_recorded: bool,
}

/// What was made of the conversations in some logs.
pub struct Visited<T> {
    pub found: Vec<T>,
    /// What was skipped, and what else the user was warned of.
    pub warnings: Vec<String>,
}

impl Sources {
    pub fn of(paths: &[PathBuf]) -> Self {
        Self { paths: paths.to_vec(), ..Self::default() }
    }

    /// What the proxy with this folder has recorded.
    pub fn of_proxy(folder: Folder) -> Self {
        Self { proxy: true, folder, ..Self::default() }
    }

    /// Nothing is filled in, since nothing made up, such as reasoning, may go to a real endpoint.
    pub fn as_recorded(&self) -> Self {
        Self { as_recorded: true, ..self.clone() }
    }

    pub fn all(&self, compiler: &Compiler) -> Result<Vec<(String, Recording)>> {
        self.each(compiler, |name, recording| Ok((name, recording)))
    }

    /// What `visit` makes of each conversation. What cannot be read is skipped with a warning, unless that is all.
    pub fn each<T>(
        &self,
        compiler: &Compiler,
        visit: impl FnMut(String, Recording) -> Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.visit(compiler, visit)?.found)
    }

    /// The same with the warnings, for a page that is read away from the terminal.
    pub fn visit<T>(
        &self,
        compiler: &Compiler,
        mut visit: impl FnMut(String, Recording) -> Result<T>,
    ) -> Result<Visited<T>> {
        let mut told = Vec::new();
        let mut tell = |warning: String| {
            warn(&warning);
            told.push(warning);
        };
        let paths = self.files(&mut tell)?;
        let recorded = if self.proxy { proxy::conversations(&self.folder.existing()?)? } else { Vec::new() };
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}")?;
        let bar = ProgressBar::new((paths.len() + recorded.len()) as u64).with_style(style);
        let mut logs = Logs::new(compiler).as_recorded(self.as_recorded);

        let mut found = Vec::new();
        let mut skipped = Vec::new();
        let mut warnings = BTreeSet::new();
        let mut take = |read: Result<NamedRecording>| {
            let visited = read.and_then(|NamedRecording { name, recording }| {
                warnings.extend(recording.warnings().iter().cloned());
                visit(name.clone(), recording).context(name)
            });
            match visited {
                Ok(visited) => found.push(visited),
                Err(error) => skipped.push(error),
            }
        };
        for path in bar.wrap_iter(paths.iter()) {
            if let Err(error) = read_file(path, &mut logs, &mut take) {
                take(Err(error));
            }
        }
        for proxy::Conversation { id, body, exchanges } in bar.wrap_iter(recorded.into_iter()) {
            take(logs.read_proxied(&id, body, &exchanges).map_err(Into::into));
        }
        // Only now is it known which requests make up one conversation.
        let joined = logs.finish();
        bar.reset();
        bar.set_length(joined.len() as u64);
        for read in bar.wrap_iter(joined) {
            take(read.map_err(Into::into));
        }
        bar.finish_and_clear();

        if found.is_empty() && skipped.len() == 1 {
            return Err(skipped.remove(0));
        }
        for error in skipped {
            tell(format!("skipped {error:#}"));
        }
        ensure!(!found.is_empty(), "none of these logs holds a conversation");
        for warning in warnings {
            tell(warning);
        }
        Ok(Visited { found, warnings: told })
    }

    /// The files named, and the logs under the folders named, in order.
    fn files(&self, tell: &mut impl FnMut(String)) -> Result<Vec<PathBuf>> {
        let mut roots = self.paths.clone();
        roots.extend(self.agents.places()?);
        let (mut found, roots): (Vec<_>, Vec<_>) = roots.into_iter().partition(|root| root == STANDARD_INPUT);
        for root in roots {
            let logs = logs_under(&root, tell)?;
            if logs.is_empty() {
                tell(format!("{} holds no .json, .jsonl, .gz or .zst file", root.display()));
            }
            found.extend(logs);
        }
        ensure!(self.proxy || !found.is_empty(), "there is no log to read");
        Ok(found)
    }
}

/// The logs in a folder at any depth, or `root` itself if it is a file of any name.
fn logs_under(root: &Path, tell: &mut impl FnMut(String)) -> Result<Vec<PathBuf>> {
    let mut logs = Vec::new();
    for entry in walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name() {
        match entry {
            Err(error) if error.depth() == 0 => return Err(error.into()),
            Err(error) => tell(format!("skipped: {error}")),
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) if entry.depth() == 0 || is_log(&entry.file_name().to_string_lossy()) => {
                logs.push(entry.into_path())
            }
            Ok(_) => {}
        }
    }
    Ok(logs)
}

fn is_log(name: &str) -> bool {
    // Claude Code keeps a `.meta.json` beside each subagent's transcript.
    ENDINGS.iter().any(|ending| name.ends_with(ending))
        && !name.starts_with('.')
        && !name.ends_with(".meta.json")
}

/// Hands each conversation that is whole in a file to `take`.
fn read_file(path: &Path, logs: &mut Logs, take: &mut impl FnMut(Result<NamedRecording>)) -> Result<()> {
    let name = if path == STANDARD_INPUT { "standard input".into() } else { path.display().to_string() };
    let mut file = files::open(Some(path))?;
    let start = file.fill_buf().context(name.clone())?;
    let log: Box<dyn BufRead> = if start.starts_with(GZIP) {
        Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(file)))
    } else if start.starts_with(ZSTANDARD) {
        Box::new(BufReader::new(zstd::Decoder::with_buffer(file)?))
    } else if start.starts_with(SQLITE) {
        return read_database(path, logs, take).with_context(|| format!("{name}, as opencode's database"));
    } else {
        file
    };
    for read in logs.read(&name, log) {
        take(read.map_err(Into::into));
    }
    Ok(())
}

fn read_database(path: &Path, logs: &mut Logs, take: &mut impl FnMut(Result<NamedRecording>)) -> Result<()> {
    let database = opencode::Database::open(path)?;
    for session in database.sessions()? {
        let name = format!("{}#{session}", path.display());
        match database.export(&session) {
            Ok(export) => {
                for read in logs.read(&name, export.as_bytes()) {
                    take(read.map_err(Into::into));
                }
            }
            Err(error) => take(Err(error.context(name))),
        }
    }
    Ok(())
}
