use serde::Serialize;

use crate::{Profile, Usage};

/// The input of one request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bill {
    /// All its tokens.
    pub tokens: u32,
    /// Those read from the cache.
    pub read: u32,
    /// Those written to it.
    pub written: u32,
    /// What they cost.
    pub dollars: f64,
}

impl Bill {
    /// The bill for `usage` with each count multiplied by `scale`.
    #[doc(hidden)]
    pub fn new(usage: Usage, scale: f64, profile: &Profile) -> Self {
        let [read, written, written_long, plain] =
            [usage.read, usage.written, usage.written_long, usage.plain].map(|part| part.scaled(scale));
        let usage = Usage { read, written, written_long, plain };
        Self {
            tokens: usage.total().0,
            read: read.0,
            written: (written + written_long).0,
            dollars: profile.dollars(usage),
        }
    }
}
