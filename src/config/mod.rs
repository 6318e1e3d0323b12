//! Every setting, declared once. Flags, the TOML file, the environment and Python's keywords are views of it.

pub(crate) mod builder;
mod declare;
mod load;
pub(crate) mod options;
mod settings;
mod values;

pub use declare::{Form, Setting};
pub(crate) use load::read_file;
pub use settings::{Config, ScorersConfig};
pub use values::{Markers, Overflow, Reasoning, Recall, SidecarApi};
