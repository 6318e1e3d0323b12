//! What users stored with a release, and the names in the JSON that their programs read.
//!
//! A failure here breaks someone's files or scripts, so change the code and not the test.

mod fields;
mod files;
mod states;

use std::sync::LazyLock;

use serde_json::Value;
use tersec::{Builder, Compiler};

/// A builder whose compilers share one token cache, and use no language models.
fn builder() -> Builder {
    static SHARED: LazyLock<Compiler> = LazyLock::new(|| {
        let builder = Compiler::builder();
        #[cfg(feature = "scorers")]
        let builder = builder.scorers(tersec::Scorers::new().models("no-such-folder"));
        builder.build().unwrap()
    });
    SHARED.to_builder()
}

fn fixture(name: &str) -> String {
    let path = format!("{}/tests/fixtures/released/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(&path).expect(&path)
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}
