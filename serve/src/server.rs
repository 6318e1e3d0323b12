//! Starting and stopping a proxy, and what its requests share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::serve::ListenerExt;
use http::HeaderMap;
use tersec::exchange::{Outcome, Totals, Usage};
use tersec::{Exchange, Exchanger, Markers};
use tokio::net::TcpListener;

use crate::background::{self, LedgerWriter};
use crate::bedrock::Bedrock;
use crate::guard::Guard;
use crate::ledger::{Ledger, Recording};
use crate::log::Warnings;
use crate::metrics::Metrics;
use crate::network::Network;
use crate::options::Options;
use crate::renewals::Renewals;
use crate::signals::Signals;
use crate::summary::Payment;
use crate::team::Team;
use crate::upstream::{Routing, Upstreams};
use crate::{dashboard, forward};

/// Well under the shortest silence that a client allows.
const PING_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct Proxy {
    pub options: Options,
    pub routing: Routing,
    pub guard: Guard,
    pub client: reqwest::Client,
    /// Signs requests to Bedrock.
    pub bedrock: Option<Bedrock>,
    pub exchanger: Exchanger,
    /// The same without cache markers, which the host of ChatGPT subscriptions refuses.
    pub unmarked: Exchanger,
    pub metrics: Metrics,
    /// It logs things as they happen. Under a command that owns the terminal, it does not.
    pub logs: bool,
    pub warnings: Warnings,
    pub totals: Mutex<BTreeMap<Payment, Totals>>,
    /// What it knows of its only caller, as the headers by which a caller would say so.
    pub caller: HeaderMap,
    /// Some reasoning is bound to what it has sent.
    pub has_bound: AtomicBool,
    pub ledger: LedgerWriter,
    pub renewals: Renewals,
    /// Where its totals are shared, and the ledger that they are read from.
    team: Option<(Team, Mutex<Ledger>)>,
}

/// Runs a proxy at `address` until it is told to stop, and then lets its streams finish.
///
/// With a `bedrock_region`, it signs requests to Bedrock with this machine's AWS credentials.
pub fn serve(
    options: Options,
    upstreams: Upstreams,
    bedrock_region: Option<&str>,
    address: SocketAddr,
    guard: Guard,
) -> Result<()> {
    guard.check(address.ip())?;
    let routing = Routing::ByApi(Box::new(upstreams.clone()));
    let bedrock = bedrock_region.map(Bedrock::new).transpose()?;
    let proxy =
        Arc::new(Proxy { guard, bedrock, logs: true, ..Proxy::new(options, routing, &Network::default())? });
    let served = runtime()?.block_on(async {
        let listener = listen(address).await?;
        let mut signals = Signals::new()?;
        let url = format!("http://{}", listener.local_addr()?);
        let dashboard = if proxy.guard.token.is_some() && proxy.guard.admin_token.is_none() {
            "; to open the dashboard, set TERSEC_ADMIN_TOKEN".into()
        } else {
            format!(", with the dashboard at {url}/tersec/")
        };
        tracing::info!(
            "listening on {url}{dashboard}{}\n{}",
            proxy.options.on_renewals(),
            upstreams.to_string().trim_end()
        );
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let two_signals = async {
            signals.next().await;
            tracing::info!("stopping once the open requests have finished; signal again to stop at once");
            drop(stop);
            signals.next().await;
        };
        tokio::select! {
            served = proxy.answer(listener, async { drop(stopped.await) }) => served,
            () = two_signals => Ok(()),
        }
    });
    proxy.finish();
    served
}

impl Proxy {
    pub fn new(options: Options, routing: Routing, network: &Network) -> Result<Self> {
        let Options { compiler, data, lifetime, .. } = &options;
        let exchanger = Exchanger::new(compiler.clone())
            .usage(Usage::LastRound)
            .max_recalls(options.max_recalls)
            .shadow(options.shadow)
            .holdout(options.holdout)
            .ping_after(PING_AFTER)
            .renewals(options.renews)
            .keep_bodies(options.record)
            .request_scorers(false);
        let sqlite = Arc::new(data.sqlite()?.expiring_after(*lifetime));
        let exchanger = match data.redis()? {
            Some(redis) => exchanger.store(redis.expiring_after(*lifetime)),
            None => exchanger.store(Arc::clone(&sqlite)),
        };
        let unmarked = compiler.to_builder().markers(Markers::Off).build()?;
        // The first request would otherwise wait for the tokenizer to load.
        let _ = compiler.count(&tersec::Context::new("").with(tersec::Piece::user("Ready?")));
        let team = match data.team()? {
            Some(team) => Some((team, Mutex::new(data.ledger()?))),
            None => None,
        };
        Ok(Self {
            routing,
            guard: Guard::default(),
            client: network.client()?,
            bedrock: None,
            has_bound: AtomicBool::new(false),
            team,
            ledger: LedgerWriter::start(data.ledger()?, sqlite, *lifetime, exchanger.clone()),
            renewals: Renewals::new(),
            unmarked: exchanger.clone().compiler(unmarked),
            exchanger,
            metrics: Metrics::default(),
            logs: false,
            warnings: Warnings::new(),
            totals: Mutex::default(),
            caller: HeaderMap::new(),
            options,
        })
    }

    /// Answers requests until `stop`, and then until those that are open have finished.
    pub async fn answer(
        self: &Arc<Self>,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<()> {
        background::watch_store(Arc::downgrade(self));
        if self.team.is_some() {
            background::share_totals(Arc::downgrade(self));
        }
        let router = dashboard::routes(self).fallback(forward::forward).with_state(Arc::clone(self));
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        Ok(axum::serve(listener, router).with_graceful_shutdown(stop).await?)
    }

    /// Takes an exchange that has ended.
    pub fn note(self: &Arc<Self>, exchange: &Exchange) {
        let Some(outcome) = exchange.outcome() else { return };
        for warning in exchange.warnings() {
            self.warn(&warning);
        }
        self.ledger.add_records(exchange.records());
        self.renewals.replace(&outcome.conversation, exchange.renewal(), self);
        self.count(outcome, if self.options.record { Some(Recording::of(exchange)) } else { None });
    }

    /// Adds the outcome of an exchange or a renewal to every figure.
    pub fn count(&self, outcome: &Outcome, recording: Option<Recording>) {
        self.metrics.count(outcome);
        self.has_bound.fetch_or(outcome.is_bound, Ordering::Relaxed);
        let payment = Payment::new(outcome.caller.is_subscription);
        self.totals.lock().unwrap_or_else(PoisonError::into_inner).entry(payment).or_default().add(outcome);
        self.ledger.write(outcome.clone(), recording);
        if self.logs {
            log(outcome);
        }
    }

    /// Gives a warning, unless it has just been given.
    pub fn warn(&self, warning: &str) {
        let warning = warning.replace(char::is_control, " ");
        if self.warnings.note(&warning) && self.logs {
            tracing::warn!("{warning}");
        }
    }

    /// Writes what is still only in memory, as far as the ledger and the store take it.
    pub fn finish(&self) {
        self.ledger.flush();
        if self.exchanger.store_health().unsaved > 0 {
            self.exchanger.recover_store();
        }
        self.share_totals();
    }

    /// What fails now is shared the next time.
    pub fn share_totals(&self) {
        let Some((team, ledger)) = &self.team else { return };
        let shared = team.publish(&ledger.lock().unwrap_or_else(PoisonError::into_inner));
        // An outage of the store is told already.
        if let Err(cause) = shared
            && self.exchanger.store_health().failure.is_none()
        {
            self.warn(&format!("this replica's totals are not shared for now: {cause}"));
        }
    }

    /// Every outage is news, however like the last it is.
    pub fn tell_of_store(&self, failure: Option<&str>) {
        let warning =
            failure.map(|cause| format!("the store is failing, so conversations go on from memory: {cause}"));
        match warning {
            Some(warning) if self.logs => tracing::warn!("{warning}"),
            Some(warning) => self.warn(&warning),
            None if self.logs => tracing::info!("the store works again"),
            None => {}
        }
    }
}

/// The fields show in JSON alone.
fn log(outcome: &Outcome) {
    tracing::info!(
        conversation = &*outcome.conversation,
        session = &*outcome.session,
        agent = outcome.caller.agent,
        project = outcome.caller.project,
        person = outcome.caller.person,
        subscription = outcome.caller.is_subscription,
        model = outcome.model,
        mode = %outcome.mode,
        status = outcome.status,
        complete = outcome.complete,
        input_tokens = outcome.billed.input,
        read_tokens = outcome.billed.read,
        output_tokens = outcome.billed.output,
        dollars = outcome.billed.dollars,
        saved_dollars = outcome.saved_dollars,
        guessed = outcome.billed.guessed,
        recalls = outcome.recalls,
        dropped_reasoning = outcome.dropped_reasoning,
        "{outcome}"
    );
}

pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().enable_all().build()?)
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}
