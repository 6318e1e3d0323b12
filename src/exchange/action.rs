//! What an exchange and its driver say to each other.

use std::time::SystemTime;

use bytes::Bytes;
use http::{Request, Response};

use crate::state::log::{Load, Loaded, Save, Saved};

/// What an [`Exchange`](super::Exchange) needs done next.
///
/// `Load`, `Save`, `Send` and `Read` each start an *operation*, whose end is an [`Event`]. The exchange waits for one
/// at a time: once it starts another, the last is of no more interest to it.
#[derive(Debug)]
pub enum Action {
    /// Call [`Exchange::compute`](super::Exchange::compute), where a few milliseconds of work hold up nothing else.
    Compute,
    /// Run this, for [`Event::Loaded`].
    Load(Load),
    /// Run this, for [`Event::Saved`]. Let it finish even if the exchange goes on without it.
    Save(Save),
    /// Send this to the provider, for [`Event::Head`].
    Send(Request<Bytes>),
    /// Read on in the response, for [`Event::Data`] or [`Event::End`].
    Read,
    /// Wait for the operation under way. If this time comes first, give [`Event::Time`], and leave the operation running.
    Wait(Option<SystemTime>),
    /// Give the caller this head. It comes once, before any data.
    Head(Response<()>),
    /// Give the caller these bytes.
    Data(Bytes),
}

/// What has happened outside an [`Exchange`](super::Exchange).
#[derive(Debug)]
pub enum Event {
    /// The store has answered a read.
    Loaded(Loaded),
    /// The store has answered a write.
    Saved(Saved),
    /// The status and headers of the provider's response.
    Head(Response<()>),
    /// Its next bytes, decompressed.
    Data(Bytes),
    /// It has no more.
    End,
    /// It is now this late.
    Time(SystemTime),
}
