//! The usual alternative, for comparison: old results are cleared, a batch at a time.

use std::sync::Arc;

use tersec_backends::Emission;
use tersec_ir::{Body, Kind, Loss, Plan, Rendering, Result, Tokens};

use crate::biller::Biller;
use crate::outcome::Outcome;
use crate::recording::Recording;

const KEPT: usize = 10;
const BATCH: usize = 20;

impl Recording {
    /// The outcome of clearing all but the last 10 results, 20 at a time, with the caller's own markers.
    pub fn masked(&self) -> Result<Outcome> {
        let mut biller = Biller::with_callers_markers(self);
        for index in 0..self.requests() {
            biller.charge(index, &self.masked_request(index)?)?;
        }
        Ok(biller.charges().into_iter().sum())
    }

    fn masked_request(&self, index: usize) -> Result<String> {
        let request = self.lower_parsed(self.document(index), self.whole())?;
        let is_result =
            |&at: &usize| request.fragments[at].kind == Kind::Result && !request.fragments[at].sealed;
        let results: Vec<_> = (0..request.fragments.len()).filter(is_result).collect();
        let whole_batches = results.len().saturating_sub(KEPT) / BATCH;

        let cleared = Arc::new(Rendering::new(Body::Text("[cleared]".into()), Tokens(0), Loss::Waived));
        let mut plan = Plan { renderings: vec![None; request.fragments.len()], ..Plan::default() };
        for &at in &results[..whole_batches * BATCH] {
            plan.renderings[at] = Some(Arc::clone(&cleared));
        }
        Ok(request.emit(&plan, &Emission::default()).body)
    }
}
