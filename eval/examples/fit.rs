//! Fits the planner's numbers to recorded conversations, and says what that is worth on a source that had no part in it.
//!
//! ```text
//! cargo run --release --package tersec-eval --example fit -- planner/src/numbers.toml MODEL SOURCE...
//! ```
//!
//! Each source is a folder of recordings. One run is one round: every number is probed up and down,
//! the few that lower the cautious bill the most take half a step, and the file is written if that helps.

use std::fs;

use anyhow::{Context, Result, bail};
use tersec::{Compiler, Target};
use tersec_eval::{Outcome, Recording};
use toml::{Table, Value};

/// The numbers that a replay under COST says something about. The others are measured or chosen elsewhere.
const FITTED: [&str; 9] = [
    "read",
    "output",
    "written",
    "moved_on",
    "superseded",
    "recency",
    "size_power",
    "each_quote",
    "longest_horizon",
];
/// Those that are shares, and so stay at or under 1.
const SHARES: [&str; 3] = ["moved_on", "superseded", "recency"];
const PROBE: f64 = 1.7;
/// More at once would overshoot, since several numbers do much the same.
const MOST_STEPS: usize = 5;
/// A smaller gain is noise.
const LEAST_GAIN: f64 = 0.001;

struct Source {
    name: String,
    recordings: Vec<Recording>,
    plain: f64,
}

/// One number at another value, and the cautious bill of each source with it.
struct Probe {
    name: &'static str,
    factor: f64,
    bills: Vec<f64>,
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [file, model, folders @ ..] = &arguments[..] else { bail!("usage: fit NUMBERS MODEL SOURCE...") };
    let compiler = Compiler::builder().model(model).build()?;
    let sources: Vec<_> =
        folders.iter().map(|folder| Source::read(folder, &compiler)).collect::<Result<_>>()?;
    let text = fs::read_to_string(file).with_context(|| file.clone())?;
    let numbers: Table = text.parse()?;
    let bills = |numbers: &Table| {
        sources.iter().map(|source| source.bill(numbers, &compiler)).collect::<Result<Vec<_>>>()
    };

    let before = bills(&numbers)?;
    let mut probes = Vec::new();
    for name in FITTED {
        let probe =
            |factor| anyhow::Ok(Probe { name, factor, bills: bills(&scaled(&numbers, &[(name, factor)]))? });
        probes.push([probe(PROBE)?, probe(PROBE.recip())?]);
    }
    let steps = |held_out| best_steps(&probes, &before, &sources, held_out);

    let chosen = steps(None);
    let fitted = scaled(&numbers, &chosen);
    let after = bills(&fitted)?;
    println!("{:24} {:>8} {:>8} {:>8}", "cautious bill", "before", "held out", "fitted");
    for (at, source) in sources.iter().enumerate() {
        let held_out = source.bill(&scaled(&numbers, &steps(Some(at))), &compiler)?;
        println!("{:24} {:8.3} {held_out:8.3} {:8.3}", source.name, before[at], after[at]);
    }
    if mean(&after, &sources, None) < mean(&before, &sources, None) {
        let comments: String = text.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
        let lines: String = fitted.iter().map(|(name, value)| format!("{name} = {value}\n")).collect();
        fs::write(file, format!("{comments}\n{lines}"))?;
        println!("changed: {chosen:.2?}");
    }
    Ok(())
}

/// The numbers to change, each with its factor, judged on all sources but `held_out`.
fn best_steps(
    probes: &[[Probe; 2]],
    before: &[f64],
    sources: &[Source],
    held_out: Option<usize>,
) -> Vec<(&'static str, f64)> {
    let gain = |probe: &Probe| mean(before, sources, held_out) - mean(&probe.bills, sources, held_out);
    let mut ranked = Vec::new();
    for [up, down] in probes {
        let (better, worse) = if gain(up) > gain(down) { (up, down) } else { (down, up) };
        // A gain in both directions is noise, so each probe is judged against its opposite as well.
        let net_gain = gain(better) - gain(worse).max(0.0);
        if net_gain > LEAST_GAIN {
            ranked.push((better, net_gain));
        }
    }
    ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    ranked.iter().take(MOST_STEPS).map(|(probe, _)| (probe.name, probe.factor.sqrt())).collect()
}

/// The mean of the sources' bills. A large source counts for more, but not in proportion.
fn mean(bills: &[f64], sources: &[Source], held_out: Option<usize>) -> f64 {
    let mut sum = 0.0;
    let mut weights = 0.0;
    for (at, source) in sources.iter().enumerate() {
        if Some(at) != held_out {
            sum += bills[at] * source.plain.sqrt();
            weights += source.plain.sqrt();
        }
    }
    sum / weights
}

impl Source {
    fn read(folder: &str, compiler: &Compiler) -> Result<Self> {
        let mut paths = fs::read_dir(folder)
            .context(folder.to_owned())?
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>>>()?;
        paths.sort();
        let read = |path| anyhow::Ok(Recording::read_as_live(&fs::read_to_string(path)?, compiler)?);
        let recordings: Vec<_> = paths
            .iter()
            .map(|path| read(path).with_context(|| path.display().to_string()))
            .collect::<Result<_>>()?;
        let plain = replay(&recordings, &compiler.to_builder().target(Target::NONE).build()?)?.dollars;
        Ok(Self {
            name: folder.rsplit('/').find(|name| !name.is_empty()).unwrap_or(folder).into(),
            recordings,
            plain,
        })
    }

    fn bill(&self, numbers: &Table, compiler: &Compiler) -> Result<f64> {
        let compiler = compiler.to_builder().numbers(&numbers.to_string()).build()?;
        Ok(replay(&self.recordings, &compiler)?.cautious_dollars() / self.plain)
    }
}

fn replay(recordings: &[Recording], compiler: &Compiler) -> Result<Outcome> {
    let mut total = Outcome::default();
    for recording in recordings {
        total += recording.replay(compiler, |_, _| {})?;
    }
    Ok(total)
}

/// `numbers` with some multiplied by a factor, to three digits.
fn scaled(numbers: &Table, factors: &[(&str, f64)]) -> Table {
    let mut numbers = Value::Table(numbers.clone());
    for &(name, factor) in factors {
        let number = name.split('.').fold(&mut numbers, |table, key| &mut table[key]);
        let mut value = number.as_float().expect("a fitted number") * factor;
        if SHARES.contains(&name) {
            value = value.min(1.0);
        }
        *number = Value::Float(format!("{value:.2e}").parse().expect("a number"));
    }
    numbers.try_into().expect("still a table")
}
