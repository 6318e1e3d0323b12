//! Everything between a caller's request and the reply that the caller sees, with no I/O of its own.
//!
//! An [`Exchanger`] begins an [`Exchange`] for each request. The exchange finds the conversation, compiles the
//! request, and answers the model's recalls in further rounds that the caller never sees. Whoever drives it only
//! moves bytes:
//!
//! ```
//! use std::time::SystemTime;
//! use tersec::exchange::{Action, Exchanger};
//!
//! let body = r#"{"model": "gpt-5.4", "messages": [{"role": "user", "content": "Hello"}]}"#;
//! let request = http::Request::post("https://api.openai.com/v1/chat/completions").body(body.into())?;
//! let mut exchange = Exchanger::default().begin(request, SystemTime::now());
//! # let send = |_| (http::Response::new(()), vec![r#"{"choices": [{"message": {"role": "assistant", "content": "Hi"}}]}"#].into_iter());
//! let (mut chunks, mut reply) = (None, Vec::new());
//! while let Some(action) = exchange.poll() {
//!     match action {
//!         Action::Send(request) => {
//!             let (head, body) = send(request); // with your HTTP client
//!             exchange.receive_head(head);
//!             chunks = Some(body);
//!         }
//!         Action::Read => match chunks.as_mut().and_then(Iterator::next) {
//!             Some(chunk) => exchange.receive(chunk.as_bytes()),
//!             None => exchange.receive_end(),
//!         },
//!         Action::Head(head) => assert_eq!(head.status(), 200),
//!         Action::Data(bytes) => reply.extend(bytes),
//!     }
//! }
//! assert!(exchange.outcome().is_some_and(|outcome| outcome.complete));
//! # Ok::<(), http::Error>(())
//! ```
//!
//! With the `reqwest` feature, `Middleware` is that loop.

mod edits;
mod exchanger;
mod machine;
#[cfg(feature = "reqwest")]
mod middleware;
mod notices;
mod outcome;
mod states;
mod tally;
mod turn;

pub use exchanger::{Exchanger, Usage};
pub use machine::{Action, Exchange};
#[cfg(feature = "reqwest")]
pub use middleware::Middleware;
pub use outcome::{Billed, Mode, Notice, Outcome};
#[doc(hidden)]
pub use tersec_backends::{Addressee, Vendor};
