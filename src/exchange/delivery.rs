//! What the caller gets: one head, and one reply however many rounds it took.

use std::collections::VecDeque;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use tersec_backends::{Format, Framing, Joiner};

use super::action::Action;

/// A hidden round that is silent for more pings than this has stalled, and the caller should be left to notice.
const ROUND_PINGS: u32 = 20;

#[derive(Default)]
pub(super) struct Delivery {
    /// `None` until a reply begins, and for a response that is not read.
    pub joiner: Option<Joiner>,
    /// Heads and data that are ready for the caller.
    pub ready: VecDeque<Action>,
    has_head: bool,
    /// Only a silence of tersec's own making is covered. The provider's must reach the caller.
    pings_left: u32,
}

impl Delivery {
    /// Begins to read a reply with `head`, unless it adds to one. `asked` is the framing that the request asked for.
    pub fn begin_reply(&mut self, head: &Response<()>, format: Format, asked: Option<Framing>) {
        let content_type = head.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let says = |word| content_type.is_some_and(|text| text.contains(word));
        // Servers do not always answer in the form that they were asked for.
        let framing = match asked {
            Some(framing) if !says("json") => Some(framing),
            _ if says("text/event-stream") => Some(Framing::Text),
            _ => None,
        };
        self.joiner.get_or_insert_with(|| Joiner::new(format, framing));
    }

    pub fn streams(&self) -> bool {
        self.joiner.as_ref().is_some_and(Joiner::streams)
    }

    pub fn has_head(&self) -> bool {
        self.has_head
    }

    /// Only the first counts.
    pub fn give_head(&mut self, head: Response<()>) {
        if !self.has_head {
            self.has_head = true;
            self.ready.push_back(Action::Head(head));
        }
    }

    pub fn give(&mut self, data: impl Into<Bytes>) {
        let data = data.into();
        if !data.is_empty() {
            self.ready.push_back(Action::Data(data));
            self.pings_left = 0;
        }
    }

    /// Gives what the joiner has ready.
    pub fn flush(&mut self) {
        if let Some(output) = self.joiner.as_mut().map(Joiner::output) {
            self.give(output);
        }
    }

    /// Notes that the exchange is getting on, though the caller may not see it.
    pub fn allow_pings(&mut self, is_later_round: bool) {
        self.pings_left = if is_later_round { ROUND_PINGS } else { 1 };
    }

    pub fn ping(&mut self) {
        if self.pings_left == 0 || !self.has_head || !self.ready.is_empty() {
            return;
        }
        self.pings_left -= 1;
        let ping = self.joiner.as_mut().map(Joiner::ping).unwrap_or_default();
        if !ping.is_empty() {
            self.ready.push_back(Action::Data(ping.into()));
        }
    }

    /// Ends the reply with the provider's error: as it came, or as an event if a stream has begun.
    pub fn pass_error(&mut self, head: Response<()>, body: Vec<u8>, format: Format, asked: Option<Framing>) {
        if !self.has_head {
            self.give_head(head);
            return self.give(body);
        }
        let joiner = self.joiner.get_or_insert_with(|| Joiner::new(format, asked));
        joiner.pass_error(head.status().as_u16(), &String::from_utf8_lossy(&body));
        self.flush();
    }

    /// Ends the reply with an error of tersec's own.
    pub fn fail(&mut self, status: StatusCode, message: &str, format: Format) {
        if !self.has_head {
            self.joiner = Some(Joiner::new(format, None));
            let mut head = Response::new(());
            *head.status_mut() = status;
            head.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            self.give_head(head);
        }
        if let Some(joiner) = &mut self.joiner {
            joiner.fail(status.as_u16(), message);
        }
        self.flush();
    }
}
