//! What those commands say in a build without scorers.

use anyhow::{Result, bail};
use tersec::HOW_TO_GET_SCORERS;

use super::{Images, Models, Score};

impl Score {
    pub fn run(self) -> Result<()> {
        refuse("score")
    }
}

impl Models {
    pub fn run(self) -> Result<()> {
        refuse("models")
    }
}

impl Images {
    pub fn run(self) -> Result<()> {
        refuse("bench images")
    }
}

fn refuse(command: &str) -> Result<()> {
    bail!("`{command}` needs image scorers, and this build has none; {HOW_TO_GET_SCORERS}")
}
