//! The exchange, for a `fetch` that only moves bytes.

use std::sync::{Arc, Mutex};

use napi::Env;
use napi::bindgen_prelude::{Buffer, Either, Object, Uint8Array};
use napi_derive::napi;
use serde_json::json;
use tersec::binding::{self, Step};

use crate::compile::compiler;
use crate::store::Store;
use crate::{Result, lock, promise, thrown};

/// In JavaScript, each character of a header stands for one byte.
type Headers = Vec<(String, String)>;

#[napi]
pub struct Client {
    inner: binding::Client,
}

#[napi]
impl Client {
    #[napi(constructor)]
    pub fn new(
        settings: String,
        file: Option<String>,
        store: Option<&Store>,
        max_recalls: Option<u32>,
        shadow: bool,
        records: Option<String>,
    ) -> Result<Self> {
        let mut exchanger = tersec::Exchanger::new(compiler(&settings, file)?).shadow(shadow);
        if let Some(most) = max_recalls {
            exchanger = exchanger.max_recalls(most);
        }
        if let Some(store) = store {
            exchanger = exchanger.store(Arc::clone(&store.inner));
        }
        Ok(Self { inner: binding::Client::new(exchanger, records.map(Into::into)).map_err(thrown)? })
    }

    #[napi]
    pub fn concerns(&self, method: String, url: String) -> bool {
        binding::Client::concerns(&method, &url)
    }

    #[napi]
    pub fn begin(&self, url: String, headers: Headers, body: Either<String, Uint8Array>) -> Result<Call> {
        let body = match body {
            Either::A(text) => text.into_bytes(),
            Either::B(bytes) => bytes.to_vec(),
        };
        let call = self.inner.begin(&url, as_bytes(headers), body.into()).map_err(thrown)?;
        Ok(Call { inner: Arc::new(Mutex::new(call)) })
    }

    #[napi]
    pub fn record_task(&self, conversation: String, succeeded: bool) -> Result<()> {
        self.inner.record_task(&conversation, succeeded).map_err(thrown)
    }

    #[napi]
    pub fn totals(&self) -> String {
        json!(self.inner.totals()).to_string()
    }
}

#[napi]
pub struct Call {
    inner: Arc<Mutex<binding::Call>>,
}

#[napi(object)]
#[derive(Default)]
pub struct Polled {
    pub kind: String,
    pub status: Option<u16>,
    pub headers: Option<Headers>,
    pub data: Option<Buffer>,
}

#[napi]
impl Call {
    #[napi]
    pub fn poll(&self) -> Option<Polled> {
        let step = |kind: &str| Polled { kind: kind.into(), ..Polled::default() };
        let buffer = |data| Some(Buffer::from(Vec::<u8>::from(data)));
        Some(match lock(&self.inner).poll()? {
            Step::Work => step("work"),
            Step::Send(headers, body) => {
                Polled { headers: Some(as_text(headers)), data: buffer(body), ..step("send") }
            }
            Step::Read => step("read"),
            Step::Head(status, headers) => {
                Polled { status: Some(status), headers: Some(as_text(headers)), ..step("head") }
            }
            Step::Data(data) => Polled { data: buffer(data), ..step("data") },
        })
    }

    /// No other method is to be called until this is done.
    #[napi]
    pub fn work<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        let call = Arc::clone(&self.inner);
        promise(env, move || {
            lock(&call).work();
            Ok(())
        })
    }

    #[napi]
    pub fn receive_head(&self, status: u16, headers: Headers) -> Result<()> {
        lock(&self.inner).receive_head(status, as_bytes(headers)).map_err(thrown)
    }

    #[napi(catch_unwind)]
    pub fn receive(&self, data: Option<Uint8Array>) {
        lock(&self.inner).receive(data.as_deref());
    }

    #[napi]
    pub fn end(&self) -> Option<String> {
        Some(json!(lock(&self.inner).end()?).to_string())
    }

    #[napi]
    pub fn take_warnings(&self) -> Vec<String> {
        lock(&self.inner).take_warnings()
    }
}

fn as_bytes(headers: Headers) -> binding::Headers {
    let bytes = |text: String| text.chars().map(|letter| letter as u8).collect();
    headers.into_iter().map(|(name, value)| (bytes(name), bytes(value))).collect()
}

fn as_text(headers: binding::Headers) -> Headers {
    let text = |bytes: Vec<u8>| bytes.into_iter().map(char::from).collect();
    headers.into_iter().map(|(name, value)| (text(name), text(value))).collect()
}
