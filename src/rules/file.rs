//! Reads a rules file. It has Python's syntax, but nothing in it is run.

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::{Expr, Stmt};
use ruff_python_parser::{Mode, lexer, parse_module};
use ruff_text_size::{Ranged, TextSize};
use serde_json::Value;
use tersec_ir::{Error, ErrorKind, Result};
use tersec_passes::{Action, Rule};

/// The version of rules files that this release reads.
pub const VERSION: u64 = 1;
const MAX_BYTES: usize = 16 << 10;
/// The parser recurses at each bracket, so their depth is checked before it runs.
const MAX_BRACKETS: usize = 60;
const NOT_A_CALL: &str = "expected a call, such as keep(tool=\"search\")";
const NOT_A_CONSTANT: &str = "each argument must be a keyword with a string or a whole number";

/// One call, such as `keep(tool="search")`.
struct Call {
    name: String,
    arguments: Vec<(String, Value)>,
}

/// The rules in the text of a file.
pub fn parse(source: &str) -> Result<Vec<Rule>> {
    if source.len() > MAX_BYTES {
        return Err(Error::new(
            ErrorKind::Settings,
            format!("the rules are over the limit of {MAX_BYTES} bytes"),
        ));
    }
    let source = source.trim_start_matches('\u{feff}');
    check_tokens(source)?;
    let line_of = |offset: TextSize| source[..offset.to_usize()].matches('\n').count() + 1;
    let module = parse_module(source)
        .map_err(|error| wrong(line_of(error.location.start()), format!("syntax error: {}", error.error)))?;
    let mut rules = Vec::new();
    for statement in &module.syntax().body {
        let line = line_of(statement.start());
        let call = read_call(statement).map_err(|reason| wrong(line, reason))?;
        if call.name != "rules" {
            rules.push(read_rule(&call, line).map_err(|reason| wrong(line, reason))?);
        } else if call.arguments != [("version".to_owned(), Value::from(VERSION))] {
            return Err(wrong(line, format!("this release reads rules(version={VERSION}) only")));
        }
    }
    Ok(rules)
}

/// Refuses what no rule is made of, and so all that could make the parser recurse without bound.
fn check_tokens(source: &str) -> Result<()> {
    use TokenKind::*;
    let mut lexer = lexer::lex(source, Mode::Module);
    let mut line = 1;
    let mut open = 0_usize;
    loop {
        match lexer.next_token() {
            EndOfFile => return Ok(()),
            Newline | NonLogicalNewline => line += 1,
            Lpar if open == MAX_BRACKETS => return Err(wrong(line, "this is nested too deeply")),
            Lpar => open += 1,
            Rpar => open = open.saturating_sub(1),
            Name | String | Int | Equal | Comma | Semi | Comment => {}
            Unknown => {
                let cause = lexer.finish().first().map(ToString::to_string).unwrap_or_default();
                return Err(wrong(line, format!("syntax error: {cause}")));
            }
            _ => return Err(wrong(line, if open > 0 { NOT_A_CONSTANT } else { NOT_A_CALL })),
        }
    }
}

fn read_call(statement: &Stmt) -> std::result::Result<Call, &'static str> {
    let call =
        statement.as_expr_stmt().and_then(|statement| statement.value.as_call_expr()).ok_or(NOT_A_CALL)?;
    let name = call.func.as_name_expr().ok_or(NOT_A_CALL)?;
    if !call.arguments.args.is_empty() {
        return Err(NOT_A_CONSTANT);
    }
    let mut arguments = Vec::new();
    for keyword in &call.arguments.keywords {
        let key = keyword.arg.as_ref().ok_or(NOT_A_CONSTANT)?;
        arguments.push((key.to_string(), constant(&keyword.value).ok_or(NOT_A_CONSTANT)?));
    }
    Ok(Call { name: name.id.to_string(), arguments })
}

fn constant(expression: &Expr) -> Option<Value> {
    match expression {
        Expr::StringLiteral(text) => Some(text.value.to_str().into()),
        Expr::NumberLiteral(number) => Some(number.value.as_int()?.as_u64()?.into()),
        _ => None,
    }
}

fn read_rule(Call { name, arguments }: &Call, line: usize) -> std::result::Result<Rule, String> {
    let action = match name.as_str() {
        "keep" => Action::Keep,
        "shorten" => Action::Shorten { after: 1 },
        _ => return Err(format!("`{name}` is not a rule; the rules are keep and shorten")),
    };
    let written: Vec<_> = arguments.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let label = format!("the rule {name}({}) on line {line}", written.join(", "));
    let mut rule = Rule { action, tool: None, path: None, image: None, label };
    for (key, value) in arguments {
        match (key.as_str(), value, &mut rule.action) {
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
    if rule.tool.is_none() && rule.path.is_none() && rule.image.is_none() {
        return Err(format!("{name} needs a tool, a path or an image"));
    }
    Ok(rule)
}

fn wrong(line: usize, reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Settings, reason).within(format_args!("line {line}"))
}
