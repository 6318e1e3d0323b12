//! Providers' wire formats, the model catalogue and token counting.
//!
//! A request is read as a [`Document`], lowered to fragments that remember their place in its
//! bytes ([`Lowered`]), and emitted by splicing a plan's renderings into those bytes. What is not
//! understood is therefore never touched. This crate knows no pass.

mod catalogue;
mod convert;
mod count;
mod document;
mod draft;
mod emit;
mod formats;
mod json;
mod lower;
mod lowering;
mod picture;
mod reply;

pub use catalogue::Catalogue;
pub use count::{Meter, Tokenizer};
pub use document::{Document, MAX_BYTES, MAX_DEPTH};
pub use draft::{Call, Draft, Part, ToolChoice, ToolResult, ToolSpec};
pub use formats::{Format, joined_content};
pub use json::Raw;
pub use lower::{Frame, Lowered};
pub use picture::{ImageSource, MAX_PIXELS};
pub use reply::Reply;
