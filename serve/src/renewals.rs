//! Sends the renewals that keep conversations' caches alive, each conversation's from a task of its own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tersec::exchange::{ConversationId, Renewal};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::block_in_place;

use crate::server::Proxy;

/// The bytes of requests that may wait in memory. Past that, a conversation's cache is left to expire.
const MOST_BYTES: usize = 256 << 20;
/// A renewal has no output, so one that takes longer has failed.
const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Renewals {
    /// Dropping a sender ends that conversation's task, which frees its request and its key.
    waiting: Mutex<HashMap<ConversationId, oneshot::Sender<()>>>,
    room: Arc<Semaphore>,
}

impl Renewals {
    pub fn new() -> Self {
        Self { waiting: Mutex::default(), room: Arc::new(Semaphore::new(MOST_BYTES)) }
    }

    /// Ends the renewals of a conversation that has had a request, and starts those that follow it.
    pub fn replace(&self, conversation: &ConversationId, renewal: Option<Renewal>, proxy: &Arc<Proxy>) {
        self.waiting().remove(conversation);
        let Some(renewal) = renewal else { return };
        let bytes = u32::try_from(renewal.bytes()).unwrap_or(u32::MAX);
        let Ok(room) = Arc::clone(&self.room).try_acquire_many_owned(bytes) else { return };
        // A proxy that is shutting down still ends its exchanges, but has no runtime.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (sender, replaced) = oneshot::channel();
        self.waiting().insert(conversation.clone(), sender);
        let conversation = conversation.clone();
        let proxy = Arc::clone(proxy);
        runtime.spawn(async move {
            // A provider that cannot be reached is no news until the user's next request meets it.
            let _ = renew(renewal, replaced, &proxy).await;
            proxy.renewals.forget_ended(&conversation);
            drop(room);
        });
    }

    fn forget_ended(&self, conversation: &ConversationId) {
        let mut waiting = self.waiting();
        if waiting.get(conversation).is_some_and(oneshot::Sender::is_closed) {
            waiting.remove(conversation);
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<ConversationId, oneshot::Sender<()>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One that has been sent is waited for even if it is `replaced`, so that its cost is counted.
async fn renew(mut renewal: Renewal, mut replaced: oneshot::Receiver<()>, proxy: &Proxy) -> Result<()> {
    while let Some(due) = renewal.due() {
        tokio::select! {
            biased;
            _ = &mut replaced => break,
            () = tokio::time::sleep(due.duration_since(SystemTime::now()).unwrap_or_default()) => {}
        }
        let Some(request) = block_in_place(|| renewal.begin(SystemTime::now())) else { break };
        let mut request = reqwest::Request::try_from(request)?;
        *request.timeout_mut() = Some(TIMEOUT);
        let (status, body) = match send(request, proxy).await {
            Ok(response) => response,
            Err(cause) if cause.is_connect() => break,
            Err(_) => {
                proxy.count(&renewal.end_unanswered(), None);
                break;
            }
        };
        let (outcome, warning) = block_in_place(|| renewal.end(status, &String::from_utf8_lossy(&body)));
        if let Some(warning) = warning {
            proxy.warn(&warning);
        }
        proxy.count(&outcome, None);
    }
    Ok(())
}

async fn send(
    request: reqwest::Request,
    proxy: &Proxy,
) -> reqwest::Result<(reqwest::StatusCode, bytes::Bytes)> {
    let response = proxy.client.execute(request).await?;
    Ok((response.status(), response.bytes().await?))
}
