use serde_json::Value;

use crate::{Engine, Language, Lexical, Neural, default_folder, tokens};

/// Holds an engine to PyTorch's outputs, which `reference.py` wrote.
fn check_against_reference(engine: Engine, similarity_within: f64, inference_within: f64) {
    let models = Neural::new(default_folder().unwrap(), engine);
    let reference: Value = serde_json::from_str(include_str!("../reference.json")).unwrap();
    for case in reference.as_array().unwrap() {
        let (first, second) = (case["first"].as_str().unwrap(), case["second"].as_str().unwrap());
        let near = |ours: f32, key: &str, within| {
            assert!((f64::from(ours) - case[key].as_f64().unwrap()).abs() < within, "{key} {ours}: {case}")
        };
        near(models.similarity(first, second).unwrap(), "similarity", similarity_within);
        let inference = models.inference(first, second).unwrap();
        near(inference.entailment, "entailment", inference_within);
        near(inference.contradiction, "contradiction", inference_within);
        assert_eq!(Value::from(models.entities(first).unwrap()), case["entities"]);
    }
}

#[test]
#[ignore = "needs `tersec models pull`"]
fn rten_agrees_with_pytorch() {
    check_against_reference(Engine::Rten, 0.02, 0.15);
}

#[cfg(feature = "rust-bert")]
#[test]
#[ignore = "needs `tersec models pull`"]
fn rust_bert_agrees_with_pytorch_and_so_with_rten() {
    check_against_reference(Engine::RustBert, 0.001, 0.005);
}

#[test]
fn a_missing_model_says_how_to_get_it() {
    let folder = tempfile::tempdir().unwrap();
    let failure = Neural::new(folder.path().into(), Engine::Rten).similarity("a", "b").unwrap_err();
    assert!(failure.to_string().contains("tersec models pull"));
}

#[test]
fn words_alone_rank_sensibly() {
    assert_eq!(*tokens("The charts of Sales!"), ["chart", "sale"]);
    let similarity = |text| Lexical.similarity("Show the sales charts", text).unwrap();
    assert!(similarity("A chart of sales") > 0.8 && similarity("A floor plan") == 0.0);
    assert_eq!(Lexical.entities("We met Ada Lovelace in London.").unwrap(), ["Ada Lovelace", "London"]);
}
