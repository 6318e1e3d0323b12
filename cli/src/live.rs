//! `bench --live`: sampled requests, sent to the user's own endpoint.

use anyhow::{Result, ensure};
use clap::Args;
use tersec::Compiler;
use tersec::report::Bill;
use tersec_eval::{Estimate, LiveOutcome, Trial};

use crate::figures::dollars;
use crate::logs::Sources;
use crate::sentences::guesses;
use crate::table::Column::{Number, Text};
use crate::table::{percent, table, wrapped};
use crate::{say, say_json, warn};

#[derive(Args)]
pub struct Live {
    /// Send sampled requests, plain and compiled, to your endpoint's base URL, which ends in its version
    #[arg(long = "live", id = "live", value_name = "URL", conflicts_with = "html")]
    pub url: Option<String>,
    /// The requests to sample from each conversation
    #[arg(long, value_name = "N", default_value_t = 3, requires = "live")]
    samples: usize,
    /// Send without asking, once the expected spend is shown
    #[arg(long, requires = "live")]
    yes: bool,
}

impl Live {
    pub fn run(&self, url: &str, sources: &Sources, compiler: &Compiler, json: bool) -> Result<()> {
        let mut trial = Trial::default().with_noise_floor();
        let guessed = sources.as_recorded().each(compiler, |_, recording| {
            trial.sample(&recording, compiler, self.samples)?;
            Ok(recording.guessed_models())
        })?;
        if let Some(guesses) = guesses(&guessed.into_iter().flatten().collect()) {
            warn(guesses);
        }
        ensure!(trial.requests() > 0, "there is nothing to send; give --samples of 1 or more");
        eprintln!(
            "This sends {} requests to {url}, and one more for each recall. Their input costs up to {}, and their \
             output comes on top.",
            trial.requests(),
            dollars(trial.dollars())
        );
        if !self.yes {
            eprint!("Send them? [y/N] ");
            let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(matches!(answer.trim(), "y" | "yes"), "nothing was sent");
        }
        let outcome = trial.send(url)?;
        if json { say_json(&outcome) } else { say(summary(&outcome)) }
    }
}

fn summary(outcome: &LiveOutcome) -> String {
    let bills = [
        bill_row("plain", &outcome.plain, outcome.plain_seconds),
        bill_row("compiled", &outcome.compiled, outcome.compiled_seconds),
    ];
    let shown = |Estimate { value, interval, .. }| match interval {
        Some([low, high]) => format!("{:.0}% ({:.0} to {:.0})", 100.0 * value, 100.0 * low, 100.0 * high),
        None => format!("{:.0}%", 100.0 * value),
    };
    let floor = |index: usize| outcome.noise_floor.map(|floor| shown(floor[index])).unwrap_or_default();
    let shares = [
        vec!["billed input".into(), shown(outcome.bill), String::new()],
        vec!["samples with a recall".into(), shown(outcome.recalls), String::new()],
        vec!["same next tool".into(), shown(outcome.agreement[0]), floor(0)],
        vec!["and same arguments".into(), shown(outcome.agreement[1]), floor(1)],
    ];
    let legend = format!(
        "Samples: {}. In brackets are 95% intervals. A model does not always repeat itself, so compare the agreement with \
         plain against plain, and not with 100%.",
        outcome.plain.len()
    );
    [
        table(&[Text("", 10), Number("input"), Number("tokens"), Number("cached"), Number("seconds")], bills),
        table(&[Text("", 22), Number("compiled against plain"), Number("plain against plain")], shares),
        wrapped(&legend),
    ]
    .join("\n\n")
}

fn bill_row(name: &str, bills: &[Bill], seconds: f64) -> Vec<String> {
    let total: f64 = bills.iter().map(|bill| bill.dollars).sum();
    let tokens: f64 = bills.iter().map(|bill| f64::from(bill.tokens)).sum();
    let cached: f64 = bills.iter().map(|bill| f64::from(bill.read)).sum();
    vec![name.into(), dollars(total), tokens.to_string(), percent(cached, tokens), format!("{seconds:.1}")]
}
