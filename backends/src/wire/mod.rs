//! What passes over HTTP besides a request's body: routes, replies and their streams.
//!
//! Each API's folder has a `reply.rs` that implements [`Wire`], and a `stream.rs` with its [`Relay`].

mod addressee;
mod blocks;
mod edit;
mod event;
#[cfg(test)]
mod fuzz;
mod joiner;
mod released;
mod route;
mod trail;
mod usage;

pub use addressee::Addressee;
pub(crate) use blocks::Blocks;
pub(crate) use edit::list;
pub(crate) use event::Event;
pub use event::Framing;
pub use joiner::{Joiner, Round, Shown};
pub use released::released_keys;
pub use route::Route;
use serde_json::Value;
pub use trail::Trail;
pub(crate) use trail::{Said, Voice};

use crate::document::Document;
use crate::json::{Json, Object};

/// Says whether a call, as a reply holds it, is to be kept from the caller.
pub(crate) type Hide<'a> = &'a mut dyn FnMut(Json) -> bool;

/// How an API is addressed, and how its replies are read and amended.
pub(crate) trait Wire {
    fn wire_facts(&self) -> &'static WireFacts;
    /// What a path asks for, if it is this API's.
    fn route(&self, path: &str) -> Option<Route>;
    /// Who speaks in a message of a history.
    fn voice(&self, message: &Object) -> Voice;
    /// What a history gains from a reply.
    fn gained(&self, reply: Json) -> Option<Vec<String>>;
    /// A reply without the calls that are hidden.
    fn without(&self, reply: Json, hide: Hide) -> Option<String>;
    /// The reply that a stream spells out, if it is whole.
    fn assemble(&self, events: &[Event]) -> Option<String>;
    fn relay(&self) -> Box<dyn Relay>;
    /// The body of an error.
    fn error(&self, status: u16, message: &str) -> Value;

    /// Whether nothing follows an event, so that a client would stop reading at it.
    fn is_last(&self, event: &Event) -> bool {
        event.is_done
    }

    /// The event that carries the body of an error.
    fn error_event(&self, error: Value) -> Event {
        Event::new(None, error.to_string())
    }

    /// What a request asks for that has no single reply to take recalls from.
    fn obstacle(&self, _document: &Document) -> Option<&'static str> {
        None
    }
}

/// Makes one stream of those of several rounds.
pub(crate) trait Relay: Send {
    /// Passes an event on, unless it belongs to a call that is not yet whole or ends the round.
    fn take(&mut self, event: Event, hide: Hide, out: &mut Vec<Event>);
    /// Ends a round that another follows.
    fn go_on(&mut self, out: &mut Vec<Event>);
    /// Ends the last round, with `usage` in place of its own.
    fn end(&mut self, usage: Option<&Value>, out: &mut Vec<Event>);
    /// Whether the event that ends the round has come.
    fn is_closing(&self) -> bool;
    /// Whether the events of a call are waiting for the rest of it.
    fn holds_call(&self) -> bool;
    /// An event that says nothing, if the stream can take one now.
    fn ping(&mut self) -> Option<Event>;
}

/// What is known of an API's replies without one.
pub(crate) struct WireFacts {
    /// The member of a reply that holds its usage.
    pub usage: &'static str,
    /// The members of that which count output.
    pub output: &'static [&'static str],
    /// The member that adds up input and output.
    pub total: &'static str,
    /// Where a request names the end user.
    pub user: &'static [&'static [&'static str]],
    /// The member by which a request goes on from a reply on the server.
    pub previous: Option<&'static str>,
    /// How to keep the history off the server.
    pub send_history: &'static str,
    /// Reasoning that no longer matches is dropped, and only the end of the reply says so.
    pub drops_reasoning: bool,
}
