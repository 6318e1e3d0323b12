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
/// Methods that put their arguments inside their receiver.
const STORING: [&str; 5] = ["add", "append", "extend", "setdefault", "update"];
/// What sorting costs over one pass.
const SORTING: u64 = 8;

pub(crate) fn builtins(vm: &VirtualMachine) -> PyResult<PyDictRef> {
    let mut functions = vec![
        ("$tick", vm.new_function("tick", tick)),
        ("$key", vm.new_function("key", sort_key)),
        ("$weigh", vm.new_function("weigh", weighed)),
        ("$among", vm.new_function("among", searched)),
        ("$text", vm.new_function("text", indexed)),
        ("$op", vm.new_function("op", operator)),
        ("$spread", vm.new_function("spread", spread)),
        ("$store", vm.new_function("store", store)),
        ("$method", vm.new_function("method", method)),
    ];
    for name in BUILTINS {
        let guarded = move |arguments: FuncArgs, vm: &VirtualMachine| builtin(name, arguments, vm);
        functions.push((name, vm.new_function(name, guarded)));
    }
    for name in HELPERS {
        let guarded = move |arguments: FuncArgs, vm: &VirtualMachine| helper(name, arguments, vm);
        functions.push((name, vm.new_function(name, guarded)));
    }
    let builtins = vm.ctx.new_dict();
    for (name, function) in functions {
        builtins.set_item(name, function.into(), vm)?;
    }
    Ok(builtins)
}

/// One round of a loop. It is true, so that it can stand as a comprehension's first condition.
fn tick(nodes: u64, vm: &VirtualMachine) -> PyResult<bool> {
    charge(nodes + STEP, vm)?;
    Ok(true)
}

/// What a `key=` lambda returns, which will be compared many times.
fn sort_key(_tick: bool, key: PyObjectRef, vm: &VirtualMachine) -> PyResult {
    charge(weigh(&key, vm)? * SORTING, vm)?;
    Ok(key)
}

fn weighed(value: PyObjectRef, vm: &VirtualMachine) -> PyResult {
    weigh(&value, vm)?;
    Ok(value)
}

/// The right side of `in`. A dict or a set is not walked through, and a generator charges for itself.
fn searched(value: PyObjectRef, vm: &VirtualMachine) -> PyResult {
    if value.downcastable::<PyDict>() || value.downcastable::<PySet>() || value.downcastable::<PyGenerator>()
    {
        charge(1, vm)?;
        return Ok(value);
    }
    weighed(value, vm)
}

/// The `x` of `x[k]`. Only a string has to be walked through to find an item.
fn indexed(value: PyObjectRef, vm: &VirtualMachine) -> PyResult {
    if value.downcastable::<PyStr>() {
        return weighed(value, vm);
    }
    charge(1, vm)?;
    Ok(value)
}

fn operator(op: PyStrRef, left: PyObjectRef, right: PyObjectRef, vm: &VirtualMachine) -> PyResult {
    operate(op.to_str().unwrap_or_default(), &left, &right, vm)
}

/// The `x` of `*x`.
fn spread(value: PyObjectRef, vm: &VirtualMachine) -> PyResult {
    finish(listed(value, vm)?, vm)
}

/// The size of an integer, without its sign.
fn magnitude(value: &PyObject) -> Option<u64> {
    value.downcast_ref::<PyInt>().map(|number| number.as_bigint().magnitude().try_into().unwrap_or(u64::MAX))
}

/// The length of a string, and 0 for anything else.
fn bytes(value: Option<&PyObjectRef>) -> u64 {
    value.and_then(|value| value.downcast_ref::<PyStr>()).map_or(0, |text| text.byte_len() as u64)
}

/// Charges for an operation and for its result.
fn finish(result: PyObjectRef, vm: &VirtualMachine) -> PyResult {
    charge(STEP, vm)?;
    weighed(result, vm)
}

fn operate(op: &str, left: &PyObjectRef, right: &PyObjectRef, vm: &VirtualMachine) -> PyResult {
    let is_sequence = |value: &PyObject| {
        value.downcastable::<PyStr>() || value.downcastable::<PyList>() || value.downcastable::<PyTuple>()
    };
    let grows = matches!(op, "+=" | "|=")
        && (left.downcastable::<PyList>() || left.downcastable::<PyDict>())
        && !left.is(right);
    let right = &listed(right.clone(), vm)?;
    let left_weight = weigh(left, vm)?;
    let right_weight = if grows { weigh_apart(right, Some(left), vm)? } else { weigh(right, vm)? };
    match op.trim_end_matches('=') {
        "*" if is_sequence(left) => charge(left_weight.saturating_mul(magnitude(right).unwrap_or(0)), vm)?,
        "*" if is_sequence(right) => charge(right_weight.saturating_mul(magnitude(left).unwrap_or(0)), vm)?,
        "**" | "<<" if magnitude(left).is_some() && magnitude(right).is_some_and(|power| power > 64) => {
            return Err(vm.new_value_error("an integer grew past 64 bits"));
        }
        // A width in the format could ask for any amount of memory.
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
    if value.downcastable::<PyGenerator>() { to_list(&value, vm) } else { Ok(value) }
}

fn to_list(iterable: &PyObject, vm: &VirtualMachine) -> PyResult {
    Ok(vm.ctx.new_list(vm.extract_elements_with(iterable, Ok)?).into())
}

/// The characters in the arguments that are strings. Looping over a string makes an object of each.
fn characters(arguments: &FuncArgs) -> u64 {
    arguments.args.iter().map(|argument| bytes(Some(argument))).sum()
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
    let takes_generator = arguments.args.first().is_some_and(|first| first.downcastable::<PyGenerator>());
    let is_lazy = name == "len" || (matches!(name, "any" | "all" | "next") && takes_generator);
    let weight = if is_lazy { 0 } else { admit(&mut arguments, None, vm)? };
    match name {
        "len" | "str" | "int" | "float" | "bool" => {}
        "sorted" => charge((weight + characters(&arguments)) * SORTING, vm)?,
        _ => charge(characters(&arguments), vm)?,
    }
    let second = arguments.args.get(1).or(arguments.kwargs.values().next());
    // Rounding works out ten to the power of the digits.
    if name == "round" && arguments.kwargs.values().chain(second).any(|digits| magnitude(digits) > Some(30)) {
        return Err(vm.new_value_error("round to at most 30 digits"));
    }
    // Adding up lists copies them at each step.
    if name == "sum" && second.is_some_and(|start| start.length_opt(vm).is_some()) {
        return Err(vm.new_type_error("sum adds numbers only"));
    }
    let mut result = vm.builtins.get_attr(name, vm)?.call(arguments, vm)?;
    // Lazy, these could follow a list as it grows, with no loop to charge.
    if matches!(name, "zip" | "enumerate" | "reversed") {
        result = to_list(&result, vm)?;
    }
    finish(result, vm)
}

/// The arguments are the method's name, its receiver, and then its own.
fn method(mut arguments: FuncArgs, vm: &VirtualMachine) -> PyResult {
    let name = arguments.args.remove(0).str(vm)?;
    let receiver = arguments.args.remove(0);
    let method = receiver.get_attr(&name, vm)?;
    let name = &*name.to_string();
    let container = if STORING.contains(&name) { Some(&*receiver) } else { None };
    admit(&mut arguments, container, vm)?;
    if CONSTANT_TIME.contains(&name) {
        let result = method.call(arguments, vm)?;
        charge(STEP, vm)?;
        return Ok(result);
    }

    let weight = weigh(&receiver, vm)?;
    let length = bytes(Some(&receiver));
    let first = arguments.args.first();
    // These do more than one pass over what they are given.
    let mut extra = match name {
        "replace" => (length + 1) / bytes(first).max(1) * bytes(arguments.args.get(1)) / BYTES_PER_UNIT,
        "strip" | "lstrip" | "rstrip" => length * bytes(first) / (BYTES_PER_UNIT * BYTES_PER_UNIT),
        "join" => {
            let parts = first.and_then(|parts| parts.length(vm).ok()).unwrap_or(0);
            parts as u64 * (1 + length / BYTES_PER_UNIT)
        }
        "sort" => weight * SORTING,
        "union" | "intersection" | "difference" => weight * arguments.args.len() as u64,
        _ => 0,
    };
    // A list or a set loops over a string that it is given.
    if length == 0 {
        extra += characters(&arguments);
    }
    charge(extra, vm)?;
    finish(method.call(arguments, vm)?, vm)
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
