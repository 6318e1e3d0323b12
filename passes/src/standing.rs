//! The calls that the model must keep in mind, and would not know to recall.

use rustc_hash::{FxHashMap, FxHashSet};
use tersec_ir::{Digest, FragmentId};

use crate::agents::Agents;
use crate::call::{Activity, Call, file_name};
use crate::events::{Answer, file_key};
use crate::text::pattern;
use crate::work_list::WorkList;

#[derive(Default)]
pub(crate) struct Standing {
    /// Answers, skills and the definitions of tools, which nothing outdates.
    lasting: FxHashSet<FragmentId>,
    /// The reads of files of instructions, each with its file.
    instructions: FxHashMap<FragmentId, Digest>,
    /// Documents that the user's last message named, which are the task until the next one.
    specifications: Vec<FragmentId>,
    /// The plan that was last approved, and any later one whose fate is not known.
    plans: Vec<FragmentId>,
    /// The calls that wrote the last file of a plan, each with that file.
    plan_file: Vec<(FragmentId, Digest)>,
    work_list: WorkList,
    /// The user's last message.
    request: std::sync::Arc<str>,
}

impl Standing {
    pub fn holds(&self, call: FragmentId) -> bool {
        self.lasting.contains(&call)
            || self.instructions.contains_key(&call)
            || self.specifications.contains(&call)
            || self.plans.contains(&call)
            || self.plan_file.iter().any(|&(write, _)| write == call)
            || self.work_list.holds(call)
    }

    /// The user has spoken. `is_new_turn` if the model had finished its answer.
    pub fn user_said(&mut self, words: &std::sync::Arc<str>, is_new_turn: bool) {
        if is_new_turn {
            self.specifications.clear();
        }
        self.request = words.clone();
    }

    /// A later call has brought again what `call` did.
    pub fn outdate(&mut self, call: FragmentId) {
        self.instructions.remove(&call);
        self.specifications.retain(|&other| other != call);
    }

    pub fn answered(&mut self, answer: &Answer, agents: &Agents) {
        let Answer { id, call, .. } = *answer;
        let lists_tools =
            call.command.is_none() && call.file().is_none() && agents.tool_definitions.is_in(answer.text);
        if lists_tools || call.is_of(&agents.question_tools) || call.is_of(&agents.instruction_tools) {
            self.lasting.insert(id);
        }
        if call.is_of(&agents.plan_tools) {
            self.note_plan(answer, agents);
        } else if !answer.may_have_failed {
            self.note_work(answer, agents);
        } else if call.is_of(&agents.work_list_tools) || call.is_of(&agents.work_item_tools) {
            // The list is as it was.
            return;
        }
        self.note_documents(id, call, agents);
    }

    fn note_plan(&mut self, answer: &Answer, agents: &Agents) {
        if answer.has_failed {
            return;
        }
        if agents.approvals.is_in(answer.text) {
            self.plans.clear();
        }
        self.plans.push(answer.id);
    }

    fn note_work(&mut self, answer: &Answer, agents: &Agents) {
        let Answer { id, call, arguments, text, .. } = *answer;
        if call.is_of(&agents.work_item_tools) {
            self.work_list.write_item(id, arguments, text, agents);
        } else if let Some(tool) = call.tool_among(&agents.work_list_tools) {
            if call.scripted.is_empty() {
                self.work_list.write_list(id, tool, arguments, agents);
            } else {
                self.work_list.write_unreadable_list(id, tool);
            }
        }
    }

    fn note_documents(&mut self, id: FragmentId, call: &Call, agents: &Agents) {
        let instructions = call.paths.iter().find(|path| agents.instruction_files.is_in(path));
        if call.activity == Activity::Write {
            if let Some(file) = call.file().filter(|path| agents.plan_files.is_in(path)).map(file_key) {
                self.plan_file.retain(|&(_, earlier)| earlier == file && !call.overwrites);
                self.plan_file.push((id, file));
            }
            // A file that the model edits is its work. What it read last stays only if the file is not rewritten.
            if let Some(file) = instructions.map(|path| file_key(path)) {
                self.instructions.retain(|_, read| *read != file || !call.overwrites);
            }
        } else if call.shows_file() {
            let is_named = |path: &str| {
                pattern!(r"(?i)\.(md|txt|rst|adoc)$").is_match(path) && self.request.contains(file_name(path))
            };
            if let Some(path) = instructions {
                self.instructions.insert(id, file_key(path));
            } else if call.file().is_some_and(is_named) {
                self.specifications.push(id);
            }
        }
    }
}
