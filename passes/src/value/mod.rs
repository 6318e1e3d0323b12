//! Structured values inside text: reading JSON and Python reprs, and writing them tersely.

#[cfg(test)]
mod fuzz;
pub(crate) mod notation;
mod parse;
mod repeats;
mod tree;

pub(crate) use parse::leading_json;
pub(crate) use tree::Value;
