//! Terminal output without its colours, and with only the last state of each progress bar.
//!
//! Whatever could be more than that stays: other escapes, backspaces, and rows that end in a carriage return.

use regex::Captures;
use tersec_ir::{Kind, Loss, Rendering};

use crate::call::Call;
use crate::input::{Input, Pass, Stage};
use crate::listing;
use crate::text::{lines, pattern};

pub(super) const PASS: Pass = Pass {
    kinds: &[Kind::Result, Kind::Data],
    stage: Stage::Arrival,
    propose: |input| Vec::from_iter(propose(input)),
};

/// Colours and overwritten states are all but never asked for.
const CHANCE: f32 = 0.0005;

fn propose(input: &Input) -> Option<Rendering> {
    let text = input.text();
    let is_file = input.call().is_some_and(Call::shows_file);
    if !text.contains(['\x1b', '\r']) || is_file || !input.takes_notes() || input.has_offer_of("data") {
        return None;
    }
    let plain = undecorated(text).split('\n').map(last_states).collect::<Vec<_>>().join("\n");
    if plain.len() >= text.len() {
        return None;
    }
    let shown = listing::write(input, &lines::split(&plain, false), &[], true);
    let text = format!("{}\n{}", shown.text.trim_end(), input.hidden("colours and redrawn progress"));
    Some(input.rendering(text, Loss::Detail { chance: CHANCE }))
}

/// `text` without colours, erasing to the end of the line and hiding of the cursor, unless they alone part two values.
fn undecorated(text: &str) -> String {
    let unless_parting = |found: &Captures| {
        let found = found.get_match();
        let before = text[..found.start()].chars().next_back();
        let after = text[found.end()..].chars().next();
        let joins = |a: char, b: char| {
            a.is_alphanumeric() && b.is_alphanumeric() || a.is_numeric() && ".,-".contains(b)
        };
        let parts = before.zip(after).is_some_and(|(a, b)| joins(a, b) || joins(b, a));
        if parts { &text[found.range()] } else { "" }
    };
    pattern!(r"(?:\x1b\[(?:[0-9;]*m|0?K|\?25[hl]))+").replace_all(text, unless_parting).into_owned()
}

/// `line` without the states of a progress bar that a later state overwrites.
fn last_states(line: &str) -> String {
    let states: Vec<_> = line.split('\r').collect();
    let mut kept = Vec::new();
    let follows = |earlier: &&str, later: &&str| match (progress(earlier), progress(later)) {
        (Some((label, percent)), Some((next_label, next_percent))) => {
            label == next_label && percent <= next_percent
        }
        _ => false,
    };
    for run in states.chunk_by(follows) {
        let last = run[run.len() - 1];
        // Rows of figures can rise too, but do not end at 100% or draw a bar, and part their cells.
        let is_bar = pattern!(r"(^|[^\d.])100(\.0+)?%|[█━▓]{2}|[#=]{4}").is_match(last)
            && !pattern!(r"\t|[,;]\S").is_match(last);
        kept.extend_from_slice(if is_bar { &run[run.len() - 1..] } else { run });
    }
    kept.join("\r")
}

/// The words ahead of a state's percentage, and that percentage.
fn progress(state: &str) -> Option<(String, f32)> {
    let found = pattern!(r"(\d+(?:\.\d+)?)%").captures(state)?;
    let label = state[..found.get_match().start()].replace(|c: char| !c.is_alphanumeric(), "");
    Some((label, found[1].parse().ok()?))
}
