//! The usual alternative, for comparison: old results are cleared, a batch at a time.

use std::sync::Arc;
use std::time::Duration;

use tersec_ir::{Body, CacheKind, FragmentId, Kind, Loss, Plan, Rendering, Result, Tokens};

use super::{Outcome, Recording, Till};
use crate::{Compiler, Target};

const KEPT: usize = 10;
const BATCH: usize = 20;

impl Recording {
    /// The outcome of clearing all but the last 10 results, 20 at a time, with the usual two markers.
    pub fn masked(&self, compiler: &Compiler) -> Result<Outcome> {
        let (body, loss) = (Body::Text("[cleared]".into()), Loss::Text { names: 1.0 });
        let cleared =
            Arc::new(Rendering { pass: "mask".into(), body, tokens: Tokens(8), loss, sources: Vec::new() });
        let (mut till, mut masked) = (Till::new(self), 0);
        self.replay(&compiler.to_builder().target(Target::NONE).build()?, |index, plain| {
            let (history, mut usage) = (plain.history(), plain.step.plain);
            let results: Vec<_> = history.ids().filter(|&id| history[id].kind == Kind::Result).collect();
            let due = results.len().saturating_sub(KEPT) / BATCH * BATCH;
            let mut plan = Plan { renderings: vec![None; history.len()], ..Plan::default() };
            results[..due].iter().for_each(|id| plan.renderings[id.index()] = Some(Arc::clone(&cleared)));

            let from = |first: usize| {
                (first..history.len())
                    .map(|index| plan.tokens(&history, FragmentId::new(index)))
                    .sum::<Tokens>()
            };
            let total = plain.intake.lowered.frame.hidden + from(0);
            let intact = match self.profile().cache.kind {
                _ if due == masked => usage.read - (usage.total() - total),
                CacheKind::Automatic => total - from(results[masked].index()),
                _ => total - from(history.preamble()),
            };
            usage.read = usage.read.min(intact);
            (usage.written, usage.written_long, masked) = (total - usage.read - usage.plain, Tokens(0), due);
            till.charge(index, usage, &plan, Duration::ZERO);
        })?;
        Ok(till.outcome)
    }
}
