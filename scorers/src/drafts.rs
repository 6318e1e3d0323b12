//! What the sidecar is told of scorers, and the trial that its drafts must pass.

use std::sync::LazyLock;

use tersec_ir::{Digest, FragmentId, ImageToScore, THRESHOLD, Turn};
use tersec_sandbox::{BUILTINS, METHODS};

use crate::scorers::Scorers;

pub(crate) static INSTRUCTIONS: LazyLock<String> = LazyLock::new(|| {
    include_str!("instructions.md")
        .replace("{builtins}", &BUILTINS.join(", "))
        .replace("{methods}", &METHODS.join(", "))
});

const UNRELATED: &str = "Thanks! Now draft a short email to reschedule lunch.";
const RIVAL: &str = "Photo of a stray umbrella in a cloakroom";

/// A draft must stay in range, tell its own image from an unrelated request, and get its own examples right.
pub(crate) fn try_draft(scorers: &Scorers, source: &str, description: &str) -> Result<(), String> {
    let score = |message: &str| match scorers.score_first(source, &turn_after_a_rival(message, description)) {
        Ok(scored) if (0.0..=100.0).contains(&scored.value) => Ok(scored.value),
        Ok(scored) => Err(format!("it returned {} for {message:?}, outside 0 to 100", scored.value)),
        Err(error) => Err(error.to_string()),
    };
    let related = score(&format!("What does this image show? {description}"))?;
    // A message with no words must not make it fail.
    score("?")?;
    if score(UNRELATED)? >= related {
        return Err(format!("it scores {UNRELATED:?} as high as a question about the image"));
    }
    let mut mistakes = Vec::new();
    for (message, is_needed) in examples(source) {
        let value = score(message)?;
        if (value >= f64::from(THRESHOLD)) != is_needed {
            let verb = if is_needed { "needs" } else { "does not need" };
            mistakes.push(format!("{message:?} {verb} the image, and scored {value:.0}"));
        }
    }
    if mistakes.is_empty() { Ok(()) } else { Err(mistakes.join("; ")) }
}

/// The messages in a draft's comments, each with whether it needs the image.
fn examples(source: &str) -> impl Iterator<Item = (&str, bool)> {
    source.lines().filter_map(|line| match line.trim().strip_prefix('#')?.trim().split_once(':')? {
        ("needs", message) => Some((message.trim(), true)),
        ("not", message) => Some((message.trim(), false)),
        _ => None,
    })
}

/// A turn of a chat in which another image has come since.
fn turn_after_a_rival<'a>(message: &str, description: &'a str) -> Turn<'a> {
    let image = |index, description, age| ImageToScore {
        id: FragmentId::new(index),
        digest: Digest::of(description),
        description,
        described: true,
        scorer: None,
        age,
        previous_score: None,
    };
    Turn {
        message: message.into(),
        previous_message: "Whose umbrella could this be?",
        earlier: vec![image(0, description, 3), image(1, RIVAL, 1)],
        ..Turn::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trial(source: &str) -> Result<(), String> {
        try_draft(&Scorers::new().models("no-such-folder"), source, "Bar chart of monthly rainfall in Porto")
    }

    #[test]
    fn the_example_passes_and_a_wrong_answer_to_an_example_is_named() {
        let example = INSTRUCTIONS.split("```").nth(1).unwrap().trim_start_matches("python\n");
        assert_eq!((trial(example), examples(example).count()), (Ok(()), 6));
        let refusal =
            trial(&format!("# needs: Was it soggy?\n# not: Any rain songs?\n{example}")).unwrap_err();
        assert!(
            refusal.contains("soggy?\" needs") && refusal.contains("songs?\" does not need"),
            "{refusal}"
        );
    }

    #[test]
    fn every_fact_is_explained() {
        let facts = crate::facts::of(&turn_after_a_rival("", ""), &[0.0, 0.0]).remove(0);
        assert!(facts.as_object().unwrap().keys().all(|key| INSTRUCTIONS.contains(&format!("`{key}`"))));
    }
}
