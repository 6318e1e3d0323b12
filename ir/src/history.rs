//! Fragments in order, and the graph between them.

use std::ops::{Index, Range};
use std::sync::Arc;

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashMap;

use crate::{Fragment, FragmentId, Kind, Role};

/// What the caller has said so far, in the order in which the provider's cache reads it.
#[derive(Clone, Debug, Default)]
pub struct History {
    graph: DiGraph<Arc<Fragment>, Edge>,
    latest_calls: FxHashMap<String, FragmentId>,
    preamble: usize,
    /// The fragments that open a reply.
    replies: Vec<FragmentId>,
}

/// How a fragment depends on an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edge {
    /// From a result to its call.
    Answers,
    /// From reasoning to the last fragment that its signature covers.
    Signs,
}

impl History {
    /// Whether `next` opens a reply, so that a request must have ended with `last`.
    pub fn opens_reply(last: &Fragment, next: &Fragment) -> bool {
        next.role == Role::Assistant && (last.role != Role::Assistant || next.opens_message)
    }

    /// Appends a fragment and links it to those that it depends on.
    pub fn push(&mut self, fragment: Arc<Fragment>) -> FragmentId {
        let last = self.ids().next_back();
        let id = FragmentId::new(self.len());
        let node = self.graph.add_node(Arc::clone(&fragment));
        if last.is_some_and(|last| Self::opens_reply(&self[last], &fragment)) {
            self.replies.push(id);
        }
        if fragment.role == Role::System && self.preamble == id.index() {
            self.preamble += 1;
        }
        if let Some(last) = last
            && fragment.has_reasoning()
        {
            self.graph.add_edge(node, NodeIndex::new(last.index()), Edge::Signs);
        }
        let call = match fragment.kind {
            Kind::Call => {
                self.latest_calls.extend(fragment.call_keys().map(|key| (key.to_owned(), id)));
                None
            }
            _ => fragment.call_keys().find_map(|key| self.latest_calls.get(key)),
        };
        if let Some(call) = call {
            self.graph.add_edge(node, NodeIndex::new(call.index()), Edge::Answers);
        }
        id
    }

    /// Puts a later reading of the same fragment in its place.
    pub fn replace(&mut self, id: FragmentId, fragment: Arc<Fragment>) {
        self.graph[NodeIndex::new(id.index())] = fragment;
    }

    /// The number of fragments.
    pub fn len(&self) -> usize {
        self.graph.node_count()
    }

    /// Whether there are no fragments.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every id, in order.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = FragmentId> + ExactSizeIterator + use<> {
        (0..self.len()).map(FragmentId::new)
    }

    /// The number of leading fragments that are tools and system text.
    pub fn preamble(&self) -> usize {
        self.preamble
    }

    /// The number of replies so far.
    pub fn turns(&self) -> usize {
        self.replies.len()
    }

    /// The number of replies up to and including the one that `id` is in or follows.
    pub fn turn_of(&self, id: FragmentId) -> usize {
        self.replies.partition_point(|&reply| reply <= id)
    }

    /// The round that `id` is in: a reply, and the results that follow it.
    pub fn round_of(&self, id: FragmentId) -> Option<Range<usize>> {
        let turn = self.turn_of(id);
        let start = self.replies[turn.checked_sub(1)?].index();
        let next = self.replies.get(turn).map_or(self.len(), |next| next.index());
        let is_outside =
            |&at: &usize| !matches!(self[FragmentId::new(at)].role, Role::Assistant | Role::Tool);
        let round = start..(start..next).find(is_outside).unwrap_or(next);
        round.contains(&id.index()).then_some(round)
    }

    /// The call that a result answers.
    pub fn call_of(&self, result: FragmentId) -> Option<FragmentId> {
        self.follow(result, Edge::Answers)
    }

    /// The last fragment that a piece of reasoning is signed over.
    pub fn signed_by(&self, reasoning: FragmentId) -> Option<FragmentId> {
        self.follow(reasoning, Edge::Signs)
    }

    /// The tool that a fragment defines, calls or comes from.
    pub fn tool_of(&self, id: FragmentId) -> Option<&str> {
        self[self.call_of(id).unwrap_or(id)].tool.as_deref()
    }

    fn follow(&self, from: FragmentId, wanted: Edge) -> Option<FragmentId> {
        let mut edges = self.graph.edges(NodeIndex::new(from.index()));
        let edge = edges.find(|edge| *edge.weight() == wanted)?;
        Some(FragmentId::new(edge.target().index()))
    }
}

impl Index<FragmentId> for History {
    type Output = Arc<Fragment>;
    fn index(&self, id: FragmentId) -> &Arc<Fragment> {
        &self.graph[NodeIndex::new(id.index())]
    }
}

impl FromIterator<Arc<Fragment>> for History {
    fn from_iter<I: IntoIterator<Item = Arc<Fragment>>>(fragments: I) -> Self {
        let mut history = Self::default();
        for fragment in fragments {
            history.push(fragment);
        }
        history
    }
}
