//! A finished round as lines of an index: what was called, what came of it, and how to recall it.
//!
//! The last part of each result offers its call's line, and all else in the round offers to go. The planner takes a
//! whole round or none of it. It joins the lines of neighbouring rounds, and sends them as the last result among them,
//! so that what they quote of a tool still comes from a tool.

use heck::ToSnakeCase;
use tersec_ir::{Body, FOLD, FragmentId, Kind, Loss, RecallId, Rendering, Tokens};

use crate::call::{Activity, Call};
use crate::extract::{self, Output, Quote, Verdict};
use crate::input::{Input, Pass, Stage};
use crate::text::note;

pub(super) const PASS: Pass = Pass {
    kinds: &[Kind::Call, Kind::Result, Kind::Message, Kind::Reasoning, Kind::Prompt],
    stage: Stage::Fold,
    propose: |input| Vec::from_iter(propose(input)),
};

/// With fewer bytes than this beside its calls, a reply only announces them. More is a conclusion, and stays.
const SHORTEST_CONCLUSION: usize = 400;
/// How far from a fragment the rest of its reply's words are looked for.
const REACH: usize = 16;
const LONGEST_QUOTE: usize = 120;
/// A message with no verdict may hold anything, even a refusal in words that no pattern knows, so more of it is quoted.
const LONGEST_MESSAGE: usize = 320;
const LONGEST_HEADING: usize = 60;
/// An output of no more lines is quoted whole, if it is short.
const MOST_WHOLE_LINES: usize = 3;

/// A call that bears an index is left as it is up to this size.
const LONGEST_BEARER: Tokens = Tokens(100);

const HIDDEN: Loss = Loss::Text { names: 1.0 };

fn propose(input: &Input) -> Option<Rendering> {
    if input.fragment.has_unknown {
        return None;
    }
    // A message that stays keeps its framing, which its first fragment bears.
    let framing =
        if input.fragment.opens_message && concludes(input) { input.fragment.framing } else { Tokens(0) };
    match input.fragment.kind {
        Kind::Message if concludes(input) => None,
        Kind::Message => Some(Rendering::new(Body::Dropped, Tokens(0), HIDDEN)),
        Kind::Reasoning => Some(Rendering::new(Body::Dropped, framing, Loss::Waived)),
        Kind::Call => Some(Rendering::new(Body::Dropped, framing, HIDDEN)),
        // The only prompt in a round is a trailer that later ones have outdated.
        Kind::Prompt => Some(Rendering::new(Body::Dropped, Tokens(0), Loss::Waived)),
        _ => result(input),
    }
}

/// A long write, command or prompt for a subagent, with nothing left of it but its file, for when it stays only to bear an index.
///
/// No note goes into it, since a model imitates its own calls. If it imitates this one, the tool refuses a call that
/// lacks its content, command or prompt. Any other tool might run with less than was meant, so its calls stay whole.
pub(crate) fn short_call(input: &Input) -> Option<Rendering> {
    let call = input.call()?;
    let is_long = input.fragment.tokens - input.fragment.framing > LONGEST_BEARER;
    let starts_subagent =
        input.resources.policy.agents.subagent_tools.has(&input.fragment.tool.as_ref()?.to_snake_case());
    let needs_its_text = call.command.is_some() || call.activity == Activity::Write || starts_subagent;
    if !is_long || !needs_its_text || input.fragment.sealed {
        return None;
    }
    let mut arguments: serde_json::Map<_, _> = serde_json::from_str(input.text()).ok()?;
    arguments.retain(|_, value| {
        call.command.is_none() && value.as_str().is_some_and(|text| Some(text) == call.file())
    });
    Some(Rendering {
        pass: FOLD.into(),
        ..input.counted(serde_json::Value::from(arguments).to_string(), HIDDEN)
    })
}

fn result(input: &Input) -> Option<Rendering> {
    let history = input.history;
    let call = history.call_of(input.id)?;
    let has_additions = !input.facts.split.as_ref()?.added.is_empty();
    if has_additions || history.turn_of(call) != input.facts.turn {
        return None;
    }
    if input.id.index() + 1 < input.facts.parts.end {
        return Some(Rendering::new(Body::Dropped, Tokens(0), HIDDEN));
    }
    let first_part = FragmentId::new(input.facts.parts.start);
    let line = format!(
        "- {} {} → {}; recall {}",
        note::quoted(&history[call].qualified_tool()?, 64),
        input.call()?.label,
        outcome(input),
        RecallId::with_call(first_part, &history[first_part])
    );
    let tokens = input.resources.counter.count(&line) + Tokens(1);
    Some(Rendering::new(Body::Text(line), tokens, HIDDEN))
}

/// Whether the reply that the fragment is in says enough to be kept.
fn concludes(input: &Input) -> bool {
    let history = input.history;
    let at = input.id.index();
    let near = history.ids().take(at + REACH).skip(at.saturating_sub(REACH));
    let words = near.filter(|&id| {
        history[id].kind == Kind::Message
            && history[id].role == input.fragment.role
            && history.turn_of(id) == input.facts.turn
    });
    words.map(|id| history[id].text.len()).sum::<usize>() >= SHORTEST_CONCLUSION
}

/// The verdict, if there is one, and what the result says for itself.
fn outcome(input: &Input) -> String {
    let verdict = Verdict::of(input);
    let output = Output::of(input, input.parts());
    let lines = output.lines();
    let mut clauses = Vec::from_iter(verdict.map(|verdict| verdict.to_string()));

    if output.text.trim().is_empty() {
        clauses.push("no output".into());
    } else if let Some(whole) = in_full(&lines, input.call(), verdict) {
        let only_confirms = verdict == Some(Verdict::SUCCESS) && input.activity() == Activity::Write;
        if !only_confirms {
            clauses.push(format!("\"{whole}\""));
        }
    } else {
        clauses.push(extract::extent(&output));
        clauses.extend(telling_lines(input, &lines, verdict));
    }
    for notice in input.parts().flat_map(|(_, split)| &split.notices) {
        if !clauses.iter().any(|clause| clause.contains(notice)) {
            clauses.push(format!("says \"{notice}\""));
        }
    }
    clauses.join(", ")
}

/// A short output on one line. The call's own file is not spelt out again.
fn in_full(lines: &[&str], call: Option<&Call>, verdict: Option<Verdict>) -> Option<String> {
    let filled: Vec<_> = lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty()).collect();
    if filled.len() > MOST_WHOLE_LINES {
        return None;
    }
    let mut whole = filled.join(" ");
    if let Some(file) = call.and_then(Call::file).filter(|file| file.contains(['/', '\\'])) {
        whole = whole.replace(file, "…");
    }
    let is_message = verdict.is_none()
        && !whole.starts_with(['{', '['])
        && !call.is_some_and(|call| call.activity == Activity::Search);
    let limit = if is_message { LONGEST_MESSAGE } else { LONGEST_QUOTE };
    (whole.len() <= limit).then(|| note::clipped(&whole, limit))
}

/// The first and the last line that sound like trouble, and the last line of all.
fn telling_lines(input: &Input, lines: &[&str], verdict: Option<Verdict>) -> Vec<String> {
    let last = if extract::needs_last_words(input, lines, verdict) {
        extract::last_words(lines, 1).pop()
    } else {
        None
    };
    let alarms = extract::alarms(lines, input, verdict);
    let alarm = alarms.first().map(|&index| extract::quote(lines, index));
    let first =
        lines.iter().position(|line| !line.trim().is_empty()).map(|index| extract::quote(lines, index));
    // An editor says at the start what it did, and then shows the file.
    let opens_with_gist = input.activity() == Activity::Write
        || first.is_some_and(|first| extract::opens_with_complaint(first.line));

    let mut clauses = Vec::new();
    match (first, alarm) {
        (Some(first), _) if opens_with_gist && Some(first) != last => {
            clauses.push(format!("starts {}", quoted(first)))
        }
        (_, Some(alarm)) if Some(alarm) != last => clauses.push(format!("has {}", quoted(alarm))),
        _ => {}
    }
    // The first error may be one that the model expected, and a later one the cause of the end.
    if let [_, .., index] = alarms[..]
        && last.is_none_or(|last| last.index != index)
    {
        clauses.push(format!("later {}", quoted(extract::quote(lines, index))));
    }
    if let Some(last) = last {
        let verb = if Some(last) == first { "reads" } else { "ends" };
        clauses.push(format!("{verb} {}", quoted(last)));
    }
    clauses
}

fn quoted(quote: Quote) -> String {
    let line = note::ends(quote.line, LONGEST_QUOTE);
    match quote.heading {
        Some(heading) => format!("\"{line}\" under \"{}\"", note::ends(heading, LONGEST_HEADING)),
        None => format!("\"{line}\""),
    }
}
