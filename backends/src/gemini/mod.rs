//! Gemini `generateContent`, in both spellings of its keys.

mod read;
mod reply;
mod stream;
mod usage;
mod write;

use tersec_ir::{Profile, SchemaForm, Tokens};

use crate::dialect::{Dialect, Facts, Section, SettingPaths, Vendor};

/// Stands in for the signature of a call that Gemini did not make.
const FOREIGN_CALL: &str = "skip_thought_signature_validator";
const JSON: &str = "application/json";

/// What the name of a model holds if Vertex AI serves it.
const VERTEX: [&str; 2] = ["publishers/google/", "vertex"];

pub(crate) struct Gemini;

impl Dialect for Gemini {
    fn facts(&self) -> &'static Facts {
        &Facts {
            name: "gemini",
            vendor: Vendor::Google,
            provider: "gcp.gen_ai",
            families: &["gemini"],
            unknown_model: "unknown-gemini",
            messages_key: "contents",
            stand_ins: &[],
            takes_bare_input: true,
            names_model: false,
            narrows_by_omission: false,
            most_tools: Some(512),
            sections: &[
                ("tools", Section::Tools),
                ("systemInstruction", Section::System),
                ("contents", Section::Messages),
            ],
            prefix_settings: &["cachedContent"],
            paths: SettingPaths {
                max_tokens: &[&["generationConfig", "maxOutputTokens"]],
                temperature: &["generationConfig", "temperature"],
                top_p: &["generationConfig", "topP"],
                stop: &["generationConfig", "stopSequences"],
                stream: &[],
                carried: &[
                    &["toolConfig", "functionCallingConfig"],
                    &["generationConfig", "responseJsonSchema"],
                    &["generationConfig", "responseMimeType"],
                ],
                ..SettingPaths::NONE
            },
        }
    }

    fn path(&self, model: &str) -> String {
        format!("models/{model}:generateContent")
    }

    fn adapt(&self, model: &str, profile: &mut Profile) {
        profile.cache.forgo_markers();
        // The body is the same on both hosts, so only the name can tell which one counts it.
        let rule = &mut profile.tokens;
        if rule.schemas == SchemaForm::OpenApi && VERTEX.iter().any(|sign| model.contains(sign)) {
            rule.schemas = SchemaForm::Words;
            rule.tool = Tokens(0);
            rule.message = Tokens(0);
        }
    }
}
