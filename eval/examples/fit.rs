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
use tersec::bench::{Outcome, Recording};
use tersec::{Compiler, Target};
use toml::{Table, Value};

/// The numbers that a replay under COST says something about. The others are measured or chosen elsewhere.
const FITTED: [&str; 21] = [
    "file.peak",
    "file.floor",
    "written.peak",
    "written.floor",
    "output.peak",
    "output.floor",
    "answer.peak",
    "answer.floor",
    "arguments.peak",
    "arguments.floor",
    "answered",
    "moved_on",
    "opened",
    "superseded",
    "renewal",
    "size_power",
    "each_quote",
    "first_horizon",
    "longest_horizon",
    "horizon_growth",
    "patience",
];
/// Those that are shares, and so stay at or under 1.
const SHARES: [&str; 5] = ["answered", "moved_on", "opened", "superseded", "renewal"];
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
    let probe =
        |(name, factor)| Ok(Probe { name, factor, bills: bills(&scaled(&numbers, &[(name, factor)]))? });
    let probes = FITTED.into_iter().flat_map(|name| [(name, PROBE), (name, PROBE.recip())]);
    let probes: Vec<_> = probes.map(probe).collect::<Result<_>>()?;

    // A large source counts for more, but not in proportion.
    let mean = |bills: &[f64], without: Option<usize>| {
        let weights = || {
            sources
                .iter()
                .enumerate()
                .filter(|&(at, _)| Some(at) != without)
                .map(|(at, source)| (at, source.plain.sqrt()))
        };
        weights().map(|(at, weight)| bills[at] * weight).sum::<f64>()
            / weights().map(|(_, weight)| weight).sum::<f64>()
    };
    let steps = |without: Option<usize>| {
        let gain = |probe: &Probe| mean(&before, without) - mean(&probe.bills, without);
        // A gain in both directions is noise too, so each probe is judged against its opposite as well.
        let pairs = probes.chunks(2).map(|pair| {
            if gain(&pair[0]) > gain(&pair[1]) { (&pair[0], &pair[1]) } else { (&pair[1], &pair[0]) }
        });
        let mut best: Vec<_> =
            pairs.map(|(better, worse)| (better, gain(better) - gain(worse).max(0.0))).collect();
        best.sort_by(|a, b| b.1.total_cmp(&a.1));
        let best = best.into_iter().take(MOST_STEPS).filter(|&(_, gain)| gain > LEAST_GAIN);
        best.map(|(probe, _)| (probe.name, probe.factor.sqrt())).collect::<Vec<_>>()
    };

    let (chosen, fitted) = (steps(None), scaled(&numbers, &steps(None)));
    let after = bills(&fitted)?;
    println!("{:24} {:>8} {:>8} {:>8}", "cautious bill", "before", "held out", "fitted");
    for (at, source) in sources.iter().enumerate() {
        let held_out = source.bill(&scaled(&numbers, &steps(Some(at))), &compiler)?;
        println!("{:24} {:8.3} {held_out:8.3} {:8.3}", source.name, before[at], after[at]);
    }
    if mean(&after, None) < mean(&before, None) {
        let comments: String = text.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
        let lines: String = fitted.iter().map(|(name, value)| format!("{name} = {value}\n")).collect();
        fs::write(file, format!("{comments}\n{lines}"))?;
        println!("changed: {chosen:.2?}");
    }
    Ok(())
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
        let value = (number.as_float().expect("a fitted number") * factor).min(if SHARES.contains(&name) {
            1.0
        } else {
            f64::MAX
        });
        *number = Value::Float(format!("{value:.2e}").parse().expect("a number"));
    }
    numbers.try_into().expect("still a table")
}
