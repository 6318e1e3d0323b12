//! A call's arguments in short. A flag changes what a call means, so none is left out.

use heck::ToSnakeCase;

use super::arguments::{Arguments, is_command_key};
use super::{Activity, Call, change};
use crate::agents::Agents;
use crate::text::{note, pattern};
use crate::value::{Value, notation};

const LONGEST_COMMAND: usize = 160;
const LONGEST_PATHS: usize = 320;
const LONGEST_VALUE: usize = 80;
/// The room for strings and lists. Those that come later are only named.
const ROOM_FOR_VALUES: usize = 320;
const MOST_MEMBERS: usize = 32;

/// What the call works on, and then its other arguments.
pub(super) fn of(call: &Call, arguments: &Arguments, agents: &Agents) -> String {
    let mut parts = Vec::new();
    let others = call.scripted.iter().filter(|tool| !agents.shell_tools.is_in(&tool.to_snake_case()));
    for tool in others.take(MOST_MEMBERS) {
        if !parts.contains(tool) {
            parts.push(tool.clone());
        }
    }
    match (&call.command, arguments.source()) {
        (Some(command), _) => parts.push(command_in_short(command)),
        _ if call.activity == Activity::Write => {
            parts.push(note::clipped(&call.paths.join(" "), LONGEST_PATHS));
            parts.extend(change::in_short(arguments, agents));
        }
        // What such a script does cannot be told from its literals.
        (None, Some(source)) => return command_in_short(source),
        (None, None) => {}
    }
    match &arguments.value {
        Value::Map(members) => parts.extend(other_members(call, members, agents)),
        _ if !parts.is_empty() => {}
        other => parts.push(note::clipped(&notation::write(other), LONGEST_COMMAND)),
    }
    parts.join(" ")
}

/// The start and the end of a command, and the long options from between them.
fn command_in_short(command: &str) -> String {
    let shown = note::ends(command, LONGEST_COMMAND);
    // Later lines are mostly the text of a file.
    let first_line = command.lines().next().unwrap_or_default();
    let mut options = Vec::new();
    for option in pattern!(r"(?:^|\s)(--[a-z][a-z-]*(?:=\S{1,20}\b)?)").captures_iter(first_line) {
        let option = option[1].to_owned();
        if !shown.contains(&option) && !options.contains(&option) && options.len() < MOST_MEMBERS {
            options.push(option);
        }
    }
    if options.is_empty() { format!("`{shown}`") } else { format!("`{shown}` with {}", options.join(" ")) }
}

fn other_members(call: &Call, members: &[(std::borrow::Cow<str>, Value)], agents: &Agents) -> Vec<String> {
    let is_shell = call.is_of(&agents.shell_tools);
    let mut parts: Vec<String> = Vec::new();
    let mut used = 0;
    for (key, value) in members {
        let name = key.to_snake_case();
        let is_work = call.command.is_some() || call.activity == Activity::Write;
        let is_shown_already = match call.activity {
            Activity::Write if !matches!(value, Value::Word(_)) => {
                agents.content_keys.is_in(&name)
                    || agents.edit_keys.is_in(&name)
                    || value.strings().any(|(_, text)| call.paths.iter().any(|path| text.contains(path)))
            }
            _ => call.command.is_some() && is_command_key(&name, is_shell, agents),
        };
        if is_shown_already || is_work && agents.idle_keys.has(&name) {
            continue;
        }
        if parts.len() == MOST_MEMBERS {
            parts.push("…".into());
            break;
        }
        let key = note::clipped(key, LONGEST_VALUE);
        let part = match value {
            Value::Word(word) => format!("{key}={}", note::clipped(word, LONGEST_VALUE)),
            Value::Text(text) if call.file() == Some(text) => note::clipped(text, LONGEST_PATHS),
            _ if used > ROOM_FOR_VALUES => format!("{key}=…"),
            Value::Text(text) => format!("{key}=\"{}\"", note::clipped(text, LONGEST_VALUE)),
            other => format!("{key}={}", note::ends(&notation::write(other), LONGEST_VALUE)),
        };
        if !parts.contains(&part) {
            used += part.len();
            parts.push(part);
        }
    }
    parts
}
