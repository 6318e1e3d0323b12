//! The intermediate representation of tersec, and the vocabulary that its crates share.
//!
//! A [`History`] of immutable [`Fragment`]s is what the caller said. A [`Plan`] is a side table
//! that says how each is sent. This crate knows neither providers' JSON nor any pass.

mod error;
mod fragment;
mod history;
mod plan;
mod profile;
mod text;
mod units;
mod verify;

pub use error::{Error, ErrorKind, Result};
pub use fragment::{Fragment, FragmentId, Kind, LazyText, Notes, Picture, Role, Terse};
pub use history::History;
pub use plan::{Body, Lifetime, Loss, Marker, Plan, Rendering, Reshown};
pub use profile::{
    CacheKind, CacheRule, Counter, ImageRule, Limits, Prices, Profile, Refusals, SchemaForm, Speed, Tier,
    TokenRule,
};
pub use text::{Listing, excerpt};
pub use units::{Digest, Horizon, Price, Tokens, Usage};
pub use verify::{Constraints, Violation, verify};
