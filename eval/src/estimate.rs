//! Figures from a sample, with their intervals.

use serde::Serialize;
use tersec_ir::Bill;

/// The standard errors on each side of a 95% interval.
const Z: f64 = 1.96;

/// A figure from a sample, and its 95% interval.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The figure.
    pub value: f64,
    /// The ends of the interval, if there are enough samples for one.
    pub interval: Option<[f64; 2]>,
}

impl Estimate {
    /// A share with Wilson's interval, which holds for few samples too.
    pub(crate) fn share(count: usize, samples: usize) -> Self {
        if samples == 0 {
            return Self::default();
        }
        let value = count as f64 / samples as f64;
        let spread = Z * Z / samples as f64;
        let centre = value + spread / 2.0;
        let margin = (spread * (value * (1.0 - value) + spread / 4.0)).sqrt();
        let interval = [centre - margin, centre + margin].map(|end| (end / (1.0 + spread)).clamp(0.0, 1.0));
        Self { value, interval: Some(interval) }
    }

    /// The ratio of two sums of paired bills, with the normal interval.
    pub(crate) fn ratio(numerators: &[Bill], denominators: &[Bill]) -> Self {
        let sum = |bills: &[Bill]| bills.iter().map(|bill| bill.dollars).sum::<f64>();
        let denominator = sum(denominators);
        let value = if denominator > 0.0 { sum(numerators) / denominator } else { 1.0 };
        let residuals = numerators.iter().zip(denominators).map(|(a, b)| a.dollars - value * b.dollars);
        let squares: f64 = residuals.map(|residual| residual.powi(2)).sum();
        let samples = numerators.len() as f64;
        let margin = Z * (squares * samples / (samples - 1.0)).sqrt() / denominator;
        // One sample, or a bill of nothing, gives no interval.
        let interval =
            if margin.is_finite() { Some([(value - margin).max(0.0), value + margin]) } else { None };
        Self { value, interval }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_has_wilsons_interval() {
        let ends = |count, of| Estimate::share(count, of).interval.unwrap().map(|end| (end * 1000.0).round());
        assert_eq!([ends(8, 10), ends(0, 10)], [[490.0, 943.0], [0.0, 278.0]]);
    }
}
