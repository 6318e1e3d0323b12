//! What one turn did to a state. It is as large as what the turn added, and takes as long to make.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tersec_ir::Result;
use tersec_planner::JournalChange;

use super::State;
use super::choices::Choices;
use super::envelope::{SortedJson, damaged};
use super::feedback::Feedback;
use crate::recall::hidden_rounds::{HiddenChange, HiddenRounds};
use crate::recall::tool::Definition;

#[derive(Serialize, Deserialize)]
pub(crate) struct Change {
    /// Present if this is the change from nothing, which holds the whole state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    start: Option<Start>,
    journal: JournalChange,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hidden: Option<HiddenChange>,
    feedback: Feedback,
    #[serde(default, skip_serializing_if = "Choices::is_empty")]
    choices: Choices,
    /// A merge patch (RFC 7386), since a build without scorers keeps their state unread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scoring: Option<SortedJson>,
}

/// What is settled when a conversation begins.
#[derive(Serialize, Deserialize)]
struct Start {
    recall_tool: Definition,
}

/// The parts of a state as the log has them. The planner marks its own.
#[derive(Default)]
pub(super) struct Logged {
    hidden: HiddenRounds,
    scoring: Value,
}

impl Change {
    pub fn is_whole(&self) -> bool {
        self.start.is_some()
    }
}

impl State {
    /// The change since the last one that was taken or applied.
    ///
    /// Histories that the caller has left are forgotten here, since the log holds them.
    pub fn take_change(&mut self) -> Change {
        self.left.clear();
        let journal = self.planner.take_change();
        let change = match &self.logged {
            Some(logged) => self.change_since(logged, journal),
            None => self.whole(),
        };
        self.logged = Some(Logged { hidden: self.hidden.clone(), scoring: json!(self.scoring) });
        change
    }

    /// The change from nothing to this state.
    pub fn whole(&self) -> Change {
        let start = Start { recall_tool: self.recall_tool.clone() };
        Change { start: Some(start), ..self.change_since(&Logged::default(), self.planner.whole_journal()) }
    }

    /// Applies the change that followed this state. After an error the state is of no further use.
    pub fn apply(&mut self, change: &Change) -> Result<()> {
        if let Some(start) = &change.start {
            *self = Self {
                recall_tool: start.recall_tool.clone(),
                logged: Some(Logged::default()),
                ..Self::default()
            };
        }
        if !self.planner.apply(&change.journal) {
            return Err(damaged("its parts do not fit together"));
        }
        self.apply_beside_journal(change);
        if let Some(logged) = &mut self.logged {
            logged.hidden.clone_from(&self.hidden);
            if let Some(patch) = &change.scoring {
                merge(&mut logged.scoring, &patch.0);
                self.scoring = serde_json::from_value(logged.scoring.clone()).map_err(damaged)?;
            }
        }
        Ok(())
    }

    /// Takes what can be used of a change that came after a lost one. The next compile works out the rest.
    pub fn salvage(&mut self, change: &Change) {
        self.planner.salvage(&change.journal);
        self.apply_beside_journal(change);
        self.logged = None;
    }

    fn apply_beside_journal(&mut self, change: &Change) {
        if let Some(hidden) = &change.hidden {
            self.hidden.apply(hidden);
        }
        self.feedback.clone_from(&change.feedback);
        self.choices.clone_from(&change.choices);
    }

    fn change_since(&self, logged: &Logged, journal: JournalChange) -> Change {
        Change {
            start: None,
            journal,
            hidden: self.hidden.change_since(&logged.hidden),
            feedback: self.feedback.clone(),
            choices: self.choices.clone(),
            scoring: patch(&logged.scoring, &json!(self.scoring)).map(SortedJson::from),
        }
    }
}

/// The patch that makes `new` of `old`, if they differ.
fn patch(old: &Value, new: &Value) -> Option<Value> {
    if old == new {
        return None;
    }
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return Some(new.clone()) };
    let mut members = Map::new();
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        members.insert(key.clone(), Value::Null);
    }
    for (key, value) in new {
        if let Some(inner) = patch(old.get(key).unwrap_or_default(), value) {
            members.insert(key.clone(), inner);
        }
    }
    Some(members.into())
}

fn merge(target: &mut Value, patch: &Value) {
    let (Value::Object(members), Value::Object(changes)) = (&mut *target, patch) else {
        return target.clone_from(patch);
    };
    for (key, change) in changes {
        if change.is_null() {
            members.shift_remove(key);
        } else {
            merge(members.entry(key).or_insert(Value::Null), change);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_what_differs() {
        let mut old = json!({"written": {"a": {"source": "long"}}, "gate": {"a": 1, "b": 2}});
        let new = json!({"written": {"a": {"source": "long"}, "c": {"source": "new"}}, "gate": {"b": 3}});
        let patch = patch(&old, &new).unwrap();
        assert_eq!(patch, json!({"written": {"c": {"source": "new"}}, "gate": {"a": null, "b": 3}}));
        merge(&mut old, &patch);
        assert_eq!(old, new);
    }
}
