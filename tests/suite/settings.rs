//! Settings and rules as text, in a build with or without scorers.

use tersec::{Config, Recall, Target};

use crate::common::*;

#[test]
fn rules_decide_and_are_named_and_errors_give_the_line() {
    let compiler = builder()
        .target(Target::QUALITY)
        .rules("rules(version=1)\nkeep(image='*RAINFALL*')")
        .build()
        .unwrap();
    let compiled = compiler.compile(include_str!("../../examples/research.json")).unwrap();
    let kept = compiled.report().fragments.iter().find(|fragment| fragment.rule.is_some()).unwrap();
    assert_eq!(kept.reason, "Kept by the rule keep(image=\"*RAINFALL*\") on line 2.");
    for (rules, expected) in [
        ("\nkeep()", "line 2: keep needs"),
        ("keep(tool='a', after=1)", "line 1: keep does not take after"),
        ("keep(tool='a')\nkeep(tool=open('x'))", "line 2: each argument"),
        ("\nkeep(tool='a)", "line 2: syntax error"),
        (&"not ".repeat(4000), "line 1: expected a call"),
        (&"(".repeat(9000), "line 1: this is nested"),
        ("rules(version=2)", "line 1: this release"),
    ] {
        assert!(builder().rules(rules).build().err().unwrap().to_string().starts_with(expected));
    }
}

#[test]
fn a_config_compiles_as_the_same_calls_of_the_builder_do() {
    let config =
        "\u{feff}version = 1\r\ntarget = 'speed'\nhorizon = 50\npin_tools = ['fetch']\nrecall = true";
    let (config, body) = (Config::from_toml(config).unwrap(), Agent::fetches(12, 60).body(FORMATS[0]));
    let compile = |builder: tersec::Builder| builder.build().unwrap().compile(&body).unwrap().into_body();
    let by_calls = compile(builder().target(Target::SPEED).horizon(50).pin_tool("fetch").recall(Recall::On));
    assert!(compile(builder().config(config.clone())) == by_calls && by_calls != compile(builder()));

    let both = config.with(Config::from_toml("recall = 'off'\npin_tools = ['read']").unwrap());
    assert_eq!((both.recall, both.horizon, both.pin_tools.len()), (Some(Recall::Off), Some(50), 2));
}

#[test]
fn a_wrong_setting_is_named_with_the_nearest_right_one() {
    for (toml, expected) in [
        ("horizn = 3", "horizn: there is no such setting; did you mean `horizon`?"),
        ("from = 'gemini'", "from: there is no such setting; did you mean `format`?"),
        ("judge = true", "judge: there is no such setting; did you mean `scorers.judge`?"),
        ("[scorers]\nmodel = 'x'", "scorers.model: there is no such setting"),
        ("budget = 'much'", "budget: invalid type"),
        ("past = 'keep'", "past: unknown variant `keep`, expected `replay` or `adopt`"),
        ("version = 2", "the file has version 2"),
    ] {
        let refusal = Config::from_toml(toml).unwrap_err().to_string();
        assert!(refusal.starts_with(expected), "{refusal}");
    }
}

#[test]
fn names_in_settings_read_back_as_they_are_written() {
    use tersec::{Format, Target};

    for name in ["anthropic", "openai-chat", "openai-responses", "gemini"] {
        let format: Format = name.parse().unwrap();
        assert_eq!((format.to_string(), serde_json::json!(format)), (name.into(), name.into()));
    }
    for name in ["cost", "quality", "speed", "none", "cost=1,speed=0.5,quality=0.25"] {
        assert_eq!(name.parse::<Target>().unwrap().to_string(), name);
    }
}
