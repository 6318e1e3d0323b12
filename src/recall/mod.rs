//! The recall tool, by which a model gets back what was hidden from it.

mod answer;
pub(crate) mod hidden_rounds;
pub(crate) mod lookup;
pub(crate) mod tool;

pub use answer::Recalled;
pub(crate) use answer::{answer_json, answer_reply, copies_note, messages};
