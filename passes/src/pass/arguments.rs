//! A call with its long strings, such as the file that it wrote, as stubs. The arguments keep their shape.

use std::sync::Arc;

use tersec_ir::{Loss, Rendering};

use super::data::Value;
use super::names::Names;
use super::{Input, stub};
use crate::note;

/// A shorter string is as cheap as its stub.
const SHORTEST: usize = 200;

pub(super) fn offer(input: &Input, names: &mut Names) -> Option<Arc<Rendering>> {
    let mut arguments = Value::json(input.text()).filter(|arguments| matches!(arguments, Value::Map(_)))?;
    arguments
        .strings()
        .filter(|(_, text)| text.len() < (crate::tune("SA", 200.0) as usize))
        .for_each(|(_, text)| names.learn(text));
    let mut changed = false;
    arguments.edit_strings(&mut |text| {
        let stub = (text.len() >= crate::tune("SA", 200.0) as usize).then(|| {
            // A command is known by its first words; a file is known by its path.
            let opening =
                if input.facts.path.is_some() { String::new() } else { note::quoted(text, 60) + " " };
            opening + &input.hidden(note::extent(text)) + &stub::mentions(&names.introduced([text]))
        });
        changed |= stub.is_some();
        stub.filter(|stub| stub.len() < text.len()).map(|stub| Value::Text(stub.into()))
    });
    changed.then(|| input.offer("arguments", arguments.to_json(), Loss::Text { names: 0.0 }, Vec::new()))?
}
