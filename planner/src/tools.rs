//! How each tool is declared: whole, deferred, or not at all.
//!
//! Tools stand ahead of everything else, so a change to one forfeits the whole cache. A tool is therefore deferred in
//! the first request or never, and one that is loaded comes at the end of the history.

use std::sync::Arc;

use tersec_ir::{FragmentId, Rendering};

use crate::pricing::{DROPPED, Pricer};
use crate::scope::Scope;

impl<'a> Pricer<'a> {
    /// The one rendering that a tool takes in `scope`.
    pub(crate) fn declaration(&self, tool: FragmentId, scope: &Scope) -> Option<&'a Arc<Rendering>> {
        match &scope.withdrawn {
            Some(withdrawn) if withdrawn.contains(&tool) => return Some(&DROPPED),
            Some(_) if self.state.plan.drops(tool) => return None,
            _ => {}
        }
        if self.state.steps > 0 || !scope.may_hide {
            return self.state.plan.rendering(tool);
        }
        let place = self.first_offers.binary_search_by_key(&tool, |(id, _)| *id).ok()?;
        let (_, deferred) = &self.first_offers[place];
        if self.pays_to_defer(tool, deferred, scope) { Some(deferred) } else { None }
    }

    /// Whether what every request saves outweighs a round to load the tool, and its definition from then on.
    fn pays_to_defer(&self, tool: FragmentId, deferred: &Rendering, scope: &Scope) -> bool {
        let whole = self.state.history[tool].tokens;
        let saving = (whole - deferred.tokens).float() * self.rates.fresh;
        let loading = self.rates.recall(self.context) + whole.float() * self.rates.fresh;
        scope.pressed || saving > self.need.recalls(tool, deferred.loss) * loading
    }
}
