//! The search. With a prefix cache, a plan is a first point of change after which each fragment
//! chooses freely, so one backward scan prices every point.
//!
//! That is exact for independent fragments. A round is folded whole or not at all, and neighbours share the cost of
//! one index, which a forward pass spreads over them beforehand.
//! References couple fragments: hiding a source costs what its referrers would lose, which the scan
//! has met by then, and a forward pass repairs the referrers.

use std::ops::Range;

use tersec_ir::FragmentId;

/// One way to send a fragment, priced. Recalls and risk count from those of the way in which it is sent now.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Alternative<'a> {
    pub tokens: f64,
    /// The recalls to expect.
    pub recalls: f64,
    /// What it costs besides its tokens and those round trips: the text that they return, and distraction.
    pub risk: f64,
    /// Other fragments may refer to it.
    pub shows: bool,
    /// It is taken if the fragment's round is folded, and only then.
    pub folds: bool,
    /// It can stay ahead of the point of change, and cannot be taken after it.
    pub is_bound: bool,
    pub sources: &'a [FragmentId],
}

/// The fragments from `first` on, each with its alternatives. The first alternative is what is sent now.
#[derive(Debug, Default)]
pub(crate) struct Problem<'a> {
    pub first: usize,
    pub alternatives: Vec<Alternative<'a>>,
    pub fragments: Vec<Range<usize>>,
    /// The rounds that may be folded, in order. None has the end of the cache inside it.
    pub rounds: Vec<Foldable>,
}

/// A round that may be folded.
#[derive(Clone, Debug)]
pub(crate) struct Foldable {
    /// Its place among the problem's fragments.
    pub fragments: Range<usize>,
    /// The tokens that it takes to end an index here: the heading, and the call that stays to bear it.
    pub closing: f64,
    /// If the next round is folded too, its index takes in this one's lines.
    pub leads_on: bool,
}

/// What a token costs on each side of the point of change, and what a rewrite must clear.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub kept: f64,
    pub fresh: f64,
    /// The round trip of one recall.
    pub recall: f64,
    /// The end of the cached prefix.
    pub cached: usize,
    /// The tokens between the last cache entry and the first fragment, which are written again along with it.
    pub ahead: f64,
    /// What a rewrite may add to this one request's bill, at the prices `read` and `write`.
    pub allowance: Allowance,
    pub read: f64,
    pub write: f64,
}

/// What a rewrite may cost now.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Allowance {
    Any,
    /// So many plain input tokens.
    UpTo(f64),
    /// There is to be no rewrite.
    Nothing,
}

impl Allowance {
    fn covers(self, outlay: f64) -> bool {
        match self {
            Self::Any => true,
            Self::UpTo(most) => outlay <= most,
            Self::Nothing => false,
        }
    }
}

impl Alternative<'_> {
    /// What it costs if it is written now. `penalty` is what its referrers lose unless it shows.
    pub fn cost(&self, terms: Terms, penalty: f64) -> f64 {
        self.tokens * terms.fresh
            + self.risk
            + self.recalls * terms.recall
            + if self.shows { 0.0 } else { penalty }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Solution {
    /// The end of the prefix that is read from the cache.
    pub point: usize,
    /// For each fragment, an index into the problem's alternatives.
    pub picks: Vec<usize>,
}

impl Problem<'_> {
    /// The best plan that starts at `first`, or at a place for which `is_point` holds.
    pub fn solve(&self, terms: Terms, is_point: impl Fn(usize) -> bool) -> Solution {
        let count = self.fragments.len();
        let mut picks = vec![0; count];
        // What each fragment's referrers lose unless it shows.
        let mut penalties = vec![0.0; count];
        // What a rewrite from here on changes: in the cost over the horizon, and in this request's bill.
        let mut change = 0.0;
        let mut outlay = 0.0;
        let mut best = (terms.cached >= self.first + count).then_some((self.first + count, 0.0));
        let mut rounds = self.rounds.iter().zip(self.shares_of_earlier(terms)).rev().peekable();
        let mut folded_from = count;
        for index in (0..count).rev() {
            let mut closing = 0.0;
            if let Some((round, share)) = rounds.next_if(|(round, _)| round.fragments.end == index + 1) {
                let tokens = if round.leads_on && folded_from == index + 1 { 0.0 } else { round.closing };
                if self.gain_of_folding(round, terms, |at| penalties[at]) + share > tokens * terms.fresh {
                    folded_from = round.fragments.start;
                    closing = tokens;
                }
            }
            let penalty = penalties[index];
            let pick = if index >= folded_from {
                self.folded(index)
            } else {
                self.cheapest(index, terms, penalty, |_| true)
            };
            let alternative = &self.alternatives[pick];
            let place = self.first + index;
            if place < terms.cached {
                let current = &self.alternatives[self.fragments[index].start];
                let ahead = if index == 0 { terms.ahead } else { 0.0 };
                let old_tokens = ahead + current.tokens;
                let new_tokens = ahead + closing + alternative.tokens;
                change += alternative.cost(terms, penalty) + (ahead + closing) * terms.fresh
                    - old_tokens * terms.kept
                    - current.risk
                    - current.recalls * terms.recall;
                outlay += new_tokens * terms.write - old_tokens * terms.read;
            } else {
                // New fragments are written from any point, so they weigh only through their penalties.
                change = 0.0;
            }
            if !alternative.sources.is_empty() {
                let alone =
                    self.cheapest(index, terms, penalty, |alternative| alternative.sources.is_empty());
                let regret = self.alternatives[alone].cost(terms, penalty) - alternative.cost(terms, penalty);
                for source in self.within(alternative.sources) {
                    penalties[source] += regret;
                }
            }
            picks[index] = pick;
            let is_open = index == 0 || place <= terms.cached && index <= folded_from && is_point(place);
            if is_open
                && best.is_none_or(|(_, least)| change < least - 1e-9 && terms.allowance.covers(outlay))
            {
                best = Some((place, change));
            }
        }
        let point = best.map_or(self.first, |(point, _)| point);
        self.repair(&mut picks, point, terms, &penalties);
        Solution { point, picks }
    }

    /// Puts back what lies ahead of `point`, and replaces each note whose source is no longer shown.
    fn repair(&self, picks: &mut [usize], point: usize, terms: Terms, penalties: &[f64]) {
        for index in 0..picks.len() {
            let is_sound = |alternative: &Alternative| {
                self.within(alternative.sources).all(|source| self.alternatives[picks[source]].shows)
            };
            if self.first + index < point {
                picks[index] = self.fragments[index].start;
            } else if !is_sound(&self.alternatives[picks[index]]) {
                picks[index] = self.cheapest(index, terms, penalties[index], is_sound);
            }
        }
    }

    /// For each round, what those before it gain if they can join its index and need not close one of their own.
    fn shares_of_earlier(&self, terms: Terms) -> Vec<f64> {
        let mut shares = Vec::with_capacity(self.rounds.len());
        let mut share = 0.0;
        for round in &self.rounds {
            shares.push(share);
            let gain = share + self.gain_of_folding(round, terms, |_| 0.0);
            // What is cached may stay as it is, so what is not must pay for its index alone.
            let leads_on = round.leads_on && self.first + round.fragments.end != terms.cached;
            share = if leads_on { gain.clamp(0.0, round.closing * terms.fresh) } else { 0.0 };
        }
        shares
    }

    /// What a round saves as lines of an index, over the best that its fragments can do by themselves.
    fn gain_of_folding(&self, round: &Foldable, terms: Terms, penalty: impl Fn(usize) -> f64) -> f64 {
        let gain = |at: usize| {
            let cost = |pick: usize| self.alternatives[pick].cost(terms, penalty(at));
            cost(self.cheapest(at, terms, penalty(at), |_| true)) - cost(self.folded(at))
        };
        round.fragments.clone().map(gain).sum()
    }

    /// What a solution costs under `terms`.
    pub fn value(&self, solution: &Solution, terms: Terms) -> f64 {
        let rate = |index| if self.first + index < solution.point { terms.kept } else { terms.fresh };
        let fragments = self.picked(solution).enumerate().map(|(index, alternative)| {
            alternative.tokens * rate(index) + alternative.risk + alternative.recalls * terms.recall
        });
        let ahead = terms.ahead * if solution.point == self.first { terms.fresh } else { terms.kept };
        ahead + fragments.sum::<f64>() + self.closings(solution) * terms.fresh
    }

    pub fn tokens(&self, solution: &Solution) -> f64 {
        self.picked(solution).map(|alternative| alternative.tokens).sum::<f64>() + self.closings(solution)
    }

    /// The tokens that it takes to end each index of a solution.
    fn closings(&self, solution: &Solution) -> f64 {
        let is_folded = |round: &Foldable| self.alternatives[solution.picks[round.fragments.end - 1]].folds;
        let mut tokens = 0.0;
        for (index, round) in self.rounds.iter().enumerate() {
            let goes_on = round.leads_on && self.rounds.get(index + 1).is_some_and(is_folded);
            if is_folded(round) && !goes_on {
                tokens += round.closing;
            }
        }
        tokens
    }

    fn picked(&self, solution: &Solution) -> impl Iterator<Item = &Alternative<'_>> {
        solution.picks.iter().map(|&pick| &self.alternatives[pick])
    }

    /// What a fragment takes if its round is folded.
    fn folded(&self, index: usize) -> usize {
        let all = &self.fragments[index];
        if self.alternatives[all.end - 1].folds { all.end - 1 } else { all.start }
    }

    /// What it takes otherwise. Ties go to the earlier alternative, and so to what is sent now.
    fn cheapest(
        &self,
        index: usize,
        terms: Terms,
        penalty: f64,
        allowed: impl Fn(&Alternative) -> bool,
    ) -> usize {
        let all = self.fragments[index].clone().map(|pick| (pick, &self.alternatives[pick]));
        let allowed = all
            .filter(|(_, alternative)| !alternative.folds && !alternative.is_bound && allowed(alternative));
        let costs = allowed.map(|(pick, alternative)| (pick, alternative.cost(terms, penalty)));
        costs.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(self.fragments[index].start, |(pick, _)| pick)
    }

    /// The sources that this problem may change, as indexes.
    fn within(&self, sources: &[FragmentId]) -> impl Iterator<Item = usize> {
        sources.iter().filter_map(|source| source.index().checked_sub(self.first))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{Rng, RngExt};
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;

    const FRAGMENTS: usize = 6;

    fn problem<'a>(rng: &mut TestRng, ids: &'a [FragmentId], coupled: bool) -> Problem<'a> {
        let round = Foldable { fragments: 2..4, closing: 0.0, leads_on: false };
        let mut problem = Problem { rounds: vec![round], ..Problem::default() };
        for index in 0..FRAGMENTS {
            let start = problem.alternatives.len();
            let size = rng.random_range(50.0..3000.0);
            problem.alternatives.push(Alternative { tokens: size, shows: true, ..Alternative::default() });
            let risk = size * rng.random_range(0.0..3.0);
            problem.alternatives.push(Alternative {
                tokens: size * rng.random_range(0.02..0.5),
                risk,
                ..Alternative::default()
            });
            if coupled && index > 0 && rng.random_bool(0.5) {
                let sources = std::slice::from_ref(&ids[rng.random_range(0..index)]);
                problem.alternatives.push(Alternative {
                    tokens: size * rng.random_range(0.05..0.8),
                    shows: true,
                    sources,
                    ..Alternative::default()
                });
            }
            if (2..4).contains(&index) {
                let recalls = rng.random_range(0.0..2.0);
                problem.alternatives.push(Alternative {
                    tokens: 20.0,
                    recalls,
                    folds: true,
                    ..Alternative::default()
                });
            }
            problem.fragments.push(start..problem.alternatives.len());
        }
        problem
    }

    fn is_sound(problem: &Problem, picks: &[usize]) -> bool {
        problem.alternatives[picks[2]].folds == problem.alternatives[picks[3]].folds
            && picks
                .iter()
                .flat_map(|&pick| problem.alternatives[pick].sources)
                .all(|source| problem.alternatives[picks[source.index()]].shows)
    }

    /// What a plan costs if its outlay is allowed.
    fn allowed_value(problem: &Problem, solution: &Solution, terms: Terms) -> Option<f64> {
        let ahead = if solution.point == 0 && terms.cached > 0 { terms.ahead } else { 0.0 };
        let size = |pick: &dyn Fn(usize) -> usize| {
            ahead
                + (solution.point..terms.cached).map(|at| problem.alternatives[pick(at)].tokens).sum::<f64>()
        };
        let was = size(&|at| problem.fragments[at].start);
        let is = size(&|at| solution.picks[at]);
        let is_allowed = terms.allowance.covers(is * terms.write - was * terms.read - 1e-9);
        is_allowed.then(|| problem.value(solution, terms))
    }

    /// Every combination of alternatives, each read from the cache as far as it can be.
    fn brute_force(problem: &Problem, terms: Terms, points: u32) -> f64 {
        let combinations = problem.fragments.iter().fold(vec![Vec::new()], |prefixes, alternatives| {
            prefixes
                .iter()
                .flat_map(|prefix| alternatives.clone().map(move |pick| [&prefix[..], &[pick]].concat()))
                .collect()
        });
        let value = |picks: Vec<usize>| {
            let same =
                picks.iter().zip(&problem.fragments).take_while(|(pick, all)| **pick == all.start).count();
            let point = (0..=same.min(terms.cached)).rfind(|place| points >> place & 1 == 1).unwrap();
            allowed_value(problem, &Solution { point, picks }, terms)
        };
        let sound = combinations.into_iter().filter(|picks| is_sound(problem, picks));
        sound.filter_map(value).fold(f64::INFINITY, f64::min)
    }

    /// The mean and the worst share by which the scan is dearer than brute force.
    fn gap(coupled: bool, allowance: Allowance) -> (f64, f64) {
        let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
        let ids: Vec<_> = (0..FRAGMENTS).map(FragmentId::new).collect();
        let gap = |_| {
            let problem = problem(&mut rng, &ids, coupled);
            let later = rng.random_range(0.0..30.0);
            let cached = [0, 1, 2, 4, 5, 6][rng.random_range(0..6)];
            // Entries end where requests do, which is never inside a round.
            let points = (rng.next_u32() | 1 | 1 << cached) & !(1 << 3);
            let kept = 0.1 + 0.1 * later;
            let fresh = 1.25 + 0.1 * later;
            let terms = Terms {
                ahead: 400.0,
                recall: 2000.0,
                kept,
                fresh,
                cached,
                allowance,
                read: 0.1,
                write: 1.25,
            };
            let solution = problem.solve(terms, |place| points >> place & 1 == 1);
            assert!(is_sound(&problem, &solution.picks));
            let value = allowed_value(&problem, &solution, terms).expect("the scan keeps to its allowance");
            value / brute_force(&problem, terms, points) - 1.0
        };
        let gaps: Vec<f64> = (0..500).map(gap).collect();
        (gaps.iter().sum::<f64>() / gaps.len() as f64, gaps.iter().copied().fold(0.0, f64::max))
    }

    #[test]
    fn the_scan_equals_brute_force_for_independent_fragments() {
        assert!(gap(false, Allowance::Any).1 < 1e-9);
    }

    #[test]
    fn rounds_that_share_an_index_are_folded_as_brute_force_would() {
        let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[9; 32]);
        let terms = Terms {
            ahead: 0.0,
            recall: 0.0,
            kept: 1.0,
            fresh: 2.0,
            cached: 0,
            allowance: Allowance::Any,
            read: 0.1,
            write: 1.25,
        };
        for _ in 0..300 {
            let mut problem = Problem::default();
            for index in 0..FRAGMENTS {
                for folds in [false, true] {
                    let tokens = rng.random_range(0.0..if folds { 200.0 } else { 400.0 });
                    problem.alternatives.push(Alternative { tokens, folds, ..Alternative::default() });
                }
                problem.fragments.push(2 * index..2 * index + 2);
                let closing = rng.random_range(0.0..500.0);
                let leads_on = index + 1 < FRAGMENTS && rng.random_bool(0.8);
                problem.rounds.push(Foldable { fragments: index..index + 1, closing, leads_on });
            }
            let value = |folded: usize| {
                let picks = (0..FRAGMENTS).map(|index| 2 * index + (folded >> index & 1)).collect();
                problem.value(&Solution { point: 0, picks }, terms)
            };
            let least = (0..1 << FRAGMENTS).map(value).fold(f64::INFINITY, f64::min);
            assert!(problem.value(&problem.solve(terms, |_| false), terms) < least + 1e-6);
        }
    }

    #[test]
    fn references_and_an_allowance_leave_a_small_gap() {
        for (coupled, allowance) in [(true, Allowance::Any), (false, Allowance::UpTo(900.0))] {
            let (mean, worst) = gap(coupled, allowance);
            assert!(mean < 0.005 && worst < 0.5, "{allowance:?}: mean {mean}, worst {worst}");
        }
    }
}
