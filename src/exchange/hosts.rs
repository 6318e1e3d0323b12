//! What providers' servers have shown that they refuse, so that it is not tried again.

use std::sync::{Mutex, MutexGuard, PoisonError};

use http::Uri;
use http::uri::Authority;

use crate::store::bounded::Bounded;

/// Callers choose the names of models, so there is a limit.
const MOST_HOSTS: usize = 1024;

/// One model on one server. A gateway may pass each model on to another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Host {
    server: Option<Authority>,
    model: String,
}

/// The hosts that refuse a cache marker with the long lifetime.
pub(super) struct StrictHosts(Mutex<Bounded<Host, ()>>);

impl Host {
    pub fn new(uri: &Uri, model: &str) -> Self {
        Self { server: uri.authority().cloned(), model: model.into() }
    }
}

impl StrictHosts {
    pub fn new() -> Self {
        Self(Mutex::new(Bounded::new(MOST_HOSTS)))
    }

    pub fn contains(&self, host: &Host) -> bool {
        self.lock().get(host).is_some()
    }

    pub fn insert(&self, host: Host) {
        self.lock().put(host, (), 1);
    }

    fn lock(&self) -> MutexGuard<'_, Bounded<Host, ()>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
