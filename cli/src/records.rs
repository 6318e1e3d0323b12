//! Files of records, and the command `records`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use tersec::{Record, Summary};

use crate::{files, say_json};

#[derive(Args)]
pub struct Records {
    /// Files of records, as `compile --records` writes them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Records {
    pub fn run(self) -> Result<()> {
        say_json(&Summary::of(&read(&self.files)?))
    }
}

pub fn read(paths: &[PathBuf]) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for path in paths {
        let text = files::read(Some(path))?;
        records.extend(Record::read_lines(&text).with_context(|| path.display().to_string())?);
    }
    Ok(records)
}

/// Adds records to a file, one a line.
pub fn append(path: &Path, records: &[Record]) -> Result<()> {
    let mut lines = String::new();
    for record in records {
        lines += &serde_json::to_string(record)?;
        lines.push('\n');
    }
    // One write, so that the lines of two processes are not mixed.
    let file = File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(lines.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}
