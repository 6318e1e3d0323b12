//! Reading what the caller handed in. Nothing is changed yet, so bad input leaves no trace.

pub(crate) mod prepared;
pub(crate) mod reader;
pub(crate) mod request;
