//! Models' names, apart from how a host spells them.

use std::cmp::Reverse;

/// What hosts put ahead of a name, after any region.
const PREFIXES: [&str; 3] = ["anthropic.", "openai.", "google."];
/// What they put after it, where `0` is any digit. The outermost come first.
const SUFFIXES: [&str; 7] = ["[1m]", "-v0:0", "-v1", "-latest", "-customtools", "-00000000", "-0000-00-00"];

/// A name as its words and its version: `claude-opus-4.5` is `claude`, `opus` and 4, 5.
#[derive(Debug, PartialEq)]
pub(super) struct Name {
    words: Vec<String>,
    version: Vec<u32>,
}

impl Name {
    /// A name as a request gives it. Only its host and release are cut: `-5-6` is not priced like `-5`.
    pub fn new(model: &str) -> Self {
        // Azure spells 3.5 as 35, which would pass for the newest version.
        let model = model.to_ascii_lowercase().replace("gpt-35", "gpt-3.5");
        let mut name = model.rsplit('/').next().and_then(|name| name.split('@').next()).unwrap_or_default();
        for prefix in PREFIXES {
            name = name.rsplit(prefix).next().unwrap_or(name);
        }
        for shape in SUFFIXES {
            name = strip_suffix_like(name, shape).unwrap_or(name);
        }
        Self::plain(name)
    }

    /// A name as the catalogue lists it.
    pub fn plain(name: &str) -> Self {
        // A longer number, or a later one, is a date or a size.
        let is_digits = |part: &&str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'1'..=b'9', b'0'..=b'9']);
        let mut words: Vec<_> = name.split(['-', '.']).collect();
        let start = words.iter().position(is_digits).unwrap_or(words.len());
        let count = words[start..].iter().copied().take_while(is_digits).count();
        let version = words.drain(start..start + count).filter_map(|number| number.parse().ok()).collect();
        Self { words: words.into_iter().map(str::to_ascii_lowercase).collect(), version }
    }

    /// The first word, such as `claude`.
    pub fn line(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    /// Whether `other` is of the same line, and no newer.
    pub fn follows(&self, other: &Self) -> bool {
        self.line() == other.line() && !other.version.is_empty() && other.version <= self.version
    }

    /// Ranks `other` by the words in common, then by its version, then by having no further words.
    pub fn closeness(&self, other: &Self) -> impl Ord + use<> {
        let shared = self.words.iter().zip(&other.words).take_while(|(ours, theirs)| ours == theirs).count();
        (shared, other.version.clone(), Reverse(other.words.len()))
    }
}

/// `name` without an end that has the `shape` of one of the [`SUFFIXES`].
fn strip_suffix_like<'a>(name: &'a str, shape: &str) -> Option<&'a str> {
    let (rest, end) = name.split_at_checked(name.len().checked_sub(shape.len())?)?;
    let fits = |(byte, wanted): (u8, u8)| byte == wanted || (wanted == b'0' && byte.is_ascii_digit());
    if end.bytes().zip(shape.bytes()).all(fits) { Some(rest) } else { None }
}
