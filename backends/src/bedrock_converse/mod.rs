//! Amazon Bedrock's Converse. A block has no `type`: it is an object whose one member names its kind.

mod read;
mod reply;
mod sources;
mod stream;
mod usage;
mod write;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tersec_ir::{CacheKind, Profile};

use crate::dialect::{Dialect, Facts, Section, SettingPaths, Vendor};

const TOOL_CONFIG: &str = "toolConfig";
const MODEL_FIELDS: &str = "additionalModelRequestFields";
const SCHEMA_OPTIONS: &[&str] = &["outputConfig", "textFormat", "structure", "jsonSchema"];

pub(crate) struct Converse;

impl Dialect for Converse {
    fn facts(&self) -> &'static Facts {
        &Facts {
            name: "bedrock-converse",
            // Unless a request is signed, its key is a bearer token.
            vendor: Vendor::OpenAi,
            provider: "aws.bedrock",
            families: &[],
            // Most of Bedrock's models refuse cache points, and this entry has none.
            unknown_model: "unknown-openai",
            messages_key: "messages",
            stand_ins: &["promptVariables"],
            takes_bare_input: false,
            names_model: false,
            narrows_by_omission: true,
            most_tools: None,
            sections: &[
                (TOOL_CONFIG, Section::Tools),
                ("system", Section::System),
                ("messages", Section::Messages),
            ],
            prefix_settings: &["toolConfig.toolChoice", MODEL_FIELDS, "outputConfig"],
            paths: SettingPaths {
                max_tokens: &[&["inferenceConfig", "maxTokens"]],
                temperature: &["inferenceConfig", "temperature"],
                top_p: &["inferenceConfig", "topP"],
                stop: &["inferenceConfig", "stopSequences"],
                schema_options: SCHEMA_OPTIONS,
                carried: &[&["modelId"], &["outputConfig", "textFormat"]],
                ..SettingPaths::NONE
            },
        }
    }

    fn path(&self, model: &str) -> String {
        format!("model/{}/converse", utf8_percent_encode(model, NON_ALPHANUMERIC))
    }

    fn adapt(&self, _model: &str, profile: &mut Profile) {
        if profile.cache.kind != CacheKind::Marked {
            profile.cache.forgo_markers();
        }
    }
}
