//! The native half of the Python package. JSON crosses as text, and the GIL is released for all work.

mod context;
mod exchange;
mod passes;
mod store;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use serde_json::json;
use tersec::binding::{config, error_name, in_keywords};
use tersec::{Config, Request};

use context::Context;

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Compiler>()?;
    module.add_class::<Conversation>()?;
    module.add_class::<Compiled>()?;
    module.add_class::<Context>()?;
    module.add_class::<context::StreamedReply>()?;
    module.add_class::<exchange::Exchanger>()?;
    module.add_class::<exchange::Exchange>()?;
    module.add_class::<store::MemoryStore>()?;
    module.add_function(wrap_pyfunction!(store::entry_seconds, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)
}

#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| tersec_cli::run(arguments))
}

/// Runs `work` without the GIL, and raises its error as the class for its kind.
fn work<T: Send>(py: Python, work: impl FnOnce() -> tersec::Result<T> + Send) -> PyResult<T> {
    py.detach(work).or_else(|error| {
        Err(PyErr::from_value(
            py.import("tersec._errors")?
                .getattr(error_name(&error))?
                .call1((in_keywords(&error.to_string()), error.place()))?,
        ))
    })
}

fn wrong(cause: impl ToString) -> PyErr {
    pyo3::exceptions::PyValueError::new_err(cause.to_string())
}

/// A request body as JSON, or a context.
#[derive(FromPyObject)]
enum Source {
    Body(PyBackedStr),
    Context(Context),
}

impl Source {
    fn compiled(
        &self,
        py: Python,
        compile: impl FnOnce() -> tersec::Result<tersec::Compiled> + Send,
    ) -> PyResult<Compiled> {
        let compiled = work(py, compile);
        // An exception in the caller's own closure is the caller's to see.
        if let Self::Context(context) = self {
            context.raise_failure(py)?;
        }
        compiled.map(|compiled| Compiled(Arc::new(compiled)))
    }

    fn request(&self) -> Request<'_> {
        match self {
            Self::Body(body) => Request::from(&**body),
            Self::Context(context) => Request::from(&context.inner),
        }
    }
}

#[pyclass(frozen)]
struct Compiler(tersec::Compiler);

#[pymethods]
impl Compiler {
    #[new]
    fn new() -> Self {
        Self(tersec::Compiler::new())
    }

    /// The key of every setting.
    #[staticmethod]
    fn keys() -> Vec<&'static str> {
        Config::settings().map(|setting| setting.key).collect()
    }

    /// A compiler that shares this one's caches, with a settings file, the environment and `keywords` in that order.
    fn configured(
        &self,
        py: Python,
        keywords: &str,
        file: Option<PathBuf>,
        passes: Vec<(String, Py<PyAny>)>,
    ) -> PyResult<Self> {
        let mut builder = self.0.to_builder();
        for (name, propose) in passes {
            builder = builder.pass(&name, passes::from_python(propose));
        }
        work(py, || builder.config(config(keywords, file.as_deref())?).build()).map(Self)
    }

    fn conversation(&self, py: Python, state: Option<&str>) -> PyResult<Conversation> {
        work(py, || state.map_or_else(|| Ok(self.0.conversation()), |state| self.0.restore(state)))
            .map(|inner| Conversation(Mutex::new(inner)))
    }

    fn compile(&self, py: Python, source: Source) -> PyResult<Compiled> {
        source.compiled(py, || self.0.compile(source.request()))
    }

    fn count(&self, py: Python, source: Source) -> PyResult<u32> {
        work(py, || self.0.count(source.request()))
    }

    fn choose(&self, py: Python, source: Source, models: Option<Vec<(String, String)>>) -> PyResult<String> {
        let models: Option<Vec<_>> = models
            .as_ref()
            .map(|models| models.iter().map(|(name, purpose)| (&**name, &**purpose)).collect());
        let choice = work(py, || {
            models.map_or_else(
                || self.0.choose_bundle(source.request()),
                |models| self.0.route(source.request(), &models),
            )
        })?;
        let warning = tersec::measure::take_sidecar_activity(&self.0).warning;
        Ok(json!([choice.chosen, choice.record, warning]).to_string())
    }
}

#[pyclass(frozen)]
struct Conversation(Mutex<tersec::Conversation>);

impl Conversation {
    /// Only to be called without the GIL, which the holder of the lock may need for a closure.
    fn lock(&self) -> MutexGuard<'_, tersec::Conversation> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Conversation {
    fn compile(
        &self,
        py: Python,
        source: Source,
        at: Option<f64>,
        bundle: Option<&str>,
    ) -> PyResult<Compiled> {
        let mut request = source.request();
        let since_epoch = at.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        if let Some(time) = since_epoch.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since)) {
            request = request.at(time);
        }
        if let Some(name) = bundle {
            request = request.bundle(name);
        }
        source.compiled(py, || self.lock().compile(request))
    }

    fn fallback(&self, py: Python, body: &str) -> String {
        py.detach(|| self.lock().fallback(body))
    }

    fn recall(&self, py: Python, call: &str) -> PyResult<String> {
        work(py, || Ok(json!(self.lock().recall(call)?.messages()).to_string()))
    }

    fn is_recall(&self, py: Python, tool: &str) -> bool {
        py.detach(|| self.lock().is_recall(tool))
    }

    fn within_bundle(&self, py: Python, tool: &str) -> bool {
        py.detach(|| self.lock().within_bundle(tool))
    }

    fn observe(&self, py: Python, response: &str) -> PyResult<String> {
        work(py, || Ok(json!(self.lock().observe(response)?).to_string()))
    }

    fn repair(&self, py: Python, response: &str) -> bool {
        py.detach(|| self.lock().repair(response))
    }

    fn take_records(&self, py: Python) -> String {
        py.detach(|| json!(self.lock().take_records()).to_string())
    }

    fn save(&self, py: Python) -> String {
        py.detach(|| self.lock().save())
    }
}

#[pyclass(frozen)]
struct Compiled(Arc<tersec::Compiled>);

#[pymethods]
impl Compiled {
    fn body(&self) -> &str {
        self.0.body()
    }

    fn format(&self) -> &'static str {
        self.0.format().name()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().iter().map(|warning| in_keywords(warning)).collect()
    }

    fn report(&self, py: Python) -> String {
        py.detach(|| serde_json::to_string(self.0.report()).expect("a report has string keys only"))
    }

    fn summary(&self) -> String {
        self.0.report().to_string()
    }

    fn html(&self) -> PyResult<String> {
        tersec_cli::report_html(self.0.report())
            .map_err(|error| pyo3::exceptions::PyRuntimeError::new_err(error.to_string()))
    }
}
