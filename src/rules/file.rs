//! Reads a rules file. It has Python's syntax, but nothing in it is run.

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::{Expr, Stmt};
use ruff_python_parser::{Mode, lexer, parse_module};
use ruff_text_size::{Ranged, TextSize};
use serde_json::Value;
use tersec_ir::{Error, ErrorKind, Result};
use tersec_passes::{Action, Rule};

pub(crate) const VERSION: u64 = 1;
const MAX_BYTES: usize = 16 << 10;
const MAX_BRACKETS: usize = 60;
const NOT_A_CALL: &str = "expected a call, such as keep(tool=\"search\")";
const NOT_A_CONSTANT: &str = "each argument must be a keyword with a string or a whole number";

/// One call, such as `keep(tool="search")`.
struct Statement {
    name: String,
    arguments: Vec<(String, Value)>,
}

pub(crate) fn parse(source: &str) -> Result<Vec<Rule>> {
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
    let read = |call: &Stmt| {
        let line = line_of(call.start());
        let rule = statement(call).map_err(str::to_owned).and_then(|statement| rule(&statement, line));
        rule.map_err(|reason| wrong(line, reason)).transpose()
    };
    module.syntax().body.iter().filter_map(read).collect()
}

/// Refuses what no rule is made of, and so all that could make the parser recurse without bound.
fn check_tokens(source: &str) -> Result<()> {
    use TokenKind::*;
    let (mut lexer, mut line, mut open) = (lexer::lex(source, Mode::Module), 1, 0_usize);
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

fn statement(statement: &Stmt) -> std::result::Result<Statement, &'static str> {
    let call = statement.as_expr_stmt().and_then(|statement| statement.value.as_call_expr());
    let (call, name) = call.and_then(|call| Some((call, call.func.as_name_expr()?))).ok_or(NOT_A_CALL)?;
    let arguments = call.arguments.keywords.iter().map(|keyword| {
        let value = match &keyword.value {
            Expr::StringLiteral(text) => text.value.to_str().into(),
            other => other.as_number_literal_expr()?.value.as_int()?.as_u64()?.into(),
        };
        Some((keyword.arg.as_ref()?.to_string(), value))
    });
    let arguments = arguments.collect::<Option<_>>().filter(|_| call.arguments.args.is_empty());
    Ok(Statement { name: name.id.to_string(), arguments: arguments.ok_or(NOT_A_CONSTANT)? })
}

fn rule(Statement { name, arguments }: &Statement, line: usize) -> std::result::Result<Option<Rule>, String> {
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

fn wrong(line: usize, reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Settings, reason).within(format_args!("line {line}"))
}
