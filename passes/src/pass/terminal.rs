//! Terminal output as it would be left on the screen: no colours, and each progress bar's last state.

use anstyle_parse::{DefaultCharAccumulator, Parser, Perform};
use tersec_ir::{Kind, Loss, Rendering};

use crate::input::{Input, Pass, Stage};
use crate::listing;
use crate::text::lines;

pub(super) const PASS: Pass = Pass {
    kinds: &[Kind::Result, Kind::Data],
    stage: Stage::Arrival,
    propose: |input| Vec::from_iter(propose(input)),
};

/// Colours and overwritten states are all but never asked for.
const CHANCE: f32 = 0.0005;

fn propose(input: &Input) -> Option<Rendering> {
    let text = input.text();
    let redraws =
        text.contains('\x1b') || text.lines().any(|line| line.trim_end_matches('\r').contains('\r'));
    if !redraws || input.facts.path.is_some() || !input.takes_notes() || input.has_offer_of("data") {
        return None;
    }
    let (mut parser, mut screen) = (Parser::<DefaultCharAccumulator>::new(), Screen::default());
    text.bytes().for_each(|byte| parser.advance(&mut screen, byte));
    let shown = listing::write(input, &lines::split(&screen.text), &[]);
    let text = format!("{}\n{}", shown.trim_end(), input.hidden("colours and redrawn lines"));
    Some(input.rendering(text, Loss::Detail { chance: CHANCE }))
}

#[derive(Default)]
struct Screen {
    text: String,
    line_start: usize,
    /// The cursor went back, so the next character starts the line afresh.
    returned: bool,
}

impl Perform for Screen {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.returned) {
            self.text.truncate(self.line_start);
        }
        self.text.push(character);
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.returned = true,
            b'\t' => self.print('\t'),
            b'\n' => {
                self.text.push('\n');
                (self.line_start, self.returned) = (self.text.len(), false);
            }
            _ => {}
        }
    }
}
