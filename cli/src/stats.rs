//! The proxy's figures, as `stats` prints them.

use anyhow::Result;
use tersec::exchange::Totals;
use tersec_serve::{Filter, Payment, Period, Row, Session, Unit, duration};

use crate::table::{Column, bold, table, wrapped};

/// The rows of a table that are printed. The JSON has all.
const MOST_ROWS: usize = 31;

/// How the figures of one way of paying are written.
struct Figures {
    unit: Unit,
    /// Some requests were only watched.
    shadows: bool,
}

/// Money and the usage of subscriptions do not add up, so each has its own part.
pub fn text(period: &Period) -> Result<String> {
    let mut parts = Vec::new();
    for payment in period.payments() {
        parts.extend(sections(period, payment)?);
    }
    if parts.is_empty() {
        parts.push("No request has come through the proxy in this time.".into());
    }
    Ok(parts.join("\n\n"))
}

fn sections(period: &Period, payment: Payment) -> Result<Vec<String>> {
    let summary = period.summary(&Filter { payment: Some(payment), ..Filter::default() })?;
    let total = &summary.total.totals;
    let unit = payment.unit(total);
    let figures = Figures { unit, shadows: total.would_save_dollars != 0.0 };
    let verdict = &summary.verdict;
    let mut sections = vec![
        wrapped(&format!("The last {} days: {}", summary.days, unit.sentences(total).join("\n"))),
        format!("{} {}.\n{}", bold("Is tersec worth keeping?"), verdict.answer, wrapped(&verdict.measured)),
    ];
    let groups = [
        ("day", &summary.by_day),
        ("person", &summary.by_person),
        ("project", &summary.by_project),
        ("model", &summary.by_model),
        ("agent", &summary.by_agent),
        ("sent as", &summary.by_mode),
    ];
    for (name, rows) in groups.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        sections.push(figures.groups(name, rows));
    }
    let causes = [("why the cache missed", &summary.by_miss), ("why little was done", &summary.by_notice)];
    for (name, rows) in causes.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        let cells =
            |row: &Row| vec![row.meaning.unwrap_or(&row.name).into(), row.totals.requests.to_string()];
        sections.push(table(&[Column::Text(name, 88), Column::Number("requests")], rows.iter().map(cells)));
    }
    if !summary.by_conversation.is_empty() {
        sections.push(figures.sessions(&summary.by_conversation));
    }
    if total.guessed > 0 && unit == Unit::Dollars {
        sections.push("A * marks a sum with guessed prices in it.".into());
    }
    Ok(sections)
}

impl Figures {
    fn groups(&self, name: &str, rows: &[Row]) -> String {
        let counts = ["requests", "sessions", "recalls", "misses"].map(Column::Number);
        let columns = [&[Column::Text(name, 26)], &self.columns()[..], &counts].concat();
        let cells = |Row { name, totals, conversations, .. }: &Row| {
            let counts = [totals.requests, *conversations as u32, totals.recalls, totals.misses];
            [vec![name.clone()], self.cells(totals), counts.map(|count| count.to_string()).into()].concat()
        };
        table(&columns, rows.iter().take(MOST_ROWS).map(cells))
    }

    fn sessions(&self, sessions: &[Session]) -> String {
        let names =
            [Column::Text("session began", 16), Column::Text("agent", 12), Column::Text("project", 18)];
        let columns = [&names[..], &[Column::Number("length")], &self.columns()].concat();
        let cells = |Session { row, agent, project, start, seconds, .. }: &Session| {
            [vec![start.clone(), agent.clone(), project.clone(), duration(*seconds)], self.cells(&row.totals)]
                .concat()
        };
        table(&columns, sessions.iter().take(MOST_ROWS).map(cells))
    }

    fn columns(&self) -> Vec<Column<'static>> {
        let mut names = vec![if self.unit == Unit::Dollars { "spent" } else { "share" }, "saved"];
        if self.shadows {
            names.push("would save");
        }
        names.into_iter().map(Column::Number).collect()
    }

    fn cells(&self, totals: &Totals) -> Vec<String> {
        let Totals { dollars, saved_dollars, would_save_dollars, guessed, .. } = *totals;
        let guess = if guessed > 0 && self.unit == Unit::Dollars { "*" } else { "" };
        let mut cells = vec![
            format!("{guess}{}", self.unit.amount(dollars)),
            self.unit.gain(saved_dollars, dollars + saved_dollars),
        ];
        if self.shadows {
            cells.push(self.unit.gain(would_save_dollars, dollars));
        }
        cells
    }
}
