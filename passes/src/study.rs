//! What is learnt of each fragment when it first arrives. All of it follows from the history up to
//! that request, so a new process learns the same.

use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tersec_ir::{Counter, FragmentId, History, Kind, Plan, Rendering, Role};

use crate::note::{self, RecallId};
use crate::pass::data::Value;
use crate::pass::names::Names;
use crate::pass::repeats::Shown;
use crate::pass::{self, Input};
use crate::policy::{Action, Policy};
use crate::reuse::Reuse;
use crate::scoring::Score;

/// The facts of each fragment, and the indexes that passes consult.
#[derive(Default)]
pub(crate) struct Study {
    facts: Vec<Facts>,
    names: Names,
    shown: Shown,
    pub reuse: Reuse,
    /// For each subject, the calls that have quoted a line of it.
    pub quotes: [usize; 4],
    /// For each path, the turn of the last call that named it.
    mentions: FxHashMap<Arc<str>, usize>,
    pub images: Vec<FragmentId>,
    /// The last piece of reasoning.
    pub reasoning: Option<FragmentId>,
    /// The calls of the recall tool so far.
    pub recalls: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub subject: Subject,
    /// The number of replies before the model could see it.
    pub turn: usize,
    /// The last turn at which a call quoted it, or else `turn`.
    pub quoted: usize,
    /// The number of turns at which one did.
    pub quotes: usize,
    /// The path that it is about.
    pub path: Option<Arc<str>>,
    /// What a note calls it; for an image, its description.
    pub label: String,
    /// The other ways to send it, whatever else is sent.
    pub offers: Vec<Arc<Rendering>>,
    /// The policy's rule that applies to it.
    pub rule: Option<usize>,
    pub pinned: bool,
    /// It is what the recall tool returned.
    pub recalled: bool,
    /// An image's latest score, and the turn at which it was given.
    pub score: Option<(Score, usize)>,
}

/// The sorts of content that differ in how long a model goes on needing them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Subject {
    /// A file that a tool read.
    File,
    /// Any other result.
    #[default]
    Output,
    /// The arguments of a call that wrote to a file.
    Written,
    /// Any other arguments.
    Arguments,
}

/// What a study depends on besides the history.
#[derive(Clone, Copy)]
pub(crate) struct Means<'a> {
    pub counter: &'a dyn Counter,
    pub policy: &'a Policy,
    pub recall_tool: &'a str,
}

impl Study {
    /// Studies the fragments that are new in `history`.
    pub fn catch_up(&mut self, history: &History, means: Means) {
        let first = self.facts.len();
        for id in history.ids().skip(first) {
            let mut facts = self.observe(history, id, first, means);
            let image = (history[id].kind == Kind::Image).then_some(&*facts.label);
            let judged = matches!(history[id].kind, Kind::Call | Kind::Result | Kind::Image);
            facts.rule =
                means.policy.rule_for(history.tool_of(id), facts.path.as_deref(), image).filter(|_| judged);
            facts.pinned |= history[id].notes.pinned
                || facts.rule.is_some_and(|rule| means.policy.rules[rule].action == Action::Keep);
            facts.offers = pass::offers(&Input::new(history, id, &facts, means), &mut self.names);
            if matches!(history[id].kind, Kind::Call | Kind::Result) {
                self.shown.index(id, &history[id]);
                self.note_reuse(history, id, facts.turn);
            }
            self.facts.push(Facts { quoted: facts.turn, ..facts });
        }
    }

    /// The rendering of a new fragment that refers to what `plan` already shows.
    pub fn reference(
        &self,
        history: &History,
        plan: &Plan,
        id: FragmentId,
        means: Means,
    ) -> Option<Arc<Rendering>> {
        pass::repeats::offer(&Input::new(history, id, &self[id], means), &self.shown, plan, |source| {
            &self[source].label
        })
    }

    pub fn score(&mut self, history: &History, score: &Score, means: Means) {
        let Some(facts) = self.facts.get_mut(score.image.index()) else { return };
        if let Some(description) = &score.description {
            facts.label = note::quoted(description, pass::picture::LONGEST_DESCRIPTION);
            facts.rule = means.policy.rule_for(
                history.tool_of(score.image),
                facts.path.as_deref(),
                Some(&facts.label),
            );
            facts.pinned |= facts.rule.is_some_and(|rule| means.policy.rules[rule].action == Action::Keep);
            facts.offers = pass::offers(&Input::new(history, score.image, facts, means), &mut self.names);
        }
        facts.score = Some((score.clone(), history.turns()));
    }

    /// The replies since a call last quoted a fragment or named its path, or since it arrived.
    pub fn idle(&self, id: FragmentId, turns: usize) -> usize {
        let named = self[id].path.as_ref().and_then(|path| self.mentions.get(path));
        turns - self[id].quoted.max(named.copied().unwrap_or_default())
    }

    fn note_reuse(&mut self, history: &History, id: FragmentId, turn: usize) {
        let text = &history[id].text;
        if history[id].kind != Kind::Call {
            return drop(self.reuse.add(id, crate::lines::bodies(text)));
        }
        let mut subjects = [false; 4];
        for source in self.reuse.add(
            id,
            strings_in(text).iter().flat_map(|string| string.lines()).filter(|line| line.contains(' ')),
        ) {
            let facts = &mut self.facts[source.index()];
            facts.quotes += usize::from(facts.quoted != turn);
            (facts.quoted, subjects[facts.subject as usize]) = (turn, true);
        }
        self.quotes.iter_mut().zip(subjects).for_each(|(count, quoted)| *count += usize::from(quoted));
    }

    fn observe(&mut self, history: &History, id: FragmentId, first_new: usize, means: Means) -> Facts {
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
                facts.recalled = tool.ends_with(means.recall_tool);
                self.recalls += usize::from(facts.recalled);
                let recalled = facts.recalled.then(|| self.recalled_path(history, &fragment.text)).flatten();
                self.mentions.extend(recalled.or(facts.path.clone()).map(|path| (path, turn)));
            }
            Kind::Image => {
                facts.label = pass::picture::describe(history, id, first_new, self.images.len() + 1);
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
        let studied = |id: FragmentId| (id.index() < self.facts.len()).then(|| &history[id]);
        let id = arguments.strings().find_map(|(_, text)| RecallId::find(text, studied))?;
        self[id.fragment].path.clone()
    }
}

impl Index<FragmentId> for Study {
    type Output = Facts;
    fn index(&self, id: FragmentId) -> &Facts {
        &self.facts[id.index()]
    }
}

/// The file or folder that a call's arguments name.
pub fn path_in(arguments: &str) -> Option<String> {
    let names_path = |key: &str| {
        let key = key.to_ascii_lowercase();
        ["path", "file", "filename", "file_name"].iter().any(|ending| key.ends_with(ending))
    };
    let arguments = Value::json(arguments)?;
    let (_, path) = arguments
        .strings()
        .find(|(key, text)| names_path(key) && !text.is_empty() && !text.contains('\n'))?;
    Some(path.to_owned())
}

/// The strings in a text that is JSON, or else the text itself.
pub fn strings_in(text: &str) -> Vec<String> {
    match Value::json(text) {
        Some(value) => value.unnested().strings().map(|(_, text)| text.to_owned()).collect(),
        None => vec![text.to_owned()],
    }
}
