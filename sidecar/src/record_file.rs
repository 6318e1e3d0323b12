//! A file of records, one a line, to which any number of processes append.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use tersec_ir::{Error, ErrorKind, Result};

use crate::record::Record;

/// A file of records, for `tersec records` and `tersec rules suggest`.
#[derive(Clone, Debug)]
pub struct RecordFile(PathBuf);

impl RecordFile {
    /// The file at `path`, which is created when it is first appended to.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Adds records.
    pub fn append(&self, records: &[Record]) -> Result<()> {
        let lines: String = records.iter().map(|record| format!("{}\n", serde_json::json!(record))).collect();
        let file = File::options().create(true).append(true).open(&self.0);
        // One write, so that the lines of two processes are not mixed.
        let written = file.and_then(|mut file| file.write_all(lines.as_bytes()));
        written.map_err(|cause| {
            Error::new(ErrorKind::Settings, format!("cannot write {}: {cause}", self.0.display()))
        })
    }
}
