//! Values crossing between the host and a scorer.

use rustpython_vm::builtins::{PyDict, PyFloat, PyInt, PyStr};
use rustpython_vm::{AsObject, PyObject, PyResult, VirtualMachine};
use serde_json::Value;

pub(crate) fn to_python(value: &Value, vm: &VirtualMachine) -> PyResult {
    Ok(match value {
        Value::Null => vm.ctx.none(),
        Value::Bool(flag) => vm.ctx.new_bool(*flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => vm.ctx.new_int(whole).into(),
            None => vm.ctx.new_float(number.as_f64().unwrap_or_default()).into(),
        },
        Value::String(text) => vm.ctx.new_str(text.as_str()).into(),
        Value::Array(items) => {
            vm.ctx.new_list(items.iter().map(|item| to_python(item, vm)).collect::<PyResult<_>>()?).into()
        }
        Value::Object(members) => {
            let dict = vm.ctx.new_dict();
            for (key, value) in members {
                dict.set_item(key.as_str(), to_python(value, vm)?, vm)?;
            }
            dict.into()
        }
    })
}

/// `value` must have been weighed, which bounds its depth.
pub(crate) fn to_json(value: &PyObject, vm: &VirtualMachine) -> PyResult<Value> {
    Ok(if let Some(text) = value.downcast_ref::<PyStr>() {
        text.to_string().into()
    } else if let Some(number) = value.downcast_ref::<PyFloat>() {
        number.to_f64().into()
    } else if value.class().is(vm.ctx.types.bool_type) {
        value.is(&vm.ctx.true_value).into()
    } else if let Some(number) = value.downcast_ref::<PyInt>() {
        number.try_to_primitive::<i64>(vm)?.into()
    } else if let Some(dict) = value.downcast_ref::<PyDict>() {
        let members = dict.into_iter().map(|(key, item)| Ok((key.str(vm)?.to_string(), to_json(&item, vm)?)));
        Value::Object(members.collect::<PyResult<_>>()?)
    } else if vm.is_none(value) {
        Value::Null
    } else {
        Value::Array(vm.extract_elements_with(value, |item| to_json(&item, vm))?)
    })
}
