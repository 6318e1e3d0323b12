//! What the fragments of unusual content say.

use crate::lower;

#[test]
fn half_a_surrogate_pair_seals_nothing() {
    let request = lower(
        r#"{"model":"gpt-6-sol","input":[
        {"type":"function_call","call_id":"a","name":"say","arguments":"{\"word\":\"\ud83d\"}"},
        {"type":"function_call_output","call_id":"a","output":"one\ntwo \ud83d"}]}"#,
    );
    let read: Vec<_> = request.fragments.iter().map(|fragment| (&*fragment.text, fragment.sealed)).collect();
    assert_eq!(read, [("{\"word\":\"\u{fffd}\"}", false), ("one\ntwo \u{fffd}", false)]);
}
