//! How long this proxy's conversations have waited, which is what the next ones are expected to do.

use anyhow::Result;
use tersec::exchange::Pauses;

use super::lines::named;
use super::{HOUR, Ledger, now};

/// Habits change, so only so many of the latest outcomes count.
const MOST_OUTCOMES: u32 = 20_000;
/// A conversation that has been silent for this long counts as abandoned, until it comes back.
const SILENCE: i64 = HOUR;

const WAITS: &str = "
    SELECT awaits, time, lead(time) OVER (PARTITION BY conversation ORDER BY rowid)
    FROM outcomes WHERE rowid > (SELECT max(rowid) FROM outcomes) - ? AND mode != 'renewal'";

impl Ledger {
    pub fn pauses(&self) -> Result<Pauses> {
        let now = now();
        self.with(|connection| {
            let mut pauses = Pauses::default();
            for row in connection.prepare(WAITS)?.query_map([MOST_OUTCOMES], |row| row.try_into())? {
                let (awaits, time, next): (Option<String>, i64, Option<i64>) = row?;
                let Some(wait) = awaits.as_deref().and_then(named) else { continue };
                match next {
                    Some(next) => pauses.add(wait, (next - time).max(0).cast_unsigned()),
                    None if now - time >= SILENCE => pauses.add(wait, Pauses::LONGEST),
                    None => {}
                }
            }
            Ok(pauses)
        })
    }
}

#[cfg(test)]
mod tests {
    use tersec::exchange::Wait;

    use super::*;

    #[test]
    fn a_wait_lasts_until_its_own_conversations_next_request() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(&folder.path().join("ledger")).unwrap();
        let rows = [
            (9000, "a", "compiled", Some("tool")),
            (8900, "b", "compiled", Some("newcomer")),
            (8700, "a", "renewal", None),
            (8300, "a", "compiled", Some("person")),
            (60, "a", "compiled", Some("person")),
        ];
        let insert = "INSERT INTO outcomes (time, conversation, mode, awaits) VALUES (?, ?, ?, ?)";
        let now = now();
        for (ago, conversation, mode, awaits) in rows {
            ledger
                .with(|connection| connection.execute(insert, (now - ago, conversation, mode, awaits)))
                .unwrap();
        }
        let mut expected = Pauses::default();
        expected.add(Wait::Tool, 700);
        expected.add(Wait::Newcomer, Pauses::LONGEST);
        expected.add(Wait::Person, 8240);
        assert_eq!(ledger.pauses().unwrap(), expected);
    }
}
