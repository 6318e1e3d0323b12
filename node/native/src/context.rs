//! The builder.

use napi::Env;
use napi::bindgen_prelude::{Object, Uint8Array};
use napi_derive::napi;
use tersec::binding::piece;

use crate::notes::Notes;
use crate::{Result, promise, thrown};

#[napi]
pub struct Context {
    pub(crate) inner: tersec::Context,
}

#[napi]
impl Context {
    #[napi(constructor)]
    pub fn new(model: String, max_tokens: Option<u32>) -> Self {
        let mut inner = tersec::Context::new(model);
        if let Some(most) = max_tokens {
            inner = inner.max_tokens(most);
        }
        Self { inner }
    }

    #[napi(factory)]
    pub fn load(saved: String) -> Result<Self> {
        Ok(Self { inner: tersec::Context::load(&saved).map_err(thrown)? })
    }

    #[napi]
    pub fn add(
        &mut self,
        kind: String,
        texts: Vec<String>,
        notes: String,
        file: Option<Uint8Array>,
    ) -> Result<()> {
        let piece = piece(&kind, &texts, file.as_deref().unwrap_or_default()).map_err(thrown)?;
        self.inner.push(Notes::parse(&notes).map_err(thrown)?.apply(piece));
        Ok(())
    }

    #[napi]
    pub fn answer(&self) -> Option<String> {
        self.inner.answer()
    }

    #[napi]
    pub fn request<'env>(&self, env: &'env Env, format: Option<String>) -> napi::Result<Object<'env>> {
        let context = self.inner.clone();
        promise(env, move || match format {
            Some(name) => context.request(name.parse()?),
            None => context.request(context.format()),
        })
    }

    #[napi]
    pub fn save<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        let context = self.inner.clone();
        promise(env, move || context.save())
    }
}
