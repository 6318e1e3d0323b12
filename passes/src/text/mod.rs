//! What passes share for reading and writing text.

pub mod index;
pub(crate) mod lines;
pub(crate) mod note;
pub mod numbering;

/// A regular expression that is compiled once, when it is first used.
macro_rules! pattern {
    ($source:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("the pattern is valid"));
        &*COMPILED
    }};
}
pub(crate) use pattern;
