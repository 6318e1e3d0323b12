//! The search. With a prefix cache, a plan is a first point of change after which each fragment
//! chooses freely, so one backward scan prices every point.
//!
//! That is exact for independent fragments. References couple them: hiding a source costs what its
//! referrers would lose, which the scan has met by then, and a forward pass repairs the referrers.

use std::ops::Range;

use tersec_ir::FragmentId;

/// One way to send a fragment, priced.
#[derive(Clone, Copy, Debug)]
pub(super) struct Choice<'a> {
    pub tokens: f64,
    /// What it costs besides its tokens: recalls and distraction.
    pub risk: f64,
    /// Other fragments may refer to it.
    pub shows: bool,
    pub sources: &'a [FragmentId],
}

/// The fragments from `first` on, each with its choices. The first choice is what is sent now.
#[derive(Debug, Default)]
pub(super) struct Problem<'a> {
    pub first: usize,
    pub choices: Vec<Choice<'a>>,
    pub fragments: Vec<Range<usize>>,
}

/// What a token costs on each side of the point of change, and what a rewrite must clear.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    pub kept: f64,
    pub fresh: f64,
    /// The end of the cached prefix.
    pub cached: usize,
    /// The tokens ahead of the first fragment, which are written again along with it.
    pub ahead: f64,
    /// An extra charge on each token that is written again, since waiting would let edits share it.
    pub patience: f64,
    /// The most that a rewrite may add to this one request's bill, at the prices `read` and `write`.
    pub allowance: f64,
    pub read: f64,
    pub write: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Solution {
    /// The end of the prefix that is read from the cache.
    pub point: usize,
    /// For each fragment, an index into the problem's choices.
    pub picks: Vec<usize>,
}

impl Problem<'_> {
    /// The best plan that starts at one of the places for which `is_point` holds. `first` is one.
    pub fn solve(&self, terms: Terms, is_point: impl Fn(usize) -> bool) -> Solution {
        let count = self.fragments.len();
        let (mut picks, mut penalties) = (vec![0; count], vec![0.0; count]);
        let (mut change, mut outlay) = (0.0, 0.0);
        let mut best = (terms.cached >= self.first + count).then_some((self.first + count, 0.0));
        for index in (0..count).rev() {
            let cost = |choice: &Choice| {
                self.written(choice, terms) + if choice.shows { 0.0 } else { penalties[index] }
            };
            let pick = self.cheapest(index, cost, |_| true);
            let (choice, current) = (&self.choices[pick], &self.choices[self.fragments[index].start]);
            let place = self.first + index;
            if place < terms.cached {
                let ahead = if place == 0 { terms.ahead } else { 0.0 };
                let (was, is) = (ahead + current.tokens, ahead + choice.tokens);
                change += cost(choice) + ahead * terms.fresh + is * terms.patience
                    - was * terms.kept
                    - current.risk;
                outlay += is * terms.write - was * terms.read;
            } else {
                // New fragments are written from any point, so they weigh only through their penalties.
                change = 0.0;
            }
            if !choice.sources.is_empty() {
                let alone = self.cheapest(index, cost, |choice| choice.sources.is_empty());
                let regret = cost(&self.choices[alone]) - cost(choice);
                self.within(choice.sources).for_each(|source| penalties[source] += regret);
            }
            picks[index] = pick;
            let is_open = place <= terms.cached && (is_point(place) || index == 0);
            if is_open && best.is_none_or(|(_, least)| change < least - 1e-9 && outlay <= terms.allowance) {
                best = Some((place, change));
            }
        }
        let point = best.map_or(self.first, |(point, _)| point);
        for index in 0..count {
            let is_sound =
                |choice: &Choice| self.within(choice.sources).all(|source| self.choices[picks[source]].shows);
            if self.first + index < point {
                picks[index] = self.fragments[index].start;
            } else if !is_sound(&self.choices[picks[index]]) {
                let cost = |choice: &Choice| {
                    self.written(choice, terms) + if choice.shows { 0.0 } else { penalties[index] }
                };
                picks[index] = self.cheapest(index, cost, is_sound);
            }
        }
        Solution { point, picks }
    }

    /// What a solution costs under `terms`, patience aside.
    pub fn value(&self, solution: &Solution, terms: Terms) -> f64 {
        let rate = |index| if self.first + index < solution.point { terms.kept } else { terms.fresh };
        let fragments = self
            .picked(solution)
            .enumerate()
            .map(|(index, choice)| choice.tokens * rate(index) + choice.risk);
        let ahead = terms.ahead * if solution.point == 0 { terms.fresh } else { terms.kept };
        ahead + fragments.sum::<f64>()
    }

    pub fn tokens(&self, solution: &Solution) -> f64 {
        self.picked(solution).map(|choice| choice.tokens).sum()
    }

    fn picked(&self, solution: &Solution) -> impl Iterator<Item = &Choice<'_>> {
        solution.picks.iter().map(|&pick| &self.choices[pick])
    }

    fn written(&self, choice: &Choice, terms: Terms) -> f64 {
        choice.tokens * terms.fresh + choice.risk
    }

    /// Ties go to the earlier choice, and so to what is sent now.
    fn cheapest(
        &self,
        index: usize,
        cost: impl Fn(&Choice) -> f64,
        allowed: impl Fn(&Choice) -> bool,
    ) -> usize {
        let allowed = self.fragments[index].clone().filter(|&pick| allowed(&self.choices[pick]));
        let cheapest =
            allowed.map(|pick| (pick, cost(&self.choices[pick]))).min_by(|a, b| a.1.total_cmp(&b.1));
        cheapest.map_or(self.fragments[index].start, |(pick, _)| pick)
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
        let mut problem = Problem::default();
        for index in 0..FRAGMENTS {
            let (start, size) = (problem.choices.len(), rng.random_range(50.0..3000.0));
            problem.choices.push(Choice { tokens: size, risk: 0.0, shows: true, sources: &[] });
            let risk = size * rng.random_range(0.0..3.0);
            problem.choices.push(Choice {
                tokens: size * rng.random_range(0.02..0.5),
                risk,
                shows: false,
                sources: &[],
            });
            if coupled && index > 0 && rng.random_bool(0.5) {
                let sources = std::slice::from_ref(&ids[rng.random_range(0..index)]);
                problem.choices.push(Choice {
                    tokens: size * rng.random_range(0.05..0.8),
                    risk: 0.0,
                    shows: true,
                    sources,
                });
            }
            problem.fragments.push(start..problem.choices.len());
        }
        problem
    }

    fn is_sound(problem: &Problem, picks: &[usize]) -> bool {
        picks
            .iter()
            .flat_map(|&pick| problem.choices[pick].sources)
            .all(|source| problem.choices[picks[source.index()]].shows)
    }

    /// Every combination of choices, each read from the cache as far as it can be.
    fn brute_force(problem: &Problem, terms: Terms, points: u32) -> f64 {
        let combinations = problem.fragments.iter().fold(vec![Vec::new()], |prefixes, choices| {
            prefixes
                .iter()
                .flat_map(|prefix| choices.clone().map(move |pick| [&prefix[..], &[pick]].concat()))
                .collect()
        });
        let value = |picks: Vec<usize>| {
            let same = picks
                .iter()
                .zip(&problem.fragments)
                .take_while(|(pick, choices)| **pick == choices.start)
                .count();
            let point = (0..=same.min(terms.cached)).rfind(|place| points >> place & 1 == 1).unwrap();
            problem.value(&Solution { point, picks }, terms)
        };
        combinations
            .into_iter()
            .filter(|picks| is_sound(problem, picks))
            .map(value)
            .fold(f64::INFINITY, f64::min)
    }

    fn gaps(coupled: bool) -> Vec<f64> {
        let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
        let ids: Vec<_> = (0..FRAGMENTS).map(FragmentId::new).collect();
        let gap = |_| {
            let problem = problem(&mut rng, &ids, coupled);
            let (later, cached) = (rng.random_range(0.0..30.0), rng.random_range(0..=FRAGMENTS));
            let points = rng.next_u32() | 1 | 1 << cached;
            let (kept, fresh) = (0.1 + 0.1 * later, 1.25 + 0.1 * later);
            let terms = Terms {
                ahead: 400.0,
                kept,
                fresh,
                cached,
                patience: 0.0,
                allowance: f64::INFINITY,
                read: 0.1,
                write: 1.25,
            };
            let solution = problem.solve(terms, |place| points >> place & 1 == 1);
            assert!(is_sound(&problem, &solution.picks));
            problem.value(&solution, terms) / brute_force(&problem, terms, points) - 1.0
        };
        (0..500).map(gap).collect()
    }

    #[test]
    fn the_scan_equals_brute_force_for_independent_fragments() {
        assert!(gaps(false).iter().all(|gap| gap.abs() < 1e-9));
    }

    #[test]
    fn references_leave_a_small_gap() {
        let gaps = gaps(true);
        let (mean, worst) =
            (gaps.iter().sum::<f64>() / gaps.len() as f64, gaps.iter().copied().fold(0.0, f64::max));
        assert!(mean < 0.005 && worst < 0.25, "mean {mean}, worst {worst}");
    }
}
