//! Usage as Converse reports it: cached tokens are counted apart from the input.

use tersec_ir::{Tokens, Usage};

use super::Converse;
use crate::dialect::{Counts, ReadUsage};

impl ReadUsage for Converse {
    fn usage(&self, counts: Counts) -> Option<Usage> {
        let writes = counts.0["cacheDetails"].as_array().into_iter().flatten();
        let long_writes = writes.filter(|write| write["ttl"] == "1h");
        let written_long = long_writes.map(|write| Counts(write).or_zero("/inputTokens")).sum();
        Some(Usage {
            read: counts.or_zero("/cacheReadInputTokens"),
            written: counts.or_zero("/cacheWriteInputTokens") - written_long,
            written_long,
            plain: counts.find("/inputTokens")?,
        })
    }

    fn output(&self, counts: Counts, _input: Usage) -> Tokens {
        counts.or_zero("/outputTokens")
    }
}
