//! The fuel of the current run, and what a value weighs in it.

use std::cell::Cell;

use rustpython_vm::builtins::{
    PyComplex, PyDict, PyGenerator, PyInt, PyList, PyRange, PySet, PyStr, PyTuple,
};
use rustpython_vm::{AsObject, PyObject, PyObjectRef, PyResult, VirtualMachine};

/// The fuel of one run. A unit is about one node of syntax, one element, or 16 bytes of text.
const FUEL: u64 = 200_000;
pub(crate) const BYTES_PER_UNIT: u64 = 16;
const LONGEST_TEXT: usize = 64 << 10;
const DEEPEST: usize = 16;

thread_local! {
    static LEFT: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn refuel() {
    LEFT.set(FUEL);
}

pub(crate) fn charge(units: u64, vm: &VirtualMachine) -> PyResult<()> {
    let left = LEFT.get();
    LEFT.set(left.saturating_sub(units));
    if units > left {
        return Err(vm.new_runtime_error(
            "the scorer does too much work; use fewer and shorter loops, and smaller values",
        ));
    }
    Ok(())
}

/// Charges for everything that `value` holds, repeats included, and returns the charge.
pub(crate) fn weigh(value: &PyObject, vm: &VirtualMachine) -> PyResult<u64> {
    weigh_apart(value, None, vm)
}

/// The same for a value that is about to be put inside `container`, and so must not hold it.
pub(crate) fn weigh_apart(
    value: &PyObject,
    container: Option<&PyObject>,
    vm: &VirtualMachine,
) -> PyResult<u64> {
    let before = LEFT.get();
    walk(value, container, DEEPEST, vm)?;
    Ok(before - LEFT.get())
}

fn walk(value: &PyObject, container: Option<&PyObject>, depth: usize, vm: &VirtualMachine) -> PyResult<()> {
    charge(1, vm)?;
    let refuse = |reason: &str| Err(vm.new_value_error(reason.to_owned()));
    let each = |items: &[PyObjectRef]| items.iter().try_for_each(|item| walk(item, container, depth - 1, vm));
    if let Some(text) = value.downcast_ref::<PyStr>() {
        if text.byte_len() > LONGEST_TEXT {
            refuse("a string grew too long")
        } else {
            charge(text.byte_len() as u64 / BYTES_PER_UNIT, vm)
        }
    } else if let Some(number) = value.downcast_ref::<PyInt>() {
        if number.as_bigint().bits() > 64 { refuse("an integer grew past 64 bits") } else { Ok(()) }
    } else if depth == 0 || container.is_some_and(|container| container.is(value)) {
        refuse("a value is nested too deeply, or inside itself")
    } else if let Some(list) = value.downcast_ref::<PyList>() {
        each(&list.borrow_vec())
    } else if let Some(tuple) = value.downcast_ref::<PyTuple>() {
        each(tuple.as_slice())
    } else if let Some(dict) = value.downcast_ref::<PyDict>() {
        dict.into_iter().try_for_each(|(key, item)| each(&[key, item]))
    } else if value.downcastable::<PySet>() || value.class().name().starts_with("dict_") {
        each(&vm.extract_elements_with(value, Ok)?)
    } else if value.downcastable::<PyRange>() {
        charge(value.length(vm)? as u64, vm)
    } else if value.downcastable::<PyComplex>() {
        refuse("complex numbers are not allowed")
    } else if value.downcastable::<PyGenerator>() {
        // Its text and its hash are its address, which differs from run to run.
        refuse("a generator can only be looped over or passed to a function; use a list")
    } else {
        Ok(())
    }
}
