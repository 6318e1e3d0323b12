//! What providers' servers have shown that they refuse, so that it is not tried again.

use std::sync::{Mutex, MutexGuard, PoisonError};

use http::Uri;
use http::uri::Authority;
use tersec_backends::Extra;

use crate::store::bounded::Bounded;

/// Callers choose the names of models, so there is a limit.
const MOST_HOSTS: usize = 1024;

/// One model on one server. A gateway may pass each model on to another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Host {
    server: Option<Authority>,
    pub model: String,
}

/// What each host has refused, and then done without.
pub(super) struct Refusals(Mutex<Bounded<Host, Vec<Extra>>>);

impl Host {
    pub fn new(uri: &Uri, model: &str) -> Self {
        Self { server: uri.authority().cloned(), model: model.into() }
    }
}

impl Refusals {
    pub fn new() -> Self {
        Self(Mutex::new(Bounded::new(MOST_HOSTS)))
    }

    pub fn of(&self, host: &Host) -> Vec<Extra> {
        self.lock().get(host).cloned().unwrap_or_default()
    }

    pub fn add(&self, host: &Host, extra: Extra) {
        let mut hosts = self.lock();
        let mut refused = hosts.get(host).cloned().unwrap_or_default();
        if !refused.contains(&extra) {
            refused.push(extra);
            hosts.put(host.clone(), refused, 1);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Bounded<Host, Vec<Extra>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
