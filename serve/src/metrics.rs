//! Counters for Prometheus.

use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, PoisonError};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tersec::GateCounts;
use tersec::exchange::Outcome;
use tersec::store::Health;

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter<f64, AtomicU64>>;

#[derive(Default)]
pub(crate) struct Metrics {
    exchanges: Counters,
    tokens: Counters,
    billed_dollars: Counters,
    plain_dollars: Counters,
    guessed_dollars: Counters,
    subscription_dollars: Counters,
    recall_dollars: Counters,
    recalls: Counters,
    sidecar_dollars: Counters,
    gate: Mutex<GateCounts>,
    reasoning_drops: Counters,
    dropped_reasoning: Counters,
    misses: Counters,
    notices: Counters,
}

impl Metrics {
    pub fn count(&self, outcome: &Outcome) {
        // Only a name that the provider took becomes a label, so that callers cannot make up any number of them.
        let model = if outcome.rounds > 0 { &*outcome.model } else { "" };
        let model = model.replace(|letter: char| !letter.is_ascii_graphic() || "\"\\".contains(letter), "_");
        let add = |family: &Counters, label: Option<(&'static str, String)>, amount: f64| {
            let labels =
                [("model", model.clone()), ("mode", outcome.mode.to_string())].into_iter().chain(label);
            family.get_or_create(&labels.collect()).inc_by(amount);
        };
        let status = outcome.status.map_or("none".into(), |status| status.to_string());
        add(&self.exchanges, Some(("status", status)), 1.0);
        let billed = outcome.billed;
        let tokens = [
            ("input", billed.input),
            ("read", billed.read),
            ("written", billed.written),
            ("output", billed.output),
        ];
        for (kind, count) in tokens {
            add(&self.tokens, Some(("kind", kind.into())), count.into());
        }
        add(&self.billed_dollars, None, billed.dollars);
        add(&self.plain_dollars, None, outcome.plain_dollars);
        if billed.guessed {
            add(&self.guessed_dollars, None, billed.dollars);
        }
        if outcome.caller.is_subscription {
            add(&self.subscription_dollars, None, billed.dollars);
        }
        if outcome.dropped_reasoning > 0 {
            add(&self.reasoning_drops, None, 1.0);
            add(&self.dropped_reasoning, None, outcome.dropped_reasoning.into());
        }
        add(&self.recall_dollars, None, outcome.recall_dollars);
        add(&self.sidecar_dollars, None, outcome.sidecar_dollars);
        *self.gate.lock().unwrap_or_else(PoisonError::into_inner) += outcome.gate;
        add(&self.recalls, None, outcome.recalls.into());
        if let Some(cause) = outcome.miss {
            add(&self.misses, Some(("cause", cause.to_string())), 1.0);
        }
        if let Some(notice) = &outcome.notice {
            add(&self.notices, Some(("cause", notice.cause.to_string())), 1.0);
        }
    }

    pub fn text(&self, store: &Health) -> String {
        let mut registry = Registry::with_prefix("tersec");
        for (name, help, family) in [
            ("exchanges", "Requests to a model; the mode `renewal` is for the proxy's own", &self.exchanges),
            ("tokens", "Billed tokens; `input` includes `read` and `written`", &self.tokens),
            ("billed_dollars", "What was billed", &self.billed_dollars),
            (
                "plain_dollars",
                "An estimate of what the callers' own requests would have cost",
                &self.plain_dollars,
            ),
            ("guessed_dollars", "What was billed at prices that are a guess", &self.guessed_dollars),
            (
                "subscription_dollars",
                "What counts as billed, but a subscription covers",
                &self.subscription_dollars,
            ),
            ("recall_dollars", "What rounds of recall cost", &self.recall_dollars),
            ("sidecar_dollars", "What the sidecar cost, besides what was billed", &self.sidecar_dollars),
            ("recalls", "Recalls that were answered", &self.recalls),
            ("reasoning_drops", "Requests that newly left out earlier reasoning", &self.reasoning_drops),
            ("dropped_reasoning_tokens", "The tokens of that reasoning", &self.dropped_reasoning),
            ("cache_misses", "Exchanges that missed the cache", &self.misses),
            ("notices", "Exchanges for which little or nothing could be done", &self.notices),
        ] {
            registry.register(name, help, family.clone());
        }
        let gate = *self.gate.lock().unwrap_or_else(PoisonError::into_inner);
        registry.register(
            "gate_fresh",
            "Scorers run and questions put to the sidecar",
            counter(gate.fresh.into()),
        );
        registry.register("gate_reused", "Those that the novelty gate spared", counter(gate.reused.into()));
        let spared = format!("An estimate of the share that it spared: {}", GateCounts::FORMULA);
        registry.register("gate_spared_ratio", spared, ConstGauge::new(gate.spared()));
        registry.register(
            "store_failures",
            "Calls of the store that failed or stalled",
            counter(store.failures),
        );
        registry.register("store_up", "Whether the store works", gauge(store.failure.is_none().into()));
        registry.register(
            "store_unsaved_turns",
            "Turns that wait for the store",
            gauge(store.unsaved as i64),
        );

        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

fn counter(value: u64) -> Counter {
    let counter = Counter::default();
    counter.inc_by(value);
    counter
}

fn gauge(value: i64) -> Gauge {
    let gauge = Gauge::default();
    gauge.set(value);
    gauge
}
