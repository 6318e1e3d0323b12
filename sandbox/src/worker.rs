//! Long-lived threads that own the interpreters, which can be neither sent nor dropped without a leak.

use std::cell::{LazyCell, RefCell};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};

use rustpython_vm::builtins::{PyBaseExceptionRef, PyDictRef, PyStr};
use rustpython_vm::compiler::CodeObject;
use rustpython_vm::function::ArgMapping;
use rustpython_vm::scope::Scope;
use rustpython_vm::{AsObject, Interpreter, PyObjectRef, PyResult, Settings, VirtualMachine};
use serde_json::Value;

use crate::{Helpers, Refusal, guard, values, weigh};

/// Room for the deepest source and values that the limits let through. Little of it is ever touched.
const STACK_BYTES: usize = 128 << 20;
const MOST_HELPER_CALLS: usize = 32;
/// Only generators that draw on generators can nest frames.
const MOST_FRAMES: usize = 48;

type Job = Box<dyn FnOnce(&Machine) + Send>;

/// The workers that have no job. There are never more than were once busy together.
static IDLE: Mutex<Vec<Sender<Job>>> = Mutex::new(Vec::new());

thread_local! {
    /// The helpers of the current run, and the calls that it has left.
    static HELPERS: RefCell<Option<(Arc<dyn Helpers>, usize)>> = const { RefCell::new(None) };
}

pub(crate) fn run<T: Send + 'static>(
    job: impl FnOnce(&Machine) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let idle = || IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    let spare = idle().pop();
    let worker = match spare {
        Some(worker) => worker,
        None => spawn().map_err(|cause| Refusal::new(format!("cannot start the interpreter: {cause}")))?,
    };
    let (reply, outcome) = channel();
    // If either end is gone, the wait below fails.
    let _ = worker.send(Box::new(move |machine| {
        let _ = reply.send(job(machine));
    }));
    // A worker that panicked is not put back.
    let outcome = outcome.recv().map_err(|_| Refusal::new("the interpreter failed on this source"))?;
    idle().push(worker);
    outcome
}

fn spawn() -> std::io::Result<Sender<Job>> {
    let (sender, jobs) = channel::<Job>();
    std::thread::Builder::new().name("tersec-sandbox".into()).stack_size(STACK_BYTES).spawn(move || {
        let machine = Machine(LazyCell::new(start));
        for job in jobs {
            job(&machine);
        }
    })?;
    Ok(sender)
}

/// An interpreter and the guarded builtins, started when first needed.
pub(crate) struct Machine(LazyCell<(Interpreter, PyResult<PyDictRef>)>);

fn start() -> (Interpreter, PyResult<PyDictRef>) {
    let mut settings = Settings::default();
    // Sets then iterate in the same order everywhere.
    settings.hash_seed = Some(0);
    settings.install_signal_handlers = false;
    let interpreter = Interpreter::without_stdlib(settings);
    let builtins = interpreter.enter(|vm| {
        vm.recursion_limit.set(MOST_FRAMES);
        guard::builtins(vm)
    });
    (interpreter, builtins)
}

impl Machine {
    pub fn score(
        &self,
        code: &CodeObject,
        message: &str,
        images: &[Value],
        helpers: &Arc<dyn Helpers>,
    ) -> Vec<Result<f64, Refusal>> {
        let (interpreter, builtins) = &*self.0;
        interpreter.enter(|vm| {
            // A function that can assign no global and has no defaults keeps nothing between calls.
            let function = builtins.clone().and_then(|builtins| define(code, builtins, vm));
            let mut scores = Vec::new();
            for image in images {
                weigh::refuel();
                HELPERS.set(Some((Arc::clone(helpers), MOST_HELPER_CALLS)));
                let score = function.clone().and_then(|function| call(&function, message, image, vm));
                HELPERS.set(None);
                scores.push(score.map_err(|exception| refusal(&exception, vm)));
            }
            scores
        })
    }
}

fn define(code: &CodeObject, builtins: PyDictRef, vm: &VirtualMachine) -> PyResult {
    // Defined apart from its globals, it cannot reach itself.
    let globals = vm.ctx.new_dict();
    let locals = vm.ctx.new_dict();
    globals.set_item("__builtins__", builtins.into(), vm)?;
    let scope = Scope::new(Some(ArgMapping::from_dict_exact(locals.clone())), globals);
    vm.run_code_obj(vm.ctx.new_code(code.clone()), scope)?;
    locals.get_item("score", vm)
}

fn call(function: &PyObjectRef, message: &str, image: &Value, vm: &VirtualMachine) -> PyResult<f64> {
    let result = function.call((message, values::to_python(image, vm)?), vm)?;
    // `float` would take "7", and a scorer that returns text has made a mistake.
    if !result.downcastable::<PyStr>()
        && let Some(number) = result.try_float_opt(vm).transpose()?
        && number.to_f64().is_finite()
    {
        return Ok(number.to_f64());
    }
    Err(vm.new_type_error(format!("score must return a finite number, not this {}", result.class().name())))
}

fn refusal(exception: &PyBaseExceptionRef, vm: &VirtualMachine) -> Refusal {
    let frames = std::iter::successors(exception.__traceback__(), |frame| frame.next.lock().clone());
    // An exception can hold a whole value, such as a missing key.
    let message =
        exception.as_object().str(vm).map(|text| text.to_string().chars().take(200).collect::<String>());
    Refusal {
        line: frames.last().map(|frame| frame.lineno.get()),
        reason: format!("{}: {}", exception.class().name(), message.unwrap_or_default()),
    }
}

pub(crate) fn call_helper(name: &str, arguments: &[Value]) -> Result<Value, String> {
    HELPERS.with_borrow_mut(|current| match current {
        Some((helpers, left)) if *left > 0 => {
            *left -= 1;
            helpers.call(name, arguments)
        }
        _ => Err(format!("a scorer may make {MOST_HELPER_CALLS} helper calls")),
    })
}
