//! The compiler: settings that any number of conversations share.

use std::sync::Arc;

use tersec_backends::Format;
use tersec_ir::Result;

use crate::compile::compiled::Compiled;
use crate::compile::conversation::Conversation;
use crate::config::Config;
use crate::config::options::Options;
use crate::read::prepared::Prepared;
use crate::read::reader::Reader;
use crate::read::request::Request;
use crate::recall::tool::Definition;
use crate::recall::{self, Recalled};
use crate::report::Difference;
use crate::report::diff;
use crate::state;

/// Compiles requests. It is cheap to clone, and serves any number of conversations from any thread.
#[derive(Clone)]
pub struct Compiler {
    pub(crate) options: Arc<Options>,
}

impl Compiler {
    /// Its settings, without the catalogue, rules and scorers, which were read when it was built.
    pub fn config(&self) -> &Config {
        &self.options.config
    }

    /// A conversation with no requests yet. Keep it: each request then costs only its new turn.
    pub fn conversation(&self) -> Conversation {
        Conversation::new(Arc::clone(&self.options), state::State::default())
    }

    /// The conversation that [`Conversation::save`] saved, under this compiler's settings.
    pub fn restore(&self, state: &str) -> Result<Conversation> {
        Ok(Conversation::new(Arc::clone(&self.options), state::State::open(state, self.options.fingerprint)?))
    }

    /// Compiles one request with no state, by working out the plans of the earlier ones.
    pub fn compile<'a>(&self, request: impl Into<Request<'a>>) -> Result<Compiled> {
        self.conversation().compile_once(request.into())
    }

    /// Estimates the input tokens of a request as it stands.
    pub fn count<'a>(&self, request: impl Into<Request<'a>>) -> Result<u32> {
        Ok(self.read(request)?.lowered.tokens().0)
    }

    /// Answers a call of the recall tool from the history in `request`.
    ///
    /// `call` is the JSON of the call as the provider's reply holds it.
    pub fn recall<'a>(&self, request: impl Into<Request<'a>>, call: &str) -> Result<Recalled> {
        let request = &self.read(request)?;
        recall::answer_json(
            call,
            recall::Sources { request, plan: None, archive: None, agents: &self.options.agents },
        )
    }

    /// The recall tool's definition, for a host that declares its tools itself.
    pub fn recall_tool(&self, format: Format) -> String {
        Definition::default().to_json(format)
    }

    /// The first difference between two requests that the cache would see, or `None` if `second` extends `first`.
    pub fn diff<'a>(
        &self,
        first: impl Into<Request<'a>>,
        second: impl Into<Request<'a>>,
    ) -> Result<Option<Difference>> {
        let first = self.read(first).map_err(|error| error.within("first request "))?;
        let second = self.read(second).map_err(|error| error.within("second request "))?;
        Ok(diff::between(&first, &second))
    }

    pub(crate) fn read<'a>(&self, request: impl Into<Request<'a>>) -> Result<Prepared> {
        Reader { options: &self.options, last: None, hidden: &Default::default(), planned: &[] }
            .read(&request.into())
    }
}
