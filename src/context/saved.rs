//! A context as a file. `docs/state.md` describes it.

use serde::{Deserialize, Serialize};
use tersec_backends::Document;
use tersec_ir::{Error, ErrorKind, LazyText, Notes, Result};

use super::Context;
use super::piece::{Content, Piece};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Saved {
    /// The version, under a name that tells the file from a request.
    tersec_context: u64,
    model: String,
    max_tokens: Option<u32>,
    pieces: Vec<SavedPiece>,
}

#[derive(Serialize, Deserialize)]
struct SavedPiece {
    content: Content,
    text: LazyText,
    #[serde(default)]
    notes: Notes,
}

impl Context {
    /// The context as JSON, for [`Self::load`] or any command that takes a request. This runs its closures.
    pub fn save(&self) -> Result<String> {
        let saved = |(index, Piece { content, text, notes }): (usize, Piece)| {
            let content = content.map_err(|error| error.within(format_args!("piece {index}")))?;
            Ok(SavedPiece { content, text, notes })
        };
        let Self { model, max_tokens, pieces } = self.clone();
        let pieces = pieces.into_iter().enumerate().map(saved).collect::<Result<_>>()?;
        let saved = Saved { tersec_context: VERSION, model, max_tokens, pieces };
        Ok(serde_json::to_string(&saved).expect("a context has string keys only"))
    }

    /// The context that [`Self::save`] saved.
    pub fn load(text: &str) -> Result<Self> {
        let wrong = |cause: String| Error::new(ErrorKind::State, cause);
        let document = Document::parse(text, &Document::default())?;
        match document.value("tersec_context") {
            Some(version) if version == VERSION.to_string() => {}
            Some(version) => {
                return Err(wrong(format!(
                    "the context has version {version}, and this release reads {VERSION}"
                )));
            }
            None => return Err(wrong("this is not a saved context".into())),
        }
        let Saved { model, max_tokens, pieces, .. } =
            serde_json::from_str(text.trim_start_matches('\u{feff}'))
                .map_err(|cause| wrong(format!("the context is damaged: {cause}")))?;
        let piece = |SavedPiece { content, text, notes }| Piece { content: Ok(content), text, notes };
        Ok(Self { model, max_tokens, pieces: pieces.into_iter().map(piece).collect() })
    }

    pub(crate) fn is_saved(document: &Document) -> bool {
        document.value("tersec_context").is_some()
    }
}
