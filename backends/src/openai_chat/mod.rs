//! OpenAI Chat Completions.

mod read;
mod reply;
mod stream;
mod usage;
mod write;

use tersec_ir::{CacheKind, Profile};

use crate::dialect::{Dialect, Facts, Section, SettingPaths, Vendor};

pub(crate) struct Chat;

impl Dialect for Chat {
    fn facts(&self) -> &'static Facts {
        &Facts {
            name: "openai-chat",
            vendor: Vendor::OpenAi,
            provider: "openai",
            families: &[],
            unknown_model: "unknown-openai",
            messages_key: "messages",
            stand_ins: &[],
            takes_bare_input: false,
            names_model: true,
            narrows_by_omission: false,
            most_tools: Some(128),
            sections: &[("tools", Section::Tools), ("messages", Section::Messages)],
            prefix_settings: &[
                "parallel_tool_calls",
                "response_format",
                "reasoning_effort",
                "verbosity",
                "prompt_cache_key",
            ],
            paths: SettingPaths {
                max_tokens: &[&["max_completion_tokens"], &["max_tokens"]],
                temperature: &["temperature"],
                top_p: &["top_p"],
                stop: &["stop"],
                stream: &["stream"],
                effort: &["reasoning_effort"],
                schema_options: &["response_format", "json_schema"],
                carried: &[
                    &["tool_choice"],
                    &["stream_options"],
                    &["response_format", "json_schema"],
                    &["response_format", "type"],
                ],
            },
        }
    }

    fn path(&self, _model: &str) -> String {
        "chat/completions".to_owned()
    }

    fn adapt(&self, _model: &str, profile: &mut Profile) {
        if profile.cache.kind != CacheKind::Marked {
            profile.cache.long_seconds = None;
        }
        profile.tokens.tool_prompt += profile.tokens.chat_tool_prompt;
    }
}
