//! A call with its long strings, such as the file that it wrote, as stubs. The arguments keep their shape.

use tersec_ir::{Kind, Loss, Rendering};

use crate::input::{Input, Pass, Stage};
use crate::text::names::{Names, mentions};
use crate::text::note;
use crate::value::Value;

pub(super) const PASS: Pass = Pass { kinds: &[Kind::Call], stage: Stage::Arrival, propose };

/// A shorter string is as cheap as its stub.
const SHORTEST: usize = 120;

/// The call with all its long strings hidden and, for an edit, with only the text that it replaced.
fn propose(input: &Input) -> Vec<Rendering> {
    let names = &mut *input.names.lock().expect("no pass panics");
    let Some(arguments @ Value::Map(_)) = Value::json(input.text()) else { return Vec::new() };
    arguments.strings().filter(|(_, text)| text.len() < SHORTEST).for_each(|(_, text)| names.learn(text));
    let stubs: Vec<_> = arguments.strings().map(|(key, text)| (key, stub_for(input, text, names))).collect();

    let offer = |loss, hides: &dyn Fn(&str) -> bool| {
        let mut stubs = stubs.iter().map(|(key, stub)| stub.as_deref().filter(|_| hides(key)));
        stubs.clone().flatten().next()?;
        let mut arguments = arguments.clone();
        arguments.edit_strings(&mut |_| stubs.next()?.map(|stub| Value::Text(stub.into())));
        Some(input.rendering(arguments.to_json(), loss))
    };
    let is_replaced = |key: &str| input.facts.path.is_some() && key.starts_with("old");
    [offer(Loss::Text { names: 0.0 }, &|_| true), offer(Loss::Replaced, &is_replaced)]
        .into_iter()
        .flatten()
        .collect()
}

fn stub_for(input: &Input, text: &str, names: &mut Names) -> Option<String> {
    let stub = (text.len() >= SHORTEST).then(|| {
        // A command is known by its first words; a file is known by its path.
        let opening = if input.facts.path.is_some() { String::new() } else { note::quoted(text, 60) + " " };
        opening + &input.hidden(note::extent(text)) + &mentions(&names.introduced([text]))
    });
    stub.filter(|stub| stub.len() < text.len())
}
