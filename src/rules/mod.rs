//! Rules: a short file that says what to keep and what to shorten, and learning them from conversations.
//!
//! ```python
//! keep(tool="read_file", path="*.sql")
//! keep(image="*floor plan*")
//! shorten(tool="search", after=2)
//! ```

mod corrections;
mod suggest;

use serde_json::Value;
use tersec_ir::{Error, ErrorKind, Result};
use tersec_passes::{Action, Rule};
use tersec_sandbox::Statement;

use crate::Builder;
use crate::scoring::refused;
pub use suggest::{Suggestion, suggest};

const VERSION: u64 = 1;

impl Builder {
    /// Adds the rules in the text of a rules file.
    pub fn rules(self, source: &str) -> Self {
        self.checking(parse(source), |options, rules| options.settings.policy.rules.extend(rules))
    }
}

fn parse(source: &str) -> Result<Vec<Rule>> {
    let at_line = |statement: Statement| {
        rule(&statement)
            .map_err(|reason| {
                Error::new(ErrorKind::Settings, reason).within(format_args!("line {}", statement.line))
            })
            .transpose()
    };
    tersec_sandbox::statements(source).map_err(refused)?.into_iter().filter_map(at_line).collect()
}

fn rule(Statement { line, name, arguments }: &Statement) -> std::result::Result<Option<Rule>, String> {
    let shown: Vec<_> = arguments.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let label = format!("the rule {name}({}) on line {line}", shown.join(", "));
    let action = match &**name {
        "keep" => Action::Keep,
        "shorten" => Action::Shorten { after: 1 },
        "rules" if *arguments == [("version".to_owned(), Value::from(VERSION))] => return Ok(None),
        "rules" => return Err(format!("this release reads rules(version={VERSION}) only")),
        _ => return Err(format!("`{name}` is not a rule; the rules are keep and shorten")),
    };
    let mut rule = Rule { action, tool: None, path: None, image: None, label };
    for (key, value) in arguments {
        match (&**key, value, &mut rule.action) {
            ("tool", Value::String(pattern), _) => rule.tool = Some(pattern.clone()),
            ("path", Value::String(pattern), _) => rule.path = Some(pattern.clone()),
            ("image", Value::String(pattern), _) => rule.image = Some(pattern.clone()),
            ("after", Value::Number(count), Action::Shorten { after }) => {
                *after = count.as_u64().unwrap_or(0).try_into().unwrap_or(u32::MAX)
            }
            _ => {
                return Err(format!(
                    "{name} does not take {key}={value}; tool, path and image take a string, and shorten's after a number"
                ));
            }
        }
    }
    let names_something = rule.tool.is_some() || rule.path.is_some() || rule.image.is_some();
    names_something.then_some(Some(rule)).ok_or(format!("{name} needs a tool, a path or an image"))
}
