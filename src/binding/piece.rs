//! The pieces of a context, by the names of their kinds.

use serde_json::value::RawValue;
use tersec_ir::{Error, ErrorKind, Result};

use crate::Piece;

/// A piece of some `kind`. `texts` are the arguments of its constructor, in JSON where they are not text.
pub fn piece(kind: &str, texts: &[String], file: &[u8]) -> Result<Piece> {
    let wrong = |cause| Error::new(ErrorKind::Input, cause);
    let json = |text| serde_json::from_str::<&RawValue>(text).map_err(wrong);
    Ok(match (kind, texts) {
        ("system", [text]) => Piece::system(text),
        ("user", [text]) => Piece::user(text),
        ("assistant", [text]) => Piece::assistant(text),
        ("example", [input, output]) => Piece::example(input, output),
        ("data", [name, value]) => Piece::data(name, json(value)?),
        ("table", [name, rows, columns @ ..]) => {
            let columns: Vec<_> = columns.iter().map(String::as_str).collect();
            Piece::table(name, &columns, &serde_json::from_str::<Vec<&RawValue>>(rows).map_err(wrong)?)
        }
        ("document", [name, text]) => Piece::document(name, text),
        ("tool", [name, description, schema]) => Piece::tool(name, description, &json(schema)?),
        ("call", [id, tool, arguments]) => Piece::call(id, tool, &json(arguments)?),
        ("result", [id, text]) => Piece::result(id, text),
        ("image", []) => Piece::image(file),
        ("reply", [response]) => Piece::reply(response),
        _ => return Err(Error::new(ErrorKind::Input, format!("no such piece: {kind}"))),
    })
}
