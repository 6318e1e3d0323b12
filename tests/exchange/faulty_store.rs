//! A store that a test can take down, empty, or make forget one write.

use std::collections::HashMap;
use std::sync::Mutex;

use tersec::store::{Result, Store};

#[derive(Default)]
pub struct FaultyStore {
    pub entries: Mutex<HashMap<String, String>>,
    pub is_down: Mutex<bool>,
    /// The keys of each write that held no hidden round.
    pub ordinary_writes: Mutex<Vec<Vec<String>>>,
}

impl FaultyStore {
    fn check(&self) -> Result<()> {
        if *self.is_down.lock().unwrap() { Err("it is down".into()) } else { Ok(()) }
    }
}

impl Store for FaultyStore {
    fn get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        self.check()?;
        Ok(keys.iter().map(|key| self.entries.lock().unwrap().get(key).cloned()).collect())
    }

    fn put(&self, entries: &[(String, String)]) -> Result<()> {
        self.check()?;
        if entries.iter().all(|(_, text)| !text.contains("tersec_recall")) {
            self.ordinary_writes.lock().unwrap().push(entries.iter().map(|(key, _)| key.clone()).collect());
        }
        self.entries.lock().unwrap().extend(entries.iter().cloned());
        Ok(())
    }
}
