//! Conversations to test with, in any format.

use std::io::Cursor;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tersec::{Builder, Compiled, Compiler, Context, Format, Piece, Target};

pub const FORMATS: [(Format, &str); 5] = [
    (Format::Anthropic, "claude-sonnet-5"),
    (Format::OpenAiChat, "gpt-5.4"),
    (Format::OpenAiResponses, "gpt-6-sol"),
    (Format::Gemini, "gemini-2.5-flash"),
    (Format::BedrockConverse, "us.anthropic.claude-sonnet-5"),
];

/// A builder whose compilers share one token cache, and use no language models.
pub fn builder() -> Builder {
    static SHARED: LazyLock<Compiler> = LazyLock::new(|| {
        let builder = Compiler::builder();
        #[cfg(feature = "scorers")]
        let builder = builder.scorers(tersec::Scorers::new().models("no-such-folder"));
        builder.build().unwrap()
    });
    SHARED.to_builder()
}

pub fn for_format((format, model): (Format, &str)) -> Builder {
    builder().from(format).model(model)
}

pub fn png(width: u32, height: u32, noise: u32) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    let pixel = |x: u32, y: u32| [((x * x + y).wrapping_mul(noise) >> 7) as u8].into();
    image::GrayImage::from_fn(width, height, pixel).write_to(&mut file, image::ImageFormat::Png).unwrap();
    file.into_inner()
}

/// Prose that only hiding can shorten.
pub fn prose(seed: usize, lines: usize) -> String {
    let word = |at: usize| ["river", "stone", "cloud", "maple", "ember", "field", "north"][at % 7];
    let line = |line: usize| {
        format!(
            "the {} and the {} of {} meet at a {} by the {}\n",
            word(seed),
            word(seed / 7),
            word(line),
            word(line / 7),
            word(seed / 49 + line / 49)
        )
    };
    (0..lines).map(line).collect()
}

/// An agent's context, turn by turn.
#[derive(Clone)]
pub struct Agent {
    pub context: Context,
    calls: usize,
}

impl Agent {
    pub fn new() -> Self {
        let tool = |name| Piece::tool(name, "Does what it says.", &json!({"type": "object"}));
        let pieces = [tool("fetch"), tool("read"), Piece::system("Be exact."), Piece::user("Look into it.")];
        Self { context: pieces.into_iter().fold(Context::new("any"), Context::with), calls: 0 }
    }

    pub fn call(&mut self, tool: &str, arguments: Value, result: impl Into<String>) -> &mut Self {
        self.calls += 1;
        let id = format!("call_{}", self.calls);
        self.push(Piece::call(&id, tool, &arguments)).push(Piece::result(&id, result))
    }

    pub fn fetch(&mut self, lines: usize) -> &mut Self {
        self.call("fetch", json!({"page": self.calls}), prose(self.calls, lines))
    }

    pub fn fetches(count: usize, lines: usize) -> Self {
        let mut agent = Self::new();
        (0..count).for_each(|_| _ = agent.fetch(lines));
        agent
    }

    pub fn push(&mut self, piece: Piece) -> &mut Self {
        self.context.push(piece);
        self
    }

    /// The plain request body.
    pub fn body(&self, (format, model): (Format, &str)) -> String {
        builder()
            .target(Target::NONE)
            .to(format)
            .model(model)
            .build()
            .unwrap()
            .compile(&self.context)
            .unwrap()
            .into_body()
    }
}

pub fn parsed(body: &str) -> Value {
    serde_json::from_str(body).unwrap()
}

/// Whether the provider reads all of the body `earlier` again at the start of the body `later`.
pub fn extends(later: &Compiled, earlier: &Compiled) -> bool {
    blocks(later.body()).starts_with(&blocks(earlier.body()))
}

/// A body's tools, system text and blocks in order, each with its role and without cache markers.
pub fn blocks(body: &str) -> Vec<String> {
    let body = unmarked(parsed(body));
    let preamble = ["tools", "toolConfig", "system", "systemInstruction", "instructions"]
        .map(|key| body[key].to_string());
    let messages =
        ["messages", "input", "contents"].into_iter().flat_map(|key| body[key].as_array()).flatten();
    let parts = |message: &Value| {
        let mut rest = message.clone();
        let list = ["content", "parts"].into_iter().find_map(|key| rest.as_object_mut()?.shift_remove(key));
        let parts = list.as_ref().and_then(Value::as_array).cloned().unwrap_or(vec![json!(list)]);
        parts.into_iter().map(move |part| format!("{rest}{part}"))
    };
    preamble.into_iter().chain(messages.flat_map(parts)).collect()
}

/// A marker can turn a string into a list of one text, so each such text becomes its string.
fn unmarked(value: Value) -> Value {
    match value {
        Value::Array(items) => match &items
            .into_iter()
            .filter(|item| item["cachePoint"].is_null())
            .map(unmarked)
            .collect::<Vec<_>>()[..]
        {
            [text @ Value::String(_)] => text.clone(),
            items => json!(items),
        },
        Value::Object(mut members) => {
            members.retain(|key, _| key != "cache_control" && key != "prompt_cache_breakpoint");
            match members.get("text").filter(|_| members.len() == 2 && members.contains_key("type")) {
                Some(text) => text.clone(),
                None => members.into_iter().map(|(key, value)| (key, unmarked(value))).collect(),
            }
        }
        other => other,
    }
}

/// A call of the recall tool as a reply in `format` holds it.
pub fn recall_call(format: Format, arguments: &Value) -> String {
    let (name, text) = ("tersec_recall", arguments.to_string());
    match format {
        Format::Anthropic => json!({"type": "tool_use", "id": "r", "name": name, "input": arguments}),
        Format::OpenAiChat => {
            json!({"id": "r", "type": "function", "function": {"name": name, "arguments": text}})
        }
        Format::OpenAiResponses => {
            json!({"type": "function_call", "call_id": "r", "name": name, "arguments": text})
        }
        Format::BedrockConverse => json!({"toolUse": {"toolUseId": "r", "name": name, "input": arguments}}),
        _ => json!({"functionCall": {"name": name, "args": arguments}}),
    }
    .to_string()
}

/// The recall id in a note.
pub fn id_in(note: &str) -> &str {
    let start = note.find("recall f").unwrap() + "recall ".len();
    note[start..].split([']', '\n']).next().unwrap()
}
