//! Requests in every format, lowered and emitted through the crate's public face.

mod built_in;
mod charges;
mod content;
mod converse;
mod conversions;
mod digests;
mod limits;
mod markers;
mod server;
mod tools;

use serde_json::Value;
use tersec_backends::{Catalogue, Document, Emission, Lowered, Meter, Tokenizer};
use tersec_ir::{Fragment, Plan, Result};

/// One black pixel.
const PNG: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

fn try_lower(body: &str) -> Result<Lowered> {
    let document = Document::parse(body, &Document::default())?;
    let model = document.model().unwrap_or_else(|| "gemini-3.8-flash".into());
    let format = document.format(Some(&model))?;
    let profile = Catalogue::default().find(&model, format).profile;
    Lowered::new(document, format, &Meter::new(&Tokenizer::default(), &profile), None)
}

fn lower(body: impl ToString) -> Lowered {
    try_lower(&body.to_string()).unwrap()
}

fn emit(request: &Lowered, plan: &Plan, emission: Emission) -> Value {
    serde_json::from_str(&request.emit(plan, &emission).body).unwrap()
}

/// The indices of the fragments that pass `test`.
fn those(request: &Lowered, test: fn(&Fragment) -> bool) -> Vec<usize> {
    (0..request.fragments.len()).filter(|&index| test(&request.fragments[index])).collect()
}
