//! Has the sidecar describe an image and write its scorer, and sends refused drafts back.

use tersec_ir::{Result, excerpt};

use crate::client::{Client, Prompt, failure};

/// Each draft is a paid request, and a model that has failed three times seldom recovers.
const MOST_DRAFTS: usize = 3;

const DESCRIBE: &str = "Describe the image in at most 40 words, for a reader who must decide whether to look at it again. \
    Give its kind, its subject, and any title, labels or names in it.";

/// What the sidecar is told of an image.
#[derive(Clone, Debug, Default)]
pub struct Brief {
    /// Its media type and its file in base64, if it is in the request.
    pub image: Option<(String, String)>,
    /// The best description so far.
    pub description: String,
    /// That description is only the text around it.
    pub needs_description: bool,
    /// What the conversation is about.
    pub summary: String,
}

/// What came of a brief.
#[derive(Clone, Debug)]
pub struct Written {
    /// The sidecar's description, if one was needed and given.
    pub description: Option<String>,
    /// The source of an accepted scorer.
    pub scorer: Result<String>,
}

/// Describes the image if need be, and has its scorer written to `instructions`. `check` takes a draft and the description.
pub fn write_scorer(
    client: &Client,
    instructions: &str,
    brief: &Brief,
    check: impl Fn(&str, &str) -> std::result::Result<(), String>,
) -> Written {
    let mut image = brief.image.as_ref().map(|(media_type, data)| (media_type.as_str(), data.as_str()));
    let mut description = None;
    if brief.needs_description && image.is_some() {
        match client.ask(&Prompt { system: DESCRIBE, turns: vec![brief.description.clone()], image }) {
            Ok(text) => description = Some(excerpt(&text, 400)),
            // A model that could not take the image to describe it is not sent it again.
            Err(_) => image = None,
        }
    }
    let best_description = description.as_ref().unwrap_or(&brief.description);
    let task = serde_json::json!({"image": best_description, "conversation": brief.summary}).to_string();
    let prompt = Prompt { system: instructions, turns: vec![task], image };
    let scorer = draft_until_accepted(client, prompt, |source| check(source, best_description));
    Written { description, scorer }
}

/// Asks for code until `check` accepts it, telling the model each time why it did not.
pub fn draft_until_accepted(
    client: &Client,
    mut prompt: Prompt,
    check: impl Fn(&str) -> std::result::Result<(), String>,
) -> Result<String> {
    let mut reason = String::new();
    for _ in 0..MOST_DRAFTS {
        let reply = client.ask(&prompt)?;
        let code = code_in(&reply).to_owned();
        match check(&code) {
            Ok(()) => return Ok(code),
            Err(refusal) => reason = refusal,
        }
        prompt.turns.extend([reply, format!("Refused: {reason}. Reply with the corrected code alone.")]);
    }
    let refusal = failure(format!("{MOST_DRAFTS} drafts were refused, the last for this: {reason}"));
    client.note_failure(&refusal);
    Err(refusal)
}

/// The first fenced block of a reply, or else all of it.
fn code_in(reply: &str) -> &str {
    let fenced = reply.split("```").nth(1).and_then(|block| block.split_once('\n'));
    fenced.map_or(reply, |(_language, code)| code).trim()
}
