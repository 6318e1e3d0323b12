//! What one attempt at a plan may and must do.

use tersec_ir::{FOLD, FragmentId, Kind, Loss, Rendering, Reshown, Role, Tokens};

use crate::choose::Chooser;
use crate::images;
use crate::input::{Environment, PlanInput, Summary};
use crate::state::State;

#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    /// Fragments before this one stay as they are.
    pub frozen: usize,
    /// The recall tool is declared.
    pub recall: bool,
    /// That is new with this attempt, and forfeits the cache.
    pub declares: bool,
    /// The model could call it now, so more may be hidden.
    pub may_hide: bool,
    /// No larger text may be hidden, since the savings so far would not cover its recall.
    pub insured: Option<Tokens>,
    /// Images that must stay, since the savings would not cover their coming back.
    pub uninsured_images: Vec<FragmentId>,
    /// An image that must stay, lest the request be left with none.
    pub held: Option<FragmentId>,
    /// Images that must go, in order.
    pub evicted: Vec<FragmentId>,
    /// Not all images would fit, so none that is hidden may come back in its place.
    pub crowded: bool,
    /// Fragments that are planned afresh, in order. What was hidden of them may be hidden again.
    pub reopened: Vec<FragmentId>,
    /// Reasoning from this fragment on must go.
    pub unbind_from: Option<usize>,
    /// Reasoning may go: for its own size, with its round in a fold, and wherever a change ahead of it breaks its binding.
    pub may_drop_reasoning: bool,
    /// Tools that must go; all others must be there. `None` leaves them as they are.
    pub withdrawn: Option<Vec<FragmentId>>,
    pub reshown: Vec<Reshown>,
    /// It is the last request over again, so nothing changes unless it must.
    pub settled: bool,
    /// A limit is at hand, so even what was just recalled may be shortened.
    pub pressed: bool,
}

impl Chooser<'_> {
    /// The ordinary scope, and after it those with a special measure that might pay.
    pub(crate) fn scopes(&self) -> Vec<Scope> {
        let state = self.pricer.state;
        let scope = self.scope();
        let mut rivals = Vec::new();
        let recall = &self.input.recall;
        let has_attachments = !state.analysis.images.is_empty() || !state.analysis.documents.is_empty();
        let may_declare = recall.wanted && !scope.recall && (has_attachments || !recall.for_attachments);
        let declaring =
            |scope| Scope { recall: true, declares: true, may_hide: self.may_call_recall(), ..scope };
        if may_declare && scope.frozen == 0 && !self.repeats {
            rivals.push(declaring(scope.clone()));
        }
        // Going without any image forfeits all cached messages, which no budget would cover. A scored one would come
        // back, and forfeit them again.
        if !self.limits_risk()
            && scope.held.is_some_and(|image| {
                image.index() < state.plan.renderings.len() && state.analysis[image].score.is_none()
            })
            && self.depth() >= state.history.len()
        {
            rivals.push(Scope { held: None, ..scope.clone() });
        }
        // Where reasoning binds, a tool that was left out could never come back.
        let may_withdraw = self.live && !self.env.profile.binds_reasoning && scope.frozen == 0;
        let unwanted = self.input.unwanted_tools.filter(|unwanted| may_withdraw && !unwanted.is_empty());
        rivals.extend(unwanted.map(|unwanted| Scope { withdrawn: Some(unwanted.to_vec()), ..scope.clone() }));
        if self.may_drop_reasoning() {
            let dropping = Scope { frozen: 0, may_drop_reasoning: true, ..scope.clone() };
            rivals.push(dropping.clone());
            if may_declare {
                rivals.push(declaring(dropping));
            }
        }
        [scope].into_iter().chain(rivals).collect()
    }

    /// The last resort for a request that does not fit: `scope` without any reasoning.
    pub(crate) fn unbound(&self, scope: &Scope) -> Scope {
        let recall = scope.recall || self.input.recall.wanted;
        let may_hide = recall && self.may_call_recall();
        Scope { frozen: 0, unbind_from: Some(0), may_drop_reasoning: true, recall, may_hide, ..scope.clone() }
    }

    /// The first fragment that `scope` keeps from being read from the cache, or else the first new one.
    pub(crate) fn first_forced(&self, scope: &Scope) -> usize {
        let state = self.pricer.state;
        let history = &state.history;
        let plan = &state.plan;
        let is_unbound =
            |&&id: &&FragmentId| Some(id.index()) >= scope.unbind_from && plan.sends_reasoning(history, id);
        let may_lose_images = self.env.profile.cache.keyed_on_images
            && scope.held.is_none()
            && !scope.pressed
            && scope.reshown.is_empty();
        let forced = [
            (scope.recall != plan.recall || scope.withdrawn.is_some()).then_some(0),
            scope.evicted.first().map(|image| image.index()),
            scope.reopened.first().map(|id| id.index()),
            scope
                .unbind_from
                .and_then(|_| state.analysis.reasoning.iter().find(is_unbound))
                .map(|id| id.index()),
            plan.reshown.iter().find(|old| !scope.reshown.contains(old)).map(|old| old.ahead_of.index()),
            (may_lose_images && state.images_shown > 0).then_some(history.preamble()),
        ];
        forced.into_iter().flatten().fold(plan.renderings.len(), usize::min)
    }

    pub(crate) fn may_call_recall(&self) -> bool {
        if self.live { self.input.recall.callable } else { self.input.recall.was_callable }
    }

    fn scope(&self) -> Scope {
        let state = self.pricer.state;
        let input = self.input;
        let recall = state.plan.recall
            || input.recall.is_given
            || state.steps == 0 && (input.recall.from_start || self.declares_early());
        let unbind_from = if self.live { input.unbind_from } else { None };
        let frozen = state.frozen(state.bound(self.env).min(unbind_from.unwrap_or(usize::MAX)));
        let is_warm = self.hit(state.history.len()) > state.history.preamble();
        let held = state.analysis.images.iter().copied().rfind(|&image| state.shows_pixels(image));
        let mut scope = Scope {
            frozen,
            recall,
            may_hide: recall && self.may_call_recall(),
            insured: self.insured(),
            settled: self.repeats,
            unbind_from,
            reshown: state.plan.reshown.clone(),
            ..Scope::default()
        };
        // A tool that is wanted again must come back, whatever that costs.
        let withdrawn =
            || state.history.ids().take(state.history.preamble()).filter(|&id| state.plan.drops(id));
        let unwanted = input.unwanted_tools.unwrap_or_default();
        if self.live && withdrawn().any(|tool| !unwanted.contains(&tool)) {
            scope.withdrawn = Some(withdrawn().filter(|tool| unwanted.contains(tool)).collect());
        }
        let wants_document = state.analysis.wanted_whole_at == Some(state.history.turns());
        if wants_document || self.live && (self.lacks_recall() || !input.may_cite || self.has_new_settings) {
            scope.reopened = self.reopened(frozen);
        }
        self.reshow(&mut scope);
        let has_other = scope.reshown.iter().any(|reshown| !reshown.passing);
        let is_dear = |&image: &FragmentId| is_warm || self.pricer.need.comes_back(image) > 0.5;
        scope.held =
            held.filter(|image| self.env.profile.cache.keyed_on_images && is_dear(image) && !has_other);
        scope.uninsured_images = self.uninsured_images(&scope);
        images::evict(&self.pricer, self.env, &mut scope);
        scope
    }

    pub(crate) fn lacks_recall(&self) -> bool {
        lacks_recall(self.pricer.state, self.env, self.input)
    }

    /// What is pinned or wanted whole since it was shortened, points to text that may be cleared, or is folded and cannot be recalled.
    fn reopened(&self, frozen: usize) -> Vec<FragmentId> {
        let state = self.pricer.state;
        let must_go = |id: FragmentId, sent: &Rendering| {
            (state.analysis[id].pinned || state.analysis[id].is_wanted_whole) && sent.loss != Loss::Waived
                || !self.input.may_cite && !sent.sources.is_empty()
        };
        let ids: Vec<_> = state.history.ids().take(state.plan.renderings.len()).collect();
        // A folded round comes back whole, and with all others that share its index.
        let is_joined = |&a: &FragmentId, &b: &FragmentId| {
            let history = &state.history;
            let plan = &state.plan;
            let is_in_reply = history[a].role == Role::Assistant && history.turn_of(a) == history.turn_of(b);
            is_in_reply && (history[b].role == Role::Assistant || plan.folds(b))
                || plan.folds(a) && plan.drops(a)
        };
        let runs = ids.chunk_by(is_joined).filter(|run| run[0].index() >= frozen);
        let is_reopened = |run: &&[FragmentId]| {
            let is_open =
                |id, sent: &Rendering| must_go(id, sent) || self.lacks_recall() && sent.pass == FOLD;
            run.iter().any(|&id| state.plan.rendering(id).is_some_and(|sent| is_open(id, sent)))
        };
        let reopened = runs.filter(is_reopened).flatten().copied();
        reopened
            .filter(|&id| {
                state.plan.rendering(id).is_some()
                    && !matches!(state.history[id].kind, Kind::Reasoning | Kind::Tool)
            })
            .collect()
    }
}

/// Whether content is hidden, the model cannot recall it on this turn, and it may be brought back.
///
/// Where reasoning binds it may not: a later replay could not tell that this request was different.
pub(crate) fn lacks_recall(state: &State, env: &Environment, input: &PlanInput) -> bool {
    state.history.len() == input.fragments.len()
        && state.plan.recall
        && !input.recall.callable
        && input.recall.summary != Some(Summary::Archived)
        && !env.profile.binds_reasoning
}
