//! Starting and stopping a proxy, and what its requests share.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::serve::ListenerExt;
use bytes::Bytes;
use tersec::exchange::Usage;
use tersec::{Exchange, Exchanger, Markers};
use tokio::net::TcpListener;

use crate::guard::Guard;
use crate::ledger::Scribe;
use crate::metrics::Metrics;
use crate::options::Options;
use crate::signals::Signals;
use crate::summary::Row;
use crate::upstream::{Routing, Upstreams};
use crate::{dashboard, forward};

const CONNECT_WITHIN: Duration = Duration::from_secs(30);
/// After this many different warnings, the rest are left to the outcomes.
const MOST_WARNINGS: usize = 200;
const SHORTEST_TOKEN: usize = 16;

pub(crate) struct Proxy {
    pub options: Options,
    pub routing: Routing,
    pub guard: Guard,
    pub client: reqwest::Client,
    pub exchanger: Exchanger,
    /// The same without cache markers, which the host of ChatGPT subscriptions refuses.
    pub unmarked: Exchanger,
    pub metrics: Metrics,
    /// It writes to standard error as things happen. Under a command that owns the terminal, it does not.
    pub is_talkative: bool,
    pub warnings: Mutex<Vec<String>>,
    pub total: Mutex<Row>,
    scribe: Scribe,
}

/// Runs a proxy at `address` until it is told to stop, and then lets its streams finish.
///
/// Clients must give `token`, if there is one. `hosts` are further names by which the dashboard is reached.
pub fn serve(
    options: Options,
    upstreams: Upstreams,
    address: SocketAddr,
    token: Option<String>,
    hosts: Vec<String>,
) -> Result<()> {
    ensure!(
        address.ip().is_loopback() || token.is_some(),
        "other machines can reach {}, so the proxy needs a token: set TERSEC_TOKEN",
        address.ip()
    );
    let is_fit = |token: &String| {
        token.len() >= SHORTEST_TOKEN
            && token.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
    };
    ensure!(
        token.iter().all(is_fit),
        "a token has {SHORTEST_TOKEN} or more letters, digits, dots, `-` and `_`"
    );
    let routing = Routing::ByApi(Box::new(upstreams.clone()));
    let proxy = Arc::new(Proxy {
        guard: Guard { token, hosts },
        is_talkative: true,
        ..Proxy::new(options, routing)?
    });
    let served = runtime()?.block_on(async {
        let (listener, mut signals) = (listen(address).await?, Signals::new()?);
        let url = format!("http://{}", listener.local_addr()?);
        say(format_args!(
            "listening on {url}, with the dashboard at {url}/tersec/\n{}",
            upstreams.to_string().trim_end()
        ));
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let twice = async {
            signals.next().await;
            say("stopping once the open requests have finished; signal again to stop at once");
            drop(stop);
            signals.next().await;
        };
        tokio::select! {
            served = proxy.answer(listener, async { drop(stopped.await) }) => served,
            () = twice => Ok(()),
        }
    });
    proxy.finish();
    served
}

impl Proxy {
    pub fn new(options: Options, routing: Routing) -> Result<Self> {
        let Options { compiler, data, lifetime, .. } = &options;
        let exchanger =
            Exchanger::new(compiler.clone()).usage(Usage::LastRound).max_recalls(options.max_recalls);
        let exchanger = exchanger.shadow(options.shadow).holdout(options.holdout);
        let sqlite = Arc::new(data.sqlite()?.expiring_after(*lifetime));
        let exchanger = match data.redis()? {
            Some(redis) => exchanger.store(redis.expiring_after(*lifetime)),
            None => exchanger.store(Arc::clone(&sqlite)),
        };
        let unmarked = compiler.to_builder().markers(Markers::Off).build()?;
        // The first request would otherwise wait for the tokenizer to load.
        let _ = compiler.count(&tersec::Context::new("").with(tersec::Piece::user("Ready?")));
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            routing,
            guard: Guard::default(),
            client: client.connect_timeout(CONNECT_WITHIN).build()?,
            unmarked: exchanger.clone().compiler(unmarked),
            exchanger,
            metrics: Metrics::new(),
            is_talkative: false,
            warnings: Mutex::default(),
            total: Mutex::default(),
            scribe: Scribe::start(data.ledger()?, sqlite, *lifetime),
            options,
        })
    }

    /// Answers requests until `stop`, and then until those that are open have finished.
    pub async fn answer(
        self: &Arc<Self>,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<()> {
        let router = dashboard::routes(self).fallback(forward::forward).with_state(Arc::clone(self));
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        Ok(axum::serve(listener, router).with_graceful_shutdown(stop).await?)
    }

    /// Takes an exchange that has ended, and its request if that is to be recorded.
    pub fn note(&self, exchange: &Exchange, request: Option<Bytes>) {
        let Some(outcome) = exchange.outcome() else { return };
        exchange.warnings().iter().for_each(|warning| self.warn(warning));
        self.metrics.count(outcome);
        self.total.lock().unwrap_or_else(PoisonError::into_inner).add(outcome);
        self.scribe.write(outcome.clone(), request);
        if self.is_talkative {
            say(outcome);
        }
    }

    /// Says each thing once.
    pub fn warn(&self, warning: &str) {
        let warning = warning.replace(char::is_control, " ");
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if warnings.len() < MOST_WARNINGS && !warnings.contains(&warning) {
            if self.is_talkative {
                say(format_args!("warning: {warning}"));
            }
            warnings.push(warning);
        }
    }

    /// Waits until every outcome so far is in the ledger.
    pub fn finish(&self) {
        self.scribe.flush();
    }
}

pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().enable_all().build()?)
}

pub(crate) async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

pub(crate) fn say(line: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("tersec: {line}\n").as_bytes());
}
