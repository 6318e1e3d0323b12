//! Lowers `document` and `search_result` blocks, and the citations of them.
//!
//! Citations count these blocks, so one is never left out: only its text is replaced.

use tersec_ir::{Citation, Role, Series, Source};

use crate::json::{Json, Object};
use crate::lowering::{Encoding, Lowering};

/// The text of a source, and the value that holds it.
struct Contents<'a> {
    value: Json<'a>,
    text: String,
    block_ends: Vec<usize>,
}

pub(super) fn lower<'a>(series: Series, role: Role, block: &Object<'a>, lowering: &mut Lowering<'a>) {
    let origin = block.get("source").and_then(Json::object);
    let contents = match &origin {
        Some(origin) if origin.word("type") == Some("text") => origin.get("data"),
        Some(origin) => origin.get("content"),
        None => block.get("content"),
    };
    let (fragment, site) =
        match origin.filter(|origin| !matches!(origin.word("type"), Some("text" | "content"))) {
            Some(file) => lowering.file(role, block, file.get("data")),
            None => lowering.opaque(role, block),
        };
    fragment.markable = true;
    // A marker inside would be lost with the text.
    let contents = if site.markers.is_empty() { contents.and_then(Contents::read) } else { None };
    fragment.source = Some(Box::new(Source {
        series,
        title: block.string("title"),
        is_citable: block.whole.at(&["citations", "enabled"]).is_some_and(Json::is_true),
        block_ends: contents.as_ref().map_or(Vec::new(), |contents| contents.block_ends.clone()),
    }));
    if let Some(Contents { value, text, .. }) = contents {
        let encoding = if value.is_list() { Encoding::Blocks } else { Encoding::String };
        lowering.open_as_data(value, text, encoding);
    }
}

/// The citations in a block of the model's text.
pub(super) fn citations(block: &Object) -> Vec<Citation> {
    let read = |citation: Json| {
        let number = |key| citation.at(&[key])?.0.parse().ok();
        let (series, number_key) = match citation.at(&["type"])?.word()? {
            "search_result_location" => (Series::SearchResults, "search_result_index"),
            _ => (Series::Documents, "document_index"),
        };
        let end = number("end_char_index").or_else(|| number("end_block_index"))?;
        Some(Citation { series, number: number(number_key)?, end })
    };
    block.get("citations").and_then(Json::items).into_iter().flatten().filter_map(read).collect()
}

impl<'a> Contents<'a> {
    /// `None` unless `value` is a string, or a list of nothing but text blocks.
    fn read(value: Json<'a>) -> Option<Self> {
        if let Some(text) = value.string() {
            return Some(Self { value, text, block_ends: Vec::new() });
        }
        let mut contents = Self { value, text: String::new(), block_ends: Vec::new() };
        for block in value.items()? {
            if !contents.block_ends.is_empty() {
                contents.text.push('\n');
            }
            contents.text += &block.at(&["text"])?.string()?;
            contents.block_ends.push(contents.text.len());
        }
        Some(contents)
    }
}
