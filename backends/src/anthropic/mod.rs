//! Anthropic Messages.

mod read;
mod reply;
mod sources;
mod stream;
mod usage;
mod write;

use tersec_ir::{CacheKind, Profile};

use crate::dialect::{Dialect, Facts, Section, SettingPaths, Vendor};

pub(crate) struct Anthropic;

impl Dialect for Anthropic {
    fn facts(&self) -> &'static Facts {
        &Facts {
            name: "anthropic",
            vendor: Vendor::Anthropic,
            provider: "anthropic",
            families: &["claude"],
            unknown_model: "unknown-anthropic",
            messages_key: "messages",
            stand_ins: &[],
            takes_bare_input: false,
            names_model: true,
            narrows_by_omission: true,
            most_tools: None,
            sections: &[
                ("tools", Section::Tools),
                ("system", Section::System),
                ("messages", Section::Messages),
            ],
            prefix_settings: &["tool_choice", "thinking", "output_config", "speed"],
            paths: SettingPaths {
                max_tokens: &[&["max_tokens"]],
                temperature: &[],
                top_p: &[],
                stop: &["stop_sequences"],
                stream: &["stream"],
                carried: &[
                    &["tool_choice", "type"],
                    &["tool_choice", "name"],
                    &["cache_control"],
                    &["output_config", "format"],
                ],
                ..SettingPaths::NONE
            },
        }
    }

    fn path(&self, _model: &str) -> String {
        "messages".to_owned()
    }

    fn adapt(&self, _model: &str, profile: &mut Profile) {
        if profile.cache.kind != CacheKind::Marked {
            profile.cache.forgo_markers();
        }
    }
}
