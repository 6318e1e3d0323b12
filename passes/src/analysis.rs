//! What is learnt of each fragment when it first arrives. All of it follows from the history up to
//! that request, so a new process learns the same.

use std::ops::{Index, Range};
use std::sync::Arc;

use tersec_ir::{
    Body, Fragment, FragmentId, History, Kind, Plan, RecallId, Rendering, Role, Score, THRESHOLD, Turn,
};

use crate::agents::Agents;
use crate::call::{Activity, Call, strings_in};
use crate::custom::PassFailure;
use crate::documents::Documents;
use crate::events::{Answer, Events, Status};
use crate::facts::{Facts, Subject};
use crate::input::{Input, Resources, Stage};
use crate::line_index::LineIndex;
use crate::policy::{Action, Policy};
use crate::quotes::Quotes;
use crate::round::Round;
use crate::split::Split;
use crate::text::{lines, note};
use crate::{extract, images, pass, tools};

/// The facts of each fragment, and the indexes that passes consult.
#[derive(Default)]
pub struct Analysis {
    facts: Vec<Facts>,
    lines: LineIndex,
    quotes: Quotes,
    events: Events,
    /// The rounds that could be folded, in order.
    pub rounds: Vec<Round>,
    /// The images, in order.
    pub images: Vec<FragmentId>,
    /// The documents that came with the user's messages.
    pub documents: Documents,
    /// The last turn at which a document became wanted whole.
    pub wanted_whole_at: Option<usize>,
    /// The fragments that are reasoning or carry some, in order.
    pub reasoning: Vec<FragmentId>,
    /// The calls of the recall tool so far.
    pub recalls: usize,
    /// The times that the user has spoken after a finished answer.
    pub user_turns: usize,
    /// An image has been wanted again after a message that did not need it.
    pub has_come_back: bool,
    /// What the program's own passes have failed on, in order.
    pub failures: Vec<PassFailure>,
}

impl Analysis {
    /// Learns the facts of the fragments that are new in `history`, and collects the offers for them.
    pub fn catch_up(&mut self, history: &History, resources: Resources) {
        let first = self.facts.len();
        for id in history.ids().skip(first) {
            self.observe(history, id, first, resources);
        }
        if first == 0 {
            for (tool, chance) in tools::unlikely(history, resources) {
                self.facts[tool.index()].chance_of_call = Some(chance);
            }
        }
        // Only now are all the parts of each result known.
        for id in history.ids().skip(first) {
            self.offer(history, id, resources);
            self.note_citations(history, id, resources);
            if matches!(history[id].kind, Kind::Call | Kind::Result) {
                self.index(history, id);
            }
        }
        let mut next = first;
        while next < history.len() {
            let id = FragmentId::new(next);
            next = history.round_of(id).map_or(next + 1, |round| round.end);
            if let Some(round) = Round::around(history, id, &resources.policy.agents) {
                self.offer_fold(history, round, resources);
            }
        }
    }

    /// Notes how a result is sent from now on, and so which of its lines a later note can point to.
    pub fn sent(&mut self, id: FragmentId, rendering: Option<&Arc<Rendering>>) {
        self.lines.publish(id, self.facts[id.index()].literal(rendering));
        if let Some(source) = self.lines.sources.get(&id)
            && rendering.is_none_or(|sent| sent.is_self_contained())
        {
            self.lines.wholes.insert(source.whole, id);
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
        let turn = history.turns();
        if turn > facts.turn && facts.score.as_ref().is_none_or(|(_, last)| *last < turn) {
            let was_idle = facts.score.as_ref().is_some_and(|(last, _)| last.value < THRESHOLD);
            self.has_come_back |= was_idle && score.value >= THRESHOLD;
            facts.scored += 1;
            facts.wanted += usize::from(score.value >= THRESHOLD);
        }
        facts.score = Some((score.clone(), turn));
        if let Some(description) = &score.description {
            facts.label = note::quoted(description, images::LONGEST_DESCRIPTION);
            self.offer(history, score.image, resources);
        }
    }

    /// Where the call stands that a fragment is, or answers.
    pub fn status(&self, history: &History, id: FragmentId) -> Status {
        if self[id].subject == Subject::Document {
            return Status { is_standing: self.documents.are_latest(self[id].turn), ..Status::default() };
        }
        self.events.status(history.call_of(id).unwrap_or(id))
    }

    /// The share of a fragment's lines that no later one holds. A superseded read has none.
    pub fn unrepeated(&self, id: FragmentId) -> f64 {
        self.quotes.unrepeated(id)
    }

    /// Applies the caller's rules to a fragment, and runs the passes on it.
    fn offer(&mut self, history: &History, id: FragmentId, resources: Resources) {
        let rule = self.rule_for(history, id, resources.policy);
        let is_kept = rule.is_some_and(|rule| resources.policy.rules[rule].action == Action::Keep);
        let has_pinned_call = history.call_of(id).is_some_and(|call| self[call].pinned);
        let facts = &mut self.facts[id.index()];
        facts.rule = rule;
        facts.pinned = is_kept || has_pinned_call || history[id].notes.pinned;

        let plan = Plan::default();
        let mut offers = pass::offers(Stage::Arrival, self.input(history, &plan, id, resources));
        for offer in pass::custom_offers(&self.input(history, &plan, id, resources)) {
            match offer {
                Ok(offer) => offers.push(Arc::new(offer)),
                Err(failure) => self.failures.push(failure),
            }
        }
        let facts = &mut self.facts[id.index()];
        facts.is_data = pass::data_among(&offers).is_some();
        facts.offers = offers;
    }

    fn rule_for(&self, history: &History, id: FragmentId, policy: &Policy) -> Option<usize> {
        let kind = history[id].kind;
        let is_of_call = matches!(kind, Kind::Call | Kind::Result) || history.call_of(id).is_some();
        if policy.rules.is_empty() || !is_of_call && kind != Kind::Image {
            return None;
        }
        let call = &history[history.call_of(id).unwrap_or(id)];
        let mut tools: Vec<String> = call.tool.iter().cloned().chain(call.qualified_tool()).collect();
        let strings = strings_in(&call.text).into_iter().map(|(_, text)| text);
        let mut paths: Vec<_> = strings.filter(|text| !text.is_empty() && !text.contains('\n')).collect();
        if let Some(call) = &self[id].call {
            tools.extend_from_slice(&call.scripted);
            paths.extend_from_slice(&call.paths);
        }
        let description = (kind == Kind::Image).then_some(self[id].label.as_str());
        policy.rule_for(&tools, &paths, description)
    }

    /// Keeps a round among those that could be folded, if each of its calls and results can go.
    fn offer_fold(&mut self, history: &History, mut round: Round, resources: Resources) {
        // Results that come late belong to a round that was judged without them.
        self.rounds.pop_if(|last| last.fragments.start == round.fragments.start);
        let plan = Plan::default();
        let offer = |id| pass::offers(Stage::Fold, self.input(history, &plan, id, resources)).pop();
        let offers: Vec<_> = round.ids().map(|id| (id, offer(id))).collect();

        let calls = round.ids().filter(|&id| history[id].kind == Kind::Call).count();
        let lines =
            offers.iter().filter_map(|(_, offer)| offer.as_ref()).filter(|offer| offer.body != Body::Dropped);
        let staying: Vec<_> = offers.iter().filter(|(_, offer)| offer.is_none()).map(|&(id, _)| id).collect();
        let may_stay = |&id: &FragmentId| history[id].kind == Kind::Message && !history[id].carries_reasoning;
        if lines.count() != calls || !staying.iter().all(may_stay) {
            return;
        }
        round.keeps_words = !staying.is_empty();
        round.short_call =
            pass::short_call(&self.input(history, &plan, round.last_call, resources)).map(Arc::new);
        for (id, offer) in offers {
            let facts = &mut self.facts[id.index()];
            facts.folded = offer;
            facts.folds_with = Some(round.last_result);
        }
        self.rounds.push(round);
    }

    fn input<'a>(
        &'a self,
        history: &'a History,
        plan: &'a Plan,
        id: FragmentId,
        resources: Resources<'a>,
    ) -> Input<'a> {
        Input::new(history, plan, id, &self.facts, &self.lines, resources)
    }

    /// Takes in the lines of a call or a result, and notes what a call quotes.
    fn index(&mut self, history: &History, id: FragmentId) {
        let facts = &self.facts[id.index()];
        let (text, _) = facts.body_and_tail(&history[id].text);
        if !lines::is_readable(text) {
            return;
        }
        if history[id].kind == Kind::Result {
            let own = lines::split(text, facts.call.as_ref().is_some_and(|call| call.lists_file()));
            self.quotes.add(id, own.iter().map(|line| line.body));
            let as_data = pass::lines_as_data(facts, &history[id]);
            return self.lines.add(id, as_data.as_ref().unwrap_or(&own));
        }
        let turn = facts.turn;
        let strings = strings_in(text);
        self.lines.add_call(id, history[id].tool.as_deref().unwrap_or_default(), facts, &strings);
        // In a patch, a line of the file has a sign ahead of it.
        let quoted = strings.iter().flat_map(|(_, text)| text.lines()).filter(|line| line.contains(' '));
        for source in self.quotes.add(id, quoted.map(|line| line.strip_prefix(['+', '-']).unwrap_or(line))) {
            let facts = &mut self.facts[source.index()];
            facts.quotes += usize::from(facts.quoted != turn);
            facts.quoted = turn;
        }
    }

    /// Learns the facts of the next fragment.
    fn observe(&mut self, history: &History, id: FragmentId, first_new: usize, resources: Resources) {
        let fragment = &history[id];
        let agents = &resources.policy.agents;
        let turn = history.turn_of(id);
        let mut facts = Facts { turn, quoted: turn, user_turn: self.user_turns, ..Facts::default() };
        if let Some(call) = history.call_of(id) {
            facts.call.clone_from(&self[call].call);
            facts.recalled = self[call].recalled;
            facts.subject = facts.call.as_deref().map_or(Subject::Words, subject_of_result);
            facts.parts = self.parts_around(history, id);
        }
        if fragment.has_reasoning() {
            self.reasoning.push(id);
        }
        self.documents.observe(id, fragment, turn);
        match fragment.kind {
            Kind::Data if fragment.role == Role::User => facts.subject = Subject::Document,
            Kind::Call => {
                let tool = fragment.tool.as_deref().unwrap_or_default();
                let call = facts.call.insert(Arc::new(Call::read(tool, &fragment.text, agents)));
                facts.subject = Subject::Written;
                self.events.called(history, id, call);
                // A host may put its own prefix on the names of tools.
                let is_recall = |tool: &str| tool.ends_with(resources.recall_tool);
                facts.recalled = is_recall(tool) || call.scripted.iter().any(|tool| is_recall(tool));
                if facts.recalled {
                    self.note_recall(history, id);
                }
            }
            Kind::Result => {
                let previous = self.facts.last().filter(|previous| previous.parts.contains(&id.index()));
                let previous_part = previous.and_then(|previous| previous.split.as_deref());
                facts.split =
                    Some(Box::new(Split::of(fragment, previous_part, facts.call.as_deref(), agents)));
                if facts.parts.is_empty() {
                    facts.parts = id.index()..id.index() + 1;
                }
            }
            Kind::Message if fragment.role == Role::User => self.note_user(history, id),
            Kind::Image => {
                facts.label = images::describe(history, id, first_new, self.images.len() + 1);
                // Where a result cannot hold an image, that follows it in a message of the user's.
                let before =
                    history.ids().take(id.index()).rfind(|&before| history[before].kind != Kind::Image);
                facts.recalled |=
                    before.is_some_and(|before| history[before].role == Role::Tool && self[before].recalled);
                self.images.push(id);
            }
            _ => {}
        }
        let ends_result = facts.parts.end == id.index() + 1;
        self.facts.push(facts);
        if ends_result {
            self.note_answer(history, id, agents);
        }
    }

    /// The neighbouring fragments that answer the same call as `id`.
    fn parts_around(&self, history: &History, id: FragmentId) -> Range<usize> {
        match self.facts.last() {
            Some(previous) if previous.parts.contains(&id.index()) => previous.parts.clone(),
            _ => {
                let same_call = |&next: &FragmentId| history.call_of(next) == history.call_of(id);
                id.index()..id.index() + history.ids().skip(id.index()).take_while(same_call).count()
            }
        }
    }

    fn note_answer(&mut self, history: &History, result: FragmentId, agents: &Agents) {
        let facts = &self.facts[result.index()];
        let (Some(id), Some(call)) = (history.call_of(result), &facts.call) else { return };
        let parts = facts.parts.clone().filter_map(|part| {
            Some((&*history[FragmentId::new(part)].text, self.facts[part].split.as_deref()?))
        });
        let has_failed = parts
            .clone()
            .any(|(_, split)| split.is_failure || split.exit_codes.iter().any(|&code| code != 0));
        let mut outputs = parts.clone().map(|(text, split)| &text[split.output.clone()]);
        let complains = outputs.find(|output| !output.is_empty()).is_some_and(extract::opens_with_complaint);
        let answer = Answer {
            id,
            call,
            arguments: &history[id].text,
            text: parts.map(|(text, _)| text).next().unwrap_or_default(),
            has_failed,
            may_have_failed: has_failed || complains,
        };
        self.events.answered(&answer, agents);
    }

    /// Makes the offers anew for the documents that a reply cites, so that they keep what it cites.
    fn note_citations(&mut self, history: &History, reply: FragmentId, resources: Resources) {
        let mut cited = Vec::new();
        for &citation in &history[reply].citations {
            let Some(id) = self.documents.cited_by(citation).filter(|&id| id < reply) else { continue };
            let Some(source) = &history[id].source else { continue };
            let facts = &mut self.facts[id.index()];
            facts.cited = facts.cited.max(source.end_of(citation, &history[id].text));
            facts.quoted = history.turn_of(reply);
            cited.push(id);
        }
        cited.sort_unstable();
        cited.dedup();
        for id in cited {
            self.offer(history, id, resources);
        }
    }

    fn note_user(&mut self, history: &History, id: FragmentId) {
        // The user's words may follow the images and data that came with them.
        let is_attached = |fragment: &Fragment| fragment.role == Role::User && fragment.kind != Kind::Message;
        let before = history.ids().take(id.index()).rfind(|&before| !is_attached(&history[before]));
        let is_new_turn = before.is_some_and(|before| history[before].role == Role::Assistant);
        if is_new_turn {
            self.user_turns += 1;
        }
        self.events.standing.user_said(&history[id].text, is_new_turn);
    }

    fn note_recall(&mut self, history: &History, call: FragmentId) {
        // Loading a tool is no sign that the model looks back.
        let arguments = &history[call].text;
        if RecallId::written_in(arguments).next().is_some() || arguments.contains("\"find\"") {
            self.recalls += 1;
        }
        let known = |id: FragmentId| (id < call).then(|| &history[id]);
        for id in RecallId::written_in(&history[call].text).filter_map(|text| RecallId::find(text, known)) {
            self.events.recalled(history.call_of(id.fragment).unwrap_or(id.fragment), history.turn_of(call));
            if history[id.fragment].is_citable() {
                let facts = &mut self.facts[id.fragment.index()];
                facts.is_wanted_whole = true;
                facts.offers.clear();
                self.wanted_whole_at = Some(history.turn_of(call));
            }
        }
    }
}

fn subject_of_result(call: &Call) -> Subject {
    match call.activity {
        Activity::Run | Activity::Write => Subject::Output,
        Activity::Search if call.command.is_some() || !call.paths.is_empty() => Subject::Output,
        Activity::Read | Activity::Search | Activity::Other => Subject::Read,
    }
}

impl Index<FragmentId> for Analysis {
    type Output = Facts;
    fn index(&self, id: FragmentId) -> &Facts {
        &self.facts[id.index()]
    }
}
