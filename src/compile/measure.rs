//! What `tersec-eval` must see of a compiler in order to measure it. It promises nothing to other programs.

use std::sync::Arc;

use tersec_backends::{Catalogue, Lowered, Reply, Tokenizer};
use tersec_ir::{Fragment, FragmentId, Profile, Result, Tokens};
pub use tersec_passes::{Action, PASSES, Rule};

use crate::compile::compiled::Compiled;
use crate::compile::compiler::Compiler;
use crate::config::options::Options;
use crate::context::Annotations;
use crate::read::request::{Request, Timing};
use crate::recall;
use crate::report::account::Account;
pub use crate::report::account::thought_again;
pub use crate::rules::counts::Subject;
pub use crate::rules::file::{VERSION as RULES_VERSION, parse as parse_rules};

/// A request as a compiler reads it, with nothing planned.
pub struct Parsed {
    /// Its fragments, in the format that the compiler writes.
    pub lowered: Arc<Lowered>,
    /// The name of its model.
    pub model: String,
    /// That model's prices and cache rules.
    pub profile: Profile,
    /// That model is the compiler's, whichever the request names.
    pub is_model_forced: bool,
    /// The compiler's catalogue.
    pub catalogue: Catalogue,
    /// The compiler's tokenizer, with all that it has counted.
    pub tokenizer: Arc<Tokenizer>,
    /// What the caller should know of how it was read.
    pub warnings: Vec<String>,
    annotations: Option<Arc<Annotations>>,
}

impl Parsed {
    /// Reads `body` under the settings of `compiler`.
    pub fn new(compiler: &Compiler, body: &str) -> Result<Self> {
        let prepared = compiler.read(body)?;
        Ok(Self {
            lowered: prepared.lowered,
            model: prepared.model.name.clone(),
            profile: prepared.model.profile.clone(),
            is_model_forced: compiler.config().model.is_some(),
            catalogue: compiler.options.catalogue.clone(),
            tokenizer: Arc::clone(&compiler.options.tokenizer),
            warnings: prepared.warnings,
            annotations: prepared.annotations,
        })
    }

    /// Takes over what the body of `original` cannot hold: its warnings, and the notes on a context's pieces.
    pub fn stand_in_for(&mut self, original: Self) {
        self.warnings = original.warnings;
        self.annotations = original.annotations;
    }

    /// A request whose `body` was cut from this one, and that is sent at a time in seconds.
    pub fn earlier_request<'a>(&'a self, body: &'a str, at: Option<u64>) -> Request<'a> {
        Request {
            timing: Timing { at, ..Timing::default() },
            annotations: self.annotations.as_ref(),
            ..body.into()
        }
    }
}

/// Each fragment of a compiled request as it was given, with the tokens that were sent for it.
pub fn sent_sizes(compiled: &Compiled) -> impl Iterator<Item = (&Fragment, Tokens)> {
    let account = &compiled.account;
    let fragments = account.request.fragments.iter().enumerate();
    fragments.map(|(index, fragment)| (&**fragment, account.sent_tokens(FragmentId::new(index))))
}

/// The fragments that the model would have to recall in order to see them whole.
pub fn hidden_fragments(compiled: &Compiled) -> Vec<FragmentId> {
    let ids = (0..compiled.account.request.fragments.len()).map(FragmentId::new);
    ids.filter(|&id| !compiled.account.plan.shows(id)).collect()
}

/// The messages that answer `reply` to a compiled request, if it calls the recall tool and no other.
pub fn answer_recalls(compiled: &Compiled, reply: &Reply) -> Option<Vec<Arc<str>>> {
    let mut answers = Vec::new();
    for (_, call) in reply.calls() {
        let Account { request, options, .. } = &compiled.account;
        let sources = recall::Sources { request, plan: None, archive: None, agents: &options.agents };
        answers.push(recall::answer_json(call, sources).ok()?);
    }
    if answers.is_empty() { None } else { Some(recall::messages(answers, reply.format)) }
}

/// The client of the compiler's sidecar, if it has one.
pub fn sidecar(compiler: &Compiler) -> Option<&tersec_sidecar::Client> {
    compiler.options.scorers.client()
}

/// This compiler, but its reports leave the sidecar's activity to [`take_sidecar_activity`].
pub fn deferring_sidecar_bill(compiler: &Compiler) -> Compiler {
    Compiler { options: Arc::new(Options { defers_sidecar_bill: true, ..Options::clone(&compiler.options) }) }
}

/// What that sidecar has done since this was last called.
pub fn take_sidecar_activity(compiler: &Compiler) -> tersec_sidecar::Activity {
    compiler.options.take_sidecar_activity()
}
