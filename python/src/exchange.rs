//! The exchange, for a transport that only moves bytes. The store's actions are carried out here.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use http::{HeaderMap, HeaderName, HeaderValue};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use serde_json::json;
use tersec::exchange::{Action, Event, Totals};

use crate::store::Place;
use crate::terms::for_python;
use crate::{Compiled, Compiler, wrong};

type Headers = Vec<(PyBackedBytes, PyBackedBytes)>;
/// An action as its name, a status, headers and bytes.
type Polled<'py> = (&'static str, u16, Vec<(Bound<'py, PyBytes>, Bound<'py, PyBytes>)>, Bound<'py, PyBytes>);

#[pyclass(frozen)]
pub(crate) struct Exchanger {
    inner: tersec::Exchanger,
    totals: Arc<Mutex<Totals>>,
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
        let mut inner = tersec::Exchanger::new(compiler.0.clone())
            .max_recalls(max_recalls)
            .shadow(shadow)
            .keep_bodies(false);
        if let Some(place) = store {
            inner = inner.store(place.open(py, seconds)?);
        }
        Ok(Self { inner, totals: Arc::default() })
    }

    #[staticmethod]
    fn concerns(method: &str, url: &str) -> bool {
        let parsed = method.parse().ok().zip(url.parse().ok());
        parsed.is_some_and(|(method, uri)| tersec::Exchanger::concerns(&method, &uri))
    }

    fn begin(&self, method: &str, url: &str, headers: Headers, body: &[u8]) -> PyResult<Exchange> {
        let request = http::Request::builder().method(method).uri(url);
        let mut request = request.body(body.to_vec().into()).map_err(wrong)?;
        *request.headers_mut() = header_map(headers)?;
        let driver =
            Driver { exchange: self.inner.begin(request, SystemTime::now()), ready: VecDeque::new() };
        Ok(Exchange { driver: Mutex::new(driver), totals: Arc::clone(&self.totals) })
    }

    fn totals(&self) -> String {
        json!(*lock(&self.totals)).to_string()
    }
}

#[pyclass(frozen)]
pub(crate) struct Exchange {
    driver: Mutex<Driver>,
    totals: Arc<Mutex<Totals>>,
}

struct Driver {
    exchange: tersec::Exchange,
    /// The actions for Python that came up during [`Self::work`].
    ready: VecDeque<Action>,
}

#[pymethods]
impl Exchange {
    /// The next thing to send, read or deliver. It is `work` if that must be called first.
    fn poll<'py>(&self, py: Python<'py>) -> Option<Polled<'py>> {
        let bytes = |bytes: &[u8]| PyBytes::new(py, bytes);
        let pairs = |headers: &HeaderMap| {
            headers.iter().map(|(name, it)| (bytes(name.as_ref()), bytes(it.as_ref()))).collect()
        };
        Some(match py.detach(|| lock(&self.driver).poll())? {
            Action::Send(request) => ("send", 0, pairs(request.headers()), bytes(request.body())),
            Action::Read => ("read", 0, Vec::new(), bytes(b"")),
            Action::Head(head) => ("head", head.status().as_u16(), pairs(head.headers()), bytes(b"")),
            Action::Data(data) => ("data", 0, Vec::new(), bytes(&data)),
            _ => ("work", 0, Vec::new(), bytes(b"")),
        })
    }

    /// Compiles, and waits for the store. An event loop should have a thread do this.
    fn work(&self, py: Python) {
        py.detach(|| lock(&self.driver).work());
    }

    fn receive_head(&self, py: Python, status: u16, headers: Headers) -> PyResult<()> {
        let mut head = http::Response::builder().status(status).body(()).map_err(wrong)?;
        *head.headers_mut() = header_map(headers)?;
        self.with(py, |exchange| exchange.handle(Event::Head(head)));
        Ok(())
    }

    /// `None` is the end of the response.
    fn receive(&self, py: Python, data: Option<&[u8]>) {
        let event = data.map_or(Event::End, |data| Event::Data(data.to_vec().into()));
        self.with(py, |exchange| exchange.handle(event));
    }

    /// Ends the exchange wherever it is, and adds it to the totals. Returns its outcome, if it has one.
    fn end(&self, py: Python) -> Option<String> {
        let mut outcome = self.with(py, |exchange| {
            if let Some(save) = exchange.abort() {
                on_thread(|| Event::Saved(save.run()));
            }
            exchange.outcome().cloned()
        })?;
        lock(&self.totals).add(&outcome);
        if let Some(notice) = &mut outcome.notice {
            notice.detail = for_python(&notice.detail);
        }
        let provider = outcome.format.map(tersec::Format::provider);
        Some(json!([outcome, outcome.to_string(), provider]).to_string())
    }

    fn warnings(&self, py: Python) -> Vec<String> {
        self.with(py, |exchange| exchange.warnings().iter().map(|warning| for_python(warning)).collect())
    }

    fn compiled(&self, py: Python) -> Vec<Compiled> {
        self.with(py, |exchange| exchange.compiled().iter().cloned().map(Compiled).collect())
    }
}

impl Exchange {
    /// Without the GIL, which the store may need.
    fn with<T: Send>(&self, py: Python, work: impl FnOnce(&mut tersec::Exchange) -> T + Send) -> T {
        py.detach(|| work(&mut lock(&self.driver).exchange))
    }
}

impl Driver {
    fn poll(&mut self) -> Option<Action> {
        self.ready.pop_front().or_else(|| self.exchange.poll(SystemTime::now()))
    }

    /// Computes, and carries out the store's actions that follow, until it is Python's turn again.
    fn work(&mut self) {
        let mut operation = None;
        while let Some(action) = self.exchange.poll(SystemTime::now()) {
            match action {
                Action::Compute => self.exchange.compute(),
                Action::Load(load) => operation = Some(on_thread(|| Event::Loaded(load.run()))),
                Action::Save(save) => operation = Some(on_thread(|| Event::Saved(save.run()))),
                Action::Wait(until) => {
                    let (Some(operation), Some(time)) = (&operation, until) else { return };
                    let left = time.duration_since(SystemTime::now()).unwrap_or_default();
                    self.exchange.handle(operation.recv_timeout(left).unwrap_or(Event::Time(time)));
                }
                Action::Head(_) | Action::Data(_) => self.ready.push_back(action),
                Action::Send(_) | Action::Read => return self.ready.push_back(action),
            }
        }
    }
}

/// The job runs to its end even if nobody waits for it.
fn on_thread(job: impl FnOnce() -> Event + Send + 'static) -> Receiver<Event> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || drop(sender.send(job())));
    receiver
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn header_map(headers: Headers) -> PyResult<HeaderMap> {
    let header = |(name, value): (PyBackedBytes, PyBackedBytes)| {
        Ok((HeaderName::from_bytes(&name).map_err(wrong)?, HeaderValue::from_bytes(&value).map_err(wrong)?))
    };
    headers.into_iter().map(header).collect()
}
