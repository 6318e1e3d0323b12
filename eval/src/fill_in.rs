//! Fills in what a recording usually lacks and a live request would have.

use std::collections::{BTreeMap, BTreeSet};

use tersec::Compiler;
use tersec::measure::Parsed;
use tersec_backends::ToolSpec;
use tersec_ir::{FragmentId, Kind, Result, Tokens};

use crate::recording::Recording;

const BARE_TOOLS: &str = "the log has no tool definitions, so bare ones stand in; the real ones are billed too, and \
    make the saving a smaller share of the bill";
/// Reasoning that was billed as so many times our estimate cannot have its real seal.
const UNSEALED_FROM: f64 = 4.0;
/// No model reasons for longer in one reply.
const MOST_REASONING: Tokens = Tokens(128_000);

impl Recording {
    /// See [`Self::read_as_live`].
    pub(crate) fn filled_in(self, compiler: &Compiler) -> Result<Self> {
        self.with_tools_and_model(compiler)?.with_seals(compiler)
    }

    fn with_tools_and_model(self, compiler: &Compiler) -> Result<Self> {
        let config = compiler.config();
        let is_other_model = config.model.is_some();
        let undefined_tools = self.undefined_tools();
        if undefined_tools.is_empty() && !is_other_model {
            return Ok(self);
        }

        let from = self.format();
        let mut document = self.whole().document().clone();
        // A request without tools is given no recall tool, so nothing in it could be hidden.
        if !undefined_tools.is_empty() {
            let bare = |name: &String| ToolSpec {
                name: name.clone(),
                description: None,
                schema: None,
                strict: false,
            };
            document.declare(from, &undefined_tools.iter().map(bare).collect::<Vec<_>>());
        }

        let native = if is_other_model { self.parsed.catalogue.native_format(self.model()) } else { None };
        let to = config.to.or(native).unwrap_or(from);
        let converter = compiler.to_builder().from(from).to(to).lossy(true).build()?;
        let mut parsed = Parsed::new(&converter, &document.to_json())?;

        // Such a model's replies would have had reasoning, which keeps what is ahead of it from changing.
        let lacks_reasoning =
            parsed.lowered.fragments.iter().all(|fragment| fragment.kind != Kind::Reasoning);
        if is_other_model && parsed.profile.binds_reasoning && lacks_reasoning {
            let body = parsed.lowered.document().clone().with_empty_reasoning(to).to_json();
            parsed = Parsed::new(&converter.to_builder().from(to).build()?, &body)?;
        }

        // With usage, the bill has the real definitions in it.
        let has_usage = self.facts.iter().any(|facts| facts.counted.is_some());
        parsed.stand_in_for(self.parsed);
        if !undefined_tools.is_empty() && !has_usage {
            parsed.warnings.push(BARE_TOOLS.into());
        }
        Ok(Self::new(parsed, self.log))
    }

    /// Gives reasoning whose seal was redacted or never kept one of the right length, by which a compiler tells its size.
    fn with_seals(self, compiler: &Compiler) -> Result<Self> {
        let whole = self.whole();
        let rule = &self.profile().tokens;
        let mut sizes = BTreeMap::<usize, Tokens>::new();
        for (index, fragment) in whole.fragments.iter().enumerate() {
            if fragment.kind == Kind::Reasoning
                && self.sizes.of([index]) > fragment.tokens.scaled(UNSEALED_FROM) + rule.message
                && let Some(message) = whole.message_of(FragmentId::new(index))
            {
                *sizes.entry(message).or_default() += self.sizes.of([index]);
            }
        }
        if sizes.is_empty() || rule.seal_scale <= 0.0 {
            return Ok(self);
        }

        let format = self.format();
        let mut document = whole.document().clone();
        for (message, size) in sizes {
            let length = rule.seal_envelope + (size.min(MOST_REASONING).float() / rule.seal_scale) as usize;
            document.seal_reasoning(format, message, &format!("{message}{}", "A".repeat(length)));
        }
        let mut parsed =
            Parsed::new(&compiler.to_builder().from(format).to(format).build()?, &document.to_json())?;
        parsed.stand_in_for(self.parsed);
        Ok(Self::new(parsed, self.log))
    }

    /// The tools that were called, if the recording defines none.
    fn undefined_tools(&self) -> BTreeSet<String> {
        if self.whole().tool_names().next().is_some() {
            return BTreeSet::new();
        }
        self.whole().fragments.iter().filter_map(|call| call.tool.clone()).collect()
    }
}
