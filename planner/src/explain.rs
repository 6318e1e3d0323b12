//! Why each fragment is sent as it is, and what each pass would save against what it would cost.

use std::borrow::Cow;
use std::sync::Arc;

use tersec_ir::{FOLD, FragmentId, Horizon, Lifetime, Loss, Tokens};

use crate::choose::{Attempt, Chooser};
use crate::pauses::Wait;
use crate::rates::{Caching, Rates};
use crate::search::Terms;
use crate::target::Target;
use crate::upkeep::Renewals;

/// The reasons behind the plan of one request.
#[derive(Clone, Debug)]
pub struct Decision {
    /// One for each fragment.
    pub verdicts: Vec<Verdict>,
    /// The changes that were made at this request, and those that were passed over.
    pub ledger: Vec<LedgerEntry>,
    /// The requests that it was priced over.
    pub horizon: Horizon,
    /// The recalls to expect over the horizon.
    pub recalls: f64,
    /// What they would cost, in plain input tokens.
    pub recall_cost: f64,
    /// The request is over the model's limit even at its smallest.
    pub overflows: bool,
    /// The recall tool is not declared, and will be once that pays.
    pub may_declare: bool,
    /// When to renew the request's cache, if someone will.
    pub renewals: Option<Renewals>,
    /// Whom the conversation waits for if the reply is an answer.
    pub answer_awaits: Option<Wait>,
}

/// Why a fragment is sent as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// This is its best rendering.
    Best {
        /// The recalls to expect over the horizon.
        recalls: f32,
    },
    /// It went with its round, which was priced as a whole.
    Folded,
    /// It has only just come, and the model has yet to read it.
    Unread,
    /// Its terse form would lose more than it saves.
    Nuanced,
    /// An image that this message needs.
    Wanted,
    /// An image that costs less where it is than it would to send again when it is next wanted.
    ComesBack,
    /// The last image, without which the cached messages would be forfeited.
    Held,
    /// No pass has another rendering.
    NoOffer,
    /// The caller pinned it.
    Pinned,
    /// It holds the user's answer, instructions or a plan, which the model would not know to recall.
    Standing,
    /// Reasoning is bound to it.
    Bound,
    /// The model has only just asked for it.
    Recalled,
    /// A shorter rendering would need the recall tool, which cannot be called.
    NoRecall,
    /// One recall of it would cost more than has been saved so far.
    Uninsured,
    /// Hiding it would cost more in recalls than it saves.
    Needed {
        /// The recalls to expect over the horizon.
        recalls: f32,
    },
    /// It could go only in a fold, and its round is too recent, holds reasoning or is still needed.
    Unfolded,
    /// A shorter rendering would not pay for the cache that it forfeits.
    Cached {
        /// The tokens that it would save.
        saves: Tokens,
    },
}

/// One pass's changes to either new or already sent fragments.
#[derive(Clone, Debug, PartialEq)]
pub struct LedgerEntry {
    /// The pass.
    pub pass: Cow<'static, str>,
    /// The fragments were already sent.
    pub rewrites: bool,
    /// The changes were made.
    pub taken: bool,
    /// How many fragments.
    pub fragments: usize,
    /// Tokens taken out.
    pub saved: Tokens,
    /// Cached tokens that these changes alone would forfeit.
    pub lost: Tokens,
    /// What they gain over the horizon less what they forfeit, in plain input tokens.
    pub sum: f64,
}

impl Chooser<'_> {
    pub(crate) fn explain(&self, attempt: &Attempt) -> Decision {
        let state = self.pricer.state;
        let need = &self.pricer.need;
        let caching = Caching { lifetime: Lifetime::Short, hit_rate: 1.0, upkeep: 0.0 };
        let money =
            Rates::new(Target::COST, self.env.profile, &self.env.settings.numbers, need.horizon, caching);
        // What each fragment would pick if the cache were no object.
        let priced = self.pricer.price(0, 0, &attempt.scope);
        let wished = priced.problem.solve(Terms { cached: 0, ..attempt.terms }, |_| false);
        let sent = state.plan.renderings.len();
        let overflows = attempt.tokens > self.limit();
        let mut decision = Decision {
            verdicts: Vec::new(),
            ledger: Vec::new(),
            horizon: need.horizon,
            recalls: 0.0,
            recall_cost: 0.0,
            overflows,
            may_declare: self.input.recall.wanted && !attempt.scope.recall,
            renewals: None,
            answer_awaits: None,
        };
        for (id, alternatives) in state.history.ids().zip(&priced.problem.fragments) {
            let picked = id
                .index()
                .checked_sub(attempt.priced.problem.first)
                .map(|index| attempt.solution.picks[index]);
            let rendering = picked.map_or(state.plan.rendering(id), |pick| attempt.priced.renderings[pick]);
            let taken = alternatives
                .clone()
                .find(|&pick| priced.renderings[pick].map(Arc::as_ptr) == rendering.map(Arc::as_ptr))
                .unwrap_or(alternatives.start);
            let is_reshown = attempt.scope.reshown.iter().any(|reshown| reshown.image == id);
            let recalls = match rendering {
                Some(sent) if !is_reshown => need.recalls(id, sent.loss),
                _ => 0.0,
            };
            let chance = recalls.min(1.0);
            decision.recalls += chance;
            decision.recall_cost +=
                chance * (money.recall(attempt.tokens) + money.recalled * state.history[id].tokens.float());

            let was = &priced.problem.alternatives[alternatives.start];
            let wish = wished.picks[id.index()];
            let size = |pick: usize| Tokens(priced.problem.alternatives[pick].tokens as u32);
            let is_taken = taken != alternatives.start;
            let change = if is_taken { taken } else { wish };
            if change != alternatives.start
                && let Some(offer) = priced.renderings[change]
            {
                let rewrites = id.index() < sent;
                let entry = self.entry(&mut decision.ledger, id, &offer.pass, rewrites, is_taken);
                let now = &priced.problem.alternatives[change];
                entry.fragments += 1;
                entry.saved += size(alternatives.start) - size(change);
                entry.sum += was.cost(attempt.terms, 0.0) - now.cost(attempt.terms, 0.0);
            }
            decision.verdicts.push(match size(taken) - size(wish) {
                saves if saves > Tokens(0) && !is_taken => Verdict::Cached { saves },
                _ if rendering.is_some_and(|sent| sent.pass == FOLD) => Verdict::Folded,
                _ if rendering.is_some() => Verdict::Best { recalls: rounded(recalls) },
                _ => self.why_verbatim(id, attempt),
            });
        }
        decision
    }

    /// The entry for such changes. A new one starts with the cost of the cache from `first` on.
    fn entry<'l>(
        &self,
        ledger: &'l mut Vec<LedgerEntry>,
        first: FragmentId,
        pass: &str,
        rewrites: bool,
        taken: bool,
    ) -> &'l mut LedgerEntry {
        if let Some(index) = ledger
            .iter()
            .position(|entry| (&*entry.pass, entry.rewrites, entry.taken) == (pass, rewrites, taken))
        {
            return &mut ledger[index];
        }
        let state = self.pricer.state;
        let rates = self.pricer.rates;
        let lost = self.read(state.history.len()) - self.read(first.index());
        let sum = lost.float() * (rates.kept - rates.fresh);
        ledger.push_mut(LedgerEntry {
            pass: pass.to_owned().into(),
            rewrites,
            taken,
            fragments: 0,
            saved: Tokens(0),
            lost,
            sum,
        })
    }

    fn why_verbatim(&self, id: FragmentId, attempt: &Attempt) -> Verdict {
        let facts = &self.pricer.state.analysis[id];
        let history = &self.pricer.state.history;
        let analysis = &self.pricer.state.analysis;
        let loss = facts
            .offers
            .iter()
            .chain(&facts.folded)
            .map(|offer| offer.loss)
            .find(|&loss| loss.needs_recall());
        match loss {
            _ if facts.pinned => Verdict::Pinned,
            None if facts.offers.is_empty() => Verdict::NoOffer,
            Some(Loss::Pixels) if self.pricer.need.is_wanted(id) => Verdict::Wanted,
            Some(_) if self.pricer.need.is_unread(id) => Verdict::Unread,
            _ if id.index() < attempt.scope.frozen => Verdict::Bound,
            _ if analysis.status(history, id).is_standing => Verdict::Standing,
            _ if self.pricer.was_just_recalled(id) => Verdict::Recalled,
            Some(_) if attempt.scope.may_hide && self.pricer.is_uninsured(id, &attempt.scope) => {
                Verdict::Uninsured
            }
            Some(_) if attempt.scope.may_hide && attempt.scope.held == Some(id) => Verdict::Held,
            Some(Loss::Pixels) if attempt.scope.may_hide && facts.score.is_some() => Verdict::ComesBack,
            Some(_) if attempt.scope.may_hide && facts.offers.is_empty() => Verdict::Unfolded,
            Some(loss) if attempt.scope.may_hide => {
                Verdict::Needed { recalls: rounded(self.pricer.need.recalls(id, loss)) }
            }
            Some(_) => Verdict::NoRecall,
            None if history[id].notes.loses.is_some() => Verdict::Nuanced,
            None => Verdict::Best { recalls: 0.0 },
        }
    }
}

/// To one digit, which is all that the estimate is good for, and no less than one in a hundred.
fn rounded(recalls: f64) -> f32 {
    let unit = [1.0, 0.1].into_iter().find(|&unit| recalls >= unit).unwrap_or(0.01);
    ((recalls / unit).round().max(1.0) * unit) as f32
}
