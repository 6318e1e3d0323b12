//! Python source that is small and flat enough to hand to a recursive parser.

use ruff_source_file::{SourceFile, SourceFileBuilder};
use ruff_text_size::TextSize;
use rustpython_vm::compiler::{CodeObject, CompileOpts, Mode, ast, codegen, parser};

use crate::Refusal;

const MAX_BYTES: usize = 16 << 10;
/// The parser recurses at each bracket and at each sign of `- - - x`, and has no limit of its own.
const MAX_BRACKETS: usize = 60;
const MAX_SIGNS: usize = 200;

pub(crate) struct Source(SourceFile);

impl Source {
    pub fn new(text: &str) -> Result<Self, Refusal> {
        if text.len() > MAX_BYTES {
            return Err(Refusal::new(format!(
                "the source is over the limit of {MAX_BYTES} bytes; make it shorter"
            )));
        }
        let text = text.trim_start_matches('\u{feff}');
        let source = Self(SourceFileBuilder::new("scorer", text).finish());
        let mut brackets = 0_usize;
        let mut signs = 0;
        for (offset, byte) in (0..).zip(text.bytes()) {
            match byte {
                b'(' | b'[' | b'{' => brackets += 1,
                b')' | b']' | b'}' => brackets = brackets.saturating_sub(1),
                _ => {}
            }
            signs = if b"+-~ ".contains(&byte) { signs + 1 } else { 0 };
            if brackets > MAX_BRACKETS || signs > MAX_SIGNS {
                return Err(source
                    .refuse(TextSize::new(offset), "this is nested too deeply; use simpler expressions"));
            }
        }
        Ok(source)
    }

    pub fn parse(&self) -> Result<ast::ModModule, Refusal> {
        let parsed = parser::parse_module(self.0.source_text());
        parsed
            .map(parser::Parsed::into_syntax)
            .map_err(|error| self.refuse(error.location.start(), format!("syntax error: {}", error.error)))
    }

    pub fn compile(self, module: ast::ModModule) -> Result<CodeObject, Refusal> {
        codegen::compile::compile_top(ast::Mod::Module(module), self.0, Mode::Exec, CompileOpts::default())
            .map_err(|error| Refusal {
                line: error.location.map(|at| at.line.get()),
                reason: format!("syntax error: {}", error.error),
            })
    }

    pub fn line(&self, offset: TextSize) -> usize {
        self.0.to_source_code().line_index(offset).get()
    }

    pub fn refuse(&self, offset: TextSize, reason: impl Into<String>) -> Refusal {
        Refusal { line: Some(self.line(offset)), reason: reason.into() }
    }
}
