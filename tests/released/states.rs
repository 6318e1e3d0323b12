//! Conversations go on from the states that the first release saved.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tersec::{Builder, Compiled, Conversation, Format, Request, Target};

use crate::{builder, fixture, parsed};

/// A folder under `states/`.
#[derive(Clone, Copy)]
struct Saved {
    name: &'static str,
    /// The settings that it was saved under.
    settings: fn(Builder) -> Builder,
    /// When its last request was sent.
    at: Option<u64>,
}

const RECALLS_ANTHROPIC: Saved = Saved {
    name: "recalls-anthropic",
    settings: |builder| builder.target(Target::SPEED).horizon(50),
    at: None,
};
const RECALLS_CHAT: Saved = Saved { name: "recalls-chat", ..RECALLS_ANTHROPIC };
const IMAGES: Saved = Saved {
    name: "images",
    settings: |builder| builder.target(Target::QUALITY).downscale(600).threshold(true).horizon(20),
    at: None,
};
const TIMES: Saved =
    Saved { name: "times", settings: |builder| builder.horizon(40), at: Some(1_800_013_500) };
const BOUND_ANTHROPIC: Saved = Saved { name: "bound-anthropic", settings: |builder| builder, at: None };
const BOUND_RESPONSES: Saved = Saved { name: "bound-responses", ..BOUND_ANTHROPIC };
const REPAIRED: Saved = Saved { name: "repaired", ..BOUND_ANTHROPIC };
const STUBS_CHAT: Saved = Saved {
    name: "stubs-chat",
    settings: |builder| {
        builder
            .target("cost=1,speed=2".parse().unwrap())
            .horizon(60)
            .budget(90_000)
            .pin_path("*.sql")
            .pin_tool("note*")
            .without("terminal")
            .recall(tersec::Recall::On)
            .lifetime(tersec::Lifetime::Short)
            .overflow(tersec::Overflow::DropReasoning)
            .threshold(true)
    },
    at: None,
};
const STUBS_GEMINI: Saved = Saved {
    name: "stubs-gemini",
    settings: |builder| {
        builder
            .model("gemini-2.5-flash")
            .catalogue("['gemini-2.5-flash']\ncache.minimum = 256")
            .horizon(200)
            .rules("keep(path='*.sql')\nshorten(tool='fetch', after=2)\nshorten(tool='write')")
    },
    at: None,
};

const ALL: &[Saved] = &[
    RECALLS_ANTHROPIC,
    RECALLS_CHAT,
    IMAGES,
    TIMES,
    BOUND_ANTHROPIC,
    BOUND_RESPONSES,
    STUBS_CHAT,
    STUBS_GEMINI,
];

#[test]
fn a_retry_is_sent_as_it_was() {
    for saved in ALL {
        saved.assert_repeats(&saved.retry(&saved.file("state")).1);
    }
}

#[test]
fn the_next_request_extends_what_was_sent() {
    for saved in ALL {
        saved.assert_extends(&saved.next(&saved.file("state"), 10));
    }
}

#[test]
fn a_state_that_is_saved_again_does_the_same() {
    for saved in ALL {
        let state = saved.file("state");
        let untouched = (saved.settings)(builder()).build().unwrap().restore(&state).unwrap().save();
        for state in [untouched, saved.retry(&state).0.save()] {
            saved.assert_repeats(&saved.retry(&state).1);
            saved.assert_extends(&saved.next(&state, 10));
        }
    }
}

#[test]
fn a_state_opens_after_a_store_has_respelt_its_json() {
    for saved in ALL {
        let mut state = parsed(&saved.file("state"));
        state.sort_all_objects();
        saved.assert_repeats(&saved.retry(&format!("{state:#}")).1);
    }
}

#[test]
fn the_ids_that_were_sent_still_recall_their_originals() {
    let mut answered = 0;
    for saved in ALL {
        let (conversation, compiled) = saved.retry(&saved.file("state"));
        for (id, original) in parsed(&saved.file("originals")).as_object().unwrap() {
            let answer = conversation.recall(&recall_call(compiled.report().format, id)).unwrap();
            let answer = answer.image_url().unwrap_or_else(|| answer.text().to_owned());
            assert_eq!(&json!(answer), original, "{id} in {}", saved.name);
            answered += 1;
        }
    }
    assert!(answered >= 20, "{answered}");
}

#[test]
fn recalls_that_the_caller_never_saw_stay_in_the_history() {
    for saved in [RECALLS_ANTHROPIC, RECALLS_CHAT] {
        let next = saved.next(&saved.file("state"), 10);
        for id in ["\"recall_alone\"", "\"recall_beside\""] {
            // Once in the call, and once in its answer.
            let counts = [&saved.file("next"), next.body()].map(|body| body.matches(id).count());
            assert_eq!(counts, [0, 2], "{id} in {}", saved.name);
        }
    }
}

#[test]
fn bound_reasoning_holds_what_was_sent_under_any_target() {
    for saved in [BOUND_ANTHROPIC, BOUND_RESPONSES] {
        for target in [Target::COST, Target::QUALITY, Target::SPEED, Target::NONE] {
            let compiler = builder().target(target).horizon(200).build().unwrap();
            let mut conversation = compiler.restore(&saved.file("state")).unwrap();
            saved.assert_extends(&conversation.compile(&saved.file("next")).unwrap());
        }
    }
}

#[test]
fn a_pending_repair_is_made() {
    let mut conversation = builder().build().unwrap().restore(&REPAIRED.file("state")).unwrap();
    let request = REPAIRED.file("request");
    let compiled = conversation.compile(&request).unwrap();
    let signatures = |body: &str| ["signed-1", "signed-2", "signed-3"].map(|signed| body.contains(signed));
    assert_eq!([signatures(&request), signatures(compiled.body())], [[true; 3], [true, false, false]]);
}

#[test]
fn times_lifetimes_and_billed_usage_are_remembered() {
    let state = TIMES.file("state");
    let read = |seconds| TIMES.next(&state, seconds).report().sent.read;
    assert!(read(1000) > 0 && read(4000) == 0, "entries of one hour were written");

    // The provider billed a fifth more than was counted.
    let compiler = builder().build().unwrap();
    let retry = TIMES.retry(&state).1;
    let counted = compiler.count(retry.body()).unwrap();
    let ratio = f64::from(retry.report().sent.tokens) / f64::from(counted);
    assert!((1.1..1.3).contains(&ratio), "{ratio}");

    // The response to the last request may come after an upgrade.
    let observation = compiler.restore(&state).unwrap().observe(r#"{"input_tokens": 3000}"#).unwrap();
    assert!(observation.predicted.read > 0 && observation.miss.is_some());
}

#[cfg(feature = "scorers")]
#[test]
fn the_sidecars_description_and_scorer_serve_without_it() {
    let next = IMAGES.next(&IMAGES.file("state"), 10);
    let image = next.report().fragments.iter().find_map(|fragment| fragment.image.as_ref()).unwrap();
    assert_eq!(
        (image.score, image.scorer.as_deref(), &*image.description, image.fate),
        (Some(99.0), Some("sidecar"), "A chart of rain.", "shown again")
    );
}

impl Saved {
    fn file(&self, name: &str) -> String {
        fixture(&format!("states/{}/{name}.json", self.name))
    }

    fn retry(&self, state: &str) -> (Conversation, Compiled) {
        self.compile((self.settings)(builder()), state, "request", 5)
    }

    /// Compiles one more turn, priced so that no rewrite pays while the cache is warm.
    fn next(&self, state: &str, seconds_later: u64) -> Compiled {
        let builder = (self.settings)(builder()).target(Target::COST).horizon(1);
        self.compile(builder, state, "next", seconds_later).1
    }

    fn compile(
        &self,
        builder: Builder,
        state: &str,
        file: &str,
        seconds_later: u64,
    ) -> (Conversation, Compiled) {
        let mut conversation = builder.build().unwrap().restore(state).expect(self.name);
        let body = self.file(file);
        let at = self.at.map(|at| SystemTime::UNIX_EPOCH + Duration::from_secs(at + seconds_later));
        let compiled = conversation.compile(at.into_iter().fold(Request::from(&body), Request::at));
        (conversation, compiled.expect(self.name))
    }

    /// The bytes are the same, except that markers may move on a model that takes them.
    fn assert_repeats(&self, retry: &Compiled) {
        let sent = self.file("sent");
        if MARKERS.iter().any(|marker| sent.contains(marker) || retry.body().contains(marker)) {
            let [retry, sent] = [retry.body(), &sent].map(|body| unmarked(parsed(body)).to_string());
            assert_eq!(retry, sent, "{}", self.name);
        } else {
            assert_eq!(retry.body(), sent, "{}", self.name);
        }
    }

    /// The history is longer, and all else is as it was, down to the order of keys.
    fn assert_extends(&self, next: &Compiled) {
        // Its last message showed an image again. With no scorer to want that, taking it out pays at once.
        if self.name == IMAGES.name && !cfg!(feature = "scorers") {
            return assert!(
                !next.body().contains("shown again") && next.body().contains("Back to the chart")
            );
        }
        let [mut next, sent] = [next.body(), &self.file("sent")].map(|body| unmarked(parsed(body)));
        assert!(sent["tools"].to_string().contains("tersec_recall"));
        let key = ["messages", "input", "contents"].into_iter().find(|key| sent[key].is_array()).unwrap();
        let history = next[key].as_array_mut().unwrap();
        let length = sent[key].as_array().unwrap().len();
        assert!(history.len() > length, "{}", self.name);
        history.truncate(length);
        assert_eq!(next.to_string(), sent.to_string(), "{}", self.name);
    }
}

const MARKERS: [&str; 3] = ["cache_control", "prompt_cache_breakpoint", "prompt_cache_options"];

/// `value` without cache markers. To carry one, a string becomes a list of one text block, so that is undone.
fn unmarked(value: Value) -> Value {
    match value {
        Value::Object(members) => members
            .into_iter()
            .filter(|(key, _)| !MARKERS.contains(&key.as_str()))
            .map(|(key, member)| (key, unmarked(member)))
            .collect(),
        Value::Array(items) => {
            let items: Vec<_> = items.into_iter().map(unmarked).collect();
            let is_text = |block: &Value| {
                ["text", "input_text"]
                    .iter()
                    .any(|kind| *block == json!({"type": kind, "text": block["text"]}))
            };
            match &items[..] {
                [block] if is_text(block) => block["text"].clone(),
                _ => items.into(),
            }
        }
        other => other,
    }
}

fn recall_call(format: Format, id: &str) -> String {
    let name = "tersec_recall";
    let arguments = json!({"id": id});
    let text = arguments.to_string();
    match format {
        Format::Anthropic => json!({"type": "tool_use", "id": "r", "name": name, "input": arguments}),
        Format::OpenAiChat => {
            json!({"id": "r", "type": "function", "function": {"name": name, "arguments": text}})
        }
        Format::OpenAiResponses => {
            json!({"type": "function_call", "call_id": "r", "name": name, "arguments": text})
        }
        _ => json!({"functionCall": {"name": name, "args": arguments}}),
    }
    .to_string()
}
