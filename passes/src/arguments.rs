//! What a call's arguments say.

use crate::value::Value;

/// The file or folder that a call's arguments name.
pub fn path_in(arguments: &str) -> Option<String> {
    let names_path = |key: &str| {
        let key = key.to_ascii_lowercase();
        ["path", "file", "filename", "file_name"].iter().any(|ending| key.ends_with(ending))
    };
    let arguments = Value::json(arguments)?;
    let (_, path) = arguments
        .strings()
        .find(|(key, text)| names_path(key) && !text.is_empty() && !text.contains('\n'))?;
    Some(path.to_owned())
}

/// The strings in a text that is JSON, or else the text itself.
pub fn strings_in(text: &str) -> Vec<String> {
    match Value::json(text) {
        Some(value) => value.unnested().strings().map(|(_, text)| text.to_owned()).collect(),
        None => vec![text.to_owned()],
    }
}
