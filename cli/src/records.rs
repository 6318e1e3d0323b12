//! `records`: summing up records, and adding how a task went.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use tersec::{Record, RecordFile, Summary};

use crate::serve::Folder;
use crate::{files, say, say_json};

#[derive(Args)]
pub struct Records {
    /// Files of records [default: the proxy's records]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// First add that the task in this conversation succeeded
    #[arg(long, value_name = "CONVERSATION", conflicts_with = "failed")]
    succeeded: Option<String>,
    /// First add that it failed
    #[arg(long, value_name = "CONVERSATION")]
    failed: Option<String>,
    /// Print each record, in place of their sums
    #[arg(long)]
    lines: bool,
    #[command(flatten)]
    folder: Folder,
}

impl Records {
    pub fn run(self) -> Result<()> {
        let mut records =
            if self.files.is_empty() { self.folder.existing()?.records()? } else { read(&self.files)? };
        if let Some(conversation) = self.succeeded.as_ref().or(self.failed.as_ref()) {
            let is_known = records.iter().any(|record| record.conversation.as_ref() == Some(conversation));
            ensure!(is_known, "no record is of the conversation {conversation:?}");
            let task = [Record::task(conversation, self.succeeded.is_some())];
            match &self.files[..] {
                [] => self.folder.existing()?.add_records(&task)?,
                [file] => RecordFile::new(file).append(&task)?,
                _ => bail!("give one file to add to"),
            }
            records.extend(task);
        }
        if !self.lines {
            return say_json(&Summary::of(&records));
        }
        for record in records {
            say(serde_json::to_string(&record)?)?;
        }
        Ok(())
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
