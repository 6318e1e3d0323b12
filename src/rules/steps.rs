//! What the sidecar is told of a conversation: what was asked for, and how far the work has come.

use std::sync::Arc;

use tersec_ir::{Fragment, Kind, Role, excerpt};

/// The messages, calls and results at the end that it is shown.
const LATEST: usize = 8;
/// The characters that it is shown of a message, and of a call or a result.
const OF_MESSAGE: usize = 1500;
const OF_STEP: usize = 300;

/// A line for the user's first and last words, and for each of the latest steps.
pub(super) fn describe(fragments: &[Arc<Fragment>]) -> String {
    let is_step = |it: &&Arc<Fragment>| matches!(it.kind, Kind::Message | Kind::Call | Kind::Result);
    let steps: Vec<_> = fragments.iter().filter(is_step).collect();
    let (earlier, latest) = steps.split_at(steps.len().saturating_sub(LATEST));
    let mut asks = earlier.iter().filter(|step| step.kind == Kind::Message && step.role == Role::User);
    let first_and_last = [asks.next(), asks.next_back()];
    let mut lines: Vec<_> = first_and_last.into_iter().flatten().map(|ask| line(ask)).collect();
    if earlier.len() > lines.len() {
        lines.push("…".into());
    }
    lines.extend(latest.iter().map(|step| line(step)));
    lines.join("\n")
}

fn line(step: &Fragment) -> String {
    match step.kind {
        Kind::Call => {
            format!("call of {}: {}", step.tool.as_deref().unwrap_or_default(), excerpt(&step.text, OF_STEP))
        }
        Kind::Result if step.failed => format!("failure: {}", excerpt(&step.text, OF_STEP)),
        Kind::Result => format!("result: {}", excerpt(&step.text, OF_STEP)),
        _ => format!("{}: {}", step.role.name(), excerpt(&step.text, OF_MESSAGE)),
    }
}
