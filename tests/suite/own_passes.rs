//! Passes that a program adds.

use serde_json::json;
use tersec::{Builder, ErrorKind, Format, Fragment, Offer, Proposal};

use crate::common::*;

fn first_line(result: &Fragment) -> Proposal {
    assert_eq!((result.tool, result.arguments), (Some("fetch"), Some(r#"{"page":0}"#)));
    Ok(Some(Offer::losing(result.text.lines().next().unwrap(), "later lines").chance(0.001)))
}

/// The report's row for a result that the model has yet to read, and the warnings.
fn row(builder: Builder) -> (tersec::report::Fragment, Vec<String>) {
    let compiled = builder.build().unwrap().compile(&Agent::fetches(1, 60).body(FORMATS[0])).unwrap();
    (compiled.report().fragments.last().unwrap().clone(), compiled.warnings())
}

#[test]
fn an_offer_is_priced_named_and_undone_by_a_recall() {
    let mut conversation = builder().pass("head", first_line).build().unwrap().conversation();
    let compiled = conversation.compile(&Agent::fetches(1, 60).body(FORMATS[0])).unwrap();
    let report = compiled.report();
    assert!(report.passes.iter().any(|pass| pass.name == "head" && pass.taken), "{report}");
    let sent = compiled.replacement(report.fragments.len() - 1).unwrap();
    assert!(sent.contains("[tersec: later lines hidden"), "{sent}");
    let call = recall_call(Format::Anthropic, &json!({"id": id_in(sent)}));
    assert_eq!(conversation.recall(&call).unwrap().text(), prose(0, 60));
}

#[test]
fn what_does_not_pay_is_unread_pinned_or_switched_off_is_not_sent() {
    let offering = |offer: Offer| builder().horizon(20).pass("head", move |_| Ok(Some(offer.clone())));
    let cheap = || offering(Offer::losing("A page.", "the page").chance(0.001));
    assert_eq!(row(cheap()).0.rendering, "head");
    assert_eq!(row(offering(Offer::lossless("A page.")).recall(tersec::Recall::Off)).0.rendering, "head");
    for builder in [
        offering(Offer::losing("A page.", "the page").chance(1.0)),
        offering(Offer::losing("A page.", "the page")),
        cheap().pin_tool("fetch"),
        cheap().without("head"),
        cheap().recall(tersec::Recall::Off),
    ] {
        assert_ne!(row(builder).0.rendering, "head");
    }
}

#[test]
fn a_pass_that_fails_is_a_named_fallback() {
    type Pass = fn(&Fragment) -> Proposal;
    let faults: [(Pass, _); 5] = [
        (|_| Err("no good".into()), "no good"),
        (|_| panic!("on purpose"), "panicked"),
        (|_| Ok(Some(Offer::lossless(" "))), "empty"),
        (|_| Ok(Some(Offer::lossless("[tersec: all is well]"))), "own notes"),
        (|_| Ok(Some(Offer::losing("a", "b").chance(f32::NAN))), "from 0 to 1"),
    ];
    for (pass, cause) in faults {
        let (row, warnings) = row(builder().pass("broken", pass));
        assert!(row.rendering != "broken" && row.reason.contains("`broken` failed"), "{}", row.reason);
        assert!(warnings[0].contains("`broken`") && warnings[0].contains(cause), "{warnings:?}");
    }
}

#[test]
fn a_pass_needs_a_plain_name_of_its_own() {
    for name in ["terse", "fold", "verbatim", "head", "", "<b>"] {
        let built = builder().pass("head", first_line).pass(name, first_line).build();
        assert_eq!(built.err().unwrap().kind(), ErrorKind::Settings, "{name}");
    }
}
