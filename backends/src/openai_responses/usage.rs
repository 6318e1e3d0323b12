//! Usage as Responses reports it: the input includes cached tokens.

use tersec_ir::Usage;

use super::Responses;
use crate::dialect::{Counts, ReadUsage};

impl ReadUsage for Responses {
    fn usage(&self, counts: Counts) -> Option<Usage> {
        let detail = |pointer| counts.or_zero(&format!("/input_tokens_details/{pointer}"));
        let (read, written) = (detail("cached_tokens"), detail("cache_write_tokens"));
        let written_long = detail("cache_write_tokens_details/ttl_12h_tokens");
        let plain = counts.find("/input_tokens")? - read - written;
        Some(Usage { read, written: written - written_long, written_long, plain })
    }
}
