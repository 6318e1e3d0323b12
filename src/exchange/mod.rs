//! Everything between a caller's request and the reply that the caller sees, with no I/O of its own.
//!
//! An [`Exchanger`] begins an [`Exchange`] for each request. The exchange finds the conversation, compiles the
//! request, and answers the model's recalls in further rounds that the caller never sees. It reads no clock and calls
//! no store. A *driver* asks it for the next [`Action`], carries that out, and tells it what happened as an [`Event`]:
//!
//! ```
//! use std::time::SystemTime;
//! use tersec::exchange::{Action, Event, Exchanger};
//!
//! let body = r#"{"model": "gpt-5.4", "messages": [{"role": "user", "content": "Hello"}]}"#;
//! let request = http::Request::post("https://api.openai.com/v1/chat/completions").body(body.into())?;
//! let mut exchange = Exchanger::default().begin(request, SystemTime::now());
//! # let send = |_| (http::Response::new(()), vec![r#"{"choices": [{"message": {"role": "assistant", "content": "Hi"}}]}"#.into()].into_iter());
//! let mut chunks = None;
//! let mut reply = Vec::new();
//! while let Some(action) = exchange.poll(SystemTime::now()) {
//!     match action {
//!         Action::Compute => exchange.compute(),
//!         Action::Load(load) => exchange.handle(Event::Loaded(load.run())),
//!         Action::Save(save) => exchange.handle(Event::Saved(save.run())),
//!         Action::Send(request) => {
//!             let (head, body) = send(request); // with your HTTP client
//!             chunks = Some(body);
//!             exchange.handle(Event::Head(head));
//!         }
//!         Action::Read => exchange.handle(chunks.as_mut().and_then(Iterator::next).map_or(Event::End, Event::Data)),
//!         Action::Wait(_) => unreachable!("this driver finishes each action before it asks for the next"),
//!         Action::Head(head) => assert_eq!(head.status(), 200),
//!         Action::Data(bytes) => reply.extend(bytes),
//!     }
//! }
//! assert!(exchange.outcome().is_some_and(|outcome| outcome.complete));
//! # Ok::<(), http::Error>(())
//! ```
//!
//! That driver blocks, so it has no use for timers. One that only starts each action is told how long to
//! [`Action::Wait`] for it, and so gives up on a stalled store. With the `reqwest` feature, `Middleware` is such a one.

mod action;
mod applications;
mod billing;
mod caller;
mod delivery;
mod exchanger;
mod hosts;
mod incoming;
mod machine;
#[cfg(feature = "reqwest")]
mod middleware;
mod notices;
mod outcome;
mod recent;
mod renewal;
mod retry;
mod tally;
mod timers;
mod totals;
mod turn;
mod wishes;

pub use action::{Action, Event};
pub use caller::Caller;
pub use exchanger::{Exchanger, Usage};
pub use machine::Exchange;
#[cfg(feature = "reqwest")]
pub use middleware::Middleware;
pub use notices::{Notice, NoticeCause};
pub use outcome::{Arm, Billed, Mode, Outcome};
pub use renewal::Renewal;
#[doc(hidden)]
pub use tersec_backends::{Addressee, Vendor};
pub use tersec_planner::{Pauses, Wait};
pub use totals::Totals;

pub use crate::state::log::{ConversationId, Load, Loaded, Save, Saved};
