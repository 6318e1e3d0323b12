//! Lowers `document` and `searchResult` blocks, and the citations of them.

use tersec_ir::{Citation, Role, Series, Source};

use crate::json::{Json, Object};
use crate::lowering::Lowering;

/// `block` holds nothing but `inner`, the document or the search result.
pub(super) fn lower<'a>(
    series: Series,
    role: Role,
    block: &Object<'a>,
    inner: Json<'a>,
    lowering: &mut Lowering<'a>,
) {
    let (title, contents) = match series {
        Series::Documents => ("name", inner.at(&["source", "text"]).or(inner.at(&["source", "content"]))),
        Series::SearchResults => ("title", inner.at(&["content"])),
    };
    if contents.is_some() {
        lowering.opaque(role, block);
    } else {
        lowering.file(role, block, inner.at(&["source", "bytes"]));
    }
    let source = Source {
        series,
        title: inner.at(&[title]).and_then(Json::string),
        is_citable: inner.at(&["citations", "enabled"]).is_some_and(Json::is_true),
        block_ends: Vec::new(),
    };
    lowering.open_as_source(source, contents);
}

/// The citations in the value of a `citationsContent` block.
pub(super) fn citations(content: Json) -> Vec<Citation> {
    let read = |citation: Json| {
        let (kind, place) = super::read::variant(&citation.at(&["location"])?.object()?)?;
        let (series, number_key) = match kind {
            "documentChar" | "documentChunk" => (Series::Documents, "documentIndex"),
            "searchResultLocation" => (Series::SearchResults, "searchResultIndex"),
            _ => return None,
        };
        let number = |key| place.at(&[key])?.0.parse().ok();
        Some(Citation { series, number: number(number_key)?, end: number("end")? })
    };
    content.at(&["citations"]).and_then(Json::items).into_iter().flatten().filter_map(read).collect()
}
