//! Rewrites a validated function so that no work escapes the guards.
//!
//! | Source | Becomes |
//! | --- | --- |
//! | `a + b`, `a += b` | `$op("+", a, b)`, `a = $op("+=", a, b)` |
//! | `d[k] = v`, `d[k] += v` | `$store("=", d, k, v)`, `$store("+=", d, k, v)` |
//! | `x.split(s)` | `$method("split", x, s)` |
//! | `a < b`, `a in b`, `x[k]` | `$weigh(a) < $weigh(b)`, `$weigh(a) in $among(b)`, `$text(x)[$weigh(k)]` |
//! | the body of a loop or a lambda | `$tick(its size)`, then the body |
//!
//! No Python name holds a `$`, so a scorer can neither call nor replace a guard.

use std::cell::Cell;

use ruff_text_size::{Ranged, TextRange};
use rustpython_vm::compiler::ast::visitor::transformer::{self, Transformer};
use rustpython_vm::compiler::ast::{self, CmpOp, Expr, ExprContext, InterpolatedStringElement, Stmt};

pub(crate) fn function(module: &mut ast::ModModule) {
    for function in module.body.iter_mut().filter_map(Stmt::as_function_def_stmt_mut) {
        // Annotations are expressions, and have not been validated.
        function.returns = None;
        for parameter in &mut function.parameters.args {
            parameter.parameter.annotation = None;
        }
        Instrument::default().visit_body(&mut function.body);
    }
}

#[derive(Default)]
struct Instrument {
    /// The nodes visited so far, which sizes the body of a loop.
    nodes: Cell<u32>,
}

impl Transformer for Instrument {
    fn visit_stmt(&self, statement: &mut Stmt) {
        let range = statement.range();
        let before = self.count_node();
        if let Stmt::AnnAssign(annotated) = statement {
            *statement = match annotated.value.take() {
                Some(value) => assign(take(&mut annotated.target), *value),
                None => Stmt::Pass(ast::StmtPass { node_index: Default::default(), range }),
            };
        }
        transformer::walk_stmt(self, statement);
        match statement {
            Stmt::For(ast::StmtFor { body, .. }) | Stmt::While(ast::StmtWhile { body, .. }) => {
                body.insert(0, evaluate(self.tick(before, range)))
            }
            Stmt::Assign(ast::StmtAssign { targets, value, .. }) => {
                if let [Expr::Subscript(item)] = &mut targets[..] {
                    *statement = evaluate(guard(
                        "$store",
                        [text("=", range), take(&mut item.value), take(&mut item.slice), take(value)],
                        range,
                    ));
                }
            }
            Stmt::AugAssign(ast::StmtAugAssign { target, op, value, .. }) => {
                let op = text(&format!("{}=", op.as_str()), range);
                *statement = match take(target) {
                    Expr::Subscript(item) => {
                        evaluate(guard("$store", [op, *item.value, *item.slice, take(value)], range))
                    }
                    target => {
                        let current = name(target.as_name_expr().map_or("", |name| &name.id), range);
                        assign(target, guard("$op", [op, current, take(value)], range))
                    }
                };
            }
            _ => {}
        }
    }

    fn visit_expr(&self, expression: &mut Expr) {
        let range = expression.range();
        let before = self.count_node();
        transformer::walk_expr(self, expression);
        match expression {
            Expr::BinOp(ast::ExprBinOp { left, op, right, .. }) => {
                *expression = guard("$op", [text(op.as_str(), range), take(left), take(right)], range)
            }
            Expr::Compare(ast::ExprCompare { left, ops, comparators, .. }) => {
                wrap("$weigh", left);
                let is_lookup = matches!(**ops, [CmpOp::In | CmpOp::NotIn]);
                for right in comparators {
                    wrap(if is_lookup { "$among" } else { "$weigh" }, right);
                }
            }
            Expr::Call(ast::ExprCall { func, arguments, .. }) => {
                // A keyword without a name is `**mapping`.
                for mapping in arguments.keywords.iter_mut().filter(|keyword| keyword.arg.is_none()) {
                    wrap("$weigh", &mut mapping.value);
                }
                if let Expr::Attribute(method) = &mut **func {
                    let leading = [text(&method.attr, range), take(&mut method.value)];
                    arguments.args = leading.into_iter().chain(std::mem::take(&mut arguments.args)).collect();
                    **func = name("$method", range);
                }
            }
            Expr::Subscript(item) if item.ctx == ExprContext::Load => {
                wrap("$text", &mut item.value);
                if item.slice.is_slice_expr() {
                    wrap("$weigh", expression)
                } else {
                    wrap("$weigh", &mut item.slice)
                }
            }
            Expr::Slice(ast::ExprSlice { lower, upper, step, .. }) => {
                for bound in [lower, upper, step].into_iter().flatten() {
                    wrap("$weigh", bound);
                }
            }
            Expr::Starred(starred) => wrap("$spread", &mut starred.value),
            Expr::UnaryOp(unary) => wrap("$weigh", &mut unary.operand),
            // Elements and keys are hashed, which walks through them.
            Expr::Set(set) => {
                for element in set.elts.iter_mut().filter(|element| !element.is_starred_expr()) {
                    wrap("$weigh", element);
                }
            }
            Expr::Dict(dict) => {
                for item in &mut dict.items {
                    wrap("$weigh", item.key.as_mut().unwrap_or(&mut item.value));
                }
            }
            Expr::FString(_) => wrap("$weigh", expression),
            Expr::Lambda(lambda) => {
                *lambda.body = guard("$key", [self.tick(before, range), take(&mut lambda.body)], range)
            }
            Expr::ListComp(ast::ExprListComp { elt, generators, .. })
            | Expr::SetComp(ast::ExprSetComp { elt, generators, .. })
            | Expr::Generator(ast::ExprGenerator { elt, generators, .. })
            | Expr::DictComp(ast::ExprDictComp { key: elt, generators, .. }) => {
                wrap("$weigh", elt);
                for generator in generators {
                    generator.ifs.insert(0, self.tick(before, range));
                }
            }
            _ => {}
        }
    }

    fn visit_interpolated_string_element(&self, element: &mut InterpolatedStringElement) {
        transformer::walk_interpolated_string_element(self, element);
        if let InterpolatedStringElement::Interpolation(field) = element {
            wrap("$weigh", &mut field.expression);
        }
    }
}

impl Instrument {
    /// Counts one more node, and returns the count before it.
    fn count_node(&self) -> u32 {
        self.nodes.replace(self.nodes.get() + 1)
    }

    /// A charge for the nodes visited since the count was `before`.
    fn tick(&self, before: u32, range: TextRange) -> Expr {
        let value = ast::Number::Int((self.nodes.get() - before).into());
        guard(
            "$tick",
            [Expr::NumberLiteral(ast::ExprNumberLiteral { node_index: Default::default(), range, value })],
            range,
        )
    }
}

fn take(expression: &mut Expr) -> Expr {
    std::mem::replace(expression, Expr::NoneLiteral(Default::default()))
}

fn wrap(with: &str, expression: &mut Expr) {
    let range = expression.range();
    *expression = guard(with, [take(expression)], range);
}

fn guard<const N: usize>(guard: &str, arguments: [Expr; N], range: TextRange) -> Expr {
    let arguments = ast::Arguments {
        range,
        node_index: Default::default(),
        args: arguments.into(),
        keywords: Box::default(),
    };
    Expr::Call(ast::ExprCall {
        node_index: Default::default(),
        range,
        func: Box::new(name(guard, range)),
        arguments,
    })
}

fn name(id: &str, range: TextRange) -> Expr {
    Expr::Name(ast::ExprName { node_index: Default::default(), range, id: id.into(), ctx: ExprContext::Load })
}

fn text(value: &str, range: TextRange) -> Expr {
    ast::StringLiteral {
        range,
        node_index: Default::default(),
        value: value.into(),
        flags: ast::StringLiteralFlags::empty(),
    }
    .into()
}

fn assign(target: Expr, value: Expr) -> Stmt {
    Stmt::Assign(ast::StmtAssign {
        node_index: Default::default(),
        range: value.range(),
        targets: vec![target],
        value: Box::new(value),
    })
}

fn evaluate(value: Expr) -> Stmt {
    Stmt::Expr(ast::StmtExpr { node_index: Default::default(), range: value.range(), value: Box::new(value) })
}
