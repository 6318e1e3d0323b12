//! What has happened since a call that shows whether the model is done with it.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tersec_ir::{Digest, FragmentId, History};

use crate::call::{Activity, Call, file_name, strings_in};
use crate::text::pattern;

/// The searches whose hits a later call is compared with.
const RECENT_SEARCHES: usize = 3;

/// Where a call and its results stand.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    /// The model must keep it in mind, and would not know to recall it.
    pub is_standing: bool,
    /// The same call was made again, or its file was written anew.
    pub is_superseded: bool,
    /// It was a search, and one of its hits has been opened.
    pub is_opened: bool,
    /// The last turn at which a call named its file.
    pub named: usize,
}

#[derive(Default)]
pub(crate) struct Events {
    /// By the index of the call.
    statuses: Vec<Status>,
    /// The last call of each identity.
    latest: FxHashMap<Digest, FragmentId>,
    /// For each file, the calls about it since it was last written whole, and the last turn that named it.
    files: FxHashMap<Digest, (Vec<FragmentId>, usize)>,
    /// The file of each call, by its index.
    file_of: Vec<Option<Digest>>,
    /// The call that holds the present version of each plan or file of instructions.
    standing: FxHashMap<Digest, FragmentId>,
    /// Documents that the user's last message named, which are the task until the next one.
    specifications: Vec<FragmentId>,
    request: Arc<str>,
    searches: VecDeque<FragmentId>,
}

impl Events {
    pub fn status(&self, call: FragmentId) -> Status {
        let Some(&status) = self.statuses.get(call.index()) else { return Status::default() };
        Status { named: self.file_of[call.index()].map_or(0, |file| self.files[&file].1), ..status }
    }

    /// The user has spoken. `is_new_turn` if the model had finished its answer.
    pub fn user_said(&mut self, words: &Arc<str>, is_new_turn: bool) {
        if is_new_turn {
            self.specifications.drain(..).for_each(|call| self.statuses[call.index()].is_standing = false);
        }
        self.request = Arc::clone(words);
    }

    pub fn called(&mut self, history: &History, id: FragmentId, call: &Call) {
        let file = call.file().map(file_key);
        self.statuses.resize(id.index() + 1, Status::default());
        self.file_of.resize(id.index(), None);
        self.file_of.push(file);
        let mut superseded = Vec::from_iter(self.latest.insert(call.identity, id));
        if let Some(file) = file {
            let (calls, named) = self.files.entry(file).or_default();
            superseded.extend(calls.drain(..if call.overwrites { calls.len() } else { 0 }));
            calls.push(id);
            *named = history.turn_of(id);
        }
        for earlier in superseded {
            let status = &mut self.statuses[earlier.index()];
            // A question that is put again does not withdraw the first answer.
            status.is_superseded = !status.is_standing || !asks_user(call);
            status.is_standing &= !status.is_superseded;
        }
        self.note_standing(history, id, call);
        self.note_opening(history, id, call);
    }

    pub fn answered(&mut self, history: &History, result: FragmentId, id: FragmentId, call: &Call) {
        let text = &history[result].text;
        let relays_user =
            pattern!(r"^(?i)\W*(the )?user('s)? (has |answer|said|says|replied|approved|chose|doesn't)")
                .is_match(text);
        let lists_tools = call.command.is_none()
            && call.file().is_none()
            && pattern!(r#"(?i)input_?schema\W*:|"type\W+function\W+name"#).is_match(text);
        self.statuses[id.index()].is_standing |=
            call.activity != Activity::Read && relays_user || lists_tools;
        if call.activity == Activity::Search {
            self.searches.push_front(result);
            self.searches.truncate(RECENT_SEARCHES);
        }
    }

    /// The model has recalled what the call `id` returned, so it is at work on that file again.
    pub fn recalled(&mut self, id: FragmentId, turn: usize) {
        if let Some(&Some(file)) = self.file_of.get(id.index()) {
            self.files.entry(file).or_default().1 = turn;
        }
    }

    fn note_standing(&mut self, history: &History, id: FragmentId, call: &Call) {
        let is_read = call.activity == Activity::Read || call.prints_file();
        let instructions = call.paths.iter().find(|path| is_instructions(path));
        let key = match instructions {
            Some(path) if is_read || call.activity == Activity::Write => Some(file_key(path)),
            _ if call.is_named(&["todo", "todos", "todowrite", "plan"]) => {
                history[id].tool.as_ref().map(Digest::of)
            }
            _ => None,
        };
        // A file that the model edits is its work, not its instructions. Two parts of one file both stand.
        if let Some(earlier) = key.and_then(|key| self.standing.insert(key, id)).filter(|_| !is_read) {
            self.statuses[earlier.index()].is_standing = false;
        }
        let is_document = |path: &&str| pattern!(r"(?i)\.(md|txt|rst|adoc)$").is_match(path);
        let is_specification = is_read
            && call.file().filter(is_document).is_some_and(|path| self.request.contains(file_name(path)));
        self.specifications.extend((is_specification && key.is_none()).then_some(id));
        self.statuses[id.index()].is_standing = key.is_some() && call.activity != Activity::Write
            || is_specification
            || asks_user(call)
            || call.is_named(&["skill", "skills", "instructions", "guidelines", "rules"]);
    }

    fn note_opening(&mut self, history: &History, id: FragmentId, call: &Call) {
        let address = || {
            strings_in(&history[id].text)
                .into_iter()
                .map(|(_, text)| text)
                .find(|text| text.starts_with("http"))
        };
        let opens = !self.searches.is_empty() && matches!(call.activity, Activity::Read | Activity::Other);
        let Some(hit) =
            opens.then(|| call.file().map(|path| file_name(path).to_owned()).or_else(address)).flatten()
        else {
            return;
        };
        let searches = self.searches.iter().filter(|&&result| history[result].text.contains(&hit));
        for search in searches.filter_map(|&result| history.call_of(result)) {
            self.statuses[search.index()].is_opened = true;
        }
    }
}

fn asks_user(call: &Call) -> bool {
    call.is_named(&["ask", "question", "questions", "elicit", "clarify", "clarification", "human"])
        || call.is_named(&["user"]) && call.is_named(&["input", "prompt", "confirm", "feedback"])
}

fn is_instructions(path: &str) -> bool {
    pattern!(r"(?i)(^|[/\\])((agents|claude|gemini|skill|contributing|conventions|[\w.-]*instructions)\.md|\.\w+rules|[\w-]+\.mdc)$").is_match(path)
}

/// One file may be named by a relative and by an absolute path, so only the last two parts count.
fn file_key(path: &str) -> Digest {
    path.rsplit(['/', '\\']).take(2).fold(Digest::default(), Digest::and)
}
