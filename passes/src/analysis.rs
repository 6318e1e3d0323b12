//! What is learnt of each fragment when it first arrives. All of it follows from the history up to
//! that request, so a new process learns the same.

use std::ops::{Index, Range};
use std::sync::Arc;

use tersec_ir::{
    Body, Fragment, FragmentId, History, Kind, Plan, RecallId, Rendering, Role, Score, THRESHOLD, Turn,
};

use crate::call::{Activity, Call, strings_in};
use crate::events::{Events, Status};
use crate::facts::{Facts, Subject};
use crate::input::{Input, Resources, Stage};
use crate::line_index::LineIndex;
use crate::policy::Action;
use crate::quotes::Quotes;
use crate::text::{lines, note};
use crate::{images, pass};

/// The facts of each fragment, and the indexes that passes consult.
#[derive(Default)]
pub struct Analysis {
    facts: Vec<Facts>,
    lines: LineIndex,
    quotes: Quotes,
    events: Events,
    /// The rounds that could be folded, in order.
    pub rounds: Vec<Range<usize>>,
    /// The images, in order.
    pub images: Vec<FragmentId>,
    /// The fragments that are reasoning or carry some, in order.
    pub reasoning: Vec<FragmentId>,
    /// The calls of the recall tool so far.
    pub recalls: usize,
    /// The times that the user has spoken after a finished answer.
    pub user_turns: usize,
    /// An image has been wanted again after a message that did not need it.
    pub has_come_back: bool,
}

impl Analysis {
    /// Learns the facts of the fragments that are new in `history`, and collects the offers for them.
    pub fn catch_up(&mut self, history: &History, resources: Resources) {
        let first = self.facts.len();
        for id in history.ids().skip(first) {
            let facts = self.observe(history, id, first, resources);
            self.facts.push(facts);
            self.offer(history, id, resources);
            if matches!(history[id].kind, Kind::Call | Kind::Result) {
                self.index(history, id);
            }
        }
        let mut next = first;
        while next < history.len() {
            let round = history.round_of(FragmentId::new(next));
            next = round.as_ref().map_or(next + 1, |round| round.end);
            round.into_iter().for_each(|round| self.offer_fold(history, round, resources));
        }
    }

    /// Notes how a result is sent from now on, and so which of its lines a later note can point to.
    pub fn sent(&mut self, id: FragmentId, rendering: Option<&Arc<Rendering>>) {
        self.lines.publish(id, self.facts[id.index()].literal(rendering));
        if let Some(source) =
            self.lines.sources.get(&id).filter(|_| rendering.is_none_or(|sent| sent.is_self_contained()))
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
        self.events.status(history.call_of(id).unwrap_or(id))
    }

    /// The share of a fragment's lines that no later one holds. A superseded read has none.
    pub fn unrepeated(&self, id: FragmentId) -> f64 {
        self.quotes.unrepeated(id)
    }

    /// Applies the caller's rules to a fragment, and runs the passes on it.
    fn offer(&mut self, history: &History, id: FragmentId, resources: Resources) {
        let (facts, kind, policy) = (&mut self.facts[id.index()], history[id].kind, resources.policy);
        if matches!(kind, Kind::Call | Kind::Result | Kind::Image) && !policy.rules.is_empty() {
            let call = history.call_of(id).unwrap_or(id);
            let arguments = strings_in(&history[call].text).into_iter().map(|(_, text)| text);
            let mut paths: Vec<_> =
                arguments.filter(|text| !text.is_empty() && !text.contains('\n')).collect();
            paths.extend(facts.call.iter().flat_map(|call| call.paths.clone()));
            facts.rule =
                policy.rule_for(history.tool_of(id), &paths, (kind == Kind::Image).then_some(&facts.label));
        }
        facts.pinned |= history[id].notes.pinned
            || facts.rule.is_some_and(|rule| policy.rules[rule].action == Action::Keep);
        let offers = pass::offers(Stage::Arrival, self.input(history, &Plan::default(), id, resources));
        let facts = &mut self.facts[id.index()];
        (facts.is_data, facts.offers) = (pass::data_among(&offers).is_some(), offers);
    }

    /// Keeps a round among those that could be folded, if each of its calls and results can go.
    fn offer_fold(&mut self, history: &History, round: Range<usize>, resources: Resources) {
        // Results that come late belong to a round that was judged without them.
        self.rounds.pop_if(|last| last.start == round.start);
        let (ids, plan) = (round.clone().map(FragmentId::new), Plan::default());
        let offer = |id| pass::offers(Stage::Fold, self.input(history, &plan, id, resources)).pop();
        let offers: Vec<_> = ids.clone().map(offer).collect();
        let calls = ids.clone().filter(|&id| history[id].kind == Kind::Call).count();
        let lines = offers.iter().flatten().filter(|offer| matches!(offer.body, Body::Index(_))).count();
        let may_stay = |id: FragmentId| history[id].kind == Kind::Message && !history[id].carries_reasoning;
        // A system message must be followed by a reply.
        let follows_system = history[FragmentId::new(round.start - 1)].role == Role::System;
        if calls > 0
            && calls == lines
            && !follows_system
            && history[FragmentId::new(round.end - 1)].kind == Kind::Result
            && ids.clone().zip(&offers).all(|(id, offer)| offer.is_some() || may_stay(id))
        {
            ids.zip(offers).for_each(|(id, offer)| self.facts[id.index()].folded = offer);
            self.rounds.push(round);
        }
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
        let (facts, text) = (&self.facts[id.index()], &*history[id].text);
        if !lines::is_readable(text) {
            return;
        }
        if history[id].kind == Kind::Result {
            let own = lines::split(text, facts.call.as_ref().is_some_and(|call| call.lists_file()));
            self.quotes.add(id, own.iter().map(|line| line.body));
            let as_data = pass::data_among(&facts.offers).map(|data| lines::split(data, false));
            return self.lines.add(id, as_data.as_ref().unwrap_or(&own));
        }
        let (strings, turn) = (strings_in(text), facts.turn);
        self.lines.add_call(id, history[id].tool.as_deref().unwrap_or_default(), facts, &strings);
        // In a patch, a line of the file has a sign ahead of it.
        let quoted = strings.iter().flat_map(|(_, text)| text.lines()).filter(|line| line.contains(' '));
        for source in self.quotes.add(id, quoted.map(|line| line.strip_prefix(['+', '-']).unwrap_or(line))) {
            let facts = &mut self.facts[source.index()];
            facts.quotes += usize::from(facts.quoted != turn);
            facts.quoted = turn;
        }
    }

    fn observe(
        &mut self,
        history: &History,
        id: FragmentId,
        first_new: usize,
        resources: Resources,
    ) -> Facts {
        let (fragment, turn) = (&history[id], history.turn_of(id));
        let mut facts = Facts { turn, quoted: turn, user_turn: self.user_turns, ..Facts::default() };
        if let Some((call_id, Facts { call: Some(call), pinned, recalled, .. })) =
            history.call_of(id).map(|call| (call, &self.facts[call.index()]))
        {
            facts.subject = match call.activity {
                Activity::Read => Subject::File,
                Activity::Run | Activity::Write => Subject::Output,
                Activity::Search if call.command.is_some() || !call.paths.is_empty() => Subject::Output,
                Activity::Search | Activity::Other => Subject::Answer,
            };
            (facts.call, facts.pinned, facts.recalled) = (Some(Arc::clone(call)), *pinned, *recalled);
            self.events.answered(history, id, call_id, call);
        }
        self.reasoning.extend(fragment.has_reasoning().then_some(id));
        match fragment.kind {
            Kind::Call => {
                let tool = fragment.tool.as_deref().unwrap_or_default();
                let call = facts.call.insert(Arc::new(Call::read(tool, &fragment.text)));
                facts.subject =
                    if call.activity == Activity::Write { Subject::Written } else { Subject::Arguments };
                self.events.called(history, id, call);
                // A host may put its own prefix on the names of tools.
                facts.recalled = tool.ends_with(resources.recall_tool);
                if facts.recalled {
                    self.note_recall(history, id);
                }
            }
            Kind::Message if fragment.role == Role::User => {
                // The user's words may follow the images and data that came with them.
                let is_attached =
                    |fragment: &Fragment| fragment.role == Role::User && fragment.kind != Kind::Message;
                let before = history.ids().take(id.index()).rfind(|&before| !is_attached(&history[before]));
                let is_new_turn = before.is_some_and(|before| history[before].role == Role::Assistant);
                self.user_turns += usize::from(is_new_turn);
                self.events.user_said(&fragment.text, is_new_turn);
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
            _ => {}
        }
        facts
    }

    fn note_recall(&mut self, history: &History, call: FragmentId) {
        self.recalls += 1;
        let known = |id: FragmentId| (id < call).then(|| &history[id]);
        for id in RecallId::written_in(&history[call].text).filter_map(|text| RecallId::find(text, known)) {
            self.events.recalled(history.call_of(id.fragment).unwrap_or(id.fragment), history.turn_of(call));
        }
    }
}

impl Index<FragmentId> for Analysis {
    type Output = Facts;
    fn index(&self, id: FragmentId) -> &Facts {
        &self.facts[id.index()]
    }
}
