//! The driver of an exchange for a language that has its own HTTP client. The store's actions are carried out here.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};
use tersec_ir::{Error, ErrorKind, Result};

use super::in_keywords;
use crate::exchange::{Action, Event, Exchange, Exchanger, NoticeCause, Outcome, Totals};
use crate::{Compiled, Record, RecordFile};

/// Names and values, as they are on the wire.
pub type Headers = Vec<(Vec<u8>, Vec<u8>)>;

/// Begins the calls of one wrapped client, and adds up their outcomes.
pub struct Client {
    exchanger: Exchanger,
    records: Option<RecordFile>,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    totals: Totals,
    /// A notice holds for every call alike, so it is given once.
    given_notices: HashSet<String>,
}

/// One request of the caller's. Carry out each [`Step`] until there is none, and then call [`Self::end`].
pub struct Call {
    exchange: Exchange,
    client: Arc<Mutex<Shared>>,
    records: Option<RecordFile>,
    /// Why its records could not be written.
    unrecorded: Option<Error>,
    /// The actions for the other language that came up during [`Self::work`].
    ready: VecDeque<Action>,
    given_warnings: HashSet<String>,
    given_reports: usize,
}

/// What the other language is to do next.
pub enum Step {
    /// Call [`Call::work`], which may block.
    Work,
    /// Send this to the request's URL, for [`Call::receive_head`].
    Send(Headers, Bytes),
    /// Read on in the response, for [`Call::receive`].
    Read,
    /// Give the caller this status and these headers.
    Head(u16, Headers),
    /// Give the caller these bytes.
    Data(Bytes),
}

impl Client {
    /// A client whose calls are exchanges of `exchanger`'s. Their choices are added to the file `records`.
    pub fn new(exchanger: Exchanger, records: Option<PathBuf>) -> Result<Self> {
        let records = records.map(RecordFile::new);
        if let Some(file) = &records {
            // A file that cannot be written is better found now than at the first choice.
            file.append(&[])?;
        }
        Ok(Self { exchanger: exchanger.keep_bodies(false), records, shared: Arc::default() })
    }

    /// Whether a request needs a [`Call`]. Any other is sent as it is.
    pub fn concerns(method: &str, url: &str) -> bool {
        let parsed = method.parse().ok().zip(url.parse().ok());
        parsed.is_some_and(|(method, uri)| Exchanger::concerns(&method, &uri))
    }

    /// The call for a `POST` that is made now.
    pub fn begin(&self, url: &str, headers: Headers, body: Bytes) -> Result<Call> {
        let mut request = http::Request::post(url).body(body).map_err(wrong)?;
        *request.headers_mut() = header_map(headers)?;
        request.headers_mut().remove(TRANSFER_ENCODING);
        Ok(Call {
            exchange: self.exchanger.begin(request, SystemTime::now()),
            client: Arc::clone(&self.shared),
            records: self.records.clone(),
            unrecorded: None,
            ready: VecDeque::new(),
            given_warnings: HashSet::new(),
            given_reports: 0,
        })
    }

    /// The sums of the calls that have ended.
    pub fn totals(&self) -> Totals {
        let mut shared = lock(&self.shared);
        self.exchanger.settle(&mut shared.totals);
        shared.totals
    }

    /// Adds to the records how the task of a conversation went.
    pub fn record_task(&self, conversation: &str, succeeded: bool) -> Result<()> {
        let Some(file) = &self.records else {
            return Err(Error::new(ErrorKind::Settings, "this client keeps no records; give it `records`"));
        };
        file.append(&[Record::task(conversation, succeeded)])
    }
}

impl Call {
    /// The next step, or `None` once the call is over. This is always quick.
    pub fn poll(&mut self) -> Option<Step> {
        let action = self.ready.pop_front().or_else(|| self.exchange.poll(SystemTime::now()))?;
        Some(match action {
            Action::Send(request) => Step::Send(pairs(request.headers()), request.into_body()),
            Action::Read => Step::Read,
            Action::Head(head) => Step::Head(head.status().as_u16(), pairs(head.headers())),
            Action::Data(data) => Step::Data(data),
            // The store is only ever asked after computing, and so within `work`.
            _ => Step::Work,
        })
    }

    /// Computes, and carries out the store's actions that follow, until it is the other language's turn again.
    pub fn work(&mut self) {
        let mut operation = None;
        while let Some(action) = self.exchange.poll(SystemTime::now()) {
            match action {
                Action::Compute => self.exchange.compute(),
                Action::Load(load) => operation = Some(on_thread(|| Event::Loaded(load.run()))),
                Action::Save(save) => operation = Some(on_thread(|| Event::Saved(save.run()))),
                Action::Wait(until) => {
                    let (Some(operation), Some(time)) = (&operation, until) else { return };
                    let left = time.duration_since(SystemTime::now()).unwrap_or_default();
                    self.exchange.handle(operation.recv_timeout(left).unwrap_or(Event::Time(time)));
                }
                Action::Head(_) | Action::Data(_) => self.ready.push_back(action),
                Action::Send(_) | Action::Read => return self.ready.push_back(action),
            }
        }
    }

    /// Takes the head of the provider's response, whose body the HTTP client decompresses.
    pub fn receive_head(&mut self, status: u16, headers: Headers) -> Result<()> {
        let mut head = http::Response::builder().status(status).body(()).map_err(wrong)?;
        *head.headers_mut() = header_map(headers)?;
        if head.headers_mut().remove(CONTENT_ENCODING).is_some() {
            head.headers_mut().remove(CONTENT_LENGTH);
        }
        self.exchange.handle(Event::Head(head));
        Ok(())
    }

    /// Takes the next bytes of the response. `None` is its end.
    pub fn receive(&mut self, data: Option<&[u8]>) {
        self.exchange.handle(data.map_or(Event::End, |data| Event::Data(Bytes::copy_from_slice(data))));
    }

    /// Ends the call wherever it is, and adds it to the totals. Only a request for a reply has an outcome.
    pub fn end(&mut self) -> Option<Outcome> {
        if let Some(save) = self.exchange.abort() {
            on_thread(|| Event::Saved(save.run()));
        }
        if let Some(file) = self.records.take()
            && !self.exchange.records().is_empty()
        {
            self.unrecorded = file.append(self.exchange.records()).err();
        }
        let mut outcome = self.exchange.outcome()?.clone();
        lock(&self.client).totals.add(&outcome);
        if let Some(notice) = &mut outcome.notice {
            notice.detail = in_keywords(&notice.detail);
        }
        Some(outcome)
    }

    /// The warnings that have not been taken yet.
    pub fn take_warnings(&mut self) -> Vec<String> {
        let notice = self.exchange.outcome().and_then(|outcome| outcome.notice.as_ref());
        let lasting = notice.filter(|notice| notice.cause != NoticeCause::Failed);
        let mut new = Vec::new();
        for warning in self.exchange.warnings() {
            let is_new = if lasting.is_some_and(|notice| notice.detail == warning) {
                lock(&self.client).given_notices.insert(warning.clone())
            } else {
                self.given_warnings.insert(warning.clone())
            };
            if is_new {
                new.push(in_keywords(&warning));
            }
        }
        new.extend(self.unrecorded.take().map(|cause| format!("records were lost: {cause}")));
        new
    }

    /// The requests that have been compiled since this was last called.
    pub fn take_compiled(&mut self) -> Vec<Arc<Compiled>> {
        let new = self.exchange.compiled()[self.given_reports..].to_vec();
        self.given_reports += new.len();
        new
    }
}

/// The job runs to its end even if nobody waits for it.
fn on_thread(job: impl FnOnce() -> Event + Send + 'static) -> Receiver<Event> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || drop(sender.send(job())));
    receiver
}

fn header_map(headers: Headers) -> Result<HeaderMap> {
    let header = |(name, value): (Vec<u8>, Vec<u8>)| {
        Ok((HeaderName::try_from(name).map_err(wrong)?, HeaderValue::try_from(value).map_err(wrong)?))
    };
    headers.into_iter().map(header).collect()
}

fn pairs(headers: &HeaderMap) -> Headers {
    headers.iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into())).collect()
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn wrong(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Input, cause)
}
