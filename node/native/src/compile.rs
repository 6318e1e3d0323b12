//! Compiling by hand.

use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};

use napi::Env;
use napi::bindgen_prelude::{Either, Object, ToNapiValue};
use napi_derive::napi;
use serde_json::json;
use tersec::binding::{config, in_keywords};
use tersec::{Compiler, Request};

use crate::context::Context;
use crate::{Result, lock, promise, thrown};

/// A compiler that shares its caches with all others of this process.
pub fn compiler(settings: &str, file: Option<String>) -> Result<Compiler> {
    static SHARED: LazyLock<Compiler> = LazyLock::new(Compiler::new);
    let config = config(settings, file.as_deref().map(Path::new)).map_err(thrown)?;
    SHARED.to_builder().config(config).build().map_err(thrown)
}

#[napi]
pub struct Conversation {
    inner: Arc<Mutex<tersec::Conversation>>,
}

#[napi(object)]
pub struct Compiled {
    pub body: String,
    pub report: String,
    pub summary: String,
    pub warnings: Vec<String>,
}

#[napi]
impl Conversation {
    #[napi(constructor)]
    pub fn new(settings: String, file: Option<String>, state: Option<String>) -> Result<Self> {
        let compiler = compiler(&settings, file)?;
        let conversation = match state {
            Some(state) => compiler.restore(&state).map_err(thrown)?,
            None => compiler.conversation(),
        };
        Ok(Self { inner: Arc::new(Mutex::new(conversation)) })
    }

    #[napi]
    pub fn compile<'env>(
        &self,
        env: &'env Env,
        source: Either<String, &Context>,
    ) -> napi::Result<Object<'env>> {
        let source = match source {
            Either::A(body) => Either::A(body),
            Either::B(context) => Either::B(context.inner.clone()),
        };
        self.promise(env, move |conversation| {
            let compiled = conversation.compile(match &source {
                Either::A(body) => Request::from(body),
                Either::B(context) => Request::from(context),
            })?;
            Ok(Compiled {
                report: json!(compiled.report()).to_string(),
                summary: compiled.report().to_string(),
                warnings: compiled.warnings().iter().map(|warning| in_keywords(warning)).collect(),
                body: compiled.into_body(),
            })
        })
    }

    #[napi]
    pub fn is_recall<'env>(&self, env: &'env Env, tool: String) -> napi::Result<Object<'env>> {
        self.promise(env, move |conversation| Ok(conversation.is_recall(&tool)))
    }

    #[napi]
    pub fn recall<'env>(&self, env: &'env Env, call: String) -> napi::Result<Object<'env>> {
        self.promise(env, move |conversation| Ok(json!(conversation.recall(&call)?.messages()).to_string()))
    }

    #[napi]
    pub fn save<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        self.promise(env, |conversation| Ok(conversation.save()))
    }
}

impl Conversation {
    fn promise<'env, T: ToNapiValue + Send + 'static>(
        &self,
        env: &'env Env,
        job: impl FnOnce(&mut tersec::Conversation) -> tersec::Result<T> + Send + 'static,
    ) -> napi::Result<Object<'env>> {
        let conversation = Arc::clone(&self.inner);
        promise(env, move || job(&mut lock(&conversation)))
    }
}
