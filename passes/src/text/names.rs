//! Identifiers: the ids, numbers, symbols and paths that a model copies rather than paraphrases.

use rustc_hash::FxHashSet;
use tersec_ir::Digest;

/// Anything longer is encoded data.
const LONGEST_WORD: usize = 72;
const LONGEST_NAME: usize = 200;

/// The identifiers that the history has held so far.
#[derive(Default)]
pub(crate) struct Names {
    known: FxHashSet<Digest>,
}

impl Names {
    pub fn learn(&mut self, text: &str) {
        self.known.extend(words(text).map(Digest::of));
    }

    /// The names in `texts` that no earlier fragment holds, each once, in order.
    ///
    /// A stub that lists just these keeps every identifier of the history in sight.
    pub fn introduced<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        let mut is_new =
            |name: &&str| words(name).filter(|word| self.known.insert(Digest::of(word))).count() > 0;
        texts.into_iter().flat_map(names).filter(|name| is_new(name)).collect()
    }
}

/// The identifiers in `text`: words with a digit, an underscore or an inner capital, and path parts.
fn words(text: &str) -> impl Iterator<Item = &str> {
    runs(text, is_word).filter_map(|(word, before)| {
        let bytes = word.as_bytes();
        let is_coined = || {
            bytes.iter().any(|byte| byte.is_ascii_digit() || *byte == b'_')
                || bytes.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
        };
        ((3..=LONGEST_WORD).contains(&word.len()) && (before == Some(b'/') || is_coined())).then_some(word)
    })
}

/// Words, but with paths, addresses, dates and versions kept whole.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let joins = |byte| is_word(byte) || b"./-:@".contains(&byte);
    runs(text, joins).flat_map(|(run, _)| {
        let run = run.trim_end_matches(['.', ':', '-']).trim_start_matches([':', '@']);
        let is_whole = run.len() <= LONGEST_NAME
            && (run.contains(['/', '@', '-']) || run.starts_with(|c: char| c.is_ascii_digit()));
        is_whole.then_some(run).into_iter().chain(words(if is_whole { "" } else { run }))
    })
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Each run of ASCII bytes that are `inside`, with the byte before it. Escapes such as `\n` part runs.
fn runs(text: &str, inside: impl Fn(u8) -> bool) -> impl Iterator<Item = (&str, Option<u8>)> {
    let (bytes, mut end) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let mut start = end + bytes[end..].iter().position(|&byte| inside(byte))?;
        end = start + bytes[start..].iter().take_while(|&&byte| inside(byte)).count();
        let before = start.checked_sub(1).map(|index| bytes[index]);
        start += usize::from(before == Some(b'\\') && b"nrt".contains(&bytes[start]));
        Some((&text[start..end], before))
    })
}

pub(crate) fn mentions(names: &[&str]) -> String {
    if names.is_empty() { String::new() } else { format!("\nmentions: {}", names.join(" ")) }
}
