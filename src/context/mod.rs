//! The builder's way in: a context in no provider's format.

mod annotations;
mod piece;
mod saved;
#[cfg(feature = "reqwest")]
mod send;
mod stream;
mod table;
mod write;

pub(crate) use annotations::Annotations;
use piece::Content;
pub use piece::Piece;
#[cfg(feature = "reqwest")]
pub use send::{BlockingStream, Stream};
pub use stream::StreamedReply;
use tersec_backends::{Catalogue, Document, Format, Reply};
use tersec_ir::{LazyText, Result};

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

/// A call of a tool that the model has made.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Call {
    /// What [`Piece::result`] names it by.
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// Its arguments, as JSON.
    pub arguments: String,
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
    pub fn push(&mut self, mut piece: Piece) {
        if let Ok(Content::Reply { follows, .. }) = &mut piece.content {
            *follows = self.volatile();
        }
        if piece.notes.volatile {
            // What was volatile in a request that has been answered gives way to its successor.
            let last_reply = self.pieces.iter().rposition(Piece::is_reply).unwrap_or_default();
            let unanswered = self.pieces.split_off(last_reply);
            self.pieces.retain(|earlier| !piece.replaces(earlier));
            self.pieces.extend(unanswered);
        }
        self.pieces.push(piece);
    }

    /// The most tokens that the model may write.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.max_tokens = Some(tokens);
        self
    }

    /// The model that it is for.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// The format in which that model is best called.
    pub fn format(&self) -> Format {
        Catalogue::default().format_for(&self.model)
    }

    /// The words of the model's last reply, if that is the last piece.
    pub fn answer(&self) -> Option<String> {
        self.last_reply().map(Reply::text)
    }

    /// The calls in that reply, each of which waits for its [`Piece::result`].
    pub fn calls(&self) -> Vec<Call> {
        let calls = self.last_reply().into_iter().flat_map(Reply::calls).map(|(call, _)| Call {
            id: call.id.unwrap_or(call.name.clone()),
            tool: call.name,
            arguments: call.arguments,
        });
        calls.collect()
    }

    /// A request body for an [exchange](crate::exchange) or the proxy, and not for a provider.
    ///
    /// What the pieces say of themselves travels in a member `tersec`, which the exchange takes out.
    pub fn request(&self, format: Format) -> Result<String> {
        Ok(self.annotated(format)?.to_json())
    }

    fn annotated(&self, format: Format) -> Result<Document> {
        let (mut document, annotations) = self.write(&self.model, format, &Default::default())?;
        annotations.attach(&mut document);
        Ok(document)
    }

    fn last_reply(&self) -> Option<&Reply> {
        match &self.pieces.last()?.content {
            Ok(Content::Reply { reply, .. }) => Some(reply),
            _ => None,
        }
    }

    fn volatile(&self) -> Vec<LazyText> {
        self.pieces.iter().filter(|piece| piece.notes.volatile).map(|piece| piece.text.clone()).collect()
    }
}
