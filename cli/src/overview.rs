//! A report as the tables that `inspect` prints.

use tersec::Report;
use tersec::report::{Fragment, Image};

use crate::figures::precise_dollars;
use crate::table::Column::{Number, Text};
use crate::table::{table, wrapped};

const LEGEND: &str =
    "* is a cache marker. --fragment ID shows one fragment with its whole reason; --html OUT shows all.";

pub fn overview(report: &Report) -> String {
    let mut sections = vec![bills(report)];
    sections.extend(notes(report).iter().map(|note| wrapped(note)));
    if !report.passes.is_empty() {
        sections.push(passes(report));
    }
    let with_ids: Vec<_> = report
        .fragments
        .iter()
        .filter_map(|fragment| Some((fragment.id.as_str(), fragment.image.as_ref()?)))
        .collect();
    if !with_ids.is_empty() {
        sections.push(images(&with_ids));
    }
    if let Some(fallback) = with_ids.iter().find_map(|(_, image)| image.fallback.as_ref()) {
        sections.push(wrapped(&format!("Fallback: {fallback}.")));
    }
    sections.push(fragments(report));
    sections.push(LEGEND.into());
    sections.join("\n\n")
}

fn bills(report: &Report) -> String {
    let bills = [
        ("compiled", report.sent),
        ("plain, with the cache used well", report.plain),
        ("as given", report.given),
    ];
    let rows = bills.map(|(name, bill)| {
        vec![name.into(), bill.tokens.to_string(), bill.read.to_string(), precise_dollars(bill.dollars)]
    });
    table(&[Text("", 32), Number("tokens"), Number("from the cache"), Number("input")], rows)
}

fn notes(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    let is_recall_tool = |fragment: &Fragment| {
        fragment.kind == "tool" && fragment.tool.as_ref().is_some_and(|name| name.contains("tersec_recall"))
    };
    let has_recall =
        report.added.iter().any(|added| added.text.is_some()) || report.fragments.iter().any(is_recall_tool);
    if !has_recall {
        notes.push("Recall is off in this request, so nothing is hidden from the model.".into());
    }
    notes.extend(report.warnings.iter().map(|warning| format!("Warning: {warning}.")));
    // A rewrite is itself the reason for the miss.
    if let Some(rewrite) = &report.rewrite {
        notes.push(rewrite.to_string());
    } else if let Some(miss) = &report.miss {
        notes.push(format!("Cache: {}.", miss.detail));
    }
    notes
}

fn passes(report: &Report) -> String {
    let rows = report.passes.iter().map(|pass| {
        let verdict = if pass.taken {
            "done"
        } else if pass.sum > 0.0 {
            "waits for more"
        } else {
            "not done"
        };
        vec![
            pass.name.clone(),
            format!("{} {}", pass.fragments, if pass.rewrites { "already sent" } else { "new" }),
            pass.tokens_saved.to_string(),
            pass.cached_tokens_lost.to_string(),
            format!("{}{}", if pass.dollars < 0.0 { "-" } else { "+" }, precise_dollars(pass.dollars.abs())),
            verdict.into(),
        ]
    });
    let gain = format!("gain over {:.0} requests", report.horizon);
    let columns = [
        Text("pass", 10),
        Text("fragments", 17),
        Number("tokens saved"),
        Number("cache lost"),
        Number(&gain),
        Text("", 14),
    ];
    table(&columns, rows)
}

fn images(images: &[(&str, &Image)]) -> String {
    let rows = images.iter().map(|&(id, image)| {
        vec![
            id.into(),
            image.score.map_or("-".into(), |score| format!("{score:.0}")),
            image.scorer.clone().unwrap_or_default(),
            image.fate.into(),
            image.description.clone(),
        ]
    });
    table(
        &[Text("image", 6), Number("score"), Text("scorer", 7), Text("fate", 11), Text("description", 62)],
        rows,
    )
}

fn fragments(report: &Report) -> String {
    let added = report.added.iter().map(|added| {
        let by = if added.text.is_some() {
            "Added by tersec."
        } else {
            "What the provider puts ahead of a request."
        };
        ["", added.name, "", &added.tokens.to_string(), "", "", by].map(str::to_owned).to_vec()
    });
    let given = report.fragments.iter().map(|fragment| {
        // Most rows have this reason, so their text tells the reader more.
        let why = if fragment.reason.starts_with("No pass") {
            format!("“{}”", fragment.excerpt)
        } else {
            fragment.reason.clone()
        };
        vec![
            fragment.id.clone(),
            format!("{} {}", fragment.kind, fragment.tool.as_deref().unwrap_or(fragment.role)),
            fragment.tokens.to_string(),
            fragment.sent_tokens.to_string(),
            format!("{}{}", fragment.cache, if fragment.marker { "*" } else { "" }),
            fragment.rendering.clone(),
            why,
        ]
    });
    let columns = [
        Text("id", 5),
        Text("what", 14),
        Number("given"),
        Number("sent"),
        Text("cache", 6),
        Text("rendering", 9),
        Text("why", 40),
    ];
    table(&columns, added.chain(given))
}
