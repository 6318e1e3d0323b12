//! The commands that need image scorers: `score`, `models` and `bench images`.
//!
//! Every build takes their flags, so that one without scorers can say what to do.
#![cfg_attr(not(feature = "scorers"), allow(dead_code))]

#[cfg(not(feature = "scorers"))]
mod missing;
#[cfg(feature = "scorers")]
mod run;

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::settings::{Flags, ModelFolder, Scoring};

#[derive(Args)]
pub struct Score {
    /// A Python file with `def score(message, image)`
    file: PathBuf,
    /// The user's message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    message: String,
    /// The image's description
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: String,
    #[command(flatten)]
    scoring: Flags<Scoring>,
}

#[derive(Subcommand)]
pub enum Models {
    /// Fetch the models from the Hugging Face hub (850 MB), and print their folder
    Pull {
        /// Only the embedding model (90 MB), which is all that the default scorer uses
        #[arg(long)]
        embedding_only: bool,
        #[command(flatten)]
        folder: Flags<ModelFolder>,
    },
}

#[derive(Args)]
pub struct Images {
    /// JSON Lines of conversations whose turns name the images that they need
    file: PathBuf,
    /// Print a line for each conversation: for each turn, the ids of the earlier images included
    #[arg(long)]
    decisions: bool,
    #[command(flatten)]
    scoring: Flags<Scoring>,
}
