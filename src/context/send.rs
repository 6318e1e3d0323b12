//! Sending a context through a `reqwest` client that has the exchange under it.

use std::fmt::Display;
use std::sync::LazyLock;

use http::header::CONTENT_TYPE;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientWithMiddleware, RequestBuilder};
use serde_json::Value;
use tersec_backends::{Document, Route, StreamReader};
use tersec_ir::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};

use super::{Context, Piece, StreamedReply};

/// Runs the requests of callers that have no runtime. Its thread also tends their idle connections.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

/// The words of a reply as they arrive. If it is dropped before its end, the context stays as it was.
#[must_use]
pub struct Stream<'a> {
    context: &'a mut Context,
    /// `None` once it has ended, in any way.
    open: Option<(Response, StreamedReply)>,
}

/// The same for a program that is not async.
#[must_use]
pub struct BlockingStream<'a> {
    stream: Stream<'a>,
    runtime: &'static Runtime,
}

/// A request that lacks only its body.
struct Addressed {
    client: ClientWithMiddleware,
    request: Request,
    route: Route,
}

impl Context {
    /// Sends the context, appends the model's reply, and returns the response. After an error it is as it was.
    ///
    /// `request` is a `POST` with your key, from a client that has the [`Middleware`](crate::exchange::Middleware) or
    /// that points at the proxy. Its URL says which API is spoken.
    pub async fn send(&mut self, request: RequestBuilder) -> Result<Value> {
        let addressed = Addressed::new(request)?;
        let body = self.annotated(addressed.route.format)?;
        let response = addressed.send(&body).await?.text().await.map_err(|it| failed(it.without_url()))?;
        self.append(&response)?;
        serde_json::from_str(&response).map_err(failed)
    }

    /// As [`Self::send`], but gives the reply's words as they arrive, and appends it when its stream ends.
    pub async fn stream(&mut self, request: RequestBuilder) -> Result<Stream<'_>> {
        let addressed = Addressed::new(request)?;
        let format = addressed.route.format;
        let mut body = self.annotated(format)?;
        let Some(framing) = addressed.route.ask_for_stream(&mut body) else {
            let message = format!("{} gives no stream; use the API's path for one", addressed.path());
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        if let Some(what) = addressed.route.obstacle(&addressed.uri(), &body) {
            return Err(Error::new(ErrorKind::Unsupported, format!("{what} cannot be read")));
        }
        let reply = StreamedReply(StreamReader::new(format, framing));
        Ok(Stream { open: Some((addressed.send(&body).await?, reply)), context: self })
    }

    /// [`Self::send`] for a program that is not async. Like any call that blocks, it panics in an async task.
    pub fn send_blocking(&mut self, request: RequestBuilder) -> Result<Value> {
        RUNTIME.as_ref().map_err(failed)?.block_on(self.send(request))
    }

    /// The same for [`Self::stream`].
    pub fn stream_blocking(&mut self, request: RequestBuilder) -> Result<BlockingStream<'_>> {
        let runtime = RUNTIME.as_ref().map_err(failed)?;
        Ok(BlockingStream { stream: runtime.block_on(self.stream(request))?, runtime })
    }

    fn append(&mut self, response: &str) -> Result<()> {
        let reply = Piece::reply(response);
        reply.content.as_ref().map_err(Error::clone)?;
        self.push(reply);
        Ok(())
    }
}

impl Stream<'_> {
    /// The next words, or `None` once the reply is whole and has been appended.
    pub async fn next(&mut self) -> Result<Option<String>> {
        while let Some((response, reply)) = &mut self.open {
            match response.chunk().await {
                Ok(Some(bytes)) => {
                    let words = reply.take(&bytes);
                    if !words.is_empty() {
                        return Ok(Some(words));
                    }
                }
                Ok(None) => break,
                Err(cause) => {
                    self.open = None;
                    return Err(failed(cause.without_url()));
                }
            }
        }
        if let Some((_, reply)) = self.open.take() {
            self.context.append(&reply.finish()?)?;
        }
        Ok(None)
    }
}

impl Iterator for BlockingStream<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.runtime.block_on(self.stream.next()).transpose()
    }
}

/// An exchange that is cut short still has a turn to save, and needs a runtime for that.
impl Drop for BlockingStream<'_> {
    fn drop(&mut self) {
        let _entered = self.runtime.enter();
        self.stream.open = None;
    }
}

impl Addressed {
    fn new(request: RequestBuilder) -> Result<Self> {
        let (client, request) = request.header(CONTENT_TYPE, "application/json").build_split();
        let request = request.map_err(|cause| failed(cause.without_url()))?;
        let path = request.url().path();
        let Some(route) = path.parse().ok().and_then(|uri| Route::find(&uri)) else {
            let message = format!("{path} is no path of a known API, such as /v1/messages");
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        Ok(Self { client, request, route })
    }

    fn path(&self) -> &str {
        self.request.url().path()
    }

    fn uri(&self) -> http::Uri {
        self.request.url().as_str().parse().unwrap_or_default()
    }

    /// The response, if the provider has taken the request.
    async fn send(mut self, body: &Document) -> Result<Response> {
        *self.request.body_mut() = Some(body.to_json().into());
        let response = self.client.execute(self.request).await.map_err(|it| failed(it.without_url()))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(failed(format_args!("{status}: {}", response.text().await.unwrap_or_default())))
    }
}

/// A `cause` is given without its URL, whose query may hold the key.
fn failed(cause: impl Display) -> Error {
    Error::new(ErrorKind::Helper, format!("the request failed: {cause}"))
}
