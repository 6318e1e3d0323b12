//! The telling fields of records, with their keys.

use heck::ToSnakeCase;

use crate::text::note;
use crate::value::{Value, notation};

/// Words in the keys of the fields by which records are told apart and found again.
const TELLING: [&str; 12] =
    ["id", "number", "name", "title", "url", "link", "path", "date", "status", "state", "type", "error"];
const LONGEST_VALUE: usize = 160;
/// From the fullest to the shortest.
const ABRIDGEMENTS: [Abridgement; 4] = [
    Abridgement { only_telling: false, most_records: 10 },
    Abridgement { only_telling: true, most_records: 10 },
    Abridgement { only_telling: true, most_records: 5 },
    Abridgement { only_telling: true, most_records: 2 },
];

/// The fullest abridgement that is a small part of the text, if the text is data.
pub(super) fn of(text: &str) -> Option<String> {
    let value = Value::of_any_notation(text)?.unnested();
    let room = (text.len() / 4).clamp(240, 1200);
    let abridged = ABRIDGEMENTS.iter().filter_map(|abridgement| abridgement.of(&value, true));
    let mut written = abridged.map(|value| notation::write(&value));
    let fields = written.find(|fields| fields.len() <= room && !fields.contains(note::OPENING))?;
    Some(format!("some of its fields: {fields}"))
}

struct Abridgement {
    only_telling: bool,
    most_records: usize,
}

impl Abridgement {
    /// `value` without long or empty values. `None` if nothing is left.
    ///
    /// The fields of the `is_outermost` object speak of all the records, as a count or a warning does, so they all stay.
    fn of<'a>(&self, value: &Value<'a>, is_outermost: bool) -> Option<Value<'a>> {
        match value {
            Value::Word(word) if word == "null" || word == "None" => None,
            Value::Text(text) if text.is_empty() || text.len() > LONGEST_VALUE || text.contains('\n') => None,
            Value::Named(_, inner) => self.of(inner, is_outermost),
            Value::List(items) => self.list(items),
            Value::Map(members) => {
                let mut kept = Vec::new();
                for (key, value) in members {
                    let short = match value {
                        // An error's message is often long, and what a reader must not miss.
                        Value::Text(text) if !text.is_empty() && (is_outermost || key.contains("error")) => {
                            Some(Value::Text(note::ends(text, LONGEST_VALUE).into()))
                        }
                        _ if is_outermost || value.is_container() || self.wants(key) => self.of(value, false),
                        _ => None,
                    };
                    kept.extend(short.map(|value| (key.clone(), value)));
                }
                (!kept.is_empty()).then_some(Value::Map(kept))
            }
            Value::Cut => None,
            scalar => Some(scalar.clone()),
        }
    }

    fn list<'a>(&self, items: &[Value<'a>]) -> Option<Value<'a>> {
        let kept: Vec<_> =
            items.iter().take(self.most_records).filter_map(|item| self.of(item, false)).collect();
        if kept.is_empty() {
            return None;
        }
        if kept.len() == items.len() {
            return Some(Value::List(kept));
        }
        // The count goes outside the list, which can then still be a table.
        let count = format!("({} of {})", kept.len(), items.len());
        Some(Value::Named(count.into(), Box::new(Value::List(kept))))
    }

    fn wants(&self, key: &str) -> bool {
        let is_telling = || key.to_snake_case().split('_').any(|word| TELLING.contains(&word));
        key != "score" && (!self.only_telling || is_telling())
    }
}
