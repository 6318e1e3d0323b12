//! A compiler from Python's keyword arguments.

use std::collections::BTreeMap;

use serde::Deserialize;
use tersec::{
    Builder, Compiler, Error, ErrorKind, Lifetime, Overflow, Past, Recall, Result, Scorers, Sidecar,
};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Setting {
    Target(String),
    Model(String),
    Format(String),
    To(String),
    Lossy(bool),
    Past(String),
    Horizon(u32),
    Budget(u32),
    Overflow(String),
    Lifetime(String),
    Recall(bool),
    PinTools(Vec<String>),
    PinPaths(Vec<String>),
    Without(Vec<String>),
    Threshold(bool),
    Downscale(u32),
    Catalogue(String),
    Rules(String),
    Bundles(BTreeMap<String, Vec<String>>),
    Scorers(Scoring),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Scoring {
    models: Option<String>,
    sidecar: Option<String>,
    sidecar_model: String,
    sidecar_api: Option<String>,
    judge: bool,
}

pub fn compiler(settings: &str, builder: Builder) -> Result<Compiler> {
    let settings: serde_json::Map<_, _> = serde_json::from_str(settings).map_err(wrong)?;
    let apply = |builder, (name, value): (String, serde_json::Value)| {
        let setting = serde_json::from_value(serde_json::json!({&name: value})).map_err(wrong);
        setting.and_then(|setting| apply(builder, setting)).map_err(|error| error.within(name))
    };
    settings.into_iter().filter(|(_, value)| !value.is_null()).try_fold(builder, apply)?.build()
}

fn apply(builder: Builder, setting: Setting) -> Result<Builder> {
    Ok(match setting {
        Setting::Target(target) => builder.target(target.parse()?),
        Setting::Model(model) => builder.model(model),
        Setting::Format(format) => builder.from(format.parse()?),
        Setting::To(format) => builder.to(format.parse()?),
        Setting::Lossy(lossy) => builder.lossy_conversion(lossy),
        Setting::Past(past) => {
            builder.past(one_of(&past, [("replay", Past::Replay), ("adopt", Past::Adopt)])?)
        }
        Setting::Horizon(requests) => builder.horizon(requests),
        Setting::Budget(tokens) => builder.budget(tokens),
        Setting::Overflow(name) => builder.overflow(one_of(
            &name,
            [("drop-reasoning", Overflow::DropReasoning), ("provider-clears", Overflow::ProviderClears)],
        )?),
        Setting::Lifetime(name) => {
            builder.lifetime(one_of(&name, [("short", Lifetime::Short), ("long", Lifetime::Long)])?)
        }
        Setting::Recall(on) => builder.recall(if on { Recall::On } else { Recall::Off }),
        Setting::PinTools(patterns) => {
            patterns.iter().fold(builder, |builder, pattern| builder.pin_tool(pattern))
        }
        Setting::PinPaths(patterns) => {
            patterns.iter().fold(builder, |builder, pattern| builder.pin_path(pattern))
        }
        Setting::Without(passes) => passes.iter().fold(builder, |builder, pass| builder.without_pass(pass)),
        Setting::Threshold(plain) => builder.image_threshold(plain),
        Setting::Downscale(pixels) => builder.downscale(pixels),
        Setting::Catalogue(toml) => builder.catalogue(&toml),
        Setting::Rules(rules) => builder.rules(&rules),
        Setting::Bundles(bundles) => {
            bundles.into_iter().fold(builder, |builder, (name, tools)| builder.bundle(&name, tools))
        }
        Setting::Scorers(scoring) => {
            type Connect = fn(&str, &str) -> Sidecar;
            let apis: [(_, Connect); 2] = [("openai", Sidecar::openai), ("anthropic", Sidecar::anthropic)];
            let api = one_of(scoring.sidecar_api.as_deref().unwrap_or("openai"), apis)?;
            let scorers =
                scoring.models.iter().fold(Scorers::new(), Scorers::models).judge_each_turn(scoring.judge);
            builder.scorers(
                scoring
                    .sidecar
                    .iter()
                    .fold(scorers, |scorers, url| scorers.sidecar(api(url, &scoring.sidecar_model))),
            )
        }
    })
}

fn one_of<T>(name: &str, choices: [(&str, T); 2]) -> Result<T> {
    let expected = format!("expected {:?} or {:?}, not {name:?}", choices[0].0, choices[1].0);
    choices
        .into_iter()
        .find(|(known, _)| *known == name)
        .map(|(_, choice)| choice)
        .ok_or_else(|| wrong(expected))
}

fn wrong(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Settings, cause)
}
