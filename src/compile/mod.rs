//! Compiling a request. Start at [`pipeline::run`], which a [`conversation::Conversation`] calls for each one.

pub(crate) mod bundle;
pub(crate) mod compiled;
pub(crate) mod compiler;
pub(crate) mod conversation;
pub mod measure;
pub(crate) mod pipeline;
