//! The intermediate representation of tersec, and the vocabulary that its crates share.
//!
//! A [`History`] of immutable [`Fragment`]s is what the caller said. A [`Plan`] is a side table
//! that says how each is sent. This crate knows neither providers' JSON nor any pass.

mod bill;
mod citation;
mod error;
mod fragment;
mod history;
mod notes;
mod plan;
mod profile;
mod recall_id;
mod scoring;
mod tables;
mod text;
mod units;
mod verify;

pub use bill::Bill;
pub use citation::{Citation, Series, Source};
pub use error::{Error, ErrorKind, Result};
pub use fragment::{Fragment, FragmentId, Function, Kind, Picture, Role};
pub use history::History;
pub use notes::{LazyText, Notes, Terse};
pub use plan::{Body, Deferral, FOLD, Lifetime, Loss, Marker, Plan, Rendering, Reshown, TERSE};
pub use profile::{
    CacheKind, CacheRule, Counter, ImageRule, Limits, Prices, Profile, Refusals, SchemaForm, Speed, Tier,
    TokenRule,
};
pub use recall_id::RecallId;
pub use scoring::{ImageScorer, ImageToScore, Score, THRESHOLD, Turn};
pub use tables::read_tables;
pub use text::{Listing, excerpt};
pub use units::{Digest, Dollars, Horizon, Price, Tokens, Usage};
pub use verify::{Constraints, Violation, verify};
