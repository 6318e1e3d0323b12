//! The driver of an exchange under a `reqwest` client.

use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::Extensions;
use http::header::ACCEPT_ENCODING;
use reqwest::{Body, Client, Request, Response, ResponseBuilderExt};
use reqwest_middleware::{Error, Next, Result};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::{Action, Event, Exchange, Exchanger};

/// Computing copies a request, so a burst of them takes turns. There are enough that a few slow ones block no other.
static COMPUTING: LazyLock<Semaphore> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Semaphore::new(8.max(2 * cores))
});

type Callback = Arc<dyn Fn(&Exchange) + Send + Sync>;
type Signer = Arc<dyn Fn(&mut Request) -> Result<()> + Send + Sync>;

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
    signer: Option<Signer>,
}

impl Middleware {
    /// A middleware whose exchanges `exchanger` begins.
    pub fn new(exchanger: Exchanger) -> Self {
        Self { exchanger, on_end: None, signer: None }
    }

    /// Calls `callback` when an exchange ends in any way. Without one, its outcome and warnings go to `tracing`.
    pub fn on_end(self, callback: impl Fn(&Exchange) + Send + Sync + 'static) -> Self {
        Self { on_end: Some(Arc::new(callback)), ..self }
    }

    /// Has `signer` sign each request of an exchange just before it is sent, for a host whose signature covers the body.
    pub fn signed_by(self, signer: impl Fn(&mut Request) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { signer: Some(Arc::new(signer)), ..self }
    }

    /// Sets [`Exchanger::ping_after`].
    pub fn ping_after(self, silence: Duration) -> Self {
        Self { exchanger: self.exchanger.ping_after(silence), ..self }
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
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let uri = request.url().as_str().parse().ok();
        let Some(uri) = uri.filter(|uri| Exchanger::concerns(request.method(), uri)) else {
            return next.run(request, extensions).await;
        };
        let body = request.body_mut().take().unwrap_or_default();
        let mut given = http::Request::new(Response::from(http::Response::new(body)).bytes().await?);
        *given.method_mut() = request.method().clone();
        *given.uri_mut() = uri;
        *given.headers_mut() = std::mem::take(request.headers_mut());
        // The client then asks only for what it can decompress.
        given.headers_mut().remove(ACCEPT_ENCODING);

        // reqwest takes a response's URL from an extension that only this builder can make.
        let mut with_url = http::Response::builder().url(request.url().clone());
        let driver = Driver {
            exchange: self.middleware.exchanger.begin(given, SystemTime::now()),
            on_end: self.middleware.on_end.clone(),
            signer: self.middleware.signer.clone(),
            client: self.client.clone(),
            takes_turns: !self.middleware.exchanger.makes_choices(),
            template: request,
            operation: None,
            response: None,
        };
        let Some((Action::Head(mut head), driver)) = Box::new(driver).next().await? else {
            return Err(Error::middleware(std::io::Error::other("the exchange ended without a response")));
        };
        head.extensions_mut().extend(with_url.extensions_mut().map(std::mem::take).unwrap_or_default());
        let data = futures_util::stream::try_unfold(driver, |driver| async {
            Ok::<_, Error>(match driver.next().await? {
                Some((Action::Data(bytes), driver)) => Some((bytes, driver)),
                _ => None,
            })
        });
        Ok(head.map(|()| Body::wrap_stream(data)).into())
    }
}

/// Ends in an event, and hands back the response if there is more to read of it.
type Operation = Pin<Box<dyn Future<Output = Result<(Event, Option<Response>)>> + Send>>;

struct Driver {
    exchange: Exchange,
    on_end: Option<Callback>,
    signer: Option<Signer>,
    client: Client,
    /// Its computing waits for no sidecar, and so cannot keep others from theirs for long.
    takes_turns: bool,
    /// The caller's request without its headers and body, for its URL and timeout.
    template: Request,
    operation: Option<Operation>,
    response: Option<Response>,
}

impl Driver {
    /// Works until there is something for the caller.
    async fn next(mut self: Box<Self>) -> Result<Option<(Action, Box<Self>)>> {
        while let Some(action) = self.exchange.poll(SystemTime::now()) {
            match action {
                Action::Compute => {
                    let _permit = if self.takes_turns { Some(COMPUTING.acquire().await) } else { None };
                    let compute = move || {
                        self.exchange.compute();
                        self
                    };
                    self = spawn_blocking(compute).await.map_err(Error::middleware)?;
                }
                Action::Load(load) => self.operation = Some(on_thread(|| Event::Loaded(load.run()))),
                Action::Save(save) => self.operation = Some(on_thread(|| Event::Saved(save.run()))),
                Action::Send(request) => self.operation = Some(self.send(request)?),
                Action::Read => self.operation = self.response.take().map(read),
                Action::Wait(until) => {
                    let event = self.wait(until).await?;
                    self.exchange.handle(event);
                }
                Action::Head(_) | Action::Data(_) => return Ok(Some((action, self))),
            }
        }
        Ok(None)
    }

    async fn wait(&mut self, until: Option<SystemTime>) -> Result<Event> {
        let Some(operation) = &mut self.operation else { return Ok(Event::End) };
        let (event, response) = match until {
            None => operation.await?,
            Some(time) => {
                let left = time.duration_since(SystemTime::now()).unwrap_or_default();
                let Ok(finished) = tokio::time::timeout(left, operation).await else {
                    return Ok(Event::Time(time.max(SystemTime::now())));
                };
                finished?
            }
        };
        self.operation = None;
        if response.is_some() {
            self.response = response;
        }
        Ok(event)
    }

    fn send(&mut self, request: http::Request<Bytes>) -> Result<Operation> {
        self.response = None;
        let (parts, body) = request.into_parts();
        let mut request = Request::new(parts.method, self.template.url().clone());
        *request.headers_mut() = parts.headers;
        *request.body_mut() = Some(body.into());
        *request.timeout_mut() = self.template.timeout().copied();
        if let Some(sign) = &self.signer {
            sign(&mut request)?;
        }
        let sending = self.client.execute(request);
        Ok(Box::pin(async {
            let response = sending.await?;
            let mut head = http::Response::new(());
            *head.status_mut() = response.status();
            *head.version_mut() = response.version();
            head.headers_mut().clone_from(response.headers());
            Ok((Event::Head(head), Some(response)))
        }))
    }
}

/// A caller hangs up by dropping the response, so every exchange ends here.
impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(save) = self.exchange.abort()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn_blocking(|| save.run());
        }
        if let Some(callback) = &self.on_end {
            return callback(&self.exchange);
        }
        for warning in self.exchange.warnings() {
            tracing::warn!("{warning}");
        }
        if let Some(outcome) = self.exchange.outcome() {
            tracing::info!("{outcome}");
        }
    }
}

fn read(mut response: Response) -> Operation {
    Box::pin(async move {
        Ok(match response.chunk().await? {
            Some(data) => (Event::Data(data), Some(response)),
            None => (Event::End, None),
        })
    })
}

/// The job runs to its end even if the operation is dropped.
fn on_thread(job: impl FnOnce() -> Event + Send + 'static) -> Operation {
    let running = spawn_blocking(job);
    Box::pin(async { Ok((running.await.map_err(Error::middleware)?, None)) })
}
