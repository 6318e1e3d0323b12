//! Learning rules from conversations. [`Builder::rules`](crate::Builder::rules) takes them in any build:
//!
//! ```python
//! keep(tool="read_file", path="*.sql")
//! keep(image="*floor plan*")
//! shorten(tool="search", after=2)
//! ```

#[cfg(feature = "scorers")]
pub(crate) mod choices;
#[cfg(feature = "scorers")]
mod corrections;
pub(crate) mod file;
#[cfg(feature = "scorers")]
mod suggest;

#[cfg(feature = "scorers")]
pub use suggest::{Suggestion, suggest};
