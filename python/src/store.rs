//! The stores of the Python package: tersec's own, and the bridge to one that is written in Python.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use tersec::store::{self, SqliteStore, Store};
use tersec::{Error, ErrorKind};

use crate::{work, wrong};

/// Where a transport keeps its conversations.
#[derive(FromPyObject)]
pub(crate) enum Place {
    File(PathBuf),
    Batches(Py<PyAny>),
}

#[pyclass(frozen)]
pub(crate) struct MemoryStore(store::MemoryStore);

struct PythonStore {
    batches: Py<PyAny>,
    lifetime: Duration,
}

impl Place {
    /// The store, which keeps a conversation for `seconds`.
    pub fn open(self, py: Python, seconds: f64) -> PyResult<Arc<dyn Store>> {
        let lifetime = Duration::try_from_secs_f64(seconds).map_err(wrong)?;
        let path = match self {
            Self::Batches(batches) => return Ok(Arc::new(PythonStore { batches, lifetime })),
            Self::File(path) => path,
        };
        let store =
            work(py, || SqliteStore::open(path).map_err(|cause| Error::new(ErrorKind::State, cause)))?;
        if let Some(damage) = store.damage() {
            let category = py.import("tersec._errors")?.getattr("CompileWarning")?;
            py.import("warnings")?.call_method1("warn", (damage, category))?;
        }
        Ok(Arc::new(store.expiring_after(lifetime)))
    }
}

#[pymethods]
impl MemoryStore {
    #[new]
    fn new(bytes: usize) -> Self {
        Self(store::MemoryStore::new(bytes))
    }

    fn get(&self, key: String) -> PyResult<Option<String>> {
        Ok(self.0.get(&[key]).map_err(wrong)?.pop().flatten())
    }

    fn put(&self, key: String, text: String) -> PyResult<()> {
        self.0.put(&[(key, text)]).map_err(wrong)
    }

    fn delete(&self, key: &str) {
        self.0.remove(key);
    }
}

impl Store for PythonStore {
    fn get(&self, keys: &[String]) -> store::Result<Vec<Option<String>>> {
        in_python(|py| self.batches.call_method1(py, "get", (keys,))?.extract(py))
    }

    fn put(&self, entries: &[(String, String)]) -> store::Result<()> {
        in_python(|py| self.batches.call_method1(py, "put", (entries,)).map(drop))
    }

    fn lifetime(&self) -> Duration {
        self.lifetime
    }
}

/// The seconds for which a store must keep each entry so that a conversation lasts for `seconds`.
#[pyfunction]
pub(crate) fn entry_seconds(seconds: u64) -> u64 {
    store::entry_lifetime(Duration::from_secs(seconds)).as_secs()
}

/// A store is called on a thread that may outlive the interpreter.
fn in_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> store::Result<T> {
    let answer = Python::try_attach(|py| call(py).map_err(|cause| cause.to_string()));
    Ok(answer.ok_or("Python is shutting down")??)
}
