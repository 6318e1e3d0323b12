//! What an API's folder provides: its facts, and how its requests and usage are read and written.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use tersec_ir::{CacheKind, Lifetime, Profile, Refusals, Result, Tokens, Usage};

use crate::count::Detail;
use crate::document::Document;
use crate::draft::{Call, Draft, Part, ToolChoice, ToolSpec};
use crate::inference::Inference;
use crate::json::{Json, Object, Raw};
use crate::lowering::Lowering;
use crate::picture::ImageSource;
use crate::wire::Wire;

/// All that is particular to one API.
pub(crate) trait Dialect: ReadRequest + WriteRequest + ReadUsage + Wire {
    fn facts(&self) -> &'static Facts;
    /// The path of a request, after a base URL that ends in its version.
    fn path(&self, model: &str) -> String;
    /// Narrows a model's profile to what this API gives access to.
    fn adapt(&self, model: &str, profile: &mut Profile);
}

/// How an API's requests are recognised and lowered.
pub(crate) trait ReadRequest {
    fn header<'a>(&self, document: &'a Document) -> Header<'a>;
    fn lower<'a>(&self, section: Section, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()>;
    fn tool_spec(&self, block: &Object) -> Option<ToolSpec>;
    fn call(&self, block: &Object) -> Option<Call>;
    fn image_source(&self, block: &Object) -> Option<ImageSource>;

    /// Whether `sign` tells this API from another that keeps its messages under the same key.
    fn claims(&self, _sign: Sign) -> bool {
        false
    }

    /// Whether the model reads the system section after the messages, uncached.
    fn system_trails(&self, _profile: &Profile) -> bool {
        false
    }
}

/// How an API's requests are written and amended.
pub(crate) trait WriteRequest {
    /// A block of input text. The text is its last member.
    fn text_block(&self, text: &str) -> Raw;
    fn image_block(&self, source: &ImageSource) -> Raw;
    /// The member that marks a block for the cache, or the block that does.
    fn marker(&self, marking: Marking) -> &'static str;
    /// One function, as it stands among the others.
    fn declaration(&self, tool: &ToolSpec) -> Raw;
    fn messages(&self, parts: &[Part]) -> Vec<Raw>;
    fn write(&self, draft: &Draft) -> Raw;
    /// What a conversion to this API loses of a tool.
    fn lost_of_tool(&self, tool: &ToolSpec) -> Option<String>;

    /// Whether a marker is a block of its own after the one that it marks, and not a member of that one.
    fn marker_is_block(&self) -> bool {
        false
    }

    fn text_unless_blank(&self, text: &str) -> Option<Raw> {
        if text.trim().is_empty() { None } else { Some(self.text_block(text)) }
    }

    /// An image as the output of a computer tool.
    fn screenshot_block(&self, source: &ImageSource) -> Raw {
        self.image_block(source)
    }

    /// The elements of a request's `tools`.
    fn tools(&self, tools: &[ToolSpec]) -> Vec<Raw> {
        tools.iter().map(|tool| self.declaration(tool)).collect()
    }

    /// Adds `tools` to a request in which no unit has a slot for them.
    fn declare(&self, document: &mut Document, tools: &[ToolSpec]) {
        document.make_list("tools").extend(self.tools(tools).iter().map(|tool| tool.get().into()));
    }

    /// What a conversion to this API loses of the settings.
    fn lost_settings(&self, _draft: &Draft, _refuses: Refusals) -> Vec<String> {
        Vec::new()
    }

    /// Puts converted parts in the order that this API demands.
    fn arrange(&self, _parts: &mut [Part]) {}

    /// The member that has the provider defer a tool, if the API has one. A result then loads it by its `tools`.
    fn deferral(&self) -> Option<&'static str> {
        None
    }

    /// Limits calls to the tools `names` without touching the cached prefix, if the API can.
    fn narrow(&self, _document: &mut Document, _names: &[String]) {}

    /// Switches off the marker that the provider would put at the end, and says whether it did.
    fn drop_implicit_marker(&self, _document: &mut Document) -> bool {
        false
    }

    /// Makes a request one that only reads the cache, if its header says that it can be.
    fn ask_for_no_output(&self, _document: &mut Document) {}

    /// Whether the provider refuses two messages of the user's in a row.
    fn must_alternate(&self) -> bool {
        false
    }

    /// Asks the provider to clear old results above `trigger`, and returns the beta that this needs.
    fn ask_for_clearing(&self, _document: &mut Document, _trigger: Tokens) -> Option<&'static str> {
        None
    }

    /// Adds `answers` to the messages `results`, which answer other calls of the same reply.
    fn insert_answers(&self, messages: &mut Vec<Arc<str>>, results: Range<usize>, answers: &[Arc<str>]) {
        messages.splice(results.end..results.end, answers.iter().cloned());
    }

    /// Opens each reply with empty reasoning, if the API binds reasoning.
    fn add_empty_reasoning(&self, _messages: &mut Vec<Arc<str>>) {}

    /// `message` with `seal`, a JSON string, as the signature or encrypted content of its first reasoning.
    fn with_seal(&self, _message: Json, _seal: &str) -> Option<String> {
        None
    }
}

/// How an API reports what it billed.
pub(crate) trait ReadUsage {
    /// The input in a usage object, if that is this API's.
    fn usage(&self, counts: Counts) -> Option<Usage>;

    /// The output that is billed, reasoning included, in a usage object whose `input` has been read.
    fn output(&self, counts: Counts, input: Usage) -> Tokens;

    /// Each run of a model that is billed for a reply. `own` is what the top level of its usage counts.
    fn inferences(&self, own: Inference, _counts: Counts, _bodies: &[&Value]) -> Vec<Inference> {
        vec![own]
    }

    /// The counts that are the request's alone, without the server's later steps, if `bodies` tell them.
    fn first_step<'a>(&self, counts: Counts<'a>, _bodies: &[&Value]) -> Option<Counts<'a>> {
        if counts.has_server_tools() { None } else { Some(counts) }
    }
}

/// What is known of an API without a request.
pub(crate) struct Facts {
    /// The name on the command line.
    pub name: &'static str,
    pub vendor: Vendor,
    /// OpenTelemetry's name for whoever serves it.
    pub provider: &'static str,
    /// How the names start of the models that are best called through it.
    pub families: &'static [&'static str],
    /// The catalogue's entry for a model that is not known.
    pub unknown_model: &'static str,
    /// The member that holds the conversation.
    pub messages_key: &'static str,
    /// Members that can stand in for that one.
    pub stand_ins: &'static [&'static str],
    /// That member may be one value instead of a list.
    pub takes_bare_input: bool,
    /// The body names the model.
    pub names_model: bool,
    /// Tools can be narrowed only by leaving them out.
    pub narrows_by_omission: bool,
    /// The most tools in one request, where that is known.
    pub most_tools: Option<usize>,
    /// The members that lower to fragments, in the order in which the cache reads them.
    pub sections: &'static [(&'static str, Section)],
    /// The members whose change forfeits the cached messages. A dot leads into an object.
    pub prefix_settings: &'static [&'static str],
    pub paths: SettingPaths,
}

/// Whose conventions an API follows for keys and headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// Anthropic.
    Anthropic,
    /// OpenAI, and servers that imitate it.
    OpenAi,
    /// Google.
    Google,
}

/// A part of a request that lowers to fragments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    Tools,
    System,
    Messages,
}

/// The paths at which a format keeps the settings that formats share. Empty means nowhere.
pub(crate) struct SettingPaths {
    pub max_tokens: &'static [&'static [&'static str]],
    pub temperature: &'static [&'static str],
    pub top_p: &'static [&'static str],
    pub stop: &'static [&'static str],
    pub stream: &'static [&'static str],
    pub effort: &'static [&'static str],
    /// The object that holds an output schema's `name` and `strict`, where a format has those.
    pub schema_options: &'static [&'static str],
    /// What [`ReadRequest::header`] reads and [`WriteRequest::write`] writes, or a conversion can do without.
    pub carried: &'static [&'static [&'static str]],
}

impl SettingPaths {
    pub const NONE: Self = Self {
        max_tokens: &[],
        temperature: &[],
        top_p: &[],
        stop: &[],
        stream: &[],
        effort: &[],
        schema_options: &[],
        carried: &[],
    };
}

/// What a format reads from the top level of a request.
#[derive(Default)]
pub(crate) struct Header<'a> {
    pub server_held: bool,
    pub is_stored: bool,
    pub server_clears: bool,
    pub must_repeat: bool,
    /// The request says for itself which old reasoning stays.
    pub keeps_reasoning: bool,
    pub choice: ToolChoice,
    pub automatic_marker: Option<Lifetime>,
    pub manual_cache: bool,
    /// The lifetime of markers that name none.
    pub lifetime: Option<Lifetime>,
    /// [`WriteRequest::ask_for_no_output`] would be accepted.
    pub can_be_renewed: bool,
    pub thinks: bool,
    pub schema: Option<Json<'a>>,
    /// The answer must be JSON, whether or not there is a schema.
    pub json: bool,
    pub detail: Detail,
    /// What the caller should know of the request's shape.
    pub warning: Option<&'static str>,
}

/// A marker that is to be written.
#[derive(Clone, Copy)]
pub(crate) struct Marking {
    pub cache: CacheKind,
    pub lifetime: Lifetime,
    /// The lifetime that it has if it names none.
    pub inherited: Lifetime,
}

/// Something in a request that may give its format away, the surest first.
#[derive(Clone, Copy)]
pub(crate) enum Sign<'a> {
    Tool(&'a Object<'a>),
    Message(&'a Object<'a>),
    BlockType(&'a str),
    OpeningRole(&'a str),
    Settings(&'a Document),
    Model(&'a str, &'a Document),
}

/// The members of a usage object.
#[derive(Clone, Copy)]
pub(crate) struct Counts<'a>(pub &'a Value);

impl Counts<'_> {
    pub fn has(self, key: &str) -> bool {
        self.0.get(key).is_some()
    }

    /// Whether tools of the server's were used, in Anthropic's words, which gateways pass on.
    pub fn has_server_tools(self) -> bool {
        let uses = self.0["server_tool_use"].as_object().into_iter().flatten();
        uses.filter_map(|(_, count)| count.as_u64()).any(|count| count > 0)
    }

    /// The count at a JSON pointer.
    pub fn find(self, pointer: &str) -> Option<Tokens> {
        Some(Tokens(self.0.pointer(pointer)?.as_u64()?.try_into().unwrap_or(u32::MAX)))
    }

    /// The first count above zero among those at `pointers`, which are different hosts' names for one thing.
    pub fn any_of(self, pointers: &[&str]) -> Tokens {
        pointers
            .iter()
            .map(|pointer| self.or_zero(pointer))
            .find(|&count| count > Tokens(0))
            .unwrap_or_default()
    }

    pub fn or_zero(self, pointer: &str) -> Tokens {
        self.find(pointer).unwrap_or_default()
    }
}
