//! Passes that a program adds. Each is a function from a fragment to an offer.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tersec_ir::{FragmentId, Kind, Loss, Rendering};

use crate::input::Input;
use crate::text::note;

/// The most characters in which an offer says what it leaves out.
const LONGEST_LOSS: usize = 120;

/// What a pass of yours is shown: a tool's result, or a piece of data or a document.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Fragment<'a> {
    /// Its text, without anything that an agent has added after a tool's output.
    pub text: &'a str,
    /// The tool that returned it. Data and documents have none.
    pub tool: Option<&'a str>,
    /// The arguments of that call, as JSON.
    pub arguments: Option<&'a str>,
    /// The tool reported a failure.
    pub failed: bool,
}

/// Another text for a fragment. The planner sends it if and when that pays.
#[derive(Clone, Debug)]
#[must_use]
pub struct Offer {
    text: String,
    /// What it leaves out, in words.
    loses: Option<String>,
    chance: Option<f32>,
}

/// What a pass returns: an offer, none, or why it failed.
pub type Proposal = Result<Option<Offer>, Box<dyn std::error::Error + Send + Sync>>;

/// A program's own pass.
#[derive(Clone)]
pub struct CustomPass {
    /// What reports call it.
    pub name: String,
    /// The function.
    pub propose: Arc<dyn Fn(&Fragment) -> Proposal + Send + Sync>,
}

/// A fragment that a custom pass failed on. It is planned as if that pass had offered nothing.
#[derive(Clone, Debug)]
pub struct PassFailure {
    /// The fragment.
    pub fragment: FragmentId,
    /// The pass's name.
    pub pass: String,
    /// What went wrong.
    pub cause: String,
}

impl Offer {
    /// A text that says all that the fragment does.
    pub fn lossless(text: impl Into<String>) -> Self {
        Self { text: text.into(), loses: None, chance: None }
    }

    /// A text that leaves out `what`, such as "passing tests". The model is told so, and can recall the original.
    ///
    /// It is sent only once the model has read the original, unless it has a [chance](Self::chance).
    pub fn losing(text: impl Into<String>, what: impl Into<String>) -> Self {
        Self { text: text.into(), loses: Some(what.into()), chance: None }
    }

    /// The chance, from 0 to 1, that a request needs what is left out. With that, it can be sent from the start.
    pub fn chance(self, chance: f32) -> Self {
        Self { chance: Some(chance), ..self }
    }
}

impl CustomPass {
    /// The sorts of fragment that it is shown. People's words and prompts are not a pass's to change.
    pub(crate) const KINDS: [Kind; 2] = [Kind::Result, Kind::Data];

    /// What it offers for a fragment, or why it failed.
    pub(crate) fn run(&self, input: &Input) -> Result<Option<Rendering>, String> {
        let call = input.history.call_of(input.id).map(|call| &input.history[call]);
        let fragment = Fragment {
            text: input.text(),
            tool: call.and_then(|call| call.tool.as_deref()),
            arguments: call.map(|call| &*call.text),
            failed: input.fragment.failed,
        };
        let proposal = catch_unwind(AssertUnwindSafe(|| (self.propose)(&fragment)));
        let offer = proposal.map_err(|_| "it panicked")?.map_err(|cause| cause.to_string())?;
        let rendering = offer.map(|offer| rendering(offer, input)).transpose()?;
        Ok(rendering.map(|rendering| Rendering { pass: self.name.clone().into(), ..rendering }))
    }
}

fn rendering(Offer { text, loses, chance }: Offer, input: &Input) -> Result<Rendering, String> {
    if text.contains(note::OPENING) && !input.text().contains(note::OPENING) {
        return Err(format!("its text holds {:?}, which only tersec's own notes may", note::OPENING));
    }
    let Some(what) = loses else {
        if text.trim().is_empty() && !input.text().trim().is_empty() {
            return Err("its text is empty, and it does not say what that loses".into());
        }
        return Ok(input.rendering(text, Loss::Nothing));
    };
    let loss = match chance {
        None => Loss::Text { names: 0.0 },
        Some(chance @ 0.0..=1.0) => Loss::Detail { chance },
        Some(chance) => return Err(format!("its chance is {chance}, and not from 0 to 1")),
    };
    let note = input.hidden(note::quoted(&what, LONGEST_LOSS));
    let text = if text.trim().is_empty() { note } else { format!("{}\n{note}", text.trim_end()) };
    Ok(input.rendering(text, loss))
}

impl fmt::Debug for CustomPass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CustomPass").field(&self.name).finish()
    }
}
