//! The `tersec` command line, as a function that the binary and the Python package both call.

mod bench;
mod choose;
mod compile;
mod figures;
mod files;
mod html;
mod inspect;
mod live;
mod logs;
mod overview;
mod prices;
mod proxy_settings;
mod records;
mod rules;
mod scorers;
mod sentences;
mod serve;
mod settings;
mod stats;
mod table;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use clap::{CommandFactory, Parser};
#[doc(hidden)]
pub use html::report_html;

/// The exit code for input or settings that were refused.
const REFUSED: u8 = 2;

/// A context compiler for LLM requests: the same conversation for a lower bill.
#[derive(Parser)]
#[command(name = "tersec", version)]
enum Command {
    /// Run a coding agent or any command through the proxy, and print what was saved
    Run(serve::Run),
    /// Run the proxy
    Serve(Box<serve::Serve>),
    /// Print what the proxy's requests cost and saved
    Stats(serve::Stats),
    /// Erase all that the proxy has stored
    Purge(serve::Purge),
    /// Compile a request, and print the body to send
    Compile(compile::Compile),
    /// Print the estimated input tokens of a request
    Count(compile::Count),
    /// Show what was done to each fragment of a conversation, and why
    Inspect(inspect::Inspect),
    /// Name the first difference between two requests, and what it costs in cache
    Diff(inspect::Diff),
    /// Replay conversations under each target, beside the plain request
    Bench(Box<bench::Bench>),
    /// Load newer prices from LiteLLM's table
    Prices(prices::Prices),
    /// Answer a call of the recall tool from a request's history
    Recall(compile::Recall),
    /// Take in the provider's response or error for the last request
    Observe(compile::Observe),
    /// Run one Python scorer in the sandbox, and print its number
    Score(scorers::Score),
    /// Fetch the language models that scorers use
    #[command(subcommand)]
    Models(scorers::Models),
    /// Learn rules from use
    #[command(subcommand)]
    Rules(rules::Rules),
    /// Let the sidecar choose a bundle of tools, or a model for a new conversation
    Choose(choose::Choose),
    /// Sum up the records of choices, or add how a task went
    Records(records::Records),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that `arguments` name, and returns its exit code.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { REFUSED } else { 0 };
        }
    };
    match dispatch(command) {
        Ok(code) => code,
        // The reader has all that it wanted, as with `| head`.
        Err(error) if is_broken_pipe(&error) => 0,
        Err(error) => {
            let _ = writeln!(io::stderr(), "tersec: {error:#}");
            REFUSED
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

fn dispatch(command: Command) -> Result<u8> {
    match command {
        // Only this one has an exit code of its own: that of the command that it ran.
        Command::Run(command) => return command.run(),
        Command::Serve(command) => command.run(),
        Command::Stats(command) => command.run(),
        Command::Purge(command) => command.run(),
        Command::Compile(command) => command.run(),
        Command::Count(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::Prices(command) => command.run(),
        Command::Recall(command) => command.run(),
        Command::Observe(command) => command.run(),
        Command::Score(command) => command.run(),
        Command::Models(command) => command.run(),
        Command::Rules(command) => command.run(),
        Command::Choose(command) => command.run(),
        Command::Records(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "tersec", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
    .map(|()| 0)
}

/// Prints a line of data. Styles are left out where the terminal or `NO_COLOR` asks for that.
fn say(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(anstream::stdout(), "{text}")?)
}

fn say_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

fn warn(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "tersec: warning: {message}");
}
