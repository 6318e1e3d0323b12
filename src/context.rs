//! The builder's way in: a context in no provider's format.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tersec_backends::{Call, Draft, Part, ToolResult};
use tersec_ir::{Error, ErrorKind, Fragment, FragmentId, Kind, Result, Role, Score};

use crate::piece::{Content, Piece};

/// Prompts, examples, data, messages, tools and images, in order.
///
/// It is written in the format that the compiler is set to, or else in the model's own.
#[derive(Clone, Debug)]
#[must_use]
pub struct Context {
    pub(crate) model: String,
    max_tokens: Option<u32>,
    pieces: Vec<Piece>,
}

impl Context {
    /// An empty context for `model`.
    pub fn new(model: impl Into<String>) -> Self {
        Self { model: model.into(), max_tokens: None, pieces: Vec::new() }
    }

    /// Adds a piece.
    pub fn with(mut self, piece: Piece) -> Self {
        self.push(piece);
        self
    }

    /// Adds a piece to a context that lives on.
    pub fn push(&mut self, piece: Piece) {
        self.pieces.push(piece);
    }

    /// The most tokens that the model may write.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.max_tokens = Some(tokens);
        self
    }

    /// The stable pieces as a request, and the volatile ones as a message to follow it.
    pub(crate) fn drafts(&self) -> Result<(Draft, Draft)> {
        let (mut draft, mut volatile) = (Draft::default(), Draft::default());
        (draft.model, draft.max_tokens) = (Some(self.model.clone()), self.max_tokens.map(u64::from));
        let mut tools = FxHashMap::default();
        for (index, piece) in self.pieces.iter().enumerate() {
            let at = |error: Error| error.within(format_args!("piece {index}"));
            let text = || piece.text.get().to_owned();
            let part = match piece.content.as_ref().map_err(|error| at(error.clone()))? {
                Content::Text(..) if piece.volatile => {
                    volatile.parts.push(Part::Text(Role::User, text()));
                    continue;
                }
                _ if piece.volatile => {
                    return Err(at(Error::new(ErrorKind::Input, "only text can be volatile")));
                }
                Content::Tool(spec) => {
                    draft.tools.push(spec.clone());
                    continue;
                }
                Content::Text(_, role) => Part::Text(*role, text()),
                Content::Image(source) => Part::Image(source.clone()),
                Content::Call { id, name } => {
                    tools.insert(id, name);
                    Part::Call(Call { id: Some(id.clone()), name: name.clone(), arguments: text() })
                }
                Content::Result { id } => {
                    let orphan =
                        || at(Error::new(ErrorKind::Input, format!("no earlier call has the id {id:?}")));
                    let name = tools.get(id).ok_or_else(orphan)?.to_string();
                    Part::Result(ToolResult {
                        id: Some(id.clone()),
                        name,
                        text: text(),
                        images: Vec::new(),
                        failed: false,
                    })
                }
            };
            draft.parts.push(part);
        }
        Ok((draft, volatile))
    }

    /// Puts the pieces' notes on the fragments that they became, and returns the caller's scores.
    pub(crate) fn annotate(&self, fragments: &mut [Arc<Fragment>]) -> Vec<Score> {
        let is_image = |piece: &&Piece| matches!(piece.content, Ok(Content::Image(_)));
        let mut images = self.pieces.iter().filter(is_image);
        let mut texts: FxHashMap<&str, Vec<&Piece>> = FxHashMap::default();
        for piece in self.pieces.iter().rev().filter(|piece| !is_image(piece) && !piece.volatile) {
            texts.entry(piece.text.get()).or_default().push(piece);
        }
        let mut scores = Vec::new();
        for (index, fragment) in fragments.iter_mut().enumerate() {
            let piece = if fragment.kind == Kind::Image {
                images.next()
            } else {
                texts.get_mut(&*fragment.text).and_then(Vec::pop)
            };
            let Some(piece) = piece else { continue };
            let fragment = Arc::make_mut(fragment);
            if let Ok(Content::Text(kind, _)) = piece.content {
                fragment.kind = kind;
            }
            // A piece that is pinned later on has to be planned afresh.
            fragment.digest = fragment.digest.and([u8::from(piece.notes.pinned)]);
            fragment.notes = piece.notes.clone();
            let score = |value| Score {
                image: FragmentId::new(index),
                value,
                by: "caller".into(),
                fallback: None,
                description: None,
            };
            scores.extend(piece.score.filter(|_| fragment.kind == Kind::Image).map(score));
        }
        scores
    }
}
