//! What one recall id stands for, as the model read or wrote it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tersec_backends::{ImageSource, Lowered};
use tersec_ir::{FragmentId, History, Kind, Plan, RecallId, Role, excerpt};
use tersec_passes::{numbering, strings_in};

const RESULT: &str = "its result";
const LONGEST_ABOUT: usize = 80;

/// Archives store this.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Original {
    pub id: String,
    /// The tool and its first argument, or a title, by which a reader can tell where a hit lies.
    pub about: String,
    pub passages: Vec<Passage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageSource>,
}

/// A text with a name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Passage {
    pub name: String,
    pub text: String,
    pub kind: Kind,
}

impl Original {
    /// A fragment. For a folded result, also its call and the words that announced that.
    pub fn of(recall_id: RecallId, history: &History, request: &Lowered) -> Self {
        let id = recall_id.fragment;
        let call = history.call_of(id).unwrap_or(id);
        let tool = history.tool_of(id).unwrap_or_default();
        let first_argument = match history[call].kind {
            Kind::Call => strings_in(&history[call].text).into_iter().next().unwrap_or_default().1,
            _ => history[id].source.as_ref().and_then(|source| source.title.clone()).unwrap_or_default(),
        };
        let passage = |name: &str, id: FragmentId| Passage {
            name: name.into(),
            text: history[id].text.to_string(),
            kind: history[id].kind,
        };
        let mut original = Self {
            id: recall_id.to_string(),
            about: format!("{tool} {}", excerpt(&first_argument, LONGEST_ABOUT)).trim().to_owned(),
            passages: Vec::new(),
            image: None,
        };
        if history[id].kind == Kind::Image {
            original.image = request.image(id);
        } else if !recall_id.with_call {
            original.passages.push(passage("", id));
        } else {
            for other in history.round_of(call).unwrap_or_default().map(FragmentId::new) {
                if history[other].kind == Kind::Message && !history[other].text.trim().is_empty() {
                    original.passages.push(passage("you said", other));
                } else if other == call {
                    original.passages.push(passage(&format!("your call of {tool}"), other));
                } else if history.call_of(other) == Some(call) {
                    original.passages.push(passage(RESULT, other));
                }
            }
        }
        original
    }

    pub fn is_tool(&self) -> bool {
        self.passages.iter().any(|passage| passage.kind == Kind::Tool)
    }

    /// All of it.
    pub fn whole(&self) -> String {
        if let [only] = &self.passages[..] {
            return only.text.clone();
        }
        let mut passages = Vec::new();
        for passage in &self.passages {
            match passage.kind {
                Kind::Call => passages.extend(passage.with_long_strings_apart()),
                _ => passages.push(passage.clone()),
            }
        }
        under_names(&passages)
    }

    /// The lines for whose numbers `is_wanted` holds, or else what lines there are.
    pub fn lines(&self, is_wanted: impl Fn(u32) -> bool) -> Result<String, String> {
        let content =
            self.passages.iter().filter(|passage| self.passages.len() == 1 || passage.kind != Kind::Message);
        let mut passages: Vec<_> = content.flat_map(Passage::as_read).collect();
        // A call's few arguments, or a word of confirmation, are not what lines are asked of.
        if passages.iter().any(|passage| passage.text.contains('\n')) {
            passages.retain(|passage| {
                passage.text.contains('\n')
                    || passage.text.len() > LONGEST_ABOUT && passage.kind != Kind::Call
            });
        }
        let mut found = Vec::new();
        let mut spans = Vec::new();
        for passage in &passages {
            let lines = numbering::of(&passage.text);
            let mut add = |name: String, picked: Vec<&str>| {
                if !picked.is_empty() {
                    found.push(Passage { name, text: picked.join("\n"), kind: passage.kind });
                }
            };
            add(passage.name.clone(), by_number(&lines, &is_wanted));
            // A listing inside a longer output has numbers of its own, and either may be meant.
            let by_shown = lines
                .iter()
                .filter(|line| line.shown.is_some_and(&is_wanted) && !line.number.is_some_and(&is_wanted));
            add("the lines in it that show these numbers".into(), by_shown.map(|line| line.whole).collect());

            let numbers = || lines.iter().filter_map(|line| line.number);
            spans.extend(numbers().min().zip(numbers().max()).map(|(first, last)| format!("{first}-{last}")));
        }
        match &found[..] {
            [] => Err(format!("It has no such lines, only some or all of {}.", spans.join(" and "))),
            [only] if only.name.is_empty() || only.name == RESULT => Ok(only.text.clone()),
            all => Ok(under_names(all)),
        }
    }
}

impl Passage {
    /// The passage, or the texts inside it if it is data whose lines lie in its strings.
    pub fn as_read(&self) -> Vec<Self> {
        let mut inner: Vec<Self> = if self.kind == Kind::Call {
            // A file that the model wrote has the lines that it wrote, even if it is JSON itself.
            self.with_long_strings_apart().split_off(1)
        } else {
            let strings = strings_in(&self.text)
                .into_iter()
                .filter(|(_, text)| text.contains('\n') && *text != self.text);
            strings.map(|(name, text)| Self { name, text, kind: self.kind }).collect()
        };
        // Data with lines of its own may have been read by those, or by the lines of its strings.
        if inner.is_empty() || self.kind != Kind::Call && self.text.trim_end().contains('\n') {
            inner.insert(0, self.clone());
        }
        inner
    }

    /// A call's arguments, and then each string of several lines by itself, so that it can be read without escapes.
    fn with_long_strings_apart(&self) -> Vec<Self> {
        let mut arguments = serde_json::from_str(&self.text).unwrap_or(Value::Null);
        let mut passages = vec![self.clone()];
        take_long_strings(&mut arguments, "", &mut passages);
        if passages.len() > 1 {
            passages[0].text = arguments.to_string();
        }
        passages
    }
}

/// The ids of all that `plan` hides, newest first. Without a plan, anything but words may have been hidden.
pub(super) fn hidden_ids<'a>(history: &'a History, plan: Option<&'a Plan>) -> impl Iterator<Item = RecallId> {
    history.ids().rev().filter_map(move |id| {
        let fragment = &history[id];
        let is_hidden = match plan {
            Some(plan) if plan.folds(id) => {
                let opens_result = fragment.kind == Kind::Result
                    && history.call_of(id) != history.call_of(FragmentId::new(id.index() - 1));
                return opens_result.then(|| RecallId::with_call(id, fragment));
            }
            Some(plan) => {
                !plan.shows(id) && (fragment.kind == Kind::Call || fragment.role != Role::Assistant)
            }
            None => matches!(fragment.kind, Kind::Call | Kind::Result | Kind::Data),
        };
        is_hidden.then(|| RecallId::new(id, fragment))
    })
}

/// The wanted lines, with any lines between them that have no number.
fn by_number<'a>(lines: &[numbering::Numbered<'a>], is_wanted: impl Fn(u32) -> bool) -> Vec<&'a str> {
    let mut picked = Vec::new();
    // What has followed the last numbered line, if that was wanted.
    let mut between: Option<Vec<&str>> = None;
    for line in lines {
        match (line.number, &mut between) {
            (Some(number), _) if is_wanted(number) => {
                picked.extend(between.replace(Vec::new()).unwrap_or_default());
                picked.push(line.whole);
            }
            (Some(_), _) => between = None,
            (None, Some(between)) => between.push(line.whole),
            (None, None) => {}
        }
    }
    picked
}

fn under_names(passages: &[Passage]) -> String {
    let named = passages.iter().map(|passage| format!("--- {}\n{}", passage.name, passage.text));
    named.collect::<Vec<_>>().join("\n")
}

fn take_long_strings(value: &mut Value, key: &str, long: &mut Vec<Passage>) {
    match value {
        Value::String(text) if text.contains('\n') => {
            let text = std::mem::replace(text, "(below)".into());
            long.push(Passage { name: key.into(), text, kind: Kind::Call });
        }
        Value::Array(items) => {
            for item in items {
                take_long_strings(item, key, long);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                take_long_strings(member, key, long);
            }
        }
        _ => {}
    }
}
