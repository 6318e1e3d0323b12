//! The shape that the files of models, hosts and agents share: a version, and a table for each name.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind, Result};

const VERSION: i64 = 1;

/// Reads each table of a TOML file as a `T`. An error names the table.
pub fn read_tables<T: DeserializeOwned>(toml: &str) -> Result<BTreeMap<String, T>> {
    let mut file: toml::Table = toml.trim_start_matches('\u{feff}').parse().map_err(wrong)?;
    if let Some(version) = file.remove("version")
        && version.as_integer() != Some(VERSION)
    {
        return Err(wrong(format!("it has version {version}, and this release reads version {VERSION}")));
    }
    let mut tables = BTreeMap::new();
    for (name, table) in file {
        let table = table.try_into().map_err(|cause| wrong(cause).within(format_args!("[{name}]")))?;
        tables.insert(name, table);
    }
    Ok(tables)
}

fn wrong(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Settings, cause.to_string().trim_end())
}
