//! A reply that arrives as a stream, whatever client brings it.

use tersec_backends::{Format, Framing, StreamReader};
use tersec_ir::Result;

/// Takes the bytes of a stream, and gives the model's words as they come and the whole response at the end.
///
/// ```
/// # use tersec::{Context, Format, Piece, StreamedReply};
/// # let mut context = Context::new("gpt-5.4");
/// # let chunks = [r#"data: {"choices": [{"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}]}"#, "\n\n"];
/// let mut reply = StreamedReply::new(Format::OpenAiChat);
/// for chunk in chunks {
///     print!("{}", reply.take(chunk.as_bytes()));
/// }
/// context.push(Piece::reply(&reply.finish()?));
/// # assert_eq!(context.answer().unwrap(), "Hi");
/// # Ok::<(), tersec::Error>(())
/// ```
pub struct StreamedReply(pub(super) StreamReader);

impl StreamedReply {
    /// A reply in `format` that arrives as server-sent events.
    pub fn new(format: Format) -> Self {
        Self(StreamReader::new(format, Framing::Text))
    }

    /// Takes the next bytes, and returns the words that they add. Reasoning is not among those.
    pub fn take(&mut self, bytes: &[u8]) -> String {
        self.0.take(bytes)
    }

    /// The response as it would be without streaming. It is an error if the stream failed or was cut short.
    pub fn finish(self) -> Result<String> {
        self.0.finish()
    }
}
