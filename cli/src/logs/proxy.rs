//! The conversations that the proxy recorded, each with what its ledger says of it.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tersec_eval::Proxied;
use tersec_serve::Data;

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
    let mut exchanges = HashMap::<_, Vec<Proxied>>::new();
    for bill in data.recorded_bills()? {
        let own = exchanges.entry(bill.conversation).or_default();
        if bill.mode == "renewal" {
            if let Some(renewed) = own.last_mut() {
                renewed.went_unrenewed = false;
            }
            continue;
        }
        own.push(Proxied {
            went_unrenewed: bill.mode == "compiled",
            time: bill.time.try_into()?,
            model: bill.model,
            is_subscription: bill.is_subscription,
            is_turn: bill.is_turn,
            input: bill.input,
            read: bill.read,
            output: bill.output,
            dollars: bill.dollars,
            plain_dollars: bill.plain_dollars,
        });
    }
    Ok(exchanges)
}
