//! o200k counts, with a bounded memory of the words already met.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tersec_ir::{Digest, Tokens};

const SLOTS: usize = 1 << 18;
/// Longer runs are cut, since byte-pair merging is quadratic in them.
const LONGEST_CHUNK: usize = 1024;
/// The bits of a slot that hold the count. The others hold those of the hash.
const COUNT_BITS: u64 = 0xffff;

/// Counts o200k tokens. Text repeats its words, so most are looked up rather than encoded.
pub struct Tokenizer {
    /// A chunk's hash and its count in one word, so threads share the table without a lock.
    slots: Box<[AtomicU64]>,
}

impl Default for Tokenizer {
    fn default() -> Self {
        Self { slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect() }
    }
}

impl Tokenizer {
    /// The o200k tokens in `text`.
    pub fn count(&self, text: &str) -> Tokens {
        Tokens(chunks(text).map(|chunk| self.chunk(chunk)).sum())
    }

    fn chunk(&self, chunk: &str) -> u32 {
        let hash = Digest::of(chunk).0;
        let slot = &self.slots[hash as usize % SLOTS];
        let entry = slot.load(Relaxed);
        if entry & !COUNT_BITS == hash & !COUNT_BITS {
            return (entry & COUNT_BITS) as u32;
        }
        let count = tiktoken_rs::o200k_base_singleton().encode_ordinary(chunk).len() as u32;
        slot.store(hash & !COUNT_BITS | u64::from(count), Relaxed);
        count
    }
}

/// Splits where o200k's own pattern always does: at the end of a word or a number.
fn chunks(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let mut pairs = rest.as_bytes().windows(2).take(LONGEST_CHUNK);
        let end = match pairs.position(|pair| ends_word(pair[0], pair[1])) {
            Some(last) => last + 1,
            None => rest.floor_char_boundary(LONGEST_CHUNK),
        };
        let (chunk, after) = rest.split_at(end);
        rest = after;
        Some(chunk)
    })
}

fn ends_word(last: u8, next: u8) -> bool {
    if !last.is_ascii() {
        return next == b' ';
    }
    // A contraction such as `it's` is one word.
    last.is_ascii_alphanumeric() && next.is_ascii() && !next.is_ascii_alphanumeric() && next != b'\''
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunked_counts_are_those_of_the_whole_text() {
        let tokenizer = Tokenizer::default();
        let samples =
            [include_str!("mod.rs"), "it's 1234567 o'clock  \n\n\tПривет, мир — 你好。 x/y\r\n", ""];
        for text in samples.repeat(2) {
            let whole = tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len();
            assert_eq!(tokenizer.count(text).0 as usize, whole);
        }
    }

    #[test]
    fn a_megabyte_of_spaces_is_counted() {
        assert!(Tokenizer::default().count(&" ".repeat(1 << 20)) > Tokens(1000));
    }
}
