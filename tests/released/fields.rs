//! The names in the JSON that the first release wrote. More may be added.

use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::json;
use tersec::{Request, Target};

use crate::{builder, fixture};

#[track_caller]
fn assert_has(value: &impl Serialize, names: &str) {
    let value = json!(value);
    let missing: Vec<_> = names.split_whitespace().filter(|name| value.get(name).is_none()).collect();
    assert!(missing.is_empty(), "{value} lacks {missing:?}");
}

#[test]
fn a_report_keeps_its_names() {
    // A long conversation that was sent as it stood, and whose cache has expired: it is rewritten.
    let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    let [first, second] = ["request", "next"].map(|name| fixture(&format!("states/stubs-chat/{name}.json")));
    let mut plain = builder().target(Target::NONE).build().unwrap().conversation();
    plain.compile(Request::from(&first).at(at(0))).unwrap();
    let mut conversation =
        builder().target(Target::SPEED).horizon(100).build().unwrap().restore(&plain.save()).unwrap();
    let report = json!(conversation.compile(Request::from(&second).at(at(100_000))).unwrap().report());
    assert_has(
        &report,
        "model format target horizon sent plain expected_recalls expected_recall_dollars saved_dollars
         conversation_dollars conversation_plain_dollars rewrite miss passes fragments warnings betas",
    );
    assert_has(&report["sent"], "tokens read written dollars");
    assert_has(&report["rewrite"], "from tokens_saved cached_tokens_lost sum");
    assert_has(&report["miss"], "cause detail");
    assert_has(&report["passes"][0], "name rewrites fragments tokens_saved cached_tokens_lost sum taken");
    assert_has(
        &report["fragments"][0],
        "id path kind role tool excerpt tokens sent_tokens rendering lossy cache marker reason rule image",
    );
    assert_has(&conversation.observe(r#"{"prompt_tokens": 9}"#).unwrap(), "predicted billed miss unbound");

    let images = builder().build().unwrap().compile(&fixture("states/images/request.json")).unwrap();
    let image = images.report().fragments.iter().find_map(|fragment| fragment.image.as_ref());
    assert_has(&image, "description score scorer source fallback fate");
}

#[test]
fn a_difference_keeps_its_names() {
    let [a, b] = ["a", "b"]
        .map(|text| json!({"model": "gpt-5.4", "messages": [{"role": "user", "content": text}]}).to_string());
    assert_has(
        &builder().build().unwrap().diff(&a, &b).unwrap(),
        "path before after cached_tokens_kept cached_tokens_lost dollars",
    );
}
