//! Counters for Prometheus.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tersec::exchange::Outcome;

type Counters = Family<Vec<(&'static str, String)>, Counter<f64, AtomicU64>>;

/// Each counter's name, after `tersec_` and before `_total`, and its help.
const COUNTERS: [(&str, &str); 8] = [
    ("exchanges", "Requests to a model"),
    ("tokens", "Billed tokens; `input` includes `read` and `written`"),
    ("billed_dollars", "What was billed"),
    ("plain_dollars", "An estimate of what the callers' own requests would have cost"),
    ("recall_dollars", "What rounds of recall cost"),
    ("recalls", "Recalls that were answered"),
    ("cache_misses", "Exchanges that missed the cache"),
    ("notices", "Exchanges for which little or nothing could be done"),
];

pub(crate) struct Metrics {
    registry: Registry,
    counters: [Counters; COUNTERS.len()],
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("tersec");
        let counters = COUNTERS.map(|(name, help)| {
            let family = Counters::default();
            registry.register(name, help, family.clone());
            family
        });
        Self { registry, counters }
    }

    pub fn count(&self, outcome: &Outcome) {
        let [exchanges, tokens, billed_dollars, plain_dollars, recall_dollars, recalls, misses, notices] =
            &self.counters;
        // Only a name that the provider took becomes a label, so that callers cannot make up any number of them.
        let model = if outcome.rounds > 0 { &*outcome.model } else { "" };
        let model = model.replace(|letter: char| !letter.is_ascii_graphic() || "\"\\".contains(letter), "_");
        let add = |family: &Counters, label: Option<(&'static str, &str)>, amount: f64| {
            let labels = [("model", &*model), ("mode", outcome.mode.name())].into_iter().chain(label);
            family
                .get_or_create(&labels.map(|(name, value)| (name, value.to_owned())).collect())
                .inc_by(amount);
        };
        add(
            exchanges,
            Some(("status", &outcome.status.map_or("none".into(), |status| status.to_string()))),
            1.0,
        );
        let billed = outcome.billed;
        for (kind, count) in [
            ("input", billed.input),
            ("read", billed.read),
            ("written", billed.written),
            ("output", billed.output),
        ] {
            add(tokens, Some(("kind", kind)), count.into());
        }
        add(billed_dollars, None, billed.dollars);
        add(plain_dollars, None, outcome.plain_dollars);
        add(recall_dollars, None, outcome.recall_dollars);
        add(recalls, None, outcome.recalls.into());
        outcome.miss.iter().for_each(|cause| add(misses, Some(("cause", cause)), 1.0));
        outcome.notice.iter().for_each(|notice| add(notices, Some(("cause", notice.cause)), 1.0));
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any text");
        text
    }
}
