//! A script from which the model calls the agent's other tools. It is only skimmed, never parsed or run.

use std::ops::Range;

use heck::ToSnakeCase;

use super::strings_in;
use crate::agents::Agents;
use crate::text::pattern;
use crate::value::Value;

/// The calls in a script, and the arguments that it spells out.
#[derive(Debug)]
pub struct Script {
    /// The tool of each call, in order.
    pub tools: Vec<String>,
    /// It has a loop or a function, so one call in its text may be made several times.
    pub(super) may_repeat: bool,
    pub(super) source: String,
    /// A map of each `key: literal` in it, at any depth.
    pub(super) literals: Value<'static>,
}

impl Script {
    /// The script that a call of `tool` runs, if that is a tool for scripts and the script calls another.
    pub fn read(tool: &str, arguments: &str, agents: &Agents) -> Option<Self> {
        if !agents.script_tools.is_in(&tool.to_snake_case()) {
            return None;
        }
        let (_, source) = strings_in(arguments).into_iter().max_by_key(|(_, text)| text.len())?;
        // A call that is only quoted, as in a file that the script writes, is none.
        let quoted = strings_and_comments(&source);
        let is_code = |at: usize| {
            let next = quoted.partition_point(|span| span.end <= at);
            quoted.get(next).is_none_or(|span| at < span.start)
        };
        let calls = agents.script_calls.groups(&source).filter(|(span, _)| is_code(span.start));
        let tools: Vec<String> = calls.map(|(_, tool)| tool.to_owned()).collect();
        if tools.is_empty() {
            return None;
        }
        let may_repeat = pattern!(r"(?-u)\b(for|while|function)\b|=>")
            .find_iter(&source)
            .any(|word| is_code(word.start()));
        Some(Self { tools, may_repeat, literals: literals(&source), source })
    }

    /// The string that it gives for `key`.
    pub fn argument(&self, key: &str) -> Option<&str> {
        self.literals.strings().find(|(own, _)| *own == key).map(|(_, text)| text)
    }
}

fn strings_and_comments(source: &str) -> Vec<Range<usize>> {
    let quoted = pattern!(r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`(?:[^`\\]|\\.)*`|//[^\n]*"#);
    quoted.find_iter(source).map(|found| found.range()).collect()
}

fn literals(source: &str) -> Value<'static> {
    // The last two choices step over strings and comments that are no member's value.
    let member = pattern!(
        r#"(?sx)
        (?: (?<key>[A-Za-z0-9_]+) | "(?<quoted_key>[A-Za-z0-9_]+)" ) \ * : \ *
        (?: (?<text> "(?:[^"\\]|\\.)*" | '(?:[^'\\\n]|\\.)*' | `(?:[^`\\]|\\.)*` ) | (?<word> true | false | -?[0-9.]+ ) )
        | "(?:[^"\\]|\\.)*" | '(?:[^'\\\n]|\\.)*' | `(?:[^`\\]|\\.)*`
        | //[^\n]*"#
    );
    let mut members = Vec::new();
    for found in member.captures_iter(source) {
        let Some(key) = found.name("key").or(found.name("quoted_key")) else { continue };
        let value = match found.name("text") {
            Some(literal) => Value::Text(unquoted(literal.as_str()).into()),
            None => Value::Word(found["word"].to_owned().into()),
        };
        members.push((key.as_str().to_owned().into(), value));
    }
    Value::Map(members)
}

/// The text of a string literal. One with an escape that JSON lacks keeps its escapes.
fn unquoted(literal: &str) -> String {
    let inner = &literal[1..literal.len() - 1];
    let as_json = |found: &regex::Captures| match &found[0] {
        "\"" => "\\\"".to_owned(),
        "\n" => "\\n".to_owned(),
        "\t" => "\\t".to_owned(),
        escape @ ("\\'" | "\\`" | "\\$") => escape[1..].to_owned(),
        escape => escape.to_owned(),
    };
    let escaped = pattern!(r#"(?s)\\.|["\n\t]"#).replace_all(inner, as_json);
    serde_json::from_str(&format!("\"{escaped}\"")).unwrap_or_else(|_| inner.to_owned())
}
