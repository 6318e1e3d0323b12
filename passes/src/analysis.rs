//! What is learnt of each fragment when it first arrives. All of it follows from the history up to
//! that request, so a new process learns the same.

use std::ops::Index;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use tersec_ir::{FragmentId, History, Kind, Plan, RecallId, Rendering, Role, Score, Turn};

use crate::arguments::{path_in, strings_in};
use crate::facts::{Facts, Subject};
use crate::input::{Input, Resources, Stage};
use crate::line_index::LineIndex;
use crate::policy::Action;
use crate::quotes::Quotes;
use crate::text::names::Names;
use crate::text::{lines, note};
use crate::value::Value;
use crate::{images, pass};

/// The facts of each fragment, and the indexes that passes consult.
#[derive(Default)]
pub struct Analysis {
    facts: Vec<Facts>,
    names: Mutex<Names>,
    lines: LineIndex,
    quotes: Quotes,
    /// For each subject, the calls that have quoted a line of it.
    quoting: [usize; 4],
    /// For each path, the turn of the last call that named it.
    mentions: FxHashMap<Arc<str>, usize>,
    /// The images, in order.
    pub images: Vec<FragmentId>,
    /// The last piece of reasoning.
    pub reasoning: Option<FragmentId>,
    /// The calls of the recall tool so far.
    pub recalls: usize,
}

impl Analysis {
    /// Learns the facts of the fragments that are new in `history`, and collects the offers for them.
    pub fn catch_up(&mut self, history: &History, resources: Resources) {
        let first = self.facts.len();
        for id in history.ids().skip(first) {
            let facts = self.observe(history, id, first, resources);
            self.facts.push(Facts { quoted: facts.turn, ..facts });
            self.offer(history, id, resources);
            if matches!(history[id].kind, Kind::Call | Kind::Result) {
                self.lines.add(id, &history[id]);
                self.note_quotes(history, id, self[id].turn);
            }
        }
    }

    /// The offers that hold for a new fragment only now, beside what `plan` already sends.
    pub fn first_offers(
        &self,
        history: &History,
        plan: &Plan,
        id: FragmentId,
        resources: Resources,
    ) -> Vec<Arc<Rendering>> {
        pass::offers(Stage::FirstSend, self.input(history, plan, id, resources))
    }

    /// What a scorer is to judge in the fragments from `sent` on, if anything.
    pub fn turn<'a>(&'a self, history: &'a History, sent: usize, live: bool) -> Option<Turn<'a>> {
        images::turn(history, &self.facts, &self.images, sent, live)
    }

    /// Notes an image's score, and any better description that came with it.
    pub fn score(&mut self, history: &History, score: &Score, resources: Resources) {
        let Some(facts) = self.facts.get_mut(score.image.index()) else { return };
        facts.score = Some((score.clone(), history.turns()));
        if let Some(description) = &score.description {
            facts.label = note::quoted(description, images::LONGEST_DESCRIPTION);
            self.offer(history, score.image, resources);
        }
    }

    /// The replies since a call last quoted a fragment or named its path, or since it arrived.
    pub fn idle(&self, id: FragmentId, turns: usize) -> usize {
        let named = self[id].path.as_ref().and_then(|path| self.mentions.get(path));
        turns - self[id].quoted.max(named.copied().unwrap_or_default())
    }

    /// The calls that have quoted a line of content of this sort.
    pub fn quoting(&self, subject: Subject) -> usize {
        self.quoting[subject as usize]
    }

    /// The share of a fragment's lines that no later one holds. A superseded read has none.
    pub fn unrepeated(&self, id: FragmentId) -> f64 {
        self.quotes.unrepeated(id)
    }

    /// Applies the caller's rules to a fragment, and runs the passes on it.
    fn offer(&mut self, history: &History, id: FragmentId, resources: Resources) {
        let (facts, kind, policy) = (&mut self.facts[id.index()], history[id].kind, resources.policy);
        if matches!(kind, Kind::Call | Kind::Result | Kind::Image) {
            let image = (kind == Kind::Image).then_some(&*facts.label);
            facts.rule = policy.rule_for(history.tool_of(id), facts.path.as_deref(), image);
        }
        facts.pinned |= history[id].notes.pinned
            || facts.rule.is_some_and(|rule| policy.rules[rule].action == Action::Keep);
        let offers = pass::offers(Stage::Arrival, self.input(history, &Plan::default(), id, resources));
        self.facts[id.index()].offers = offers;
        self.names.get_mut().expect("no pass panics").learn(&history[id].text);
    }

    fn input<'a>(
        &'a self,
        history: &'a History,
        plan: &'a Plan,
        id: FragmentId,
        resources: Resources<'a>,
    ) -> Input<'a> {
        Input::new(history, plan, id, &self.facts, &self.lines, &self.names, resources)
    }

    fn note_quotes(&mut self, history: &History, id: FragmentId, turn: usize) {
        let text = &history[id].text;
        if history[id].kind != Kind::Call {
            return drop(self.quotes.add(id, lines::bodies(text)));
        }
        let mut subjects = [false; 4];
        for source in self.quotes.add(
            id,
            strings_in(text).iter().flat_map(|string| string.lines()).filter(|line| line.contains(' ')),
        ) {
            let facts = &mut self.facts[source.index()];
            facts.quotes += usize::from(facts.quoted != turn);
            (facts.quoted, subjects[facts.subject as usize]) = (turn, true);
        }
        self.quoting.iter_mut().zip(subjects).for_each(|(count, quoted)| *count += usize::from(quoted));
    }

    fn observe(
        &mut self,
        history: &History,
        id: FragmentId,
        first_new: usize,
        resources: Resources,
    ) -> Facts {
        let (fragment, turn) = (&history[id], history.turn_of(id));
        let mut facts = match history.call_of(id).map(|call| &self[call]) {
            Some(call) => Facts {
                subject: if call.path.is_some() { Subject::File } else { Subject::Output },
                turn,
                pinned: call.pinned,
                recalled: call.recalled,
                path: call.path.clone(),
                label: call.label.clone(),
                ..Facts::default()
            },
            None => Facts { turn, ..Facts::default() },
        };
        match fragment.kind {
            Kind::Call => {
                let tool = fragment.tool.as_deref().unwrap_or_default();
                facts.path = path_in(&fragment.text).map(Arc::from);
                facts.subject = if facts.path.is_some() { Subject::Written } else { Subject::Arguments };
                let file = facts.path.as_deref().and_then(|path| path.rsplit(['/', '\\']).next());
                facts.label = note::quoted(&format!("{tool} {}", file.unwrap_or_default()), 80);
                // A host may put its own prefix on the names of tools.
                facts.recalled = tool.ends_with(resources.recall_tool);
                self.recalls += usize::from(facts.recalled);
                let recalled = facts.recalled.then(|| self.recalled_path(history, &fragment.text)).flatten();
                self.mentions.extend(recalled.or(facts.path.clone()).map(|path| (path, turn)));
            }
            Kind::Image => {
                facts.label = images::describe(history, id, first_new, self.images.len() + 1);
                let follows_result =
                    || history.ids().take(id.index()).rfind(|&before| history[before].kind != Kind::Image);
                if let Some(result) = follows_result().filter(|&before| history[before].role == Role::Tool) {
                    facts.recalled |= self[result].recalled;
                }
                self.images.push(id);
            }
            Kind::Reasoning => self.reasoning = Some(id),
            _ => {}
        }
        facts
    }

    fn recalled_path(&self, history: &History, arguments: &str) -> Option<Arc<str>> {
        let arguments = Value::json(arguments)?;
        let known = |id: FragmentId| (id.index() < self.facts.len()).then(|| &history[id]);
        let id = arguments.strings().find_map(|(_, text)| RecallId::find(text, known))?;
        self[id.fragment].path.clone()
    }
}

impl Index<FragmentId> for Analysis {
    type Output = Facts;
    fn index(&self, id: FragmentId) -> &Facts {
        &self.facts[id.index()]
    }
}
