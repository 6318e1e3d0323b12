//! Sessions: what tells one from another, and the exchanges of a single one.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;
use tersec::exchange::{Arm, Totals};

use super::{Payment, Row, words};
use crate::ledger::{Entry, Ledger, Line, Recorded};

/// The exchanges that a session's page lists, the latest of them.
const MOST_EXCHANGES: usize = 1000;

/// One piece of a user's work, with its side calls and subagents. Its row is named by its id.
#[derive(Debug, Serialize)]
pub struct Session {
    /// Its sums.
    #[serde(flatten)]
    pub row: Row,
    /// The agent or program.
    pub agent: String,
    /// The project.
    pub project: String,
    /// The person.
    pub person: String,
    /// The local date and time of its first exchange.
    pub start: String,
    /// The time from that to its latest.
    pub seconds: i64,
    /// Its side of the hold-out, if it has one.
    pub arm: Option<Arm>,
}

/// All that this ledger has of one session.
#[derive(Serialize)]
pub(crate) struct SessionDetail {
    pub session: Session,
    pub payment: Payment,
    exchanges: Vec<Exchange>,
    /// How many earlier ones are not listed.
    left_out: usize,
    recordings: Vec<Recorded>,
}

#[derive(Serialize)]
struct Exchange {
    time: String,
    model: String,
    mode: String,
    is_side_call: bool,
    input: u32,
    read: u32,
    output: u32,
    #[serde(flatten)]
    totals: Totals,
    /// In plain words: why the cache missed, or why little was done.
    reasons: Vec<&'static str>,
}

/// The sessions that some lines belong to, by number.
#[derive(Default)]
pub(super) struct Sessions<'a> {
    numbers: HashMap<&'a str, usize>,
    sums: Vec<Sum<'a>>,
    lines: usize,
}

struct Sum<'a> {
    /// The first of its lines that is no side call's, or else the first.
    main: &'a Line,
    project: &'a str,
    first: i64,
    latest: i64,
    /// Of the lines that were counted, and the rank of the last of those. It is zero if none was.
    totals: Totals,
    rank: usize,
}

impl<'a> Sessions<'a> {
    /// Learns what a line tells of its session, and returns the number of that.
    pub fn meet(&mut self, line: &'a Line) -> Option<usize> {
        if line.kind.session.is_empty() {
            return None;
        }
        let first = line.time - line.seconds;
        let number = *self.numbers.entry(&line.kind.session).or_insert(self.sums.len());
        if number == self.sums.len() {
            self.sums.push(Sum {
                main: line,
                project: "",
                first,
                latest: first,
                totals: Totals::default(),
                rank: 0,
            });
        }
        let sum = &mut self.sums[number];
        if sum.main.kind.is_side_call {
            sum.main = line;
        }
        if sum.project.is_empty() {
            sum.project = &line.kind.project;
        }
        sum.first = sum.first.min(first);
        sum.latest = sum.latest.max(line.time);
        Some(number)
    }

    /// A side call does not say which project it is for, but its session does.
    pub fn project_of(&self, line: &'a Line, session: Option<usize>) -> &'a str {
        match session {
            Some(number) if line.kind.project.is_empty() => self.sums[number].project,
            _ => &line.kind.project,
        }
    }

    pub fn count(&mut self, line: &Line, session: Option<usize>) {
        let Some(number) = session else { return };
        self.lines += 1;
        self.sums[number].totals.merge(&line.totals);
        self.sums[number].rank = self.lines;
    }

    /// The arm and the bill of each session for which lots were drawn, and in which some work was done.
    pub fn drawn(&self) -> impl Iterator<Item = (Arm, f64)> {
        let worked = self.counted().filter(|sum| !sum.main.kind.is_side_call);
        worked.filter_map(|sum| Some((sum.main.kind.arm?, sum.totals.dollars)))
    }

    pub fn latest(&self, most: usize, ledger: &Ledger) -> Result<Vec<Session>> {
        let recorded = ledger.recorded_sessions()?;
        let mut sums: Vec<_> = self.counted().collect();
        sums.sort_by_key(|sum| Reverse(sum.rank));
        let mut sessions = Vec::new();
        for sum in sums.into_iter().take(most) {
            let kind = &sum.main.kind;
            let is_recorded = recorded.contains(&kind.session);
            sessions.push(Session {
                row: Row {
                    name: kind.session.clone(),
                    meaning: None,
                    totals: sum.totals,
                    conversations: 1,
                    is_recorded,
                },
                agent: kind.agent.clone(),
                project: sum.project.into(),
                person: kind.person.clone(),
                start: ledger.local_time(sum.first)?,
                seconds: sum.latest - sum.first,
                arm: kind.arm,
            });
        }
        Ok(sessions)
    }

    fn counted(&self) -> impl Iterator<Item = &Sum<'a>> {
        self.sums.iter().filter(|sum| sum.rank > 0)
    }
}

impl SessionDetail {
    /// `None` if the ledger has nothing of the session `id`.
    pub fn read(id: &str, ledger: &Ledger) -> Result<Option<Self>> {
        let entries = ledger.entries(id)?;
        let mut sessions = Sessions::default();
        for Entry { line, .. } in &entries {
            let number = sessions.meet(line);
            sessions.count(line, number);
        }
        let Some(session) = sessions.latest(1, ledger)?.pop() else { return Ok(None) };

        let left_out = entries.len().saturating_sub(MOST_EXCHANGES);
        let mut exchanges = Vec::new();
        for &Entry { ref line, input, read, output } in &entries[left_out..] {
            let kind = &line.kind;
            exchanges.push(Exchange {
                time: ledger.local_time(line.time)?,
                model: kind.model.clone(),
                mode: kind.mode.clone(),
                is_side_call: kind.is_side_call,
                input,
                read,
                output,
                totals: line.totals,
                reasons: words::miss(&kind.miss).into_iter().chain(words::notice(&kind.notice)).collect(),
            });
        }
        let payment = Payment::of(&entries[0].line);
        Ok(Some(Self { session, payment, exchanges, left_out, recordings: ledger.recordings(id)? }))
    }
}
