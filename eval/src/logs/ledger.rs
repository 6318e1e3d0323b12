//! What the proxy's ledger adds to a recorded request: the times, the subscription, and the bills of all that led to it.
//!
//! The ledger has the usage of what tersec sent. That stands for the caller's own only until tersec changes much.

use tersec_ir::{Tokens, Usage};

use super::Sent;
use crate::recording::Recording;

/// The share of a bill that tersec may have changed, if its usage is to be taken as the caller's own.
const SLIGHT: f64 = 0.05;

/// One of the caller's exchanges, as the proxy's ledger has it.
#[derive(Clone, Debug)]
pub struct Proxied {
    /// When it ended, in seconds.
    pub time: u64,
    /// The model that answered it.
    pub model: String,
    /// It was sent under a subscription's login.
    pub is_subscription: bool,
    /// It was answered in full, and was no side call, so later requests hold its reply.
    pub is_turn: bool,
    /// The proxy compiled it, and then did not renew its cache.
    pub went_unrenewed: bool,
    /// The input tokens that were billed.
    pub input: u32,
    /// Those that were read from the cache.
    pub read: u32,
    /// The output tokens that were billed.
    pub output: u32,
    /// What was billed.
    pub dollars: f64,
    /// What the ledger says it would have cost without tersec.
    pub plain_dollars: f64,
}

/// What the ledger tells of a request as its caller would have sent it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Accounted {
    /// Its input, if that is known. The ledger does not say what was written to the cache, so that counts as plain.
    pub input: Option<Usage>,
    pub output: Tokens,
    pub dollars: f64,
    /// What it cost as the proxy sent it.
    pub sent_dollars: f64,
}

impl Recording {
    /// This recording with what its `exchanges` tell, oldest first. The last of them made the recording.
    pub(super) fn with_ledger(mut self, name: &str, exchanges: &[Proxied]) -> Self {
        let requests = self.requests();
        let Some((last, earlier)) = exchanges.split_last() else { return self };
        let mut turns: Vec<_> = earlier.iter().filter(|it| it.is_turn).collect();
        // A rewind, or a summary that was asked for twice, leaves more in the ledger than in the history.
        if turns.len() >= requests {
            self.parsed.warnings.push(format!(
                "the history of {name} holds only {requests} of the {} requests in the proxy's ledger, so these \
                 figures may not agree with `tersec stats`",
                turns.len() + 1
            ));
            turns.truncate(requests - 1);
        }
        turns.push(last);

        let unknown = Sent { is_proxied: true, is_subscription: last.is_subscription, ..Sent::default() };
        // A conversation may have begun without the proxy, or as another one.
        let past = Sent { is_past: true, time: Some(turns[0].time), ..unknown.clone() };
        let mut log = vec![past; requests - turns.len()];
        let mut is_as_given = true;
        let mut last_input = 0;
        for turn in turns {
            // A rewrite may leave one bill as it was by chance, but it makes the request smaller.
            is_as_given &= (turn.dollars - turn.plain_dollars).abs() <= SLIGHT * turn.plain_dollars;
            is_as_given &= turn.input > last_input;
            last_input = turn.input;
            let read = Tokens(turn.read);
            let input = Usage { read, plain: Tokens(turn.input) - read, ..Usage::default() };
            log.push(Sent {
                time: Some(turn.time),
                model: Some(turn.model.clone()),
                accounted: Some(Accounted {
                    input: is_as_given.then_some(input),
                    output: Tokens(turn.output),
                    dollars: turn.plain_dollars,
                    sent_dollars: turn.dollars,
                }),
                ..unknown.clone()
            });
        }
        // The ledger shows whether the proxy went on renewing after the end, so that need not be assumed.
        log[requests - 1].is_noninteractive = last.went_unrenewed;
        Self::new(self.parsed, log)
    }
}
