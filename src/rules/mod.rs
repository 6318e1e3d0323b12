//! Learning rules from conversations. [`Builder::rules`](crate::Builder::rules) takes them in any build:
//!
//! ```python
//! keep(tool="read_file", path="*.sql")
//! keep(image="*floor plan*")
//! shorten(tool="search", after=2)
//! ```

mod corrections;
mod suggest;

pub use suggest::{Suggestion, suggest};
