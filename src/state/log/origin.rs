//! Where in the log a turn starts from, and the conversation as it stood there.

use std::sync::Arc;

use tersec_backends::{HistoryKey, Trail};
use tersec_ir::{Digest, Result};
use tersec_planner::Renewed;

use super::entry::{Archived, ConversationId, EntryId};
use super::memory::Node;
use super::sessions::Session;
use super::{Log, NAMED};
use crate::compile::compiler::Compiler;
use crate::compile::conversation::Conversation;
use crate::recall::Archive;
use crate::report::counterfactual::Track;
use crate::state::envelope::damaged;

/// The prompts that a conversation can go back to.
const EARLIER_PROMPTS: usize = 4;

pub(crate) struct Origin {
    pub id: ConversationId,
    pub session: Session,
    /// The key of the name that the request gives to that.
    pub(super) session_key: Option<HistoryKey>,
    /// It has no state, but goes on from the summary of a conversation that had.
    pub follows_summary: bool,
    /// It is the state after the last reply in the history, with nothing lost.
    pub is_current: bool,
    /// The latest proof that the provider gave in the conversation.
    pub proof: Option<Digest>,
    /// That of the request which goes on from here, and those that were left before it.
    pub(super) prompt: Digest,
    pub(super) earlier_prompts: Vec<(Digest, EntryId)>,
    pub(super) source: Source,
    /// Where its archive is stored, and the archive itself unless it is lost.
    pub(super) archived: Option<Archived>,
    pub archive: Option<Arc<Archive>>,
    /// How its cache has been kept alive since.
    pub renewed: Option<Renewed>,
}

pub(super) enum Source {
    Nothing,
    Step(Arc<Node>),
    /// A whole state that an earlier release stored.
    Released(String),
}

impl Origin {
    /// The start of a conversation that is a session of its own. A share of those is held out.
    pub fn new(trail: &Trail, nonce: u128, holdout: f64) -> Self {
        let session = Session::new(trail.name(nonce), trail, holdout);
        Self {
            id: session.id.clone(),
            session,
            session_key: None,
            follows_summary: false,
            is_current: false,
            proof: None,
            prompt: trail.prompt(),
            earlier_prompts: Vec::new(),
            source: Source::Nothing,
            archived: None,
            archive: None,
            renewed: None,
        }
    }

    /// Goes on from `latest` with `prompt`.
    pub(super) fn after(latest: Arc<Node>, prompt: Digest, is_current: bool) -> Self {
        let mut earlier_prompts = latest.step.earlier_prompts.clone();
        if latest.step.prompt != prompt {
            earlier_prompts.retain(|(earlier, _)| *earlier != prompt);
            earlier_prompts.insert(0, (latest.step.prompt, latest.id));
            earlier_prompts.truncate(EARLIER_PROMPTS);
        }
        Self {
            id: latest.step.conversation.clone(),
            session: Session {
                id: latest.step.session.as_ref().unwrap_or(&latest.step.conversation).clone(),
                is_held_out: latest.step.is_held_out,
                is_drawn: latest.step.is_drawn,
            },
            session_key: None,
            follows_summary: false,
            is_current: is_current && latest.is_intact,
            proof: latest.step.proof,
            prompt,
            earlier_prompts,
            archived: latest.step.archived,
            archive: None,
            renewed: None,
            source: Source::Step(latest),
        }
    }

    pub fn has_state(&self) -> bool {
        !matches!(self.source, Source::Nothing)
    }

    /// Whether a step before it is lost.
    pub fn has_gap(&self) -> bool {
        self.node().is_some_and(|node| !node.is_intact)
    }

    /// The messages of the reply that the provider gave a token for.
    pub fn unfinished(&self) -> &[String] {
        self.node().map_or(&[], |node| &node.step.unfinished)
    }

    /// What the last turn left for billing this one.
    pub fn track(&self) -> Option<Track> {
        self.node()?.step.track.clone()
    }

    /// Gives up a state that cannot be read. The conversation keeps its id.
    pub fn forget_state(&mut self) {
        self.source = Source::Nothing;
    }

    /// The conversation, built anew.
    pub fn restore(&self, compiler: &Compiler) -> Result<Conversation> {
        match &self.source {
            Source::Nothing => Ok(compiler.conversation()),
            Source::Released(state) => compiler.restore(state),
            Source::Step(node) => brought_up(compiler.conversation(), node.ancestry().collect()),
        }
    }

    /// The same, made quickly of the one that this process kept from this turn or a recent one. It is handed over.
    pub fn take_warm(&self, log: &Log) -> Option<Conversation> {
        let node = self.node().filter(|node| node.is_intact)?;
        let mut memory = log.memory();
        let mut recent = node.ancestry().take(NAMED).enumerate();
        let (behind, warm) =
            recent.find_map(|(behind, earlier)| Some((behind, memory.take_warm(earlier.id)?)))?;
        drop(memory);
        if behind == 0 {
            return Some(warm);
        }
        brought_up(warm, node.ancestry().take(behind).collect()).ok()
    }

    pub(super) fn node(&self) -> Option<&Arc<Node>> {
        match &self.source {
            Source::Step(node) => Some(node),
            _ => None,
        }
    }
}

fn brought_up(mut conversation: Conversation, newest_first: Vec<&Node>) -> Result<Conversation> {
    for node in newest_first.into_iter().rev() {
        if node.is_intact {
            conversation.state.apply(&node.step.change)?;
        } else {
            conversation.state.salvage(&node.step.change);
        }
    }
    if !conversation.state.is_sound() {
        return Err(damaged("its parts do not fit together"));
    }
    Ok(conversation)
}
