//! The records of choices, and of which kinds of content were hidden and recalled. They hold no content.

use anyhow::Result;
use tersec::Record;

use super::Ledger;

impl Ledger {
    pub fn add_records(&self, records: &[Record]) -> Result<()> {
        for record in records {
            let line = serde_json::to_string(record)?;
            let insert = "INSERT INTO records VALUES (unixepoch(), ?)";
            self.with(|connection| connection.prepare_cached(insert)?.execute([&line]))?;
        }
        Ok(())
    }

    /// The oldest first.
    pub fn records(&self) -> Result<Vec<Record>> {
        let select = "SELECT record FROM records ORDER BY rowid";
        let lines: Vec<String> =
            self.with(|connection| connection.prepare(select)?.query_map([], |row| row.get(0))?.collect())?;
        Ok(Record::read_lines(&lines.join("\n"))?)
    }
}
