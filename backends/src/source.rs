//! Lowers a document or a search result that the provider numbers, so that replies can cite it.
//!
//! Citations count these blocks, so one is never left out: only its text is replaced.

use tersec_ir::Source;

use crate::json::Json;
use crate::lowering::{Encoding, Lowering};

impl Lowering<'_> {
    /// Makes a source of the opaque fragment that was just pushed. If its `contents` are text, they can be hidden.
    pub(crate) fn open_as_source(&mut self, mut source: Source, contents: Option<Json>) {
        // A marker inside would be lost with the text.
        let is_marked = self.since(0).last().is_some_and(|(_, site)| !site.markers.is_empty());
        if let Some(value) = contents
            && !is_marked
            && let Some((text, block_ends)) = text_and_block_ends(value)
        {
            source.block_ends = block_ends;
            self.open_as_data(value, text, if value.is_list() { Encoding::Blocks } else { Encoding::String });
        }
        let (fragment, _) = self.since(0).last_mut().expect("an opaque fragment was pushed");
        fragment.markable = true;
        fragment.source = Some(Box::new(source));
    }
}

/// `None` unless `value` is a string, or a list of nothing but text blocks.
fn text_and_block_ends(value: Json) -> Option<(String, Vec<usize>)> {
    if let Some(text) = value.string() {
        return Some((text, Vec::new()));
    }
    let mut text = String::new();
    let mut ends = Vec::new();
    for block in value.items()? {
        if !ends.is_empty() {
            text.push('\n');
        }
        text += &block.at(&["text"])?.string()?;
        ends.push(text.len());
    }
    Some((text, ends))
}
