//! What the ledger adds up to. The dashboard and `tersec stats` only draw this.

mod holdout;
mod sessions;
mod words;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tersec::exchange::Totals;

pub use self::holdout::{Comparison, Interval, Side};
pub use self::sessions::Session;
pub(crate) use self::sessions::SessionDetail;
use self::sessions::Sessions;
pub use self::words::{Unit, Verdict, duration};
pub(crate) use self::words::{as_gain, grouped};
use crate::ledger::{Ledger, Line};

const MOST_SESSIONS: usize = 50;

/// The lines of some days, and the ledger that knows the rest of them.
pub struct Period {
    pub(crate) days: u32,
    pub(crate) lines: Vec<Line>,
    pub(crate) ledger: Ledger,
    /// Why the exchanges of other replicas are missing, if they are.
    pub incomplete: Option<String>,
}

/// How requests are paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payment {
    /// By the token, with an API key.
    Key,
    /// By the month. Dollars then only measure usage.
    Subscription,
}

/// Which exchanges to add up. What is `None` may be anything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Filter {
    /// How they were paid for.
    pub payment: Option<Payment>,
    /// Their model.
    pub model: Option<String>,
    /// Who made them.
    pub person: Option<String>,
    /// Their project.
    pub project: Option<String>,
    /// The agent that sent them.
    pub agent: Option<String>,
}

/// The exchanges of some days, added up in several ways.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// How many days it covers.
    pub days: u32,
    /// Why the exchanges of other replicas are missing, if they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete: Option<String>,
    /// Whether tersec is worth keeping.
    pub verdict: Verdict,
    /// What was given up for the saving, and what makes the figures less sure.
    pub cautions: Vec<String>,
    /// The real bills of sessions with tersec and without, if any were held out.
    pub holdout: Option<Comparison>,
    /// All of them.
    pub total: Row,
    /// Those of the local day.
    pub today: Row,
    /// By local day, the latest first.
    pub by_day: Vec<Row>,
    /// By model, the dearest first.
    pub by_model: Vec<Row>,
    /// The same by person.
    pub by_person: Vec<Row>,
    /// The same by project.
    pub by_project: Vec<Row>,
    /// The same by agent.
    pub by_agent: Vec<Row>,
    /// Those with a key, and those on a subscription.
    pub by_payment: Vec<Row>,
    /// By what was sent: compiled, held out and so on.
    pub by_mode: Vec<Row>,
    /// The latest sessions.
    pub by_conversation: Vec<Session>,
    /// Those that missed the cache, by cause.
    pub by_miss: Vec<Row>,
    /// Those for which little or nothing could be done, by cause.
    pub by_notice: Vec<Row>,
}

/// The sums of the exchanges that have something in common.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    /// What that is.
    pub name: String,
    /// The same in plain words, where the name is one of tersec's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meaning: Option<&'static str>,
    /// Their sums.
    #[serde(flatten)]
    pub totals: Totals,
    /// The sessions that they belong to.
    pub conversations: usize,
    /// A request of the session that it names is recorded.
    pub is_recorded: bool,
}

/// A line, with the number of its session if it has one, and that session's project if it names none itself.
struct Selected<'a> {
    line: &'a Line,
    session: Option<usize>,
    project: &'a str,
}

impl Period {
    /// The ways in which its requests were paid for.
    pub fn payments(&self) -> Vec<Payment> {
        let is_used = |payment: &Payment| self.lines.iter().any(|line| Payment::of(line) == *payment);
        [Payment::Key, Payment::Subscription].into_iter().filter(is_used).collect()
    }

    /// Adds up the exchanges that pass `filter`.
    pub fn summary(&self, filter: &Filter) -> Result<Summary> {
        let mut sessions = Sessions::default();
        let numbers: Vec<_> = self.lines.iter().map(|line| sessions.meet(line)).collect();
        let mut lines = Vec::new();
        for (line, session) in self.lines.iter().zip(numbers) {
            let selected = Selected { line, session, project: sessions.project_of(line, session) };
            if filter.passes(&selected) {
                sessions.count(line, session);
                lines.push(selected);
            }
        }

        let total = rows(&lines, |_| "total").pop().unwrap_or_default();
        let mut by_day = rows(&lines, |it| &it.line.kind.day);
        by_day.reverse();
        let today = self.ledger.today()?;
        let today = by_day
            .iter()
            .find(|row| row.name == today)
            .cloned()
            .unwrap_or(Row { name: today, ..Row::default() });
        let by_payment = rows(&lines, |it| Payment::of(it.line).name());
        let is_subscription = matches!(&by_payment[..], [only] if only.name == Payment::Subscription.name());
        let unit = if is_subscription { Unit::Usage(total.totals.dollars) } else { Unit::Dollars };
        // Side calls and subagents may use any model, so a session's bill is whole only without that filter.
        let holdout = if filter.model.is_none() { Comparison::of(sessions.drawn()) } else { None };
        Ok(Summary {
            days: self.days,
            incomplete: self.incomplete.clone(),
            verdict: Verdict::new(&total.totals, holdout.as_ref(), unit),
            cautions: unit.cautions(&total.totals),
            holdout,
            total,
            today,
            by_day,
            by_model: dearest_first(rows(&lines, |it| &it.line.kind.model)),
            by_person: dearest_first(rows(&lines, |it| &it.line.kind.person)),
            by_project: dearest_first(rows(&lines, |it| it.project)),
            by_agent: dearest_first(rows(&lines, |it| &it.line.kind.agent)),
            by_payment,
            by_mode: explained(rows(&lines, |it| &it.line.kind.mode), words::mode),
            by_conversation: sessions.latest(MOST_SESSIONS, &self.ledger)?,
            by_miss: most_first(explained(rows(&lines, |it| &it.line.kind.miss), words::miss)),
            by_notice: most_first(explained(rows(&lines, |it| &it.line.kind.notice), words::notice)),
        })
    }
}

impl Payment {
    pub(crate) fn new(is_subscription: bool) -> Self {
        if is_subscription { Self::Subscription } else { Self::Key }
    }

    fn of(line: &Line) -> Self {
        Self::new(line.kind.is_subscription)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Subscription => "subscription",
        }
    }

    /// What to show amounts in, if all that was paid for in this way comes to `total`.
    pub fn unit(self, total: &Totals) -> Unit {
        match self {
            Self::Key => Unit::Dollars,
            Self::Subscription => Unit::Usage(total.dollars),
        }
    }
}

impl Filter {
    fn passes(&self, Selected { line, project, .. }: &Selected) -> bool {
        let allows =
            |wanted: &Option<String>, name: &str| wanted.as_ref().is_none_or(|wanted| wanted == name);
        self.payment.is_none_or(|payment| payment == Payment::of(line))
            && allows(&self.model, &line.kind.model)
            && allows(&self.person, &line.kind.person)
            && allows(&self.project, project)
            && allows(&self.agent, &line.kind.agent)
    }
}

/// A row for each `name` but the empty one, in the order of the names.
fn rows<'a>(lines: &[Selected<'a>], name: impl Fn(&Selected<'a>) -> &'a str) -> Vec<Row> {
    let mut groups = HashMap::<&str, (Totals, HashSet<usize>)>::new();
    for selected in lines.iter().filter(|selected| !name(selected).is_empty()) {
        let (totals, sessions) = groups.entry(name(selected)).or_default();
        totals.merge(&selected.line.totals);
        sessions.extend(selected.session);
    }
    let row = |(name, (totals, sessions)): (&str, (Totals, HashSet<usize>))| Row {
        name: name.into(),
        totals,
        conversations: sessions.len(),
        ..Row::default()
    };
    let mut rows: Vec<_> = groups.into_iter().map(row).collect();
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    rows
}

fn dearest_first(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by(|a, b| b.totals.dollars.total_cmp(&a.totals.dollars));
    rows
}

fn most_first(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_key(|row| Reverse(row.totals.requests));
    rows
}

fn explained(mut rows: Vec<Row>, meaning: fn(&str) -> Option<&'static str>) -> Vec<Row> {
    for row in &mut rows {
        row.meaning = meaning(&row.name);
    }
    rows
}
