//! OpenAI Responses.

mod built_in;
mod read;
mod reply;
mod stream;
mod tools;
mod usage;
mod write;

use tersec_ir::{CacheKind, Profile};

use crate::dialect::{Dialect, Facts, Section, SettingPaths, Vendor};

pub(crate) struct Responses;

impl Dialect for Responses {
    fn facts(&self) -> &'static Facts {
        &Facts {
            name: "openai-responses",
            vendor: Vendor::OpenAi,
            provider: "openai",
            families: &["gpt-6"],
            unknown_model: "unknown-openai",
            messages_key: "input",
            stand_ins: &["previous_response_id", "conversation", "prompt"],
            takes_bare_input: true,
            names_model: true,
            narrows_by_omission: false,
            most_tools: None,
            sections: &[
                ("tools", Section::Tools),
                ("instructions", Section::System),
                ("input", Section::Messages),
            ],
            prefix_settings: &["parallel_tool_calls", "text", "reasoning", "prompt_cache_key"],
            paths: SettingPaths {
                max_tokens: &[&["max_output_tokens"]],
                temperature: &["temperature"],
                top_p: &["top_p"],
                stop: &[],
                stream: &["stream"],
                effort: &["reasoning", "effort"],
                schema_options: &["text", "format"],
                carried: &[&["tool_choice"], &["text", "format"], &["include"], &["store"]],
            },
        }
    }

    fn path(&self, _model: &str) -> String {
        "responses".to_owned()
    }

    fn adapt(&self, _model: &str, profile: &mut Profile) {
        if profile.cache.kind == CacheKind::Marked {
            profile.cache.forgo_markers();
        }
    }
}
