//! The only builtins that a scorer has. Each charges for its operands first and for its result after,
//! and an operation whose result can dwarf its operands is priced before it runs.

use rustpython_vm::builtins::{
    PyDict, PyDictRef, PyGenerator, PyInt, PyList, PySet, PyStr, PyStrRef, PyTuple,
};
use rustpython_vm::function::FuncArgs;
use rustpython_vm::{AsObject, PyObject, PyObjectRef, PyResult, VirtualMachine};

use crate::validate::{BUILTINS, HELPERS};
use crate::values;
use crate::weigh::{BYTES_PER_UNIT, charge, weigh, weigh_apart};

/// What any guarded operation costs.
const STEP: u64 = 4;
/// Methods whose time does not grow with their receiver.
const CONSTANT_TIME: [&str; 5] = ["add", "append", "discard", "get", "setdefault"];
const STORING: [&str; 5] = ["add", "append", "extend", "setdefault", "update"];
/// What sorting costs over one pass.
const SORTING: u64 = 8;

pub(crate) fn builtins(vm: &VirtualMachine) -> PyResult<PyDictRef> {
    let weighed = |skip: fn(&PyObject) -> bool| {
        move |value: PyObjectRef, vm: &VirtualMachine| -> PyResult {
            if skip(&value) { charge(1, vm).map(|()| value) } else { weigh(&value, vm).map(|_| value) }
        }
    };
    let mut functions = vec![
        (
            "$tick",
            vm.new_function("tick", |nodes: u64, vm: &VirtualMachine| {
                charge(nodes + STEP, vm).map(|()| true)
            }),
        ),
        (
            "$key",
            vm.new_function("key", |_: bool, key: PyObjectRef, vm: &VirtualMachine| {
                charge(weigh(&key, vm)? * SORTING, vm).map(|()| key)
            }),
        ),
        ("$weigh", vm.new_function("weigh", weighed(|_| false))),
        (
            "$among",
            vm.new_function(
                "among",
                weighed(|value| {
                    value.downcastable::<PyDict>()
                        || value.downcastable::<PySet>()
                        || value.downcastable::<PyGenerator>()
                }),
            ),
        ),
        ("$text", vm.new_function("text", weighed(|value| !value.downcastable::<PyStr>()))),
        (
            "$op",
            vm.new_function(
                "op",
                |op: PyStrRef, left: PyObjectRef, right: PyObjectRef, vm: &VirtualMachine| {
                    operate(op.to_str().unwrap_or_default(), &left, &right, vm)
                },
            ),
        ),
        (
            "$spread",
            vm.new_function("spread", |value: PyObjectRef, vm: &VirtualMachine| {
                finish(listed(value, vm)?, vm)
            }),
        ),
        ("$store", vm.new_function("store", store)),
        ("$method", vm.new_function("method", method)),
    ];
    functions.extend(BUILTINS.map(|name| {
        (
            name,
            vm.new_function(name, move |arguments: FuncArgs, vm: &VirtualMachine| {
                builtin(name, arguments, vm)
            }),
        )
    }));
    functions.extend(HELPERS.map(|name| {
        (
            name,
            vm.new_function(name, move |arguments: FuncArgs, vm: &VirtualMachine| {
                helper(name, arguments, vm)
            }),
        )
    }));
    let builtins = vm.ctx.new_dict();
    functions.into_iter().try_for_each(|(name, function)| builtins.set_item(name, function.into(), vm))?;
    Ok(builtins)
}

/// The size of an integer, without its sign.
fn magnitude(value: &PyObject) -> Option<u64> {
    value.downcast_ref::<PyInt>().map(|number| number.as_bigint().magnitude().try_into().unwrap_or(u64::MAX))
}

fn bytes(value: Option<&PyObjectRef>) -> u64 {
    value.and_then(|value| value.downcast_ref::<PyStr>()).map_or(0, |text| text.byte_len() as u64)
}

fn finish(result: PyObjectRef, vm: &VirtualMachine) -> PyResult {
    charge(STEP, vm)?;
    weigh(&result, vm).map(|_| result)
}

fn operate(op: &str, left: &PyObjectRef, right: &PyObjectRef, vm: &VirtualMachine) -> PyResult {
    let is_sequence = |value: &PyObject| {
        value.downcastable::<PyStr>() || value.downcastable::<PyList>() || value.downcastable::<PyTuple>()
    };
    let grows = matches!(op, "+=" | "|=")
        && (left.downcastable::<PyList>() || left.downcastable::<PyDict>())
        && !left.is(right);
    let right = &listed(right.clone(), vm)?;
    let weights = [weigh(left, vm)?, weigh_apart(right, grows.then_some(left), vm)?];
    match op.trim_end_matches('=') {
        "*" if is_sequence(left) => charge(weights[0].saturating_mul(magnitude(right).unwrap_or(0)), vm)?,
        "*" if is_sequence(right) => charge(weights[1].saturating_mul(magnitude(left).unwrap_or(0)), vm)?,
        "**" | "<<" if magnitude(left).is_some() && magnitude(right).is_some_and(|power| power > 64) => {
            return Err(vm.new_value_error("an integer grew past 64 bits"));
        }
        "%" if is_sequence(left) => {
            return Err(vm.new_type_error("% formatting is not allowed; use an f-string"));
        }
        _ => {}
    }
    let result = match op {
        "+=" => vm._iadd(left, right),
        "-=" => vm._isub(left, right),
        "*=" => vm._imul(left, right),
        "|=" => vm._ior(left, right),
        "&=" => vm._iand(left, right),
        "^=" => vm._ixor(left, right),
        "+" => vm._add(left, right),
        "-" => vm._sub(left, right),
        "*" => vm._mul(left, right),
        "|" => vm._or(left, right),
        "&" => vm._and(left, right),
        "^" => vm._xor(left, right),
        "/" | "/=" => vm._truediv(left, right),
        "//" | "//=" => vm._floordiv(left, right),
        "%" | "%=" => vm._mod(left, right),
        "**" | "**=" => vm._pow(left, right, vm.ctx.none.as_object()),
        "<<" | "<<=" => vm._lshift(left, right),
        ">>" | ">>=" => vm._rshift(left, right),
        _ => Err(vm.new_type_error(format!("the operator {op} is not allowed"))),
    };
    finish(result?, vm)
}

fn store(
    op: PyStrRef,
    container: PyObjectRef,
    key: PyObjectRef,
    value: PyObjectRef,
    vm: &VirtualMachine,
) -> PyResult<()> {
    charge(STEP + weigh(&key, vm)?, vm)?;
    let value = match &*op.to_string() {
        "=" => value,
        op => operate(op, &container.get_item(&*key, vm)?, &value, vm)?,
    };
    weigh_apart(&value, Some(&container), vm)?;
    container.set_item(&*key, value, vm)
}

/// Runs a generator to its end, so that what it yields can be weighed.
fn listed(value: PyObjectRef, vm: &VirtualMachine) -> PyResult {
    Ok(if value.downcastable::<PyGenerator>() {
        vm.ctx.new_list(vm.extract_elements_with(&value, Ok)?).into()
    } else {
        value
    })
}

/// Charges for the arguments of a call, and returns the charge.
fn admit(arguments: &mut FuncArgs, container: Option<&PyObject>, vm: &VirtualMachine) -> PyResult<u64> {
    let mut weight = 0;
    for argument in arguments.args.iter_mut().chain(arguments.kwargs.values_mut()) {
        *argument = listed(argument.clone(), vm)?;
        weight += weigh_apart(argument, container, vm)?;
    }
    Ok(weight)
}

fn builtin(name: &'static str, mut arguments: FuncArgs, vm: &VirtualMachine) -> PyResult {
    // These look at no more than they need, and a generator charges for itself.
    let is_lazy = name == "len"
        || matches!(name, "any" | "all" | "next")
            && arguments.args.first().is_some_and(|first| first.downcastable::<PyGenerator>());
    let weight = if is_lazy { 0 } else { admit(&mut arguments, None, vm)? };
    let iterates = !matches!(name, "len" | "str" | "int" | "float" | "bool");
    let characters =
        if iterates { arguments.args.iter().map(|argument| bytes(Some(argument))).sum() } else { 0 };
    charge(if name == "sorted" { (weight + characters) * SORTING } else { characters }, vm)?;
    let second = arguments.args.get(1).or(arguments.kwargs.values().next());
    match name {
        "round"
            if arguments
                .kwargs
                .values()
                .chain(second)
                .any(|digits| magnitude(digits).is_some_and(|digits| digits > 30)) =>
        {
            return Err(vm.new_value_error("round to at most 30 digits"));
        }
        "sum" if second.is_some_and(|start| start.length_opt(vm).is_some()) => {
            return Err(vm.new_type_error("sum adds numbers only"));
        }
        _ => {}
    }
    let result = vm.builtins.get_attr(name, vm)?.call(arguments, vm)?;
    // Lazy, these could follow a list as it grows, with no loop to charge.
    let is_view = matches!(name, "zip" | "enumerate" | "reversed");
    finish(if is_view { vm.ctx.new_list(vm.extract_elements_with(&result, Ok)?).into() } else { result }, vm)
}

fn method(mut arguments: FuncArgs, vm: &VirtualMachine) -> PyResult {
    let (name, receiver) = (arguments.args.remove(0).str(vm)?, arguments.args.remove(0));
    let (method, name) = (receiver.get_attr(&name, vm)?, &*name.to_string());
    admit(&mut arguments, STORING.contains(&name).then_some(&receiver), vm)?;
    let weight = if CONSTANT_TIME.contains(&name) { 0 } else { weigh(&receiver, vm)? };
    let (own, first) = (bytes(Some(&receiver)), arguments.args.first());
    let extra = match name {
        "replace" => (own + 1) / bytes(first).max(1) * bytes(arguments.args.get(1)) / BYTES_PER_UNIT,
        "strip" | "lstrip" | "rstrip" => own * bytes(first) / (BYTES_PER_UNIT * BYTES_PER_UNIT),
        "join" => first
            .and_then(|parts| parts.length(vm).ok())
            .map_or(0, |parts| parts as u64 * (1 + own / BYTES_PER_UNIT)),
        "sort" => weight * SORTING,
        "union" | "intersection" | "difference" => weight * arguments.args.len() as u64,
        _ => 0,
    };
    let characters = if own == 0 && !CONSTANT_TIME.contains(&name) {
        arguments.args.iter().map(|argument| bytes(Some(argument))).sum()
    } else {
        0
    };
    charge(extra + characters, vm)?;
    let result = method.call(arguments, vm)?;
    if CONSTANT_TIME.contains(&name) { charge(STEP, vm).map(|()| result) } else { finish(result, vm) }
}

fn helper(name: &'static str, mut arguments: FuncArgs, vm: &VirtualMachine) -> PyResult {
    admit(&mut arguments, None, vm)?;
    if !arguments.kwargs.is_empty() {
        return Err(vm.new_type_error(format!("{name} takes no keywords; give its arguments in order")));
    }
    let arguments =
        arguments.args.iter().map(|argument| values::to_json(argument, vm)).collect::<PyResult<Vec<_>>>()?;
    let result = crate::worker::call_helper(name, &arguments)
        .map_err(|reason| vm.new_runtime_error(format!("{name}: {reason}")))?;
    finish(values::to_python(&result, vm)?, vm)
}
