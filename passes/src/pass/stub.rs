//! A result as a stub: how much is hidden, how to get it, and what is likeliest to be wanted from it.

use std::fmt::Write;

use tersec_ir::{Kind, Loss, Rendering};

use crate::facts::Subject;
use crate::input::{Input, Pass, Stage};
use crate::text::lines::Line;
use crate::text::names::mentions;
use crate::text::note;

pub(super) const PASS: Pass = Pass { kinds: &[Kind::Result], stage: Stage::Arrival, propose };

const DEFINERS: [&str; 10] =
    ["def", "class", "fn", "struct", "enum", "trait", "func", "function", "interface", "type"];
const MODIFIERS: [&str; 7] = ["pub", "pub(crate)", "async", "export", "default", "public", "abstract"];
const FAILURES: [&str; 5] = ["Error:", "error:", "error[", "FAILED", "Exception:"];
const MOST_DEFINITIONS: usize = 12;
/// Text shorter than this is as cheap as its stub.
const SHORTEST: usize = 100;

/// The stub that lists the names which the result introduced, and a bare one.
fn propose(input: &Input) -> Vec<Rendering> {
    if input.text().len() < SHORTEST {
        return Vec::new();
    }
    let (lines, mut names) = (input.lines(), input.names.lock().expect("no pass panics"));
    let bare = input.hidden(note::extent(input.text())) + &failure(input, lines);
    let mut rich = bare.clone();
    let outline = if input.facts.subject == Subject::File { outline(lines) } else { Vec::new() };
    if !outline.is_empty() {
        let _ = write!(rich, "\ndefines: {}", outline.join(" "));
        outline.iter().for_each(|definition| names.learn(definition));
    }
    let introduced = names.introduced(lines.iter().map(|line| line.body));
    rich += &mentions(&introduced);
    let bare_loss = Loss::Text { names: if introduced.is_empty() && outline.is_empty() { 0.0 } else { 1.0 } };
    let rich = (rich.len() > bare.len()).then(|| input.rendering(rich, Loss::Text { names: 0.0 }));
    rich.into_iter().chain([input.rendering(bare, bare_loss)]).collect()
}

/// The line that says why a command failed, so that the model does not try it again.
fn failure(input: &Input, lines: &[Line]) -> String {
    let mut bodies = lines.iter().map(|line| line.body).filter(|body| !body.trim().is_empty());
    let reports =
        |body: &&str| input.facts.subject != Subject::File && FAILURES.iter().any(|word| body.contains(word));
    let line = bodies.clone().rfind(reports).or_else(|| bodies.next().filter(|_| input.fragment.failed));
    line.map_or(String::new(), |line| format!("\nerror: {}", note::quoted(line, 120)))
}

/// The outermost definitions in source code, as `name:line`.
fn outline(lines: &[Line]) -> Vec<String> {
    let definition = |(count, line): (u32, &Line)| {
        let name = defined_by(line.body)?;
        Some(format!("{}:{}", note::quoted(name, 60), line.number.unwrap_or(count)))
    };
    (1..).zip(lines).filter_map(definition).take(MOST_DEFINITIONS).collect()
}

/// The name that a line of source code defines at the outermost level.
fn defined_by(line: &str) -> Option<&str> {
    let mut words = line.split(' ').skip_while(|word| MODIFIERS.contains(word));
    let name = words.next().filter(|word| DEFINERS.contains(word)).and(words.next())?;
    // A method in Go has its receiver ahead of its name.
    let name = if name.starts_with('(') { line.split_once(") ")?.1 } else { name };
    name.split(|c: char| !c.is_alphanumeric() && c != '_').next().filter(|name| !name.is_empty())
}
