//! Documents that a provider numbers, and the model's citations of them.

/// What a provider knows of a document besides its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// The series in which it is numbered.
    pub series: Series,
    /// Its title, which stays in sight whatever becomes of its text.
    pub title: Option<String>,
    /// The model may cite it, by places in the text as it is sent.
    pub is_citable: bool,
    /// If it came as a list of blocks, the byte of its text at which each ends.
    pub block_ends: Vec<usize>,
}

/// A provider numbers each sort of source by itself, from 0 through the whole request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Series {
    /// Documents, files among them.
    Documents,
    /// The results of the caller's own search.
    SearchResults,
}

/// A reply's reference to a part of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Citation {
    /// The series of the source.
    pub series: Series,
    /// Its number in that.
    pub number: usize,
    /// Where the part ends: in blocks if the source has those, and else in characters.
    pub end: usize,
}

impl Source {
    /// The byte of the source's `text` at which a citation ends.
    pub fn end_of(&self, citation: Citation, text: &str) -> usize {
        let end = if self.block_ends.is_empty() {
            text.char_indices().nth(citation.end).map(|(byte, _)| byte)
        } else {
            self.block_ends.get(citation.end.saturating_sub(1)).copied()
        };
        end.unwrap_or(text.len())
    }
}
