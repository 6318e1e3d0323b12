//! The proxy's messages. A thread of their own writes them, and drops them if it must, so that no request waits.

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};

use lru::LruCache;
use serde::Deserialize;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

const WAITING_LINES: usize = 4096;
const LAST_LINES_WITHIN: Duration = Duration::from_secs(2);
const REMEMBERED_WARNINGS: NonZeroUsize = NonZeroUsize::new(200).unwrap();
const REPEAT_AFTER: Duration = Duration::from_secs(3600);

/// Sends this crate's `tracing` events to standard error for as long as it lives.
pub struct Logging(Option<WorkerGuard>);

/// How a line of the log is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    /// For people.
    #[default]
    Text,
    /// One object, with the time, the level and an exchange's figures.
    Json,
}

/// The latest warnings, each with when it was last given.
pub(crate) struct Warnings(Mutex<LruCache<String, Instant>>);

/// The form of every message of the command: `tersec: warning: …`.
struct Plain;

impl Logging {
    /// A subscriber that the program has already set stays.
    pub fn start(format: LogFormat) -> Self {
        let builder = NonBlockingBuilder::default().lossy(true).buffered_lines_limit(WAITING_LINES);
        let (writer, guard) = builder.finish(io::stderr());
        let lines = tracing_subscriber::fmt::layer().with_writer(writer);
        let lines = match format {
            LogFormat::Text => lines.fmt_fields(debug_fn(message_alone)).event_format(Plain).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).with_target(false).boxed(),
        };
        // Other crates log URLs, which may hold keys.
        let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(own));
        Self(Some(guard))
    }
}

/// The guard writes the last lines as it is dropped, which must not keep the process from ending either.
impl Drop for Logging {
    fn drop(&mut self) {
        let (done, flushed) = std::sync::mpsc::channel::<()>();
        let guard = self.0.take();
        std::thread::spawn(move || drop((guard, done)));
        let _ = flushed.recv_timeout(LAST_LINES_WITHIN);
    }
}

impl Warnings {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::new(REMEMBERED_WARNINGS)))
    }

    /// Notes a warning, and says whether it is worth giving: it is new, or has not been given for a while.
    pub fn note(&self, warning: &str) -> bool {
        let mut given = self.lock();
        if given.get(warning).is_some_and(|then| then.elapsed() < REPEAT_AFTER) {
            return false;
        }
        given.put(warning.into(), Instant::now());
        true
    }

    /// The oldest first.
    pub fn latest(&self) -> Vec<String> {
        self.lock().iter().rev().map(|(warning, _)| warning.clone()).collect()
    }

    fn lock(&self) -> MutexGuard<'_, LruCache<String, Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<S, N>, mut line: Writer, event: &Event) -> fmt::Result {
        let kind = if *event.metadata().level() == Level::WARN { "warning: " } else { "" };
        write!(line, "tersec: {kind}")?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}

fn message_alone(line: &mut Writer, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() == "message" { write!(line, "{value:?}") } else { Ok(()) }
}
