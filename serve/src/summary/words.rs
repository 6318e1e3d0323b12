//! The figures in plain words, the same in `run`, `stats` and the dashboard.

use serde::Serialize;
use tersec::exchange::Totals;
use tersec::report::Dollars;

use super::holdout::{Comparison, FEWEST_SESSIONS, Interval};

/// A session's first requests pay for what its later ones save, so fewer say little.
const FEWEST_REQUESTS: u32 = 20;
/// A share of the bill that is within the error of the estimate.
const NEGLIGIBLE: f64 = 0.02;

/// What amounts are shown in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// Money.
    Dollars,
    /// On a subscription: shares of all the usage that is shown, which would cost so many dollars.
    Usage(f64),
}

/// Whether tersec is worth keeping.
#[derive(Debug, Serialize)]
pub struct Verdict {
    /// In a few words.
    pub answer: &'static str,
    /// What tersec's own estimate says.
    pub estimated: String,
    /// What the hold-out says, or how to have one.
    pub measured: String,
}

impl Unit {
    /// What was spent.
    pub fn amount(self, dollars: f64) -> String {
        match self {
            Self::Dollars => Dollars(dollars).to_string(),
            Self::Usage(all) => percent(share(dollars, all)),
        }
    }

    /// What was `saved` of a `plain` bill.
    pub fn gain(self, saved: f64, plain: f64) -> String {
        as_gain(match self {
            Self::Dollars => Dollars(saved).to_string(),
            Self::Usage(_) => percent(share(saved, plain)),
        })
    }

    /// What some requests cost and saved, and then what else the user should know of them.
    pub fn sentences(self, totals: &Totals) -> Vec<String> {
        let Totals { requests, recalls, misses, renewals, .. } = *totals;
        let requests = counted(requests, "request");
        let spent = match self {
            Self::Dollars => format!("{requests} cost {}", Dollars(totals.dollars)),
            Self::Usage(_) => format!("{requests} on a subscription"),
        };
        let recall_cost = self.amount(totals.recall_dollars);
        let mut first = format!("{spent}; {}. Recalls: {recalls} ({recall_cost}).", self.gains(totals));
        if renewals > 0 {
            first +=
                &format!(" Renewals of the cache: {renewals} ({}).", self.amount(totals.renewal_dollars));
        }
        first += &format!(" Cache misses: {misses}.");
        [vec![first], self.cautions(totals)].concat()
    }

    /// What was given up for the saving, and what makes the figures less sure.
    pub fn cautions(self, totals: &Totals) -> Vec<String> {
        let mut cautions = Vec::new();
        if totals.reasoning_drops > 0 {
            cautions.push(format!(
                "The model's earlier reasoning was left out {}, {} tokens in all. It cannot be recalled, and the saving \
                 assumes that the model thought up to a fifth of it again. To keep it all, use --reasoning keep.",
                counted(totals.reasoning_drops, "time"),
                grouped(totals.dropped_reasoning)
            ));
        }
        if totals.guessed > 0 && self == Self::Dollars {
            cautions.push(format!(
                "The prices of {} are a guess, since no price list confirms their model's. `tersec prices` loads a newer list.",
                counted(totals.guessed, "request")
            ));
        }
        if totals.estimated > 0 {
            cautions.push(format!(
                "The tokens of {} are an estimate: the reply was cut short, or the provider did not count them.",
                counted(totals.estimated, "request")
            ));
        }
        cautions
    }

    fn gains(self, totals: &Totals) -> String {
        let gain = |dollars: f64, [saved, lost]: [&str; 2], plain: f64| {
            let verb = if dollars < 0.0 { lost } else { saved };
            let part = percent(share(dollars.abs(), plain));
            match self {
                Self::Dollars => {
                    format!("{verb} about {} ({part})", Dollars(dollars.abs())).replace("about <", "under ")
                }
                Self::Usage(_) => format!("{verb} about {part} of the usage"),
            }
        };
        let real = gain(totals.saved_dollars, ["saved", "lost"], totals.dollars + totals.saved_dollars);
        let would = gain(totals.would_save_dollars, ["would have saved", "would have lost"], totals.dollars);
        match (totals.would_save_dollars != 0.0, totals.compiled > 0) {
            (false, _) => real,
            (true, false) => would,
            (true, true) => format!("{real}, and in shadow {would}"),
        }
    }
}

impl Verdict {
    pub(super) fn new(totals: &Totals, holdout: Option<&Comparison>, unit: Unit) -> Self {
        let saved = totals.saved_dollars + totals.would_save_dollars;
        let estimate = share(saved, totals.dollars + totals.saved_dollars);
        let is_shadow = totals.compiled == 0 && totals.would_save_dollars != 0.0;
        let answer = match holdout.and_then(|holdout| holdout.saving) {
            Some(saving) if saving.low > 0.0 => "Yes, as measured",
            Some(saving) if saving.high < 0.0 => "No, as measured",
            _ if totals.requests < FEWEST_REQUESTS => "Too early to tell",
            _ if estimate.abs() < NEGLIGIBLE => "It makes little difference",
            _ if estimate < 0.0 => "Probably not, by its own estimate",
            _ if is_shadow => "Worth turning on",
            _ => "Probably, by its own estimate",
        };
        let estimated = format!("By its own estimate, it {}.", unit.gains(totals));
        Self { answer, estimated, measured: measured(holdout, unit) }
    }
}

fn measured(holdout: Option<&Comparison>, unit: Unit) -> String {
    let Some(Comparison { compiled, held_out, saving }) = holdout else {
        return "To measure that, start the proxy with --holdout 0.2. One session in five then runs without tersec, and \
                their real bills are compared."
            .into();
    };
    let sessions = format!(
        "{} with tersec and {} without",
        counted(compiled.sessions as u32, "session"),
        held_out.sessions
    );
    let Some(Interval { share, low, high }) = *saving else {
        return format!(
            "There is too little to tell from real bills: {sessions}. Each side needs {FEWEST_SESSIONS}."
        );
    };
    let change =
        |saved: f64| format!("{} {}", percent(saved.abs()), if saved < 0.0 { "more" } else { "less" });
    let verb = if unit == Unit::Dollars { "cost" } else { "used" };
    let finding = format!(
        "Of {sessions}, those with it {verb} {} on average (95% interval: {} to {}).",
        change(share),
        change(low),
        change(high)
    );
    if low > 0.0 || high < 0.0 {
        return finding;
    }
    format!("There is too little to tell from real bills, since sessions differ so much. {finding}")
}

/// What was sent, by the name of a mode.
pub(super) fn mode(name: &str) -> Option<&'static str> {
    Some(match name {
        "compiled" => "Worked on by tersec",
        "fallback" => "Sent in the safest form, after tersec failed",
        "shadow" => "Only watched (--shadow)",
        "holdout" => "Left alone for comparison (--holdout)",
        "renewal" => "tersec's own, to keep the cache through a pause",
        "unchanged" => "Left alone, since tersec could not work on them",
        _ => return None,
    })
}

/// Why the cache missed, by the name of the cause.
pub(super) fn miss(name: &str) -> Option<&'static str> {
    Some(match name {
        "changed" => "The agent changed its tools, its instructions or an earlier message.",
        "tool_order" => "The agent listed the same tools in another order.",
        "settings" => "The model was switched, or a setting such as its effort.",
        "expired" => "The pause before the request was too long, or the provider cleared its cache early.",
        "under_minimum" => "The conversation was still too short for the provider to cache.",
        "rewritten" => "tersec shortened the history, paying once so that later requests cost less.",
        _ => return None,
    })
}

/// Why little or nothing was done, by the name of the cause.
pub(super) fn notice(name: &str) -> Option<&'static str> {
    Some(match name {
        "unknown_api" => "The request was in an API that tersec does not know.",
        "unreadable" => "The request was not JSON that tersec can read.",
        "unsupported" => "The request asked for several replies, or for one in the background.",
        "signed" => "The request was signed, so it could not be changed.",
        "failed" => "tersec failed on the request, and sent it in the safest form.",
        "history_on_server" => "The history was on the provider's server, where tersec cannot shorten it.",
        "no_tools" => {
            "The request had no tools, so the model could not have asked for text that was left out."
        }
        "no_recall_tool" => {
            "The conversation began without tersec, and this model allows no change to its past."
        }
        _ => return None,
    })
}

/// An amount that was saved, with a word in place of a minus sign.
pub fn as_gain(amount: String) -> String {
    match amount.strip_prefix('-') {
        Some(loss) => format!("lost {loss}"),
        None => amount,
    }
}

/// The length of a session.
pub fn duration(seconds: i64) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        60..3600 => format!("{} min", seconds / 60),
        3600..172_800 => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{} days", seconds / 86_400),
    }
}

/// `12,345`.
pub fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

fn percent(share: f64) -> String {
    // Adding zero turns a negative zero into zero.
    format!("{:.1}%", (1000.0 * share).round() / 10.0 + 0.0)
}

fn counted(count: u32, what: &str) -> String {
    format!("{} {what}{}", grouped(count.into()), if count == 1 { "" } else { "s" })
}
