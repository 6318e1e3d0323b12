//! What follows a turn: whom its conversation waits for, and the renewals that keep its cache alive meanwhile.

use std::sync::Arc;

use tersec_backends::Round;
use tersec_planner::Wait;

use super::Turn;
use crate::exchange::renewal::Renewal;
use crate::exchange::tally::Tally;

impl Turn {
    /// What the conversation waits for after its `last` round, if it is expected to go on.
    pub fn awaits(&self, last: &Round, tally: &Tally) -> Option<Wait> {
        if last.awaits_caller {
            return Some(Wait::Tool);
        }
        if tally.sender.is_subagent || tally.outcome.is_side_call {
            return None;
        }
        self.compiled()?.account.decision.as_ref()?.answer_awaits
    }

    /// The renewals that are expected to pay in the wait that the tally's outcome names.
    pub fn renewal(&mut self, tally: &Tally) -> Option<Renewal> {
        let request = self.sent.take()?;
        let compiled = self.compiled()?;
        let plan = compiled.renewals()?;
        let most = if tally.outcome.awaits? == Wait::Tool { plan.after_calls } else { plan.after_answer };
        // A host that has cached nothing, whatever it was asked, has nothing to renew.
        let billed = tally.outcome.billed;
        if most == 0 || billed.read == 0 && billed.written == 0 {
            return None;
        }
        Some(Renewal {
            exchanger: self.exchanger.clone(),
            request,
            identity: (self.request, self.seconds()),
            host: self.host.clone(),
            model: Arc::clone(&compiled.account.request.model),
            after: tally.outcome.clone(),
            plan,
            last_use: self.time,
            made: 0,
            most,
        })
    }
}
