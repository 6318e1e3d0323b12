//! What passes over HTTP besides a request's body: routes, replies and their streams.
//!
//! Each API's folder has a `reply.rs` that implements [`Wire`], and a `stream.rs` with its [`Relay`].

mod addressee;
mod blocks;
mod caller;
mod content;
mod edit;
mod event;
#[cfg(test)]
mod fuzz;
mod joiner;
mod lead;
mod reader;
mod released;
mod route;
mod summary;
mod trail;
mod usage;

pub use addressee::Addressee;
pub(crate) use blocks::Blocks;
pub use caller::credential_digest;
pub use content::ReplyDigest;
pub(crate) use content::{Author, ReplyContent};
pub(crate) use edit::list;
pub(crate) use event::Event;
pub use event::Framing;
pub use joiner::{Joiner, Round, Shown};
pub use lead::{Lead, unfinished_reply};
pub use reader::StreamReader;
pub use released::{ReleasedKeys, whole_state_keys};
pub use route::Route;
use serde_json::Value;
pub use summary::{Phrases, SummarySample};
pub use trail::{HistoryKey, Trail};

use crate::document::Document;
use crate::json::{Json, Object};

/// Says whether a call, as a reply holds it, is to be kept from the caller.
pub(crate) type Hide<'a> = &'a mut dyn FnMut(Json) -> bool;

/// How an API is addressed, and how its replies are read and amended.
pub(crate) trait Wire {
    fn wire_facts(&self) -> &'static WireFacts;
    /// What a path asks for, if it is this API's.
    fn route(&self, path: &str) -> Option<Route>;
    /// Who wrote a message of a history.
    fn author(&self, message: &Object) -> Author;
    /// What a history gains from a reply.
    fn gained(&self, reply: Json) -> Option<Vec<String>>;
    /// A reply without the calls that are hidden.
    fn without(&self, reply: Json, hide: Hide) -> Option<String>;
    /// The reply `last`, with the content of the reply `earlier` ahead of its own.
    fn joined(&self, earlier: Json, last: Json) -> Option<String>;
    /// Whether the provider stopped a reply for safety.
    fn is_refusal(&self, reply: Json) -> bool;
    /// The reply that a stream has spelled out so far.
    fn assemble(&self, events: &[Event]) -> String;
    /// The words that an event adds to the reply, without reasoning.
    fn words(&self, event: &Event) -> Option<String>;
    /// Whether an event says that the reply is whole.
    fn closes(&self, event: &Event) -> bool;
    fn relay(&self) -> Box<dyn Relay>;
    /// The body of an error.
    fn error(&self, status: u16, message: &str) -> Value;

    /// Whether nothing follows an event, so that a client would stop reading at it.
    fn is_last(&self, event: &Event) -> bool {
        event.is_done
    }

    /// How many things in the messages of a reply wait for an answer.
    fn open_calls(&self, messages: &[String]) -> usize {
        let authors = messages.iter().filter_map(|message| Some(self.author(&Json(message).object()?)));
        let calls = |author| if let Author::Model(content) = author { content.calls.len() } else { 0 };
        authors.map(calls).sum()
    }

    /// The token with which a later request can go on from an unfinished reply.
    fn issued_token(&self, _reply: Json) -> Option<String> {
        None
    }

    /// Such a token in a request.
    fn presented_token(&self, _request: &Document) -> Option<String> {
        None
    }

    /// Makes the settings of a request those of the round after `reply`: its token is spent, and its container stays.
    fn follow(&self, _request: &mut Document, _reply: Json) {}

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
    /// A token stands for the reply so far, so that a request which presents it holds none of that reply.
    pub token_holds_reply: bool,
}
