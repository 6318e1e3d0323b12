//! The terse notation: JSON without the quotes and escapes that a reader does not need.
//!
//! ```text
//! {id:"007",tags:[new,on sale],note:"""two
//! lines""",parts:[|name|size
//! bolt|4
//! nut|
//! ]}
//! ```
//!
//! A string is quoted where it could be taken for anything else. A list of maps may be a table,
//! which opens with `[|` and in which an empty cell is a missing key. `…` stands where more would follow.

use super::tree::{Value, quote};

const FENCE: &str = "\"\"\"";
const CUT: &str = "…";
const MOST_COLUMNS: usize = 64;

type Members<'a> = [(std::borrow::Cow<'a, str>, Value<'a>)];

pub(crate) fn write(value: &Value) -> String {
    let mut out = String::new();
    put(value, ',', &mut out);
    out
}

/// Writes a value that `separator` may follow.
fn put(value: &Value, separator: char, out: &mut String) {
    match value {
        Value::Word(word) => out.push_str(word),
        Value::Cut => out.push_str(CUT),
        Value::Text(text) => put_text(text, separator, out),
        Value::Named(name, inner) => {
            out.push_str(name);
            put(inner, separator, out);
        }
        Value::Map(members) => {
            out.push('{');
            separated(members, ',', out, |(key, value), out| {
                if !key.is_empty() || *value != Value::Cut {
                    put_key(key, out);
                    out.push(':');
                }
                put(value, ',', out);
            });
            out.push('}');
        }
        Value::List(items) => {
            out.push('[');
            match table(items) {
                Some((columns, rows)) => put_table(&columns, &rows, out),
                None => separated(items, ',', out, |item, out| put(item, ',', out)),
            }
            out.push(']');
        }
    }
}

fn separated<T>(items: &[T], separator: char, out: &mut String, mut put: impl FnMut(&T, &mut String)) {
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(separator);
        }
        put(item, out);
    }
}

fn put_table(columns: &[&str], rows: &[&Members], out: &mut String) {
    out.push('|');
    separated(columns, '|', out, |column, out| put_key(column, out));
    for row in rows {
        out.push('\n');
        let mut cells = row.iter().peekable();
        separated(columns, '|', out, |column, out| {
            if let Some((_, value)) = cells.next_if(|(key, _)| key == column) {
                put(value, '|', out);
            }
        });
    }
    // What follows would else be read as part of the last row, and go with it into a note on repeated lines.
    out.push('\n');
}

/// The columns and rows of a list of maps whose keys come in one order, if most cells are filled.
fn table<'a>(items: &'a [Value<'a>]) -> Option<(Vec<&'a str>, Vec<&'a Members<'a>>)> {
    let row = |item: &'a Value| match item {
        Value::Map(members) if members.iter().all(|(_, value)| *value != Value::Cut) => Some(&members[..]),
        _ => None,
    };
    let rows: Vec<_> = items.iter().map(row).collect::<Option<_>>()?;
    let mut columns: Vec<&str> = Vec::new();
    for row in &rows {
        let mut next = 0;
        for (key, _) in *row {
            let column = columns.iter().position(|column| column == key).unwrap_or_else(|| {
                columns.insert(next, key);
                next
            });
            if column < next || columns.len() > MOST_COLUMNS {
                return None;
            }
            next = column + 1;
        }
    }
    let filled: usize = rows.iter().map(|row| row.len()).sum();
    (rows.len() > 1 && !columns.is_empty() && filled * 4 >= rows.len() * columns.len() * 3)
        .then_some((columns, rows))
}

fn put_key(key: &str, out: &mut String) {
    if is_plain(key, ',') && !key.contains(':') { out.push_str(key) } else { out.push_str(&quote(key)) }
}

fn put_text(text: &str, separator: char, out: &mut String) {
    let escapes = text.bytes().filter(|byte| b"\"\\\n".contains(byte)).count();
    if is_plain(text, separator) && !is_word(text) {
        out.push_str(text);
    } else if escapes > 1
        && !text.contains(FENCE)
        && !text.ends_with('"')
        && !text.contains(|c: char| c.is_control() && !c.is_whitespace())
    {
        out.extend([FENCE, text, FENCE]);
    } else {
        out.push_str(&quote(text));
    }
}

fn is_plain(text: &str, separator: char) -> bool {
    !text.is_empty()
        && text.trim().len() == text.len()
        && !text.contains(|c: char| c == separator || c.is_control() || "{}[]|\"\\".contains(c))
}

/// Whether bare text would be read as a number or a constant.
fn is_word(text: &str) -> bool {
    matches!(text, CUT | "null" | "true" | "false" | "None" | "True" | "False") || text.parse::<f64>().is_ok()
}

/// Reads the notation back, and returns what follows the value.
#[cfg(test)]
pub(crate) fn read(text: &str, separator: char) -> (Value<'_>, &str) {
    fn string(text: &str, ends: impl Fn(char) -> bool) -> (std::borrow::Cow<'_, str>, bool, &str) {
        if let Some((raw, rest)) = text.strip_prefix(FENCE).and_then(|fenced| fenced.split_once(FENCE)) {
            return (raw.into(), true, rest);
        }
        if let (true, Some((Value::Text(quoted), rest))) =
            (text.starts_with('"'), super::parse::leading_json(text))
        {
            return (quoted, true, rest);
        }
        let (bare, rest) = text.split_at(text.find(ends).unwrap_or(text.len()));
        (bare.into(), false, rest)
    }
    let mut items = Vec::new();
    let mut members = Vec::new();
    let mut columns = Vec::new();
    let (word, quoted, mut rest) = string(text, |c| c == separator || "{}[]|\n".contains(c));
    if quoted || !rest.starts_with(['{', '[']) {
        return (if !quoted && is_word(&word) { Value::Word(word) } else { Value::Text(word) }, rest);
    }
    let is_map = rest.starts_with('{');
    rest = &rest[1..];
    while let Some(header) = rest.strip_prefix('|') {
        let column;
        (column, _, rest) = string(header, |c| "|\n".contains(c));
        columns.push(column);
    }
    while !rest.starts_with([']', '}']) {
        rest = rest.strip_prefix(',').unwrap_or(rest);
        let value;
        if is_map {
            let (key, _, after) = string(rest, |c| c == ':');
            (value, rest) = read(&after[1..], ',');
            members.push((key, value));
        } else if columns.is_empty() {
            (value, rest) = read(rest, ',');
            items.push(value);
        } else if rest.starts_with("\n]") {
            rest = &rest[1..];
        } else {
            let mut row = Vec::new();
            for column in &columns {
                rest = &rest[1..];
                if !rest.starts_with(['|', '\n']) {
                    let cell;
                    (cell, rest) = read(rest, '|');
                    row.push((column.clone(), cell));
                }
            }
            items.push(Value::Map(row));
        }
    }
    let value = if is_map { Value::Map(members) } else { Value::List(items) };
    (if word.is_empty() { value } else { Value::Named(word, Box::new(value)) }, &rest[1..])
}
