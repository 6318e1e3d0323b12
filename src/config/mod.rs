//! Every setting, declared once. Flags, the TOML file, the environment and Python's keywords are views of it.

mod declare;
mod load;
mod settings;
mod values;

pub use declare::{Form, Setting};
pub(crate) use load::read_file;
pub use settings::{Config, ScorersConfig};
pub use values::{Markers, Overflow, Reasoning, Recall, SidecarApi};
