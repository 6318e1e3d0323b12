//! The exchange under a `reqwest` client.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::Extensions;
use http::header::ACCEPT_ENCODING;
use reqwest::{Body, Client, Request, Response, ResponseBuilderExt};
use reqwest_middleware::{Error, Next, Result};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::{Action, Exchange, Exchanger};

const LINGER: Duration = Duration::from_millis(500);

type Callback = Arc<dyn Fn(&Exchange) + Send + Sync>;

/// Compiles the requests of a `reqwest` client, and answers the model's recalls.
///
/// ```
/// # fn with(client: reqwest::Client) {
/// let client = tersec::exchange::Middleware::default().around(client);
/// # }
/// ```
///
/// The rounds go straight to the `reqwest` client, since a stream's later ones outlive the call. So any other
/// middleware goes ahead of this one.
#[derive(Clone, Default)]
#[must_use]
pub struct Middleware {
    exchanger: Exchanger,
    on_end: Option<Callback>,
    ping_after: Option<Duration>,
}

impl Middleware {
    /// A middleware whose exchanges `exchanger` begins.
    pub fn new(exchanger: Exchanger) -> Self {
        Self { exchanger, on_end: None, ping_after: None }
    }

    /// Calls `callback` when an exchange ends in any way, for its outcome and its warnings.
    pub fn on_end(self, callback: impl Fn(&Exchange) + Send + Sync + 'static) -> Self {
        Self { on_end: Some(Arc::new(callback)), ..self }
    }

    /// Sends the caller a ping whenever a hidden round or a held call has kept its stream silent for this long.
    pub fn ping_after(self, silence: Duration) -> Self {
        Self { ping_after: Some(silence), ..self }
    }

    /// `client` with this middleware.
    pub fn around(self, client: Client) -> reqwest_middleware::ClientWithMiddleware {
        reqwest_middleware::ClientBuilder::new(client.clone()).with(self.sending_with(client)).build()
    }

    /// This as the last of a chain of middleware around `client`.
    pub fn sending_with(self, client: Client) -> impl reqwest_middleware::Middleware {
        Attached { middleware: self, client }
    }
}

struct Attached {
    middleware: Middleware,
    client: Client,
}

#[async_trait::async_trait]
impl reqwest_middleware::Middleware for Attached {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let uri =
            request.url().as_str().parse().ok().filter(|uri| Exchanger::concerns(request.method(), uri));
        let Some(uri) = uri else { return next.run(request, extensions).await };
        let (mut request, client) = (request, self.client.clone());
        let body = Response::from(http::Response::new(request.body_mut().take().unwrap_or_default()))
            .bytes()
            .await?;
        let mut given = http::Request::new(body);
        (*given.method_mut(), *given.uri_mut()) = (request.method().clone(), uri);
        *given.headers_mut() = std::mem::take(request.headers_mut());
        // The client then asks only for what it can decompress.
        given.headers_mut().remove(ACCEPT_ENCODING);

        let Middleware { exchanger, on_end, ping_after } = self.middleware.clone();
        let begin = move || Ending { exchange: exchanger.begin(given, SystemTime::now()), on_end };
        let ending = spawn_blocking(begin).await.map_err(Error::middleware)?;
        let mut url = http::Response::builder().url(request.url().clone());
        let driver = Driver { ending, client, template: request, ping_after, sending: None, response: None };
        let Some((Action::Head(mut head), driver)) = driver.next().await? else {
            return Err(Error::middleware(std::io::Error::other("the exchange ended without a response")));
        };
        head.extensions_mut().extend(url.extensions_mut().map(std::mem::take).unwrap_or_default());
        let data = futures_util::stream::try_unfold(driver, |driver| async {
            Ok::<_, Error>(match driver.next().await? {
                Some((Action::Data(bytes), driver)) => Some((bytes, driver)),
                _ => None,
            })
        });
        Ok(head.map(|()| Body::wrap_stream(data)).into())
    }
}

/// An exchange that reports itself when it is dropped, which is how a caller hangs up.
struct Ending {
    exchange: Exchange,
    on_end: Option<Callback>,
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.on_end.iter().for_each(|callback| callback(&self.exchange));
    }
}

type Sending = Pin<Box<dyn Future<Output = reqwest::Result<Response>> + Send>>;

struct Driver {
    ending: Ending,
    client: Client,
    /// The caller's request without its headers and body, for its URL and timeout.
    template: Request,
    ping_after: Option<Duration>,
    sending: Option<Sending>,
    response: Option<Response>,
}

impl Driver {
    /// Works until there is something for the caller.
    async fn next(mut self) -> Result<Option<(Action, Self)>> {
        let ping_time = |silence: Option<Duration>| silence.map(|silence| Instant::now() + silence);
        let mut deadline = ping_time(self.ping_after);
        loop {
            let exchange = &mut self.ending.exchange;
            let progress = match (&mut self.sending, &mut self.response) {
                (Some(sending), _) => until(deadline, sending).await.transpose()?.map(|response| {
                    exchange.receive_head(head_of(&response));
                    (self.sending, self.response) = (None, Some(response));
                }),
                (None, response) => match (exchange.poll(), response) {
                    (Some(Action::Send(request)), _) => {
                        self.sending = Some(self.send(request));
                        continue;
                    }
                    (Some(Action::Read), Some(response)) => {
                        match until(deadline, next_chunk(response, exchange.has_last_event()))
                            .await
                            .transpose()?
                        {
                            Some(None) => {
                                self.ending = end(self.ending).await?;
                                continue;
                            }
                            chunk => chunk.flatten().map(|chunk| exchange.receive(&chunk)),
                        }
                    }
                    (action, _) => return Ok(action.map(|action| (action, self))),
                },
            };
            if progress.is_none() || deadline.is_some_and(|deadline| deadline < Instant::now()) {
                if let Some(ping) = self.ending.exchange.ping() {
                    return Ok(Some((Action::Data(ping), self)));
                }
                deadline = ping_time(self.ping_after);
            }
        }
    }

    fn send(&self, request: http::Request<Bytes>) -> Sending {
        let ((parts, body), url) = (request.into_parts(), self.template.url().clone());
        let mut request = Request::new(parts.method, url);
        (*request.headers_mut(), *request.body_mut()) = (parts.headers, Some(body.into()));
        *request.timeout_mut() = self.template.timeout().copied();
        Box::pin(self.client.execute(request))
    }
}

/// Compiling takes milliseconds and a store may take more, so neither runs where it would hold up other streams.
async fn end(mut ending: Ending) -> Result<Ending> {
    let end = move || {
        ending.exchange.receive_end();
        ending
    };
    spawn_blocking(end).await.map_err(Error::middleware)
}

/// After the last event, the end of the body is only worth a short wait, which keeps the connection for reuse.
async fn next_chunk(response: &mut Response, has_last_event: bool) -> reqwest::Result<Option<Bytes>> {
    match has_last_event {
        true => {
            Ok(tokio::time::timeout(LINGER, response.chunk()).await.ok().and_then(|it| it.ok().flatten()))
        }
        false => response.chunk().await,
    }
}

/// The output of `work`, unless `deadline` comes first.
async fn until<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => tokio::time::timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}

fn head_of(response: &Response) -> http::Response<()> {
    let mut head = http::Response::new(());
    (*head.status_mut(), *head.version_mut()) = (response.status(), response.version());
    head.headers_mut().clone_from(response.headers());
    head
}
