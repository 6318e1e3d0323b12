//! Has the sidecar describe an image and write its scorer, and sends refused drafts back.

use tersec_ir::{Result, excerpt};

use crate::client::{Client, Prompt, failure};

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
    let image = brief.image.as_ref().map(|(media_type, data)| (&**media_type, &**data));
    let describe = || client.ask(&Prompt { system: DESCRIBE, turns: vec![brief.description.clone()], image });
    let asked = (brief.needs_description && image.is_some()).then(describe);
    // A model that could not take the image to describe it is not sent it again.
    let image = image.filter(|_| !matches!(asked, Some(Err(_))));
    let description = asked.and_then(Result::ok).map(|text| excerpt(&text, 400));
    let best = description.as_ref().unwrap_or(&brief.description);
    let task = serde_json::json!({"image": best, "conversation": brief.summary}).to_string();
    let scorer =
        draft_until_accepted(client, Prompt { system: instructions, turns: vec![task], image }, |source| {
            check(source, best)
        });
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
        let fenced = reply.split("```").nth(1).and_then(|block| block.split_once('\n'));
        let code = fenced.map_or(&*reply, |(_, code)| code).trim().to_owned();
        match check(&code) {
            Ok(()) => return Ok(code),
            Err(refusal) => reason = refusal,
        }
        prompt.turns.extend([reply, format!("Refused: {reason}. Reply with the corrected code alone.")]);
    }
    Err(failure(format!("{MOST_DRAFTS} drafts were refused, the last for this: {reason}")))
}
