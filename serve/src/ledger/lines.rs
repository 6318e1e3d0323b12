//! Reading outcomes back: one by one, or summed into the lines that a summary is made of.

use std::collections::HashMap;

use anyhow::Result;
use rusqlite::Row;
use serde::de::value::{Error as NameError, StrDeserializer};
use serde::{Deserialize, Serialize};
use tersec::exchange::{Arm, Outcome, Totals};

use super::{HOUR, Ledger, local_day};

/// In the order in which [`Entry::read`] takes them. Before version 2, each conversation was a session.
const COLUMNS: &str =
    "time, coalesce(session, conversation), arm, agent, project, person, subscription, side_call,
    model, mode, miss, notice, complete, recalls, input, read, output, estimated, guessed,
    dollars, recall_dollars, saved_dollars, dropped_reasoning, sidecar_dollars, gate_fresh, gate_reused";
/// No time zone begins its day in the middle of such a stretch.
const QUARTER_HOUR: i64 = HOUR / 4;

/// The sum of the exchanges of one kind in one hour. Replicas share these, so what is added needs a default.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Line {
    /// That of the latest, in seconds, and how long before it the first was.
    pub time: i64,
    #[serde(default)]
    pub seconds: i64,
    #[serde(flatten)]
    pub kind: Kind,
    pub totals: Totals,
}

/// All that a summary groups by. What an exchange lacks is empty.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Kind {
    /// The local date.
    pub day: String,
    #[serde(rename = "conversation")]
    pub session: String,
    pub arm: Option<Arm>,
    pub agent: String,
    pub project: String,
    pub person: String,
    pub is_subscription: bool,
    pub is_side_call: bool,
    pub model: String,
    pub mode: String,
    /// The causes of its cache miss and of its notice.
    pub miss: String,
    pub notice: String,
}

/// One exchange.
pub(crate) struct Entry {
    pub line: Line,
    /// Its tokens of input, those of them that were read from the cache, and those of output.
    pub input: u32,
    pub read: u32,
    pub output: u32,
}

impl Ledger {
    /// The lines from the time `since` on, in the order of their latest exchanges.
    pub fn lines(&self, since: i64) -> Result<Vec<Line>> {
        let select = format!("SELECT {COLUMNS} FROM outcomes WHERE time >= ? ORDER BY time, rowid");
        self.with(|connection| {
            let mut lines = Vec::new();
            let mut hour = Hour::default();
            // Asking for the date takes longer than all else that is done with an exchange.
            let mut date = (i64::MIN, String::new());
            for entry in connection.prepare(&select)?.query_map([since], Entry::read)? {
                let mut line = entry?.line;
                if line.time / QUARTER_HOUR != date.0 {
                    date = (line.time / QUARTER_HOUR, local_day(connection, line.time)?);
                }
                line.kind.day.clone_from(&date.1);
                if line.time / HOUR != hour.number {
                    lines.extend(hour.take());
                    hour.number = line.time / HOUR;
                }
                hour.add(line);
            }
            lines.extend(hour.take());
            Ok(lines)
        })
    }

    /// The exchanges of a session, oldest first, without their dates.
    pub fn entries(&self, session: &str) -> Result<Vec<Entry>> {
        let select = format!(
            "SELECT {COLUMNS} FROM outcomes WHERE coalesce(session, conversation) = ? ORDER BY rowid"
        );
        self.with(|connection| connection.prepare(&select)?.query_map([session], Entry::read)?.collect())
    }
}

/// The sums of one hour, each with the rank of its latest exchange.
#[derive(Default)]
struct Hour {
    number: i64,
    exchanges: usize,
    sums: HashMap<Kind, Sum>,
}

struct Sum {
    rank: usize,
    first: i64,
    latest: i64,
    totals: Totals,
}

impl Hour {
    fn add(&mut self, Line { time, kind, totals, .. }: Line) {
        self.exchanges += 1;
        let empty = Sum { rank: 0, first: time, latest: time, totals: Totals::default() };
        let sum = self.sums.entry(kind).or_insert(empty);
        sum.rank = self.exchanges;
        sum.latest = time;
        sum.totals.merge(&totals);
    }

    fn take(&mut self) -> impl Iterator<Item = Line> + use<> {
        let mut sums: Vec<_> = self.sums.drain().collect();
        sums.sort_by_cached_key(|(_, sum)| sum.rank);
        let line = |(kind, sum): (Kind, Sum)| Line {
            time: sum.latest,
            seconds: sum.latest - sum.first,
            kind,
            totals: sum.totals,
        };
        sums.into_iter().map(line)
    }
}

impl Entry {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        let mut columns = Columns { row, next: 0 };
        let time = columns.next()?;
        let kind = Kind {
            day: String::new(),
            session: columns.text()?,
            arm: named(&columns.text()?),
            agent: columns.text()?,
            project: columns.text()?,
            person: columns.text()?,
            is_subscription: columns.next()?,
            is_side_call: columns.next()?,
            model: columns.text()?,
            mode: columns.text()?,
            miss: columns.text()?,
            notice: columns.text()?,
        };
        let mut outcome = Outcome::default();
        outcome.mode = named(&kind.mode).unwrap_or_default();
        outcome.miss = named(&kind.miss);
        outcome.complete = columns.next()?;
        outcome.recalls = columns.next()?;
        let (input, read, output) = (columns.next()?, columns.next()?, columns.next()?);
        outcome.billed.estimated = columns.next()?;
        outcome.billed.guessed = columns.next()?;
        outcome.billed.dollars = columns.next()?;
        outcome.recall_dollars = columns.next()?;
        outcome.saved_dollars = columns.next()?;
        outcome.dropped_reasoning = columns.next()?;
        outcome.sidecar_dollars = columns.next()?;
        outcome.gate.fresh = columns.next()?;
        outcome.gate.reused = columns.next()?;
        let mut totals = Totals::default();
        totals.add(&outcome);
        Ok(Self { line: Line { time, seconds: 0, kind, totals }, input, read, output })
    }
}

/// The columns of a row, one after the other. Finding each by its name would take most of the time.
struct Columns<'a> {
    row: &'a Row<'a>,
    next: usize,
}

impl Columns<'_> {
    fn next<T: rusqlite::types::FromSql>(&mut self) -> rusqlite::Result<T> {
        self.next += 1;
        self.row.get(self.next - 1)
    }

    fn text(&mut self) -> rusqlite::Result<String> {
        Ok(self.next::<Option<String>>()?.unwrap_or_default())
    }
}

/// The variant of an enum that has this name in JSON.
pub(super) fn named<'a, T: Deserialize<'a>>(name: &'a str) -> Option<T> {
    if name.is_empty() {
        return None;
    }
    T::deserialize(StrDeserializer::<NameError>::new(name)).ok()
}
