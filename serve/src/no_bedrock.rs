//! What stands in for signing in a build without the `bedrock` feature.

use anyhow::{Result, bail};

#[derive(Clone)]
pub(crate) enum Bedrock {}

impl Bedrock {
    pub fn new(_region: &str) -> Result<Self> {
        bail!(
            "this build cannot sign for Bedrock; install it with `--features bedrock`, or use a bearer token"
        )
    }

    pub async fn signer(&self) -> Result<Self> {
        match *self {}
    }

    pub fn sign(&self, _request: &mut reqwest::Request) -> Result<()> {
        match *self {}
    }
}
