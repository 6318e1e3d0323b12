//! The exchange, for a transport that only moves bytes.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::json;
use tersec::binding::{Call, Client, Headers, Step};

use crate::store::Place;
use crate::{Compiled, Compiler, work, wrong};

/// A step as its name, a status, headers and bytes.
type Polled<'py> = (&'static str, u16, Headers, Bound<'py, PyBytes>);

#[pyclass(frozen)]
pub(crate) struct Exchanger(Client);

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
        records: Option<PathBuf>,
    ) -> PyResult<Self> {
        let mut exchanger =
            tersec::Exchanger::new(compiler.0.clone()).max_recalls(max_recalls).shadow(shadow);
        if let Some(place) = store {
            exchanger = exchanger.store(place.open(py, seconds)?);
        }
        work(py, || Client::new(exchanger, records)).map(Self)
    }

    #[staticmethod]
    fn concerns(method: &str, url: &str) -> bool {
        Client::concerns(method, url)
    }

    fn begin(&self, url: &str, headers: Headers, body: &[u8]) -> PyResult<Exchange> {
        let call = self.0.begin(url, headers, body.to_vec().into()).map_err(wrong)?;
        Ok(Exchange(Mutex::new(call)))
    }

    fn record_task(&self, py: Python, conversation: &str, succeeded: bool) -> PyResult<()> {
        work(py, || self.0.record_task(conversation, succeeded))
    }

    fn totals(&self) -> String {
        json!(self.0.totals()).to_string()
    }
}

#[pyclass(frozen)]
pub(crate) struct Exchange(Mutex<Call>);

#[pymethods]
impl Exchange {
    fn poll<'py>(&self, py: Python<'py>) -> Option<Polled<'py>> {
        let bytes = |bytes: &[u8]| PyBytes::new(py, bytes);
        Some(match self.with(py, Call::poll)? {
            Step::Work => ("work", 0, Vec::new(), bytes(b"")),
            Step::Send(headers, body) => ("send", 0, headers, bytes(&body)),
            Step::Read => ("read", 0, Vec::new(), bytes(b"")),
            Step::Head(status, headers) => ("head", status, headers, bytes(b"")),
            Step::Data(data) => ("data", 0, Vec::new(), bytes(&data)),
        })
    }

    /// Compiles, and waits for the store. An event loop should have a thread do this.
    fn work(&self, py: Python) {
        self.with(py, Call::work);
    }

    fn receive_head(&self, py: Python, status: u16, headers: Headers) -> PyResult<()> {
        self.with(py, |call| call.receive_head(status, headers)).map_err(wrong)
    }

    fn receive(&self, py: Python, data: Option<&[u8]>) {
        self.with(py, |call| call.receive(data));
    }

    /// The outcome, if there is one, with its line for a log and the provider's name.
    fn end(&self, py: Python) -> Option<String> {
        let outcome = self.with(py, Call::end)?;
        Some(json!([outcome, outcome.to_string(), outcome.format.map(tersec::Format::provider)]).to_string())
    }

    fn take_warnings(&self, py: Python) -> Vec<String> {
        self.with(py, Call::take_warnings)
    }

    fn take_compiled(&self, py: Python) -> Vec<Compiled> {
        self.with(py, Call::take_compiled).into_iter().map(Compiled).collect()
    }
}

impl Exchange {
    /// Without the GIL, which the store may need.
    fn with<T: Send>(&self, py: Python, work: impl FnOnce(&mut Call) -> T + Send) -> T {
        py.detach(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}
