//! One target's way through a recording.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tersec_eval::{Marking, Recording, Till};
use tersec_ir::{FragmentId, History, Kind, Result};
use tersec_planner::Target;

use super::replay::{Replay, ToolUse};
use crate::compile::compiled::Compiled;
use crate::compile::compiler::Compiler;
use crate::compile::conversation::Conversation;
use crate::compile::pipeline::Mode;
use crate::read::prepared::Prepared;
use crate::read::request::Request;

pub(super) struct Run<'a> {
    recording: &'a Recording,
    conversation: Conversation,
    is_plain: bool,
    till: Till<'a>,
    seconds: Vec<f64>,
    recalled: Vec<Vec<usize>>,
    /// By fragment.
    uses: Vec<ToolUse>,
}

/// A request as the first target read it, and how long that took. Every target is charged that time.
pub(super) type Read = Option<(Arc<Prepared>, Duration)>;

impl<'a> Run<'a> {
    pub fn new(recording: &'a Recording, compiler: Compiler) -> Self {
        let is_plain = compiler.options.settings.target == Target::NONE;
        Self {
            recording,
            conversation: compiler.conversation(),
            is_plain,
            till: Till::new(recording, if is_plain { Marking::Usual } else { Marking::AsSent }),
            seconds: Vec::new(),
            recalled: Vec::new(),
            uses: vec![ToolUse::default(); recording.whole.fragments.len()],
        }
    }

    /// Compiles and bills the request at `index`, and says what its reply had to recall.
    pub fn send(
        &mut self,
        index: usize,
        request: Request,
        read: &mut Read,
    ) -> Result<(Compiled, Vec<FragmentId>)> {
        let start = Instant::now();
        let (compiled, reading) = match read.clone() {
            _ if self.is_plain => (self.conversation.compile(request)?, Duration::ZERO),
            Some((prepared, reading)) => (self.conversation.send(prepared, Mode::Planned)?, reading),
            None => {
                let (prepared, _) =
                    read.insert((Arc::new(self.conversation.read(&request)?), start.elapsed()));
                (self.conversation.send(Arc::clone(prepared), Mode::Planned)?, Duration::ZERO)
            }
        };
        self.seconds.push((start.elapsed() + reading).as_secs_f64());
        let recalled = self.till.charge(index, compiled.body())?;
        self.recalled.push(recalled.iter().map(|id| id.index()).collect());
        if self.recording.is_billed(index) {
            self.tally(&compiled, &recalled);
        }
        Ok((compiled, recalled))
    }

    pub fn finish(self) -> Replay {
        let mut replay =
            Replay { requests: self.till.charges(), recalled: self.recalled, ..Replay::default() };
        let billed = replay.requests.iter_mut().zip(self.seconds).filter(|(request, _)| request.requests > 0);
        billed.for_each(|(request, seconds)| request.compile_seconds = seconds);
        let history: History = self.recording.whole.fragments.iter().cloned().collect();
        for (id, used) in history.ids().zip(self.uses).filter(|(_, used)| used.tokens > 0) {
            *replay.tools.entry(history.tool_of(id).unwrap_or("(images)").to_owned()).or_default() += used;
        }
        replay
    }

    fn tally(&mut self, compiled: &Compiled, recalled: &[FragmentId]) {
        let account = &compiled.account;
        for ((index, fragment), total) in account.request.fragments.iter().enumerate().zip(&mut self.uses) {
            if matches!(fragment.kind, Kind::Call | Kind::Result | Kind::Image) {
                total.tokens += u64::from(fragment.tokens.0);
                total.sent_tokens += u64::from(account.sent_tokens(FragmentId::new(index)).0);
            }
        }
        recalled.iter().for_each(|id| self.uses[id.index()].recalls += 1);
    }
}
