//! The exchange, for a transport that only moves bytes.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, HeaderValue};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use serde_json::json;
use tersec::exchange::{Action, Vendor};
use tersec::store::{self, SqliteStore, Store};
use tersec::{Error, ErrorKind};

use crate::terms::for_python;
use crate::{Compiled, Compiler, work};

type Headers = Vec<(PyBackedBytes, PyBackedBytes)>;
/// An action as its name, a status, headers and bytes.
type Polled<'py> = (&'static str, u16, Vec<(Bound<'py, PyBytes>, Bound<'py, PyBytes>)>, Bound<'py, PyBytes>);

#[pyclass(frozen)]
pub(crate) struct Exchanger(tersec::Exchanger);

#[derive(FromPyObject)]
enum Place {
    File(PathBuf),
    Batches(Py<PyAny>),
}

#[pymethods]
impl Exchanger {
    #[new]
    fn new(
        py: Python,
        compiler: &Compiler,
        store: Option<Place>,
        seconds: f64,
        max_recalls: u32,
        shadow: bool,
    ) -> PyResult<Self> {
        let exchanger = tersec::Exchanger::new(compiler.0.clone()).max_recalls(max_recalls).shadow(shadow);
        let lifetime = Duration::try_from_secs_f64(seconds).map_err(wrong)?;
        Ok(Self(match store {
            None => exchanger,
            Some(Place::Batches(batches)) => exchanger.store(PythonStore { batches, lifetime }),
            Some(Place::File(path)) => {
                let store =
                    work(py, || SqliteStore::open(path).map_err(|it| Error::new(ErrorKind::State, it)))?;
                exchanger.store(store.expiring_after(lifetime))
            }
        }))
    }

    #[staticmethod]
    fn concerns(method: &str, url: &str) -> bool {
        method
            .parse()
            .ok()
            .zip(url.parse().ok())
            .is_some_and(|(method, uri)| tersec::Exchanger::concerns(&method, &uri))
    }

    fn begin(
        &self,
        py: Python,
        method: &str,
        url: &str,
        headers: Headers,
        body: &[u8],
    ) -> PyResult<Exchange> {
        let mut request =
            http::Request::builder().method(method).uri(url).body(body.to_vec().into()).map_err(wrong)?;
        *request.headers_mut() = header_map(headers)?;
        Ok(Exchange(Mutex::new(py.detach(|| self.0.begin(request, SystemTime::now())))))
    }
}

#[pyclass(frozen)]
pub(crate) struct Exchange(Mutex<tersec::Exchange>);

impl Exchange {
    /// Without the GIL, which the holder of the lock may need for the store.
    fn with<T: Send>(&self, py: Python, work: impl FnOnce(&mut tersec::Exchange) -> T + Send) -> T {
        py.detach(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

#[pymethods]
impl Exchange {
    fn poll<'py>(&self, py: Python<'py>) -> Option<Polled<'py>> {
        let bytes = |bytes: &[u8]| PyBytes::new(py, bytes);
        let pairs = |headers: &HeaderMap| {
            headers.iter().map(|(name, it)| (bytes(name.as_ref()), bytes(it.as_ref()))).collect()
        };
        Some(match self.with(py, tersec::Exchange::poll)? {
            Action::Send(request) => ("send", 0, pairs(request.headers()), bytes(request.body())),
            Action::Read => ("read", 0, Vec::new(), bytes(b"")),
            Action::Head(head) => ("head", head.status().as_u16(), pairs(head.headers()), bytes(b"")),
            Action::Data(data) => ("data", 0, Vec::new(), bytes(&data)),
        })
    }

    fn receive_head(&self, py: Python, status: u16, headers: Headers) -> PyResult<()> {
        let mut head = http::Response::builder().status(status).body(()).map_err(wrong)?;
        *head.headers_mut() = header_map(headers)?;
        self.with(py, |exchange| exchange.receive_head(head));
        Ok(())
    }

    fn receive(&self, py: Python, data: &[u8]) {
        self.with(py, |exchange| exchange.receive(data));
    }

    fn receive_end(&self, py: Python) {
        self.with(py, tersec::Exchange::receive_end);
    }

    fn outcome(&self, py: Python) -> Option<String> {
        let mut outcome = self.with(py, |exchange| exchange.outcome().cloned())?;
        outcome.notice.iter_mut().for_each(|notice| notice.detail = for_python(&notice.detail));
        // OpenTelemetry's names.
        let provider = outcome.format.map(|format| match format.route("").0 {
            Vendor::Anthropic => "anthropic",
            Vendor::OpenAi => "openai",
            Vendor::Google => "gcp.gen_ai",
        });
        Some(json!([outcome, outcome.to_string(), provider]).to_string())
    }

    fn warnings(&self, py: Python) -> Vec<String> {
        self.with(py, |exchange| exchange.warnings().iter().map(|warning| for_python(warning)).collect())
    }

    fn compiled(&self, py: Python) -> Vec<Compiled> {
        self.with(py, |exchange| exchange.compiled().iter().cloned().map(Compiled).collect())
    }
}

struct PythonStore {
    batches: Py<PyAny>,
    lifetime: Duration,
}

impl Store for PythonStore {
    fn get(&self, keys: &[String]) -> store::Result<Vec<Option<String>>> {
        Ok(Python::attach(|py| self.batches.call_method1(py, "get", (keys,))?.extract(py))?)
    }

    fn put(&self, entries: &[(String, String)]) -> store::Result<()> {
        Ok(Python::attach(|py| self.batches.call_method1(py, "put", (entries,)).map(drop))?)
    }

    fn lifetime(&self) -> Duration {
        self.lifetime
    }
}

fn header_map(headers: Headers) -> PyResult<HeaderMap> {
    let header = |(name, value): (PyBackedBytes, PyBackedBytes)| {
        Ok((HeaderName::from_bytes(&name).map_err(wrong)?, HeaderValue::from_bytes(&value).map_err(wrong)?))
    };
    headers.into_iter().map(header).collect()
}

fn wrong(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}
