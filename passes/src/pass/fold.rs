//! A finished round as lines of an index: what was done, to what, with what outcome, and how to recall it.
//!
//! The first result of each call offers that call's line, and all else in the round offers to go.
//! The planner takes a whole round or none of it, and joins the lines of neighbouring rounds.

use tersec_ir::{Body, FragmentId, Kind, Loss, RecallId, Rendering, Tokens};

use crate::call::{Activity, Call};
use crate::extract::{self, Outcome};
use crate::input::{Input, Pass, Stage};
use crate::text::{lines, note, pattern};
use crate::value::{Value, notation};

pub(super) const PASS: Pass = Pass {
    kinds: &[Kind::Call, Kind::Result, Kind::Message, Kind::Reasoning],
    stage: Stage::Fold,
    propose: |input| Vec::from_iter(propose(input)),
};

/// With fewer bytes than this beside its calls, a reply only announces them. More is a conclusion, and stays.
const SHORTEST_CONCLUSION: usize = 400;
/// How far from a fragment the rest of its reply's words are looked for.
const REACH: usize = 16;
const LONGEST_ARGUMENTS: usize = 160;
const LONGEST_VALUE: usize = 80;
const LONGEST_ANSWER: usize = 120;

fn propose(input: &Input) -> Option<Rendering> {
    let (history, hidden) = (input.history, Loss::Text { names: 1.0 });
    // A message that stays keeps its framing, which its first fragment bears.
    let framing =
        if input.fragment.opens_message && concludes(input) { input.fragment.framing } else { Tokens(0) };
    match input.fragment.kind {
        _ if input.fragment.has_unknown => None,
        Kind::Message => (!concludes(input)).then(|| Rendering::new(Body::Dropped, Tokens(0), hidden)),
        Kind::Reasoning => Some(Rendering::new(Body::Dropped, framing, Loss::Waived)),
        Kind::Call => Some(Rendering::new(Body::Dropped, framing, hidden)),
        _ => {
            let call = history.call_of(input.id).filter(|&call| history.turn_of(call) == input.facts.turn)?;
            if history.call_of(FragmentId::new(input.id.index() - 1)) == Some(call) {
                return Some(Rendering::new(Body::Dropped, Tokens(0), hidden));
            }
            let line = format!(
                "- {} {} → {}; recall {}",
                note::quoted(history.tool_of(call)?, 64),
                arguments(input.call()?, &history[call].text),
                answer(input),
                RecallId::with_call(input.id, input.fragment)
            );
            let tokens = input.resources.counter.count(&line) + Tokens(1);
            Some(Rendering::new(Body::Index(line), tokens, hidden))
        }
    }
}

/// Whether the reply that the fragment is in says enough to be kept.
fn concludes(input: &Input) -> bool {
    let (history, at) = (input.history, input.id.index());
    let near = history.ids().take(at + REACH).skip(at.saturating_sub(REACH));
    let words = near.filter(|&id| {
        history[id].kind == Kind::Message
            && history[id].role == input.fragment.role
            && history.turn_of(id) == input.facts.turn
    });
    words.map(|id| history[id].text.len()).sum::<usize>() >= SHORTEST_CONCLUSION
}

/// A call's command, its file, or its short arguments.
fn arguments(call: &Call, json: &str) -> String {
    if let Some(command) = &call.command {
        return format!("`{}`", note::clipped(command, LONGEST_ARGUMENTS));
    }
    if call.activity == Activity::Write {
        return note::clipped(&call.paths.join(" "), 2 * LONGEST_ARGUMENTS);
    }
    let member = |(key, value): &(_, Value)| match value {
        Value::Text(text) if call.file() == Some(text) => text.to_string(),
        Value::Text(text) => format!("{key}=\"{}\"", note::clipped(text, LONGEST_VALUE)),
        other => format!("{key}={}", note::clipped(&notation::write(other), LONGEST_VALUE)),
    };
    match lines::is_readable(json).then(|| Value::json(json)).flatten() {
        Some(Value::Map(members)) => {
            note::clipped(&members.iter().map(member).collect::<Vec<_>>().join(" "), 2 * LONGEST_ARGUMENTS)
        }
        _ => note::clipped(json, LONGEST_ARGUMENTS),
    }
}

/// The outcome, and the result itself if it is short, or else its size and its most telling line.
fn answer(input: &Input) -> String {
    let (outcome, activity) = (Outcome::of(input), input.activity());
    let quote = |line: &str| format!("\"{}\"", note::clipped(line, LONGEST_ANSWER));
    let start: Vec<_> = extract::own_lines(input).take(4).collect();
    let confirms = |line: &&str| pattern!(r"(?i)\b(updated|created|success\w*|wrote|ok)\b").is_match(line);
    let whole = (start.len() < 4 && !input.lines().is_empty())
        .then(|| start.join(" "))
        .filter(|whole| whole.len() <= LONGEST_ANSWER);
    let telling = match activity {
        Activity::Run if outcome.is_clean() && input.call().is_some_and(Call::prints_file) => None,
        Activity::Run => extract::failures(input).next().or_else(|| extract::own_lines(input).next_back()),
        Activity::Read | Activity::Search if outcome.is_clean() => None,
        _ => start.first().copied(),
    };
    match (whole, telling) {
        _ if activity == Activity::Write && outcome.is_clean() && start.iter().take(1).any(confirms) => {
            "done".into()
        }
        (Some(whole), _) if whole.is_empty() => format!("{outcome}, no output"),
        (Some(whole), _) if outcome == Outcome::NoError => quote(&whole),
        (Some(whole), _) => format!("{outcome}: {}", quote(&whole)),
        (None, Some(line)) => format!("{outcome}, {}, with {}", note::extent(input.text()), quote(line)),
        (None, None) if outcome == Outcome::NoError => format!("returned {}", note::extent(input.text())),
        (None, None) => format!("{outcome}, {}", note::extent(input.text())),
    }
}
