//! Providers' wire formats, the model catalogue and token counting.
//!
//! A request is read as a [`Document`], lowered to fragments that remember their place in its
//! bytes ([`Lowered`]), and emitted by splicing a plan's renderings into those bytes. What is not
//! understood is therefore never touched. This crate knows no pass.
//!
//! Each API has a folder that implements `dialect::Dialect`, and a line in the table in `format`.
//! Nothing else tells formats apart. Imports run upwards in this table, never in a circle:
//!
//! | Modules | Job |
//! | --- | --- |
//! | `json` | JSON as slices of its text |
//! | `document`, `picture`, `draft`, `inference` | A request's top level, its images, its content in no format, and what a model is billed for |
//! | `count` | Token estimates |
//! | `lowering` | One tool, message or item to fragments |
//! | `dialect`, `wire` | What an API provides; routes, replies and streams |
//! | `openai` and `alternating`, then a folder for each API | What is particular to it |
//! | `format` | The table of APIs |
//! | `layout`, then `frame`, then `lower` | A whole request to fragments |
//! | `detect`, `emit`, `convert`, `reply`, `response`, `charges`, `cache`, `catalogue` | All else that is done with requests, responses and models |

mod alternating;
mod anthropic;
mod bedrock_converse;
pub mod cache;
mod catalogue;
mod charges;
mod convert;
mod count;
mod deferred;
mod detect;
mod dialect;
mod document;
mod draft;
mod emit;
mod format;
mod frame;
#[cfg(test)]
mod fuzz;
mod gemini;
mod hosts;
mod inference;
mod json;
mod layout;
mod lower;
mod lowering;
mod openai;
mod openai_chat;
mod openai_responses;
mod picture;
mod reply;
mod response;
mod source;
mod wire;

pub use catalogue::{Catalogue, Found, NewPrices};
pub use charges::{Charges, Cost};
pub use count::{Meter, Tokenizer};
pub use dialect::Vendor;
pub use document::{Document, MAX_BYTES, MAX_DEPTH};
pub use draft::{Call, Draft, Part, ToolChoice, ToolResult, ToolSpec};
pub use emit::{Emission, Emitted};
pub use format::Format;
pub use frame::Frame;
pub use hosts::{Extra, HostRules, Hosts, names_deferral, names_marker};
pub use json::Raw;
pub use lower::Lowered;
pub use picture::{ImageSource, MAX_PIXELS};
pub use reply::Reply;
pub use response::Response;
pub use wire::{
    Addressee, Framing, HistoryKey, Joiner, Lead, Phrases, ReleasedKeys, ReplyDigest, Round, Route, Shown,
    StreamReader, SummarySample, Trail, credential_digest, unfinished_reply, whole_state_keys,
};
