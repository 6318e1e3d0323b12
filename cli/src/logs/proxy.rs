//! The conversations that the proxy recorded, each with what its ledger says of it.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use rusqlite::{Connection, OpenFlags};
use serde_json::{Value, json};
use tersec_eval::Proxied;
use tersec_serve::Data;

/// In shadow, what is saved is only what compiling would have saved.
const EXCHANGES: &str = "
    SELECT conversation, time, model, subscription, complete AND NOT side_call, input, read, output, dollars,
        dollars + iif(mode = 'shadow', 0, saved_dollars + sidecar_dollars), mode
    FROM outcomes WHERE conversation IN (SELECT conversation FROM requests) ORDER BY rowid";

pub struct Conversation {
    pub id: String,
    /// Its latest request, as the caller gave it.
    pub body: String,
    /// Oldest first.
    pub exchanges: Vec<Proxied>,
}

pub fn conversations(data: &Data) -> Result<Vec<Conversation>> {
    let requests = data.recorded()?;
    ensure!(!requests.is_empty(), "the proxy has kept no requests; run it with --record");
    let mut exchanges = exchanges(data)?;
    let mut conversations = Vec::new();
    for (id, model, body) in requests {
        let mut body: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Some APIs name the model in their path.
        if let Some(members) = body.as_object_mut() {
            members.entry("model").or_insert(json!(model));
        }
        let exchanges = exchanges.remove(&id).unwrap_or_default();
        conversations.push(Conversation { id, body: body.to_string(), exchanges });
    }
    Ok(conversations)
}

/// The exchanges of each recorded conversation, by its id.
fn exchanges(data: &Data) -> Result<HashMap<String, Vec<Proxied>>> {
    let ledger =
        Connection::open_with_flags(data.folder.join("ledger.sqlite"), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let mut select = ledger.prepare(EXCHANGES)?;
    let mut rows = select.query([])?;
    let mut exchanges = HashMap::<_, Vec<Proxied>>::new();
    while let Some(row) = rows.next()? {
        let own = exchanges.entry(row.get(0)?).or_default();
        let mode: String = row.get(10)?;
        if mode == "renewal" {
            if let Some(renewed) = own.last_mut() {
                renewed.went_unrenewed = false;
            }
            continue;
        }
        own.push(Proxied {
            went_unrenewed: mode == "compiled",
            time: row.get::<_, i64>(1)?.try_into()?,
            model: row.get(2)?,
            is_subscription: row.get(3)?,
            is_turn: row.get(4)?,
            input: row.get(5)?,
            read: row.get(6)?,
            output: row.get(7)?,
            dollars: row.get(8)?,
            plain_dollars: row.get(9)?,
        });
    }
    Ok(exchanges)
}
