//! What the packages for other languages share, so that each only converts values and moves bytes.

mod call;
mod keywords;
mod piece;

pub use call::{Call, Client, Headers, Step};
pub use keywords::{config, error_name, in_keywords};
pub use piece::piece;
