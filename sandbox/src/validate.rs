//! The allow-list of syntax, builtins and methods.

use ruff_text_size::{Ranged, TextSize};
use rustpython_vm::compiler::ast::visitor::{self, Visitor};
use rustpython_vm::compiler::ast::{self, Expr, ExprContext, InterpolatedStringElement, Stmt};

use crate::Refusal;
use crate::source::Source;

/// The builtins that a scorer may call.
pub const BUILTINS: [&str; 22] = [
    "abs",
    "all",
    "any",
    "bool",
    "dict",
    "divmod",
    "enumerate",
    "float",
    "int",
    "len",
    "list",
    "max",
    "min",
    "next",
    "range",
    "reversed",
    "round",
    "set",
    "sorted",
    "str",
    "sum",
    "zip",
];
/// The methods that a scorer may call.
pub const METHODS: [&str; 42] = [
    "add",
    "append",
    "capitalize",
    "casefold",
    "copy",
    "count",
    "difference",
    "discard",
    "endswith",
    "extend",
    "find",
    "get",
    "index",
    "intersection",
    "isalnum",
    "isalpha",
    "isdigit",
    "isdisjoint",
    "islower",
    "issubset",
    "issuperset",
    "isupper",
    "items",
    "join",
    "keys",
    "lower",
    "lstrip",
    "partition",
    "pop",
    "replace",
    "rfind",
    "rstrip",
    "setdefault",
    "sort",
    "split",
    "splitlines",
    "startswith",
    "strip",
    "union",
    "update",
    "upper",
    "values",
];
/// The functions that the host provides.
pub const HELPERS: [&str; 6] =
    ["text_similarity", "nli_scores", "text_entities", "text_tokens", "call_llm", "call_llm_typed"];

/// The compiler recurses into each node.
const MAX_DEPTH: usize = 64;
const NO_IMPORTS: &str = "imports are not allowed; use string methods and the helpers";
const NO_ASYNC: &str = "async is not allowed";
const SIGNATURE: &str = "the source must be exactly one plain function, `def score(message, image):`";

pub(crate) fn scorer(module: &ast::ModModule, source: &Source) -> Result<(), Refusal> {
    let is_docstring = |statement: &&Stmt| {
        statement.as_expr_stmt().is_some_and(|statement| statement.value.is_string_literal_expr())
    };
    let mut statements = module.body.iter().skip_while(is_docstring);
    let function = match (statements.next(), statements.next()) {
        (Some(Stmt::FunctionDef(function)), None) if is_plain_score(function) => function,
        (Some(Stmt::FunctionDef(_)), Some(other)) | (Some(other), _) => {
            let is_import = matches!(other, Stmt::Import(_) | Stmt::ImportFrom(_));
            return Err(source.refuse(other.start(), if is_import { NO_IMPORTS } else { SIGNATURE }));
        }
        (None, _) => return Err(Refusal::new(SIGNATURE)),
    };
    let mut validator = Validator { depth: 0, fault: None };
    validator.visit_body(&function.body);
    match validator.fault {
        Some((offset, reason)) => Err(source.refuse(offset, reason)),
        None => Ok(()),
    }
}

fn is_plain_score(function: &ast::StmtFunctionDef) -> bool {
    let is_decorated =
        function.is_async || !function.decorator_list.is_empty() || function.type_params.is_some();
    function.name.as_str() == "score" && !is_decorated && takes(&function.parameters, 2)
}

/// Whether there are exactly `count` parameters, all plain and without defaults.
fn takes(parameters: &ast::Parameters, count: usize) -> bool {
    parameters.len() == count
        && parameters.args.len() == count
        && parameters.args.iter().all(|parameter| parameter.default.is_none())
}

struct Validator {
    depth: usize,
    fault: Option<(TextSize, String)>,
}

impl Validator {
    /// Walks into a node unless it, or an earlier one, is at fault.
    fn enter(&mut self, at: TextSize, fault: Option<String>, walk: impl FnOnce(&mut Self)) {
        if self.fault.is_some() {
            return;
        }
        if let Some(reason) = fault {
            self.fault = Some((at, reason));
        } else if self.depth > MAX_DEPTH {
            self.fault = Some((at, "this is nested too deeply; use simpler expressions".into()));
        } else {
            self.depth += 1;
            walk(self);
            self.depth -= 1;
        }
    }

    fn call(&mut self, call: &ast::ExprCall) {
        let name = match &*call.func {
            Expr::Attribute(method) => {
                self.visit_expr(&method.value);
                method.attr.as_str()
            }
            other => other.as_name_expr().map_or("", |name| name.id.as_str()),
        };
        for argument in &call.arguments.args {
            self.visit_expr(argument);
        }
        for keyword in &call.arguments.keywords {
            let is_sort_key =
                matches!(name, "sorted" | "sort" | "min" | "max") && keyword.arg.as_deref() == Some("key");
            // Such a lambda has no name, so it cannot call itself.
            if is_sort_key
                && let Expr::Lambda(lambda) = &keyword.value
                && lambda.parameters.as_ref().is_some_and(|parameters| takes(parameters, 1))
            {
                self.visit_expr(&lambda.body);
            } else {
                self.visit_expr(&keyword.value);
            }
        }
    }
}

impl Visitor<'_> for Validator {
    fn visit_stmt(&mut self, statement: &Stmt) {
        let fault = match statement {
            Stmt::For(each) if each.is_async => Some(NO_ASYNC),
            Stmt::Return(_)
            | Stmt::Assign(_)
            | Stmt::AugAssign(_)
            | Stmt::AnnAssign(_)
            | Stmt::Expr(_)
            | Stmt::Pass(_) => None,
            Stmt::If(_) | Stmt::For(_) | Stmt::While(_) | Stmt::Break(_) | Stmt::Continue(_) => None,
            Stmt::FunctionDef(_) | Stmt::ClassDef(_) => {
                Some("nested functions and classes are not allowed; write the logic inline")
            }
            Stmt::Import(_) | Stmt::ImportFrom(_) => Some(NO_IMPORTS),
            Stmt::Try(_) | Stmt::Raise(_) | Stmt::Assert(_) => {
                Some("exceptions are not allowed; test with `if` first")
            }
            _ => Some("this statement is not allowed; use assignments, `if`, loops and `return`"),
        };
        self.enter(statement.start(), fault.map(str::to_owned), |this| match assigned_item(statement) {
            // This is the one place where a subscript may be assigned to, so its parts are visited in its stead.
            Some((item, value)) => {
                this.visit_expr(&item.value);
                this.visit_expr(&item.slice);
                this.visit_expr(value);
            }
            None => visitor::walk_stmt(this, statement),
        });
    }

    /// Annotations are taken out before compiling.
    fn visit_annotation(&mut self, _: &Expr) {}

    fn visit_expr(&mut self, expression: &Expr) {
        self.enter(expression.start(), fault_in(expression), |this| match expression {
            Expr::Call(call) => this.call(call),
            _ => visitor::walk_expr(this, expression),
        });
    }

    fn visit_comprehension(&mut self, comprehension: &ast::Comprehension) {
        let fault = if comprehension.is_async { Some(NO_ASYNC.to_owned()) } else { None };
        self.enter(comprehension.start(), fault, |this| visitor::walk_comprehension(this, comprehension));
    }

    fn visit_interpolated_string_element(&mut self, element: &InterpolatedStringElement) {
        let spec = element.as_interpolation().and_then(|field| field.format_spec.as_ref());
        // A large or computed width could ask for any amount of memory.
        let is_short = |part: &InterpolatedStringElement| {
            part.as_literal().is_some_and(|part| {
                part.value.split(|c: char| !c.is_numeric()).all(|digits| digits.len() <= 2)
            })
        };
        let fault = match spec {
            Some(spec) if !spec.elements.iter().all(is_short) => {
                Some("a format must be a constant such as `.2f`".to_owned())
            }
            _ => None,
        };
        self.enter(element.start(), fault, |this| visitor::walk_interpolated_string_element(this, element));
    }
}

/// The `d[k]` and the `v` of `d[k] = v` or `d[k] += v`.
fn assigned_item(statement: &Stmt) -> Option<(&ast::ExprSubscript, &Expr)> {
    let (target, value) = match statement {
        Stmt::Assign(ast::StmtAssign { targets, value, .. }) if targets.len() == 1 => (&targets[0], value),
        Stmt::AugAssign(ast::StmtAugAssign { target, value, .. }) => (&**target, value),
        _ => return None,
    };
    let item = target.as_subscript_expr().filter(|item| !item.slice.is_slice_expr())?;
    Some((item, value))
}

fn fault_in(expression: &Expr) -> Option<String> {
    Some(match expression {
        Expr::Call(call) => match &*call.func {
            Expr::Name(name)
                if BUILTINS.contains(&name.id.as_str()) || HELPERS.contains(&name.id.as_str()) =>
            {
                return None;
            }
            Expr::Attribute(method) if METHODS.contains(&method.attr.as_str()) => return None,
            Expr::Attribute(method) => {
                format!("the method `{}` is not allowed; the methods are {}", method.attr, METHODS.join(", "))
            }
            Expr::Name(name) => format!(
                "`{}` cannot be called; the functions are {} and {}",
                name.id,
                BUILTINS.join(", "),
                HELPERS.join(", ")
            ),
            _ => "only functions and methods can be called, by their names".into(),
        },
        Expr::Attribute(access) => format!(
            "`.{}` is not allowed: attributes are for calling methods, and `image` is a dict",
            access.attr
        ),
        Expr::Name(name) if name.id.starts_with("__") => {
            format!("names such as `{}` are not allowed", name.id)
        }
        Expr::Lambda(_) => {
            "a lambda is allowed only as the `key=` of sorted, min or max, with one parameter".into()
        }
        Expr::Subscript(ast::ExprSubscript { ctx: ExprContext::Store, .. })
        | Expr::Starred(ast::ExprStarred { ctx: ExprContext::Store, .. }) => {
            "assign to plain names, or to one item at a time".into()
        }
        Expr::NumberLiteral(number) if number.value.is_complex() => "complex numbers are not allowed".into(),
        Expr::Await(_)
        | Expr::Yield(_)
        | Expr::YieldFrom(_)
        | Expr::TString(_)
        | Expr::BytesLiteral(_)
        | Expr::IpyEscapeCommand(_) => "this kind of expression is not allowed".into(),
        _ => return None,
    })
}
