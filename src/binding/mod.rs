//! What the packages for other languages share, so that each only converts values and moves bytes.

mod call;
mod keywords;

pub use call::{Call, Client, Headers, Step};
pub use keywords::{config, error_name, in_keywords};
