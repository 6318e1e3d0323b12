//! Rows of cells as JSON records, with every cell spelled as its owner spells it.

use rustc_hash::FxHashSet;
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

/// One row, under the names of its columns.
struct Record<'a> {
    names: &'a [String],
    cells: Vec<Box<RawValue>>,
}

pub(super) fn records<Row: Serialize>(columns: &[&str], rows: &[Row]) -> Result<Box<RawValue>, String> {
    let names = distinct(columns);
    let mut records = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let json = serde_json::to_string(row).map_err(|cause| format!("row {index} is not JSON: {cause}"))?;
        match serde_json::from_str::<Vec<_>>(&json) {
            Ok(cells) if cells.len() == names.len() => records.push(Record { names: &names, cells }),
            _ => return Err(format!("row {index} is not a list of {} cells", names.len())),
        }
    }
    // With no record to hold them, the names would be lost.
    let json = if records.is_empty() {
        to_raw_value(&serde_json::json!({"columns": names, "rows": []}))
    } else {
        to_raw_value(&records)
    };
    json.map_err(|cause| cause.to_string())
}

/// The names, with a number after each that an earlier column has.
fn distinct(columns: &[&str]) -> Vec<String> {
    let mut taken: FxHashSet<_> = columns.iter().map(|&column| column.to_owned()).collect();
    let mut seen = FxHashSet::default();
    let mut names = Vec::new();
    for &column in columns {
        if seen.insert(column) {
            names.push(column.to_owned());
            continue;
        }
        let mut numbered = (2..).map(|number| format!("{column}_{number}"));
        let name = numbered.find(|name| !taken.contains(name)).expect("there are only so many columns");
        taken.insert(name.clone());
        names.push(name);
    }
    names
}

impl Serialize for Record<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.names.iter().zip(&self.cells))
    }
}
