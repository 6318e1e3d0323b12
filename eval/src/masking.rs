//! The usual alternative, for comparison: old results are cleared, a batch at a time.

use std::sync::Arc;

use tersec_backends::Emission;
use tersec_ir::{Body, Kind, Loss, Plan, Rendering, Result, Tokens};

use crate::recording::Recording;

const KEPT: usize = 10;
const BATCH: usize = 20;

impl Recording {
    /// The request at `index` with all but its last 10 results cleared, 20 at a time.
    pub fn masked_request(&self, index: usize) -> Result<String> {
        let request = self.lower(&self.request(index), &self.whole)?;
        let cleared = Arc::new(Rendering::new(Body::Text("[cleared]".into()), Tokens(0), Loss::Waived));
        let is_result =
            |&at: &usize| request.fragments[at].kind == Kind::Result && !request.fragments[at].sealed;
        let results: Vec<_> = (0..request.fragments.len()).filter(is_result).collect();
        let mut plan = Plan { renderings: vec![None; request.fragments.len()], ..Plan::default() };
        let due = &results[..results.len().saturating_sub(KEPT) / BATCH * BATCH];
        due.iter().for_each(|&at| plan.renderings[at] = Some(Arc::clone(&cleared)));
        Ok(request.emit(&plan, &Emission::default()).body)
    }
}
