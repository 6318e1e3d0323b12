//! Units in the order in which the model reads them, and what one means for the fragments of another.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tersec_ir::{Fragment, Kind, Role, Tokens};

use crate::count::Meter;
use crate::dialect::{Header, Section};
use crate::lowering::{Shown, Site, Unit};

/// A unit with its place in the document and among the fragments.
#[derive(Clone, Debug)]
pub(crate) struct Placed {
    pub unit: Arc<Unit>,
    pub section: Section,
    /// The index of its member in the document.
    pub member: usize,
    /// Its index in that member.
    pub index: usize,
    /// The index of its first fragment.
    pub first: usize,
}

/// The site of each fragment.
pub(crate) fn sites(units: &[Placed]) -> impl Iterator<Item = &Site> {
    units.iter().flat_map(|placed| &placed.unit.sited).map(|(_, site)| site)
}

/// Corrects `fragments` for what their own units could not tell. Digests stay as they are.
pub(crate) fn settle(fragments: &mut [Arc<Fragment>], units: &[Placed], header: &Header, meter: &Meter) {
    pin_parsed_results(fragments);
    count_loaded_tools(fragments);
    let discards_reasoning = meter.profile().discards_reasoning && !header.keeps_reasoning;
    let mut later = Later::default();
    for placed in units.iter().rev().filter(|placed| placed.section == Section::Messages) {
        let own = &mut fragments[placed.first..][..placed.unit.sited.len()];
        for (fragment, (_, site)) in own.iter_mut().zip(&placed.unit.sited).rev() {
            // Some models are not shown the reasoning of turns that the user has since answered.
            let is_old_reasoning = discards_reasoning && later.user_turn && fragment.kind == Kind::Reasoning;
            let is_over = match site.shown {
                Shown::Always => false,
                Shown::UntilCompaction => later.compaction,
                Shown::UntilUserMessage => later.compaction || later.user_message,
            };
            if is_over || is_old_reasoning {
                let fragment = Arc::make_mut(fragment);
                fragment.unseen = true;
                fragment.markable = false;
                fragment.tokens = Tokens(0);
                fragment.framing = Tokens(0);
            }
            later.compaction |= site.compacts;
        }
        keep_framing(own, meter.rule().message);
        let is_from = |role| own.iter().any(|fragment| fragment.role == role);
        later.user_message |= is_from(Role::User) || is_from(Role::Tool);
        later.user_turn |= is_from(Role::User) && !is_from(Role::Tool);
    }
}

/// What follows a fragment.
#[derive(Default)]
struct Later {
    compaction: bool,
    /// A message from the user's side, if only of results.
    user_message: bool,
    /// One without results.
    user_turn: bool,
}

/// Moves a message's framing from an unseen first fragment to the first that is seen.
fn keep_framing(message: &mut [Arc<Fragment>], framing: Tokens) {
    if let Some(first @ 1..) = message.iter().position(|fragment| !fragment.unseen) {
        let fragment = Arc::make_mut(&mut message[first]);
        fragment.framing += framing;
        fragment.tokens += framing;
    }
}

/// The provider puts a tool's definition in place of a result's reference to it.
fn count_loaded_tools(fragments: &mut [Arc<Fragment>]) {
    let tools = fragments.iter().take_while(|fragment| fragment.kind == Kind::Tool).count();
    let (tools, rest) = fragments.split_at_mut(tools);
    let is_reference = |it: &Fragment| it.kind == Kind::Opaque && it.role == Role::Tool && it.tool.is_some();
    let mut references = rest.iter_mut().filter(|fragment| is_reference(fragment)).peekable();
    if references.peek().is_none() {
        return;
    }
    let sizes: FxHashMap<_, _> = tools.iter().map(|tool| (&tool.tool, tool.tokens)).collect();
    for reference in references {
        if let Some(&size) = sizes.get(&reference.tool) {
            Arc::make_mut(reference).tokens += size;
        }
    }
}

/// The result of a call that a program made goes to that program, and never reaches the model.
fn pin_parsed_results(fragments: &mut [Arc<Fragment>]) {
    let mut by_program = FxHashSet::default();
    for fragment in fragments {
        let Some(id) = &fragment.call_id else { continue };
        if fragment.kind == Kind::Call && fragment.notes.pinned {
            by_program.insert(id.clone());
        } else if fragment.role == Role::Tool && by_program.contains(id) {
            let fragment = Arc::make_mut(fragment);
            fragment.notes.pinned = true;
            fragment.markable = false;
        }
    }
}
