//! The telling fields of records, with their keys.

use heck::ToSnakeCase;

use crate::text::{lines, note};
use crate::value::{Value, notation};

/// Words in the keys of the fields by which records are told apart and found again.
const TELLING: [&str; 12] =
    ["id", "number", "name", "title", "url", "link", "path", "date", "status", "state", "type", "error"];
const LONGEST_VALUE: usize = 160;

/// The fullest abridgement that is a small part of the text, if the text is data.
pub(super) fn of(text: &str) -> Option<String> {
    let value = lines::is_readable(text)
        .then(|| Value::json(text).or_else(|| Value::python(text)).or_else(|| Value::cut_short(text)))??;
    let (value, room) = (value.unnested(), (text.len() / 4).clamp(240, 1200));
    let abridgements = [(false, 10), (true, 10), (true, 5), (true, 2)].into_iter();
    let mut written = abridgements
        .filter_map(|(only_telling, most)| abridged(&value, only_telling, most))
        .map(|value| notation::write(&value));
    let fields = written.find(|fields| fields.len() <= room && !fields.contains(note::OPENING))?;
    Some(format!("some of its fields: {fields}"))
}

/// `value` without long or empty values, and with at most `most` records in a list. `None` if nothing is left.
fn abridged<'a>(value: &Value<'a>, only_telling: bool, most: usize) -> Option<Value<'a>> {
    match value {
        Value::Word(word) if word == "null" || word == "None" => None,
        Value::Text(text) if text.is_empty() || text.len() > LONGEST_VALUE || text.contains('\n') => None,
        Value::Named(_, inner) => abridged(inner, only_telling, most),
        Value::List(items) => {
            let kept: Vec<_> =
                items.iter().take(most).filter_map(|item| abridged(item, only_telling, most)).collect();
            let (more, list) = (items.len() - kept.len(), (!kept.is_empty()).then_some(Value::List(kept))?);
            // The count goes outside the list, which can then still be a table.
            Some(if more == 0 {
                list
            } else {
                Value::Named(format!("({} of {})", items.len() - more, items.len()).into(), Box::new(list))
            })
        }
        Value::Map(members) => {
            let tells = |key: &str| key.to_snake_case().split('_').any(|word| TELLING.contains(&word));
            let wanted = members.iter().filter(|(key, value)| {
                value.is_container() || key != "score" && (!only_telling || tells(key))
            });
            let kept =
                wanted.filter_map(|(key, value)| Some((key.clone(), abridged(value, only_telling, most)?)));
            Some(kept.collect()).filter(|kept: &Vec<_>| !kept.is_empty()).map(Value::Map)
        }
        Value::Cut => None,
        scalar => Some(scalar.clone()),
    }
}
