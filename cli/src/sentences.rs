//! The figures of a replay in words, for a reader who does not know tersec's terms.

use std::collections::BTreeSet;

use tersec_eval::{Billed, Lever, Outcome, Pauses};

use crate::figures::{AGREEMENT, Conversation, counted, dollars, gap, model_name, ratio};

/// What was saved, against what, and what was given up for it.
pub fn saving(target: &str, compiled: Outcome, plain: Outcome) -> String {
    let mut sentences = vec![headline(compiled, plain)];
    sentences.extend(subscription(plain));
    sentences.push(format!("The target is {}.", aim(target)));
    if compiled.recalls > 0 {
        sentences.push(format!(
            "The bill includes an estimated {}, in which the model asks for text that tersec hid.",
            counted(compiled.recalls, "recall")
        ));
    }
    if compiled.renewals > 0 {
        sentences.push(format!(
            "{} of the bill is for {}. Renewals keep the cache alive through pauses, and are assumed to go on after a session \
             ends, unless its log shows that the agent exited.",
            dollars(compiled.renewal_dollars),
            counted(compiled.renewals, "renewal")
        ));
    }
    if compiled.drops > 0 {
        sentences.push(format!(
            "At {}, tersec drops the model's old reasoning. That cannot be recalled, so {} is charged for thinking again.",
            counted(compiled.drops, "request"),
            dollars(compiled.rethinking_dollars)
        ));
    }
    sentences.join(" ")
}

fn headline(compiled: Outcome, plain: Outcome) -> String {
    let change = |bill: f64| {
        let verb = if bill > plain.dollars { "loses" } else { "saves" };
        let percent = 100.0 * (1.0 - ratio(bill, plain.dollars)).abs();
        let decimals = usize::from(percent < 10.0);
        format!("{verb} {} ({percent:.decimals$}%)", dollars((plain.dollars - bill).abs()))
    };
    let mut headline =
        format!("Over {}, tersec {}", counted(plain.requests, "request"), change(compiled.dollars));
    if compiled.recalls > 0 {
        headline += &format!(", or by a cautious estimate {}", change(compiled.cautious_dollars()));
    }
    format!(
        "{headline}. The whole bill is {}, against {} without tersec.",
        dollars(compiled.dollars),
        dollars(plain.dollars)
    )
}

fn subscription(plain: Outcome) -> Option<String> {
    let which = match plain.subscription_requests {
        0 => return None,
        all if all == plain.requests => "These requests".into(),
        some => format!("{some} of these requests"),
    };
    Some(format!(
        "{which} seem to be on a subscription: nobody pays their dollars, which only measure usage."
    ))
}

fn aim(target: &str) -> String {
    let meaning = match target {
        "cost" => "the lowest bill",
        "quality" => "hiding only what is surely done with",
        "speed" => "the smallest context",
        "none" => "changing nothing",
        _ => "your own mix of aims",
    };
    format!("`{target}`, which means {meaning}")
}

/// Why a `lever` changed nothing. `total` is the outcome with it.
pub fn why_idle(lever: Lever, total: Outcome, pauses: Pauses) -> String {
    let Pauses { timed, expiries, within_longest_lifetime, .. } = pauses;
    match lever {
        Lever::Shortening => "nothing was worth shortening".into(),
        Lever::DroppingReasoning => "none was worth dropping".into(),
        Lever::Renewals if total.subscription_requests == total.requests => "a subscription gets none".into(),
        _ if timed == 0 => "the logs give no times".into(),
        _ if expiries == 0 => "no pause outlasted the cache".into(),
        Lever::Lifetimes if within_longest_lifetime == 0 => {
            format!("{} outlasted the longest lifetime on offer", counted(expiries, "pause"))
        }
        Lever::Lifetimes => "a longer one was not expected to pay".into(),
        Lever::Renewals => "where they are allowed, none was expected to pay".into(),
    }
}

/// How the simulated plain bill compares with the one that the logs give, if they give any.
pub fn simulation(billed: Billed) -> Option<String> {
    if billed.requests == 0 {
        return None;
    }
    let requests = counted(billed.requests, "request");
    let logged = dollars(billed.dollars);
    let source = if billed.proxied_requests == billed.requests {
        let sent = dollars(billed.proxied_dollars);
        format!(
            "By the proxy's ledger, {requests} really cost {sent} before renewals, against {logged} without tersec."
        )
    } else {
        format!("The logs give the usage of {requests}, which comes to {logged}.")
    };
    let gap = gap(billed);
    Some(format!(
        "{source} Simulated without tersec, they cost {}, which is {:.1}% {}.",
        dollars(billed.simulated_dollars),
        100.0 * gap.abs(),
        if gap < 0.0 { "less" } else { "more" },
    ))
}

/// Names the conversations whose figures deserve less trust.
pub fn disagreements(conversations: &[Conversation]) -> Option<String> {
    let disagreeing = conversations.iter().filter(|conversation| conversation.disagrees);
    let names: Vec<_> =
        disagreeing.map(|it| format!("{} ({:+.1}%)", it.path, 100.0 * gap(it.billed))).collect();
    if names.is_empty() {
        return None;
    }
    Some(format!("The simulation is over {:.0}% off for {}.", 100.0 * AGREEMENT, names.join("; ")))
}

/// Says which prices are a guess, if any are.
pub fn guesses(models: &BTreeSet<String>) -> Option<String> {
    if models.is_empty() {
        return None;
    }
    let names: Vec<_> = models.iter().map(|name| model_name(name)).collect();
    Some(format!(
        "The prices of {} are a guess, and so are these dollars. `tersec prices` loads newer ones, and --catalogue sets yours.",
        names.join(", ")
    ))
}
