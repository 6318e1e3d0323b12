//! The native half of the package for Node.js. JSON crosses as text, and all work is done off the event loop.

#![allow(unsafe_code, reason = "the code that `#[napi]` generates calls Node-API")]

mod compile;
mod context;
mod exchange;
mod notes;
mod store;
mod types;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use napi::bindgen_prelude::{Object, ToNapiValue};
use napi::{Env, JsError};
use tersec::binding::{error_name, in_keywords};
use tersec::{Error, ErrorKind};
use tokio::runtime::{Builder, Runtime};

pub use self::types::types;

/// An error's `code` is the name of its kind.
type Result<T, Code = &'static str> = napi::Result<T, Code>;

/// Node's own pool has four threads, and a slow store would take them from the file system and DNS.
static THREADS: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().expect("a runtime without drivers needs nothing"));

/// A promise of what `job` returns on another thread.
fn promise<T: ToNapiValue + Send + 'static>(
    env: &Env,
    job: impl FnOnce() -> tersec::Result<T> + Send + 'static,
) -> napi::Result<Object<'_>> {
    let (deferred, promise) = env.create_deferred()?;
    THREADS.spawn_blocking(move || {
        let result = catch_unwind(AssertUnwindSafe(job));
        let result = result.unwrap_or_else(|_| Err(Error::new(ErrorKind::Bug, "it panicked")));
        deferred.resolve(move |env| {
            result.map_err(|error| JsError::from(thrown(error)).into_unknown(env).into())
        });
    });
    Ok(promise)
}

fn thrown(error: Error) -> napi::Error<&'static str> {
    napi::Error::new(error_name(&error), in_keywords(&error.to_string()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
