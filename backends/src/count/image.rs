//! Each provider's formula for the tokens of an image.

use tersec_ir::{ImageRule, Tokens};

/// The resolution that a request asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Detail {
    #[default]
    Auto,
    Low,
    Medium,
    High,
    Original,
}

impl Detail {
    pub fn named(name: Option<&str>) -> Self {
        match name {
            Some("low" | "MEDIA_RESOLUTION_LOW") => Self::Low,
            Some("MEDIA_RESOLUTION_MEDIUM") => Self::Medium,
            Some("high" | "MEDIA_RESOLUTION_HIGH") => Self::High,
            Some("original" | "MEDIA_RESOLUTION_ULTRA_HIGH") => Self::Original,
            _ => Self::Auto,
        }
    }
}

pub(super) fn tokens(rule: ImageRule, (width, height): (u32, u32), detail: Detail) -> Tokens {
    // No formula tells width from height, so a size is from here on the long side and the short one.
    let size = (width.max(height).max(1), width.min(height).max(1));
    Tokens(match rule {
        ImageRule::Claude { edge, budget } => claude(size, edge, budget),
        ImageRule::Patches { multiplier, low, high, original, auto } => {
            let (edge, budget) = match detail {
                Detail::Low => low,
                Detail::High => high,
                Detail::Original => original,
                Detail::Auto | Detail::Medium => auto,
            };
            // Less a hair, so that 2500 × 1.2 is not rounded up to 3001.
            (f64::from(patches(fit(size, edge), budget)) * multiplier - 1e-9).ceil() as u32
        }
        ImageRule::Tiles { base, .. } if detail == Detail::Low => base,
        ImageRule::Tiles { base, tile } => {
            let (long, short) = fit(size, 2048);
            let size = if short > 768 { (long * 768 / short, 768) } else { (long, short) };
            base + tile * cells(size, 512)
        }
        ImageRule::Levels => match detail {
            Detail::Low => 280,
            Detail::Medium => 560,
            Detail::Auto | Detail::High => 1120,
            Detail::Original => 2240,
        },
        ImageRule::Crops if size.0 <= 384 => 258,
        ImageRule::Crops => cells(size, (size.1 * 2 / 3).clamp(256, 768)).saturating_mul(258),
    })
}

/// The squares of `side` pixels that it takes to cover an image.
fn cells((long, short): (u32, u32), side: u32) -> u32 {
    long.div_ceil(side).saturating_mul(short.div_ceil(side))
}

/// Shrinks until the long side is at most `edge`, rounding the short one to the nearest pixel.
fn fit((long, short): (u32, u32), edge: u32) -> (u32, u32) {
    let scaled = (f64::from(short) * f64::from(edge) / f64::from(long)).round() as u32;
    if long <= edge { (long, short) } else { (edge, scaled.max(1)) }
}

/// Claude reads patches of 28 pixels, at the largest size that is within both limits.
fn claude(size: (u32, u32), edge: u32, budget: u32) -> u32 {
    let longest = size.0.min(edge / 28 * 28);
    (1..=longest).rev().map(|long| cells(fit(size, long), 28)).find(|&tokens| tokens <= budget).unwrap_or(1)
}

/// OpenAI reads patches of 32 pixels. Over the budget, it shrinks the image until one side is a whole number of them.
fn patches(size: (u32, u32), budget: u32) -> u32 {
    if cells(size, 32) <= budget {
        return cells(size, 32);
    }
    let (long, short) = (f64::from(size.0), f64::from(size.1));
    let scale = (1024.0 * f64::from(budget) / (long * short)).sqrt();
    let whole = |side: f64| (side * scale / 32.0).floor().max(1.0) / (side * scale / 32.0);
    let scale = scale * whole(long).min(whole(short));
    cells(((long * scale + 1e-6) as u32, (short * scale + 1e-6).max(1.0) as u32), 32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Catalogue, Format};

    fn check(model: &str, detail: Detail, vectors: &[(u32, u32, u32)]) {
        let rule = Catalogue::default().profile(model, Format::OpenAiChat).unwrap().images;
        for &(width, height, expected) in vectors {
            assert_eq!(tokens(rule, (width, height), detail), Tokens(expected), "{model} {width}x{height}");
        }
    }

    #[test]
    fn claude_matches_the_documented_sizes() {
        let small = [(200, 200, 64), (1000, 1000, 1296), (1092, 1092, 1521)];
        check("claude-sonnet-4-6", Detail::Auto, &small);
        check("claude-sonnet-5", Detail::Auto, &small);
        check(
            "claude-sonnet-4-6",
            Detail::Auto,
            &[(1920, 1080, 1560), (2000, 1500, 1564), (3840, 2160, 1560), (1075, 1520, 1551)],
        );
        check(
            "claude-sonnet-5",
            Detail::Auto,
            &[(1920, 1080, 2691), (2000, 1500, 3888), (3840, 2160, 4784), (1075, 1520, 2145)],
        );
    }

    #[test]
    fn openai_matches_the_documented_sizes() {
        check(
            "gpt-6-astra",
            Detail::High,
            &[(1024, 1024, 1229), (2048, 2048, 3000), (4096, 512, 2458), (3840, 2160, 2931)],
        );
        check("gpt-6-astra", Detail::Auto, &[(3840, 2160, 9792)]);
        assert_eq!(patches((2400, 1800), 1536), 1452);
        check("gpt-4o", Detail::High, &[(1024, 1024, 765), (2048, 4096, 1105)]);
        check("gpt-4o", Detail::Low, &[(4096, 4096, 85)]);
    }

    #[test]
    fn gemini_matches_the_documented_sizes() {
        check("gemini-2.5-flash", Detail::Auto, &[(384, 384, 258), (960, 540, 1548)]);
        check("gemini-3.8-flash", Detail::Auto, &[(10, 10, 1120)]);
        check("gemini-3.8-flash", Detail::Low, &[(4000, 3000, 280)]);
    }
}
