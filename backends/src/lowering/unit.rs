//! What lowering makes of one unit of a request: its fragments, and where each stands in the caller's bytes.

use std::ops::Range;
use std::sync::Arc;

use tersec_ir::{Fragment, Lifetime};

/// One tool, message or item, lowered. It is reused for as long as its bytes stay the same.
#[derive(Debug)]
pub(crate) struct Unit {
    pub raw: Arc<str>,
    pub sited: Vec<(Arc<Fragment>, Site)>,
    pub findings: Findings,
}

/// What lowering learns of a unit besides its fragments.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// Where the members start that only this format has a place for.
    pub foreign: Vec<usize>,
    /// Those of them whose meaning is known, so that they need not keep their unit from being left out.
    pub native: Vec<usize>,
    /// Where one more function goes, if it must go in this unit.
    pub tool_slot: Option<usize>,
    /// It only names something that the server holds.
    pub is_reference: bool,
    /// It is a deferred tool without a fragment, and the caller answers its calls.
    pub defers_callers_tool: bool,
    /// It is a tool that the caller has deferred, or the provider's search for such tools.
    pub has_deferral: bool,
    /// The name of each tool that it declares, and where the definition lies.
    pub tools: Vec<(String, Range<usize>)>,
}

/// Where a fragment lies in its unit, and how it can be changed there.
#[derive(Clone, Debug, Default)]
pub(crate) struct Site {
    /// The object that holds it, or the string that stands for a list of one text block.
    pub block: Range<usize>,
    /// The value that a rendering replaces.
    pub body: Range<usize>,
    pub encoding: Encoding,
    /// The object that takes its cache marker, where that is not `block`.
    pub holder: Option<Range<usize>>,
    /// What goes when it is left out with all the others in there, where that is more than `block`.
    pub element: Option<Range<usize>>,
    /// That element becomes `null` instead.
    pub leaves_null: bool,
    /// The caller's cache markers on it.
    pub markers: Vec<GivenMarker>,
    /// Members that a replacement of the whole block must keep.
    pub kept: Vec<Range<usize>>,
    /// A member that ties it to the reasoning before it, and must go if that goes.
    pub tie: Option<Range<usize>>,
    /// The members that hold the signed reasoning of its message.
    pub reasoning: Vec<Range<usize>>,
    /// It is a tool that the caller's own loop answers.
    pub answered_by_caller: bool,
    /// It holds a file whose size is a guess.
    pub is_guess: bool,
    /// It is a summary that takes the place of what lies ahead of it.
    pub compacts: bool,
    pub shown: Shown,
    pub identity: Identity,
}

/// A cache marker of the caller's.
#[derive(Clone, Debug)]
pub(crate) struct GivenMarker {
    /// The lifetime that it names.
    pub lifetime: Option<Lifetime>,
    /// Its object, unless that lies somewhere in a block that is not understood.
    pub span: Option<Range<usize>>,
}

/// How long the model reads a fragment of a message.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Shown {
    Always,
    #[default]
    UntilCompaction,
    UntilUserMessage,
}

/// What a fragment's digest covers. Digests are stored, so reading a block better must not change its own.
#[derive(Clone, Debug, Default)]
pub(crate) enum Identity {
    /// Its kind, role, names and text.
    #[default]
    Own,
    /// The same, with this for its text.
    Text(String),
    /// The same as an opaque fragment with this text, which it was to earlier releases.
    OpaqueText(String),
    /// Nothing more: it was digested as an opaque block, and understood afterwards.
    Opaque,
}

/// How a rendering's text is written at a site.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Encoding {
    /// As a JSON string.
    #[default]
    String,
    /// As it is: the text is JSON.
    Json,
    /// As a string in an object, for a format whose results are objects.
    Output,
    /// As a list of text blocks, which keeps those of the original that the text starts with.
    Blocks,
    /// As a text block in place of the whole block.
    Block,
    /// In a message after the unit, with a blank image in place of the block: only an image can stand there.
    Screenshot,
}
