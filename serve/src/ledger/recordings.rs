//! The latest request of each conversation, as its caller gave it and as it was really sent.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use rusqlite::OptionalExtension;
use serde::{Deserialize, Serialize};
use tersec::exchange::{Mode, Outcome};
use tersec::{Compiled, Exchange};

use super::Ledger;

/// What an exchange leaves to be recorded.
pub(crate) struct Recording {
    given: Bytes,
    /// The request of its last round.
    compiled: Option<Arc<Compiled>>,
}

/// A recording that has been read back.
#[derive(Serialize)]
pub(crate) struct Recorded {
    pub conversation: String,
    model: String,
    /// `None` if it is not known what was sent: compiling failed, or an earlier release made the recording.
    pieces: Option<Vec<Piece>>,
}

/// A tool, message, call or result.
#[derive(Serialize, Deserialize)]
struct Piece {
    role: String,
    kind: String,
    tool: Option<String>,
    given_tokens: u32,
    sent_tokens: u32,
    /// The text that the model read.
    sent: String,
    /// What the caller gave and why that was not sent, if it was not.
    given: Option<String>,
    reason: Option<String>,
}

impl Recording {
    pub fn of(exchange: &Exchange) -> Self {
        Self { given: exchange.request_body().clone(), compiled: exchange.compiled().last().cloned() }
    }
}

impl Ledger {
    /// Makes `recording` that of the conversation of `outcome`.
    pub fn record(&self, outcome: &Outcome, Recording { given, compiled }: &Recording) -> Result<()> {
        if outcome.conversation.is_empty() || outcome.mode == Mode::Renewal {
            return Ok(());
        }
        let (sent, pieces) = match (outcome.mode, compiled) {
            (Mode::Compiled, Some(compiled)) => {
                (Some(compiled.body().as_bytes()), Some(as_compiled(compiled)))
            }
            (Mode::Shadow | Mode::Holdout, Some(compiled)) => (Some(&**given), Some(as_given(compiled))),
            _ => (None, None),
        };
        let pieces = pieces.map(|pieces| serde_json::to_string(&pieces)).transpose()?;
        let replace = "REPLACE INTO requests (conversation, time, model, body, sent, pieces)
            VALUES (?, unixepoch(), ?, ?, ?, ?)";
        let values = (&*outcome.conversation, &outcome.model, &**given, sent, &pieces);
        self.with(|connection| connection.execute(replace, values).map(drop))
    }

    /// The id, the model and the caller's body of every recorded request, oldest first.
    pub fn requests(&self) -> Result<Vec<(String, String, Vec<u8>)>> {
        let select = "SELECT conversation, model, body FROM requests ORDER BY time";
        self.with(|connection| connection.prepare(select)?.query_map([], |row| row.try_into())?.collect())
    }

    /// The sessions of which a request is recorded.
    pub fn recorded_sessions(&self) -> Result<Vec<String>> {
        let select = "SELECT DISTINCT coalesce(session, conversation) FROM outcomes
            WHERE EXISTS (SELECT 1 FROM requests) AND conversation IN (SELECT conversation FROM requests)";
        self.with(|connection| connection.prepare(select)?.query_map([], |row| row.get(0))?.collect())
    }

    /// The recordings of a session's conversations: the one with its latest request first, and side calls last.
    pub fn recordings(&self, session: &str) -> Result<Vec<Recorded>> {
        let select = "SELECT conversation, model, pieces FROM requests JOIN (
                SELECT conversation, min(side_call) AS side_call, max(rowid) AS latest FROM outcomes
                WHERE coalesce(session, conversation) = ? GROUP BY conversation
            ) USING (conversation) ORDER BY side_call, latest DESC";
        let rows: Vec<(String, String, Option<String>)> = self.with(|connection| {
            connection.prepare(select)?.query_map([session], |row| row.try_into())?.collect()
        })?;
        let mut recordings = Vec::new();
        for (conversation, model, pieces) in rows {
            let pieces = pieces.map(|pieces| serde_json::from_str(&pieces)).transpose()?;
            recordings.push(Recorded { conversation, model, pieces });
        }
        Ok(recordings)
    }

    /// A conversation's recorded body: the one that `was_sent`, or else its caller's.
    pub fn body(&self, conversation: &str, was_sent: bool) -> Result<Option<Vec<u8>>> {
        let select = "SELECT iif(?, sent, body) FROM requests WHERE conversation = ?";
        let read = |row: &rusqlite::Row| row.get::<_, Option<Vec<u8>>>(0);
        Ok(self
            .with(|connection| connection.query_row(select, (was_sent, conversation), read).optional())?
            .flatten())
    }
}

fn as_given(compiled: &Compiled) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for (index, fragment) in compiled.report().fragments.iter().enumerate() {
        let text = if fragment.kind == "image" { None } else { compiled.original(index) };
        pieces.push(Piece {
            role: fragment.role.into(),
            kind: fragment.kind.into(),
            tool: fragment.tool.clone(),
            given_tokens: fragment.tokens,
            sent_tokens: fragment.tokens,
            sent: text.unwrap_or_default(),
            given: None,
            reason: None,
        });
    }
    pieces
}

fn as_compiled(compiled: &Compiled) -> Vec<Piece> {
    let report = compiled.report();
    let mut pieces = as_given(compiled);
    for (index, (piece, fragment)) in pieces.iter_mut().zip(&report.fragments).enumerate() {
        if fragment.rendering != "verbatim" {
            let replacement = compiled.replacement(index).unwrap_or_default();
            piece.given = Some(std::mem::replace(&mut piece.sent, replacement.into()));
            piece.sent_tokens = fragment.sent_tokens;
            piece.reason = Some(fragment.reason.clone());
        }
    }
    let own_tools = report.added.iter().filter_map(|added| {
        Some(Piece {
            role: "system".into(),
            kind: "tool".into(),
            tool: None,
            given_tokens: 0,
            sent_tokens: added.tokens,
            sent: added.text.clone()?,
            given: None,
            reason: Some("tersec added it, so that the model can ask for what was left out.".into()),
        })
    });
    let after_tools = pieces.iter().take_while(|piece| piece.kind == "tool").count();
    pieces.splice(after_tools..after_tools, own_tools);
    pieces
}
