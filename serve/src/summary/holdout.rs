//! The saving as it is measured: the mean bill of the sessions that were compiled, over that of those held out.

use serde::Serialize;
use tersec::exchange::Arm;

/// A few long sessions make most of a bill, so fewer than this on a side say nothing, however alike they look.
pub(super) const FEWEST_SESSIONS: usize = 10;
/// The standard errors within which 95% of a normal distribution lies.
const NORMAL_95: f64 = 1.96;

/// The two sides of the hold-out.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Comparison {
    /// The sessions with tersec.
    pub compiled: Side,
    /// Those without.
    pub held_out: Side,
    /// The share of the bill that is saved, unless a side has too few sessions.
    pub saving: Option<Interval>,
}

/// The sessions on one side.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Side {
    /// How many there are.
    pub sessions: usize,
    /// Their mean bill.
    pub dollars_each: f64,
    /// The square of the standard error of that, as a share of it.
    #[serde(skip)]
    variance: f64,
}

/// A measured share, and the bounds that hold the true one 95 times in 100.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Interval {
    /// As measured.
    pub share: f64,
    /// The least that it may be.
    pub low: f64,
    /// The most.
    pub high: f64,
}

impl Comparison {
    /// Compares sessions, each given by its arm and its bill, if there are any.
    pub(super) fn of(sessions: impl Iterator<Item = (Arm, f64)>) -> Option<Self> {
        let mut compiled = Vec::new();
        let mut held_out = Vec::new();
        for (arm, dollars) in sessions {
            match arm {
                Arm::Compiled => compiled.push(dollars),
                Arm::Holdout => held_out.push(dollars),
            }
        }
        if compiled.is_empty() && held_out.is_empty() {
            return None;
        }
        let (compiled, held_out) = (Side::of(&compiled), Side::of(&held_out));
        Some(Self { compiled, held_out, saving: Interval::of_saving(compiled, held_out) })
    }
}

impl Side {
    fn of(bills: &[f64]) -> Self {
        let count = bills.len() as f64;
        let mean = bills.iter().sum::<f64>() / count.max(1.0);
        let squares: f64 = bills.iter().map(|bill| (bill / mean - 1.0).powi(2)).sum();
        Self { sessions: bills.len(), dollars_each: mean, variance: squares / (count - 1.0) / count }
    }
}

impl Interval {
    /// The logarithm of a ratio of means is nearly normal, and its variance is the sum of their relative variances.
    fn of_saving(compiled: Side, held_out: Side) -> Option<Self> {
        let fewest = compiled.sessions.min(held_out.sessions);
        if fewest < FEWEST_SESSIONS || compiled.dollars_each <= 0.0 || held_out.dollars_each <= 0.0 {
            return None;
        }
        let ratio = compiled.dollars_each / held_out.dollars_each;
        let margin = (student_95(fewest - 1) * (compiled.variance + held_out.variance).sqrt()).exp();
        Some(Self { share: 1.0 - ratio, low: 1.0 - ratio * margin, high: 1.0 - ratio / margin })
    }
}

/// [`NORMAL_95`] for Student's distribution, by the first terms of Fisher's series: 2.26 for 9 degrees of freedom.
fn student_95(degrees: usize) -> f64 {
    let (z, n) = (NORMAL_95, degrees as f64);
    z + (z.powi(3) + z) / (4.0 * n) + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * n * n)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Bills that differ as real sessions' do: most are small, and a few are twenty times the usual one.
    fn bills(seed: &mut u64, count: usize) -> Vec<f64> {
        let mut uniform = || {
            *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (*seed >> 11) as f64 / (1u64 << 53) as f64
        };
        (0..count).map(|_| ((0..12).map(|_| uniform()).sum::<f64>() - 6.0).exp()).collect()
    }

    fn saving(seed: &mut u64, compiled: usize, held_out: usize) -> Option<Interval> {
        let compiled = bills(seed, compiled).into_iter().map(|bill| (Arm::Compiled, 0.7 * bill));
        let held_out = bills(seed, held_out).into_iter().map(|bill| (Arm::Holdout, bill));
        Comparison::of(compiled.chain(held_out))?.saving
    }

    #[test]
    fn the_interval_holds_the_true_saving_nineteen_times_in_twenty() {
        let mut seed = 1;
        for (compiled, held_out) in [(10, 10), (120, 30), (200, 200)] {
            let intervals = (0..500).map(|_| saving(&mut seed, compiled, held_out).unwrap());
            let right = intervals.filter(|it| (it.low..=it.high).contains(&0.3)).count();
            assert!((455..=492).contains(&right), "{compiled} and {held_out}: {right}");
        }
    }

    #[test]
    fn a_side_with_few_sessions_gives_no_figure() {
        assert!(saving(&mut 1, 500, 9).is_none() && saving(&mut 1, 0, 50).is_none());
    }
}
