//! What has happened since a call that shows whether the model is done with it.

use rustc_hash::FxHashMap;
use tersec_ir::{Digest, FragmentId, History};

use crate::agents::Agents;
use crate::call::{Activity, Call};
use crate::standing::Standing;

/// Where a call and its results stand.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    /// The model must keep it in mind, and would not know to recall it.
    pub is_standing: bool,
    /// The same call was answered again, or its file was written anew.
    pub is_superseded: bool,
    /// The last turn at which a call named its file.
    pub named: usize,
}

/// A call that has got its result.
#[derive(Clone, Copy)]
pub(crate) struct Answer<'a> {
    pub id: FragmentId,
    pub call: &'a Call,
    pub arguments: &'a str,
    /// The text of the result's first part.
    pub text: &'a str,
    /// A flag or an exit code says that it failed.
    pub has_failed: bool,
    /// That, or its first words sound like a failure.
    pub may_have_failed: bool,
}

#[derive(Default)]
pub(crate) struct Events {
    pub standing: Standing,
    /// By the index of the call.
    calls: Vec<Record>,
    /// The last call of each identity that was answered in full.
    latest: FxHashMap<Digest, FragmentId>,
    files: FxHashMap<Digest, File>,
}

#[derive(Clone, Copy, Default)]
struct Record {
    is_superseded: bool,
    is_standing: bool,
    file: Option<Digest>,
}

#[derive(Default)]
struct File {
    /// The calls about it since it was last written whole.
    calls: Vec<FragmentId>,
    /// The last turn that named it.
    named: usize,
}

impl Events {
    pub fn status(&self, call: FragmentId) -> Status {
        let Some(record) = self.calls.get(call.index()) else { return Status::default() };
        Status {
            // A call never starts to stand after its answer, so few need to be looked up.
            is_standing: record.is_standing && self.standing.holds(call),
            is_superseded: record.is_superseded,
            named: record.file.map_or(0, |file| self.files[&file].named),
        }
    }

    pub fn called(&mut self, history: &History, id: FragmentId, call: &Call) {
        let file = call.file().map(file_key);
        self.calls.resize(id.index(), Record::default());
        self.calls.push(Record { file, ..Record::default() });
        if let Some(file) = file {
            self.files.entry(file).or_default().named = history.turn_of(id);
        }
    }

    pub fn answered(&mut self, answer: &Answer, agents: &Agents) {
        for earlier in self.superseded_by(answer, agents) {
            self.calls[earlier.index()].is_superseded = true;
        }
        self.standing.answered(answer, agents);
        self.calls[answer.id.index()].is_standing = self.standing.holds(answer.id);
    }

    /// The model has recalled what the call `id` returned, so it is at work on that file again.
    pub fn recalled(&mut self, id: FragmentId, turn: usize) {
        if let Some(file) = self.calls.get(id.index()).and_then(|record| record.file) {
            self.files.entry(file).or_default().named = turn;
        }
    }

    /// The earlier calls whose results the model no longer needs, now that it has this one.
    fn superseded_by(&mut self, answer: &Answer, agents: &Agents) -> Vec<FragmentId> {
        let Answer { id, call, .. } = *answer;
        // A command that fails again has still been run again. A read or a write that fails has replaced nothing.
        let is_void = answer.may_have_failed && call.activity != Activity::Run;
        if is_void || agents.points_back.is_in(answer.text) {
            return Vec::new();
        }
        let mut superseded = Vec::from_iter(self.latest.insert(call.identity, id));
        // One call may have read several files, so only the same call again replaces all that stands of it.
        for &earlier in superseded.iter().filter(|&&earlier| earlier != id) {
            self.standing.outdate(earlier);
        }
        if let Some(file) = self.calls[id.index()].file {
            let calls = &mut self.files.entry(file).or_default().calls;
            if call.overwrites {
                superseded.append(calls);
            }
            calls.push(id);
        }
        superseded.retain(|&earlier| earlier != id);
        superseded
    }
}

/// One file may be named by a relative and by an absolute path, so only the last two parts count.
pub(crate) fn file_key(path: &str) -> Digest {
    path.rsplit(['/', '\\']).take(2).fold(Digest::default(), Digest::and)
}
