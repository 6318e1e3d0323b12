//! The pieces that a [`Context`](crate::Context) is built from.

use serde::{Deserialize, Serialize};
use tersec_backends::{ImageSource, Reply, ToolResult, ToolSpec};
use tersec_ir::{Error, ErrorKind, Kind, LazyText, Notes, Result, Role, Terse};

use super::table;
use crate::recall::Recalled;

/// A prompt, example, value, message, tool, call, result, image or reply.
///
/// A piece that cannot be made, such as a corrupt image, is an error when its context is compiled.
#[derive(Clone, Debug)]
#[must_use]
pub struct Piece {
    pub(super) content: Result<Content>,
    pub(super) text: LazyText,
    pub(super) notes: Notes,
}

/// Saved contexts hold this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Text {
    pub kind: Kind,
    pub role: Role,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// Saved contexts hold this.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    Text(Text),
    Tool(ToolSpec),
    Call {
        id: String,
        name: String,
    },
    Result {
        id: String,
    },
    Image(ImageSource),
    Recalled(ToolResult),
    Reply {
        reply: Reply,
        /// The volatile texts that its request ended in, to which its reasoning may be bound.
        follows: Vec<LazyText>,
    },
}

impl Content {
    fn text(kind: Kind, role: Role) -> Self {
        Self::Text(Text { kind, role, name: None })
    }

    fn data(name: &str) -> Self {
        Self::Text(Text { kind: Kind::Data, role: Role::User, name: Some(name.into()) })
    }
}

impl Piece {
    /// System text.
    pub fn system(text: impl Into<String>) -> Self {
        Self::new(Ok(Content::text(Kind::Prompt, Role::System)), text.into())
    }

    /// The user's words.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Ok(Content::text(Kind::Message, Role::User)), text.into())
    }

    /// The model's words.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Ok(Content::text(Kind::Message, Role::Assistant)), text.into())
    }

    /// A few-shot example.
    pub fn example(input: &str, output: &str) -> Self {
        Self::new(
            Ok(Content::text(Kind::Example, Role::System)),
            format!("Example input:\n{input}\nExample output:\n{output}"),
        )
    }

    /// Any value. A list of records is sent as a table.
    pub fn data(name: &str, value: &(impl Serialize + ?Sized)) -> Self {
        Self::with_json(Content::data(name), value, |json| format!("{name}:\n{json}"))
    }

    /// Rows of cells under named columns. A second column named `id` is sent as `id_2`.
    pub fn table<Row: Serialize>(name: &str, columns: &[&str], rows: &[Row]) -> Self {
        match table::records(columns, rows) {
            Ok(records) => Self::data(name, &records),
            Err(cause) => Self::invalid(format!("in the table {name:?}, {cause}")),
        }
    }

    /// A text to be read, not obeyed.
    pub fn document(name: &str, text: &str) -> Self {
        Self::new(Ok(Content::data(name)), format!("{name}:\n{text}"))
    }

    /// A tool, with the JSON Schema of its arguments.
    pub fn tool(name: &str, description: &str, schema: &impl Serialize) -> Self {
        let schema = match serde_json::value::to_raw_value(schema) {
            Ok(schema) => Some(schema),
            Err(cause) => return Self::invalid(cause),
        };
        let spec =
            ToolSpec { name: name.into(), description: Some(description.into()), schema, strict: false };
        Self::new(Ok(Content::Tool(spec)), String::new())
    }

    /// The model's call of a tool.
    pub fn call(id: &str, tool: &str, arguments: &impl Serialize) -> Self {
        Self::with_json(Content::Call { id: id.into(), name: tool.into() }, arguments, |json| json)
    }

    /// What the call `id` returned.
    pub fn result(id: &str, text: impl Into<String>) -> Self {
        Self::new(Ok(Content::Result { id: id.into() }), text.into())
    }

    /// A PNG, JPEG, GIF or WebP file.
    pub fn image(file: &[u8]) -> Self {
        Self::new(ImageSource::from_file(file).map(Content::Image), String::new())
    }

    /// The model's reply, whole and with its reasoning, from the JSON of the provider's response.
    pub fn reply(response: &str) -> Self {
        Self::new(
            Reply::parse(response).map(|reply| Content::Reply { reply, follows: Vec::new() }),
            String::new(),
        )
    }

    /// The answer to a call of the recall tool, with any images in it.
    pub fn recalled(answer: &Recalled) -> Self {
        Self::new(Ok(Content::Recalled(answer.result.clone())), String::new())
    }

    /// Replaces the text with one that is made when first compiled.
    pub fn verbose(mut self, make: impl FnOnce() -> String + Send + 'static) -> Self {
        self.text = self.under_name(make);
        self
    }

    /// Offers a shorter text that says the same.
    pub fn terse(mut self, make: impl FnOnce() -> String + Send + 'static) -> Self {
        self.notes.terse = Some(Terse { text: self.under_name(make), chance: None });
        self
    }

    /// Says that the [terse](Self::terse) text makes this share of answers worse, from 0 to 1.
    ///
    /// A target that weighs quality then sends the verbose one, unless it is very much longer.
    pub fn loses(mut self, share: f32) -> Self {
        self.notes.loses = Some(if share.is_nan() { 1.0 } else { share.clamp(0.0, 1.0) });
        self
    }

    /// Offers a shorter text that leaves out what a request needs with `chance`, from 0 to 1.
    ///
    /// It is sent only where the model can recall the verbose one.
    pub fn summary(mut self, chance: f32, make: impl FnOnce() -> String + Send + 'static) -> Self {
        let chance = Some(if chance.is_nan() { 1.0 } else { chance.clamp(0.0, 1.0) });
        self.notes.terse = Some(Terse { text: self.under_name(make), chance });
        self
    }

    /// Always sends it verbatim.
    pub fn pinned(mut self) -> Self {
        self.notes.pinned = true;
        self
    }

    /// Says that this text differs at each request, so it goes after all that can be cached.
    ///
    /// It replaces the volatile pieces of the same sort and name from before the last reply.
    pub fn volatile(mut self) -> Self {
        self.notes.volatile = true;
        self
    }

    /// Says what an image shows, for scorers and in its place.
    pub fn description(mut self, text: &str) -> Self {
        self.notes.description = Some(text.into());
        self
    }

    /// Says how much this request needs an image, from 0 to 100, in place of a scorer.
    pub fn score(mut self, score: f32) -> Self {
        self.notes.score = Some(if score.is_nan() { 100.0 } else { score.clamp(0.0, 100.0) });
        self
    }

    /// Gives an image its own scorer: the source of a Python `def score(message, image)`.
    pub fn scorer(mut self, source: &str) -> Self {
        self.notes.scorer = Some(source.into());
        self
    }

    /// Whether the model said it.
    pub(super) fn is_reply(&self) -> bool {
        matches!(
            self.content,
            Ok(Content::Reply { .. }
                | Content::Call { .. }
                | Content::Text(Text { role: Role::Assistant, .. }))
        )
    }

    /// Whether both are volatile, and of one sort and name.
    pub(super) fn replaces(&self, earlier: &Self) -> bool {
        let is_alike = matches!((&self.content, &earlier.content), (Ok(Content::Text(a)), Ok(Content::Text(b))) if a == b);
        self.notes.volatile && earlier.notes.volatile && is_alike
    }

    /// Another text for this piece. That of data or a document starts with its name, as the first one does.
    fn under_name(&self, make: impl FnOnce() -> String + Send + 'static) -> LazyText {
        let Ok(Content::Text(Text { name: Some(name), .. })) = &self.content else {
            return LazyText::new(make);
        };
        let heading = format!("{name}:\n");
        LazyText::new(move || {
            let text = make();
            if text.starts_with(&heading) { text } else { heading + &text }
        })
    }

    fn new(content: Result<Content>, text: String) -> Self {
        Self { content, text: LazyText::new(|| text), notes: Notes::default() }
    }

    fn with_json(
        content: Content,
        value: &(impl Serialize + ?Sized),
        text: impl FnOnce(String) -> String,
    ) -> Self {
        match serde_json::to_string(value) {
            Ok(json) => Self::new(Ok(content), text(json)),
            Err(cause) => Self::invalid(cause),
        }
    }

    /// A piece that fails the compile of its context.
    fn invalid(cause: impl std::fmt::Display) -> Self {
        Self::new(Err(Error::new(ErrorKind::Input, cause)), String::new())
    }
}
