//! Reads a file of calls with constant keyword arguments. Nothing in it is run.

use ruff_text_size::Ranged;
use rustpython_vm::compiler::ast::{Expr, Stmt};
use serde_json::Value;

use crate::source::Source;
use crate::{Refusal, worker};

/// One call, such as `keep(tool="search")`.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    /// Its line, from 1.
    pub line: usize,
    /// The name that is called.
    pub name: String,
    /// Its keywords, each with a string or a whole number.
    pub arguments: Vec<(String, Value)>,
}

/// The calls in `source`, in order.
pub fn statements(source: &str) -> Result<Vec<Statement>, Refusal> {
    let source = Source::new(source)?;
    worker::run(move |_| source.parse()?.body.iter().map(|statement| read(statement, &source)).collect())
}

fn read(statement: &Stmt, source: &Source) -> Result<Statement, Refusal> {
    let refuse = |reason| source.refuse(statement.start(), reason);
    let call = statement.as_expr_stmt().and_then(|statement| statement.value.as_call_expr());
    let (call, name) = call
        .and_then(|call| Some((call, call.func.as_name_expr()?)))
        .ok_or_else(|| refuse("expected a call, such as keep(tool=\"search\")"))?;
    let arguments = call.arguments.keywords.iter().map(|keyword| {
        let value = match &keyword.value {
            Expr::StringLiteral(text) => text.value.to_str().into(),
            other => other.as_number_literal_expr()?.value.as_int()?.as_u64()?.into(),
        };
        Some((keyword.arg.as_ref()?.to_string(), value))
    });
    let arguments = arguments.collect::<Option<_>>().filter(|_| call.arguments.args.is_empty());
    let arguments =
        arguments.ok_or_else(|| refuse("each argument must be a keyword with a string or a whole number"))?;
    Ok(Statement { line: source.line(statement.start()), name: name.id.to_string(), arguments })
}
