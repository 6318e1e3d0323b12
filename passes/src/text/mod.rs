//! What passes share for reading and writing text.

pub(crate) mod lines;
pub(crate) mod names;
pub(crate) mod note;
