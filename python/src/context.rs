//! The builder, with Python callables as closures.

use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tersec::Piece;
use tersec::binding::piece;

use crate::{Conversation, work, wrong};

#[pyclass]
#[derive(Clone)]
pub struct Context {
    pub inner: tersec::Context,
    /// For each closure, the exception that it raised. Copies share those that they have in common.
    failures: Vec<Arc<OnceLock<PyErr>>>,
}

#[pymethods]
impl Context {
    #[new]
    fn new(model: &str, max_tokens: Option<u32>) -> Self {
        let mut inner = tersec::Context::new(model);
        if let Some(most) = max_tokens {
            inner = inner.max_tokens(most);
        }
        Self { inner, failures: Vec::new() }
    }

    fn add(&mut self, kind: &str, texts: Vec<String>, file: &[u8], notes: &Bound<PyDict>) -> PyResult<()> {
        let mut piece = piece(kind, &texts, file).map_err(wrong)?;
        let chance = notes.get_item("chance")?.map(|chance| chance.extract::<f32>()).transpose()?;
        for (name, value) in notes {
            piece = match (&*name.extract::<String>()?, chance) {
                ("verbose", _) => piece.verbose(self.closure(value.unbind())),
                ("terse", None) => piece.terse(self.closure(value.unbind())),
                ("terse", Some(chance)) => piece.summary(chance, self.closure(value.unbind())),
                ("pinned", _) if value.is_truthy()? => piece.pinned(),
                ("volatile", _) if value.is_truthy()? => piece.volatile(),
                ("description", _) => piece.description(&value.extract::<String>()?),
                ("loses", _) => piece.loses(value.extract()?),
                ("scorer", _) => piece.scorer(&value.extract::<String>()?),
                ("score", _) => piece.score(value.extract()?),
                ("chance" | "pinned" | "volatile", _) => piece,
                (name, _) => {
                    return Err(pyo3::exceptions::PyTypeError::new_err(format!(
                        "unexpected keyword argument {name:?}"
                    )));
                }
            };
        }
        self.inner.push(piece);
        Ok(())
    }

    fn copy(&self) -> Self {
        self.clone()
    }

    fn model(&self) -> &str {
        self.inner.model()
    }

    fn format(&self) -> &'static str {
        self.inner.format().name()
    }

    fn answer(&self) -> Option<String> {
        self.inner.answer()
    }

    fn calls(&self) -> Vec<(String, String, String)> {
        self.inner.calls().into_iter().map(|call| (call.id, call.tool, call.arguments)).collect()
    }

    fn request(&self, py: Python, format: &str) -> PyResult<String> {
        let request = work(py, || self.inner.request(format.parse()?));
        self.raise_failure(py).and(request)
    }

    fn save(&self, py: Python) -> PyResult<String> {
        let saved = work(py, || self.inner.save());
        self.raise_failure(py).and(saved)
    }

    #[staticmethod]
    fn load(py: Python, text: &str) -> PyResult<Self> {
        Ok(Self { inner: work(py, || tersec::Context::load(text))?, failures: Vec::new() })
    }

    fn recall(&mut self, py: Python, conversation: &Conversation, call: &str) -> PyResult<()> {
        self.inner.push(Piece::recalled(&work(py, || conversation.lock().recall(call))?));
        Ok(())
    }
}

impl Context {
    pub fn raise_failure(&self, py: Python) -> PyResult<()> {
        self.failures
            .iter()
            .find_map(|failure| failure.get())
            .map_or(Ok(()), |failure| Err(failure.clone_ref(py)))
    }

    fn closure(&mut self, callable: Py<PyAny>) -> impl FnOnce() -> String + Send + use<> {
        let failure = Arc::clone(self.failures.push_mut(Arc::default()));
        move || {
            let text = Python::attach(|py| callable.call0(py)?.extract::<String>(py));
            text.map_err(|error| failure.set(error)).unwrap_or_default()
        }
    }
}

/// `None` once it is finished.
#[pyclass]
pub struct StreamedReply(Option<tersec::StreamedReply>);

#[pymethods]
impl StreamedReply {
    #[new]
    fn new(py: Python, format: &str) -> PyResult<Self> {
        work(py, || format.parse()).map(|format| Self(Some(tersec::StreamedReply::new(format))))
    }

    /// Takes the JSON of an event, and returns the words in it.
    fn take(&mut self, event: &str) -> Option<String> {
        Some(self.0.as_mut()?.take(format!("data: {event}\n\n").as_bytes()))
    }

    fn finish(&mut self, py: Python) -> PyResult<Option<String>> {
        work(py, || self.0.take().map(tersec::StreamedReply::finish).transpose())
    }
}
