//! Lowers `document` and `search_result` blocks, and the citations of them.

use tersec_ir::{Citation, Role, Series, Source};

use crate::json::{Json, Object};
use crate::lowering::Lowering;

pub(super) fn lower<'a>(series: Series, role: Role, block: &Object<'a>, lowering: &mut Lowering<'a>) {
    let origin = block.get("source").and_then(Json::object);
    let contents = match &origin {
        Some(origin) if origin.word("type") == Some("text") => origin.get("data"),
        Some(origin) => origin.get("content"),
        None => block.get("content"),
    };
    match origin.filter(|origin| !matches!(origin.word("type"), Some("text" | "content"))) {
        Some(file) => lowering.file(role, block, file.get("data")),
        None => lowering.opaque(role, block),
    };
    let source = Source {
        series,
        title: block.string("title"),
        is_citable: block.whole.at(&["citations", "enabled"]).is_some_and(Json::is_true),
        block_ends: Vec::new(),
    };
    lowering.open_as_source(source, contents);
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
