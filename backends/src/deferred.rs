//! How a deferred tool goes out.

use tersec_ir::{Body, Deferral, FragmentId, Plan};

use crate::draft::{ToolChoice, ToolSpec};
use crate::emit::Edit;
use crate::json::Json;
use crate::lower::Lowered;

/// Caches and reasoning are bound to these words, so they must never change.
const NOTE: &str = "[tersec: load first]";
/// Some servers hold a call to the schema, and the model must be free to give the arguments that it has loaded.
const OPEN_SCHEMA: &str = r#"{"type":"object","properties":{},"additionalProperties":true}"#;

impl Lowered {
    /// Whether this format has a way to have the provider defer a tool.
    pub fn has_deferral(&self) -> bool {
        self.format.dialect().deferral().is_some()
    }

    /// How `plan` defers a tool in this request, and its line. `provider_defers` if the model and its host can.
    pub fn deferral<'a>(
        &self,
        tool: FragmentId,
        plan: &'a Plan,
        provider_defers: bool,
    ) -> Option<(Deferral, &'a str)> {
        let Body::Deferred { line, by } = &plan.rendering(tool)?.body else { return None };
        let by = if provider_defers { *by } else { Deferral::ByName };
        let name = self.fragments.get(tool.index())?.tool.as_ref()?;
        // The model would have no turn in which to load it.
        let is_forced = matches!(&self.frame.choice, ToolChoice::Forced(names) if names.contains(name));
        let is_marked = !self.site(tool).markers.is_empty();
        if is_marked || is_forced && by == Deferral::ByProvider { None } else { Some((by, line)) }
    }

    /// The edit of its unit that defers a tool, unless it must go out whole.
    pub(crate) fn defer(&self, tool: FragmentId, plan: &Plan, provider_defers: bool) -> Option<Edit> {
        let (by, line) = self.deferral(tool, plan, provider_defers)?;
        let dialect = self.format.dialect();
        let block = self.site(tool).block.clone();
        if by == Deferral::ByProvider {
            return Some((block.end - 1..block.end - 1, Some(format!(",{}", dialect.deferral()?))));
        }
        let terse = ToolSpec {
            name: self.fragments[tool.index()].tool.clone()?,
            description: Some(format!("{line} {NOTE}").trim_start().to_owned()),
            schema: Some(Json(OPEN_SCHEMA).to_raw()),
            strict: false,
        };
        Some((block, Some(dialect.declaration(&terse).to_string())))
    }
}
