//! Which calls hold the open items of the model's work list.
//!
//! A list is written whole, changed in part, or made item by item. A call stands for as long as an item that it
//! wrote down is open, and so does every later change to those items, lest a finished one read as still to do.

use heck::ToSnakeCase;
use tersec_ir::FragmentId;

use crate::agents::{Agents, Names};
use crate::value::Value;

#[derive(Default)]
pub(crate) struct WorkList {
    entries: Vec<Entry>,
}

/// Items that one call wrote down.
struct Entry {
    /// That call, and those that changed its items.
    calls: Vec<FragmentId>,
    /// The ids of the open items. An item may have none.
    open: Vec<Option<String>>,
    /// The ids of those that were closed since, and may be opened again.
    closed: Vec<Option<String>>,
    /// The tool whose next whole list takes its place.
    list_of: Option<String>,
}

struct Item {
    id: Option<String>,
    has_text: bool,
    is_closed: bool,
}

impl WorkList {
    pub fn holds(&self, call: FragmentId) -> bool {
        self.entries.iter().any(|entry| !entry.open.is_empty() && entry.calls.contains(&call))
    }

    /// Takes in a call that wrote the list, or some of it.
    pub fn write_list(&mut self, call: FragmentId, tool: &str, arguments: &str, agents: &Agents) {
        let Some(Value::Map(members)) = Value::json(arguments).map(Value::unnested) else {
            return self.write_unreadable_list(call, tool);
        };
        let is_set = |value: &Value| matches!(value, Value::Word(word) if word == "true");
        let merges = members.iter().any(|(key, value)| key == "merge" && is_set(value));
        let Some(list) = members.iter().find_map(|(_, value)| as_list(value)) else {
            // A line or two cannot be the list. More may be one in prose.
            if arguments.contains("\\n") {
                self.write_unreadable_list(call, tool);
            }
            return;
        };
        let items: Vec<_> = list.iter().map(|item| Item::read(item, agents)).collect();
        let is_whole_list = !merges && items.iter().all(|item| item.has_text);
        if is_whole_list {
            self.entries.retain(|entry| entry.list_of.as_deref() != Some(tool));
        }
        self.take(call, items, Some(tool.to_owned()));
    }

    /// Takes in a call that wrote a whole list whose items cannot be told apart, so that all count as open.
    pub fn write_unreadable_list(&mut self, call: FragmentId, tool: &str) {
        self.entries.retain(|entry| entry.list_of.as_deref() != Some(tool));
        self.entries.push(Entry {
            calls: vec![call],
            open: vec![None],
            closed: Vec::new(),
            list_of: Some(tool.to_owned()),
        });
    }

    /// Takes in a call that made or changed one item. A new item gets its id from the result.
    pub fn write_item(&mut self, call: FragmentId, arguments: &str, result: &str, agents: &Agents) {
        let Some(value) = Value::json(arguments) else { return };
        let mut item = Item::read(&value, agents);
        if item.id.is_none() {
            item.id = agents.item_ids.groups(result).next().map(|(_, id)| id.to_owned());
        }
        self.take(call, vec![item], None);
    }

    fn take(&mut self, call: FragmentId, items: Vec<Item>, list_of: Option<String>) {
        let mut new = Entry { calls: vec![call], open: Vec::new(), closed: Vec::new(), list_of };
        for item in items {
            let is_known = |entry: &&mut Entry| {
                item.id.is_some() && (entry.open.contains(&item.id) || entry.closed.contains(&item.id))
            };
            match self.entries.iter_mut().rfind(is_known) {
                Some(entry) => {
                    entry.calls.push(call);
                    entry.open.retain(|id| *id != item.id);
                    entry.closed.retain(|id| *id != item.id);
                    if item.is_closed { entry.closed.push(item.id) } else { entry.open.push(item.id) }
                }
                None if !item.is_closed => new.open.push(item.id),
                None => {}
            }
        }
        if !new.open.is_empty() {
            self.entries.push(new);
        }
    }
}

impl Item {
    fn read(value: &Value, agents: &Agents) -> Self {
        let Value::Map(members) = value else { return Self { id: None, has_text: true, is_closed: false } };
        let field = |keys: &Names| {
            members.iter().find_map(|(key, value)| match value {
                Value::Text(text) | Value::Word(text) if keys.has(&key.to_snake_case()) => Some(text),
                _ => None,
            })
        };
        Self {
            id: field(&agents.item_id_keys).map(|id| id.to_string()),
            has_text: field(&agents.item_text_keys).is_some(),
            is_closed: field(&agents.item_state_keys)
                .is_some_and(|state| agents.closed_states.has(&state.to_snake_case())),
        }
    }
}

fn as_list<'a>(value: &'a Value<'a>) -> Option<&'a [Value<'a>]> {
    match value {
        Value::List(items) => Some(items),
        Value::Named(_, inner) => as_list(inner),
        _ => None,
    }
}
