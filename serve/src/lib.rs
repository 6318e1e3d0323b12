//! The proxy: an HTTP server that runs an exchange for each request to a model, and forwards all else.
//!
//! [`serve`] runs it for good, and [`run`] for the life of one command. It moves bytes and knows no wire format.

mod background;
#[cfg(feature = "bedrock")]
mod bedrock;
#[cfg(not(feature = "bedrock"))]
#[path = "no_bedrock.rs"]
mod bedrock;
mod clients;
mod dashboard;
mod forward;
mod guard;
mod ledger;
mod log;
mod metrics;
mod network;
mod options;
mod pages;
mod renewals;
mod run;
mod server;
mod signals;
mod successor;
mod summary;
mod tasks;
mod team;
mod upstream;

pub use guard::Guard;
pub use ledger::RecordedBill;
pub use log::{LogFormat, Logging};
pub use options::{Data, Options};
pub use run::{Ran, run};
pub use server::serve;
pub use summary::{
    Comparison, Filter, Interval, Payment, Period, Row, Session, Side, Summary, Unit, Verdict, duration,
};
pub use upstream::{Upstream, Upstreams};
