//! Quantities that must not be mixed up.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A number of tokens. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tokens(pub u32);

impl Tokens {
    /// The count as a factor in a price.
    pub fn float(self) -> f64 {
        f64::from(self.0)
    }

    /// The count times `factor`, rounded.
    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        Self((self.float() * factor).round() as u32)
    }
}

impl Add for Tokens {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Tokens {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Tokens {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self(0), Add::add)
    }
}

impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Price(pub f64);

impl Price {
    /// The dollars that `tokens` cost.
    pub fn of(self, tokens: Tokens) -> f64 {
        self.0 * tokens.float() / 1e6
    }
}

/// An amount of US dollars, as people are shown it everywhere: `$12.30`, `-$0.50`, `<$0.01` or `$0`.
///
/// The decimals never depend on the amount, so a column lines up. A sum has two, and one request has
/// [four](Self::precise).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dollars(pub f64);

impl Dollars {
    /// Less than this is only what rounding has left of a difference.
    const NOTHING: f64 = 1e-9;

    /// As `$0.0412`. It is for the figures of one request, which often costs less than a cent.
    pub fn precise(self) -> String {
        self.with_decimals(4)
    }

    fn with_decimals(self, decimals: usize) -> String {
        let size = self.0.abs();
        let least = 0.1_f64.powi(decimals as i32);
        let sign = if self.0 < 0.0 { "-" } else { "" };
        if size < Self::NOTHING {
            "$0".into()
        } else if size < least / 2.0 {
            format!("{sign}<${least:.decimals$}")
        } else {
            format!("{sign}${size:.decimals$}")
        }
    }
}

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.with_decimals(2))
    }
}

/// The number of requests that a plan is priced over, the one about to be sent included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Horizon(f64);

impl Horizon {
    /// A horizon of at least one request.
    pub fn new(requests: f64) -> Self {
        Self(requests.max(1.0))
    }

    /// All the requests.
    pub fn requests(self) -> f64 {
        self.0
    }

    /// The requests after this one.
    pub fn later(self) -> f64 {
        self.0 - 1.0
    }
}

/// The input tokens of one request, by the price that each is billed at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Read from the cache.
    pub read: Tokens,
    /// Written to the cache for the short lifetime.
    pub written: Tokens,
    /// Written to the cache for the long lifetime.
    pub written_long: Tokens,
    /// Neither read nor written.
    pub plain: Tokens,
}

impl Usage {
    /// The size of the request.
    pub fn total(self) -> Tokens {
        self.read + self.written + self.written_long + self.plain
    }
}

/// A fingerprint of content. It is stored, so the function must never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub u64);

impl Digest {
    /// The fingerprint of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::default().and(bytes)
    }

    /// The fingerprint of what this one covers, followed by `bytes`.
    #[must_use]
    pub fn and(self, bytes: impl AsRef<[u8]>) -> Self {
        Self(xxh3_64_with_seed(bytes.as_ref(), self.0))
    }

    /// The fingerprint of what this one covers, followed by what `next` covers.
    #[must_use]
    pub fn then(self, next: Self) -> Self {
        self.and(next.0.to_le_bytes())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = std::num::ParseIntError;
    fn try_from(hex: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&hex, 16).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dollars_have_the_same_decimals_at_any_size_and_zero_has_none() {
        let amounts = [1.15, 0.5215, -0.5, 0.002, -1e-15].map(Dollars);
        assert_eq!(amounts.map(|it| it.to_string()), ["$1.15", "$0.52", "-$0.50", "<$0.01", "$0"]);
        assert_eq!(amounts.map(Dollars::precise), ["$1.1500", "$0.5215", "-$0.5000", "$0.0020", "$0"]);
    }
}
