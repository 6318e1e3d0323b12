//! What a call of the recall tool asks for, looked up in the history.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::Value;
use tersec_ir::{Fragment, FragmentId, History, Kind, Plan, RecallId, Role, excerpt};
use tersec_passes::{numbered_lines, strings_in};

const UNKNOWN_ID: &str = "No hidden content has that id. Copy the id from a [tersec] note, like f12.345678.";
const NO_LINES: &str = "It has no such lines. Give a range like 10-40, or leave `lines` out for all of it.";
const RESULT: &str = "its result";
const MOST_IDS: usize = 32;
/// The lines shown on each side of one that was found.
const CONTEXT: usize = 2;
/// The bytes shown of a line, around what was found in it.
const LONGEST_LINE: usize = 400;
/// The bytes after which a search stops.
const LONGEST_FINDINGS: usize = 12_000;

/// The text and the images that answer a call.
#[derive(Default)]
pub(crate) struct Found {
    pub text: String,
    pub images: Vec<FragmentId>,
}

pub(crate) struct Lookup<'a> {
    history: History,
    /// What was last sent. Without it, anything may have been hidden.
    plan: Option<&'a Plan>,
}

/// A text with a name, of those that one id stands for.
struct Passage {
    name: String,
    text: String,
}

impl<'a> Lookup<'a> {
    pub fn new(fragments: &[Arc<Fragment>], plan: Option<&'a Plan>) -> Self {
        Self {
            history: fragments.iter().cloned().collect(),
            plan: plan.filter(|plan| !plan.renderings.is_empty()),
        }
    }

    /// The answer to a call with these arguments, or what the model got wrong.
    pub fn answer(&self, arguments: &str) -> Result<Found, String> {
        let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
        let argument = |key: &str| match &arguments[key] {
            Value::Null => None,
            value => Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                .filter(|text| !text.trim().is_empty()),
        };
        let named: Vec<_> = ["id", "ids"].into_iter().filter_map(argument).collect();
        let mut seen = BTreeSet::new();
        let known = |id: FragmentId| (id.index() < self.history.len()).then(|| &self.history[id]);
        let written =
            named.iter().flat_map(|text| RecallId::written_in(text)).filter(|&text| seen.insert(text));
        let ids: Vec<_> = written.map(|text| (text, RecallId::find(text, known))).collect();
        if ids.len() > MOST_IDS {
            return Err(format!("Give at most {MOST_IDS} ids in one call, or use `find`."));
        }
        let valid = || ids.iter().filter_map(|&(_, id)| id);
        match (argument("find"), &ids[..]) {
            (Some(wanted), _) if named.is_empty() => Ok(self.find(&wanted, self.hidden())),
            _ if valid().next().is_none() => Err(UNKNOWN_ID.into()),
            (Some(wanted), _) => Ok(self.find(&wanted, valid())),
            (None, &[(_, Some(id))]) => self.one(id, argument("lines").as_deref()),
            (None, _) => {
                let mut all = Found::default();
                for &(text, id) in &ids {
                    let found =
                        id.ok_or(UNKNOWN_ID.into()).and_then(|id| self.one(id, argument("lines").as_deref()));
                    let found = found.unwrap_or_else(|text| Found { text, ..Found::default() });
                    let _ = writeln!(all.text, "=== {text}\n{}", found.text);
                    all.images.extend(found.images);
                }
                Ok(all)
            }
        }
    }

    fn one(&self, id: RecallId, lines: Option<&str>) -> Result<Found, String> {
        let fragment = &self.history[id.fragment];
        if fragment.kind == Kind::Image {
            return Ok(Found { text: format!("Image {}:", id.fragment), images: vec![id.fragment] });
        }
        let mut passages = match lines {
            None if !id.with_call => {
                vec![Passage { name: String::new(), text: fragment.text.to_string() }]
            }
            _ => self.passages(id),
        };
        if let Some(lines) = lines {
            let range = range(lines).ok_or(NO_LINES)?;
            let is_wanted =
                |(number, _): &(Option<u32>, &str)| number.is_some_and(|number| range.contains(&number));
            passages.retain_mut(|passage| {
                let wanted: Vec<_> =
                    numbered_lines(&passage.text).filter(is_wanted).map(|(_, line)| line).collect();
                let has_any = !wanted.is_empty();
                passage.text = wanted.join("\n");
                has_any
            });
        }
        let text = match &passages[..] {
            [] => return Err(NO_LINES.into()),
            [only] if only.name.is_empty() || only.name == RESULT => only.text.clone(),
            all => all
                .iter()
                .map(|Passage { name, text }| format!("--- {name}\n{text}"))
                .collect::<Vec<_>>()
                .join("\n"),
        };
        Ok(Found { text, ..Found::default() })
    }

    /// A fragment's text. For a call, each of its long strings by itself; and for a folded one, the rest of its round.
    fn passages(&self, RecallId { fragment: id, with_call, .. }: RecallId) -> Vec<Passage> {
        let id = self.history.call_of(id).filter(|_| with_call).unwrap_or(id);
        let (history, fragment) = (&self.history, &self.history[id]);
        let whole =
            |name: &str, id: FragmentId| Passage { name: name.into(), text: history[id].text.to_string() };
        if fragment.kind != Kind::Call {
            return vec![whole("", id)];
        }
        let mut passages = Vec::new();
        let round = history.round_of(id).filter(|_| with_call).unwrap_or_default().map(FragmentId::new);
        let is_said = |&other: &FragmentId| {
            history[other].kind == Kind::Message && !history[other].text.trim().is_empty()
        };
        passages.extend(round.clone().filter(is_said).map(|said| whole("you said", said)));

        // Each string of several lines is taken out, so that it can be read without its escapes.
        let (mut arguments, mut long) =
            (serde_json::from_str(&fragment.text).unwrap_or(Value::Null), Vec::new());
        take_long_strings(&mut arguments, "", &mut long);
        let name = format!("your call of {}", fragment.tool.as_deref().unwrap_or_default());
        passages.push(if long.is_empty() {
            whole(&name, id)
        } else {
            Passage { name, text: arguments.to_string() }
        });
        passages.append(&mut long);
        passages.extend(
            round.filter(|&other| history.call_of(other) == Some(id)).map(|result| whole(RESULT, result)),
        );
        passages
    }

    /// The ids of all that is hidden, newest first.
    fn hidden(&self) -> impl Iterator<Item = RecallId> {
        let history = &self.history;
        history.ids().rev().filter_map(move |id| {
            let (fragment, is_folded) = (&history[id], self.plan.is_some_and(|plan| plan.folds(id)));
            match fragment.kind {
                Kind::Result
                    if is_folded
                        && history.call_of(id) != history.call_of(FragmentId::new(id.index() - 1)) =>
                {
                    Some(RecallId::with_call(id, fragment))
                }
                _ if is_folded || self.plan.is_some_and(|plan| plan.shows(id)) => None,
                Kind::Call | Kind::Result | Kind::Data => Some(RecallId::new(id, fragment)),
                _ => (self.plan.is_some() && fragment.role != Role::Assistant)
                    .then(|| RecallId::new(id, fragment)),
            }
        })
    }

    /// The lines that hold `wanted`, in any case, with their neighbours.
    fn find(&self, wanted: &str, ids: impl Iterator<Item = RecallId>) -> Found {
        let (mut text, wanted) = (String::new(), wanted.trim().to_ascii_lowercase());
        for id in ids {
            let call = self.history.call_of(id.fragment).unwrap_or(id.fragment);
            let about: Vec<_> = strings_in(&self.history[call].text)
                .into_iter()
                .map(|(_, text)| excerpt(&text, 80))
                .take(1)
                .collect();
            for Passage { name, text: whole } in self.passages(id) {
                let lines = matching_lines(&whole, &wanted);
                let tool = self.history.tool_of(call).unwrap_or_default();
                if !lines.is_empty() {
                    let _ = writeln!(
                        text,
                        "{}",
                        format!("=== {id} ({tool} {}) {name}", about.concat()).trim_end()
                    );
                }
                for line in lines {
                    if text.len() > LONGEST_FINDINGS {
                        text += "There is more. Give a longer `find`, or an `id` with it.";
                        return Found { text, ..Found::default() };
                    }
                    text.extend([&line, "\n"]);
                }
            }
        }
        Found {
            text: if text.is_empty() { "No hidden text holds that.".into() } else { text },
            ..Found::default()
        }
    }
}

fn take_long_strings(value: &mut Value, key: &str, long: &mut Vec<Passage>) {
    match value {
        Value::String(text) if text.contains('\n') => {
            long.push(Passage { name: key.into(), text: std::mem::replace(text, "(below)".into()) });
        }
        Value::Array(items) => items.iter_mut().for_each(|item| take_long_strings(item, key, long)),
        Value::Object(members) => {
            members.iter_mut().for_each(|(key, member)| take_long_strings(member, key, long))
        }
        _ => {}
    }
}

/// The lines around each that holds `wanted`, under the numbers that `lines` takes.
fn matching_lines(text: &str, wanted: &str) -> Vec<String> {
    let place = |line: &str| line.to_ascii_lowercase().find(wanted);
    let lines: Vec<_> = place(text).map(|_| numbered_lines(text).collect()).unwrap_or_default();
    let hits = (0..lines.len()).filter(|&at| place(lines[at].1).is_some()).take(LONGEST_FINDINGS);
    let shown: BTreeSet<_> =
        hits.flat_map(|at| at.saturating_sub(CONTEXT)..lines.len().min(at + CONTEXT + 1)).collect();
    let show = |at: usize| {
        let (number, line) = lines[at];
        let start = line.floor_char_boundary(place(line).unwrap_or(0).saturating_sub(LONGEST_LINE / 2));
        let (start, end) = if line.len() > LONGEST_LINE {
            (start, line.floor_char_boundary(start + LONGEST_LINE))
        } else {
            (0, line.len())
        };
        let has_number = |number: &u32| {
            start == 0
                && line
                    .trim_start()
                    .strip_prefix(&number.to_string())
                    .is_some_and(|rest| rest.starts_with(['→', '\t']))
        };
        let label = number
            .filter(|number| !has_number(number))
            .map_or(String::new(), |number| format!("line {number}: "));
        let dots = |is_cut| if is_cut { "…" } else { "" };
        format!("{label}{}{}{}", dots(start > 0), &line[start..end], dots(end < line.len()))
    };
    shown.into_iter().map(show).collect()
}

fn range(lines: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
    let last = if last.trim().is_empty() { u32::MAX } else { last.trim().parse().ok()? };
    Some(first.trim().parse().ok()?..=last)
}
