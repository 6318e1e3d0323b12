//! A result, split into the tool's output and what the agent put around it.
//!
//! ```text
//! Wall time: 2 seconds            a header: it says nothing later on
//! Output:
//! 12 passed                       the output, which alone may be hidden
//! <system-reminder>
//! The user says: leave db/ alone  added: it stays in sight, whatever is done to the output
//! </system-reminder>
//! 9000 tokens left                a trailer, like the header
//! ```

use std::ops::Range;

use tersec_ir::Fragment;

use crate::agents::Agents;
use crate::call::{Activity, Call};
use crate::text::{lines, note};

/// The bytes at the start of a result in which an agent says that the user speaks.
const OPENING: usize = 400;
/// The bytes at each end of a result in which headers and trailers are looked for.
const EDGE: usize = 1024;
/// No agent has this many headers or trailers, so more are the output's own.
const MOST_WRAPPERS: usize = 8;
/// An error that is longer than this is taken for the tool's own.
const LONGEST_REFUSAL: usize = 2000;
const MOST_NOTICES: usize = 12;
const LONGEST_NOTICE: usize = 280;

/// One part of a result, taken apart. Its ranges are bytes of the fragment's text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Split {
    /// From the output's first byte to its last.
    pub output: Range<usize>,
    /// What the agent or the user added, in order. Some may lie within `output`.
    pub added: Vec<Range<usize>>,
    /// All of it may be the user's words, and so may any further parts.
    pub is_users: bool,
    /// Words that qualify the output: that it is only a part, that it failed, or the id of a job that it started.
    pub notices: Vec<String>,
    /// The exit codes that the agent reports.
    pub exit_codes: Vec<i64>,
    /// The request's flag or the agent's wrapper says that the call failed.
    pub is_failure: bool,
}

impl Split {
    pub fn of(result: &Fragment, previous_part: Option<&Self>, call: Option<&Call>, agents: &Agents) -> Self {
        let text = &*result.text;
        let inner = unwrapped(text, agents);
        let mut split = Self {
            output: inner.clone(),
            is_failure: result.failed || agents.failures.is_in(text),
            ..Self::default()
        };
        // What a tool reads from a file or a page may look like a status.
        let mut statuses = Vec::new();
        if call.is_some_and(|call| call.command.is_some() || runs_or_writes(call.activity)) {
            for (span, code) in agents.exit_codes.groups(text) {
                split.exit_codes.extend(code.parse::<i64>());
                statuses.push(span);
            }
        }

        split.is_users =
            previous_part.is_some_and(|part| part.is_users) || split.may_be_users(result, call, agents);
        if split.is_users {
            split.added.push(inner.clone());
        } else {
            let shift = |span: Range<usize>| inner.start + span.start..inner.start + span.end;
            split.added = agents.added.spans(&text[inner.clone()]).map(shift).collect();
        }
        split.trim_output(text, agents);
        split.notices = split.find_notices(text, &statuses, agents);
        split
    }

    /// The stretches of the output, around whatever was added within it.
    pub fn own_text<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let mut stretches = Vec::new();
        let mut start = self.output.start;
        for added in self.added.iter().filter(|added| self.output.contains(&added.start)) {
            stretches.push(&text[start..added.start]);
            start = added.end.min(self.output.end);
        }
        stretches.push(&text[start..self.output.end]);
        stretches
    }

    /// Whether the whole result may be the user's words, or the agent's on the user's behalf.
    fn may_be_users(&self, result: &Fragment, call: Option<&Call>, agents: &Agents) -> bool {
        let inner = &result.text[self.output.clone()];
        let answers_question = call.is_some_and(|call| call.is_of(&agents.question_tools));
        // An approved plan stays in sight only until the next one, which is not decided here.
        let approves_plan =
            call.is_some_and(|call| call.is_of(&agents.plan_tools)) && agents.approvals.is_in(inner);
        let says_so = !approves_plan && agents.user_words.is_in(&inner[..inner.floor_char_boundary(OPENING)]);
        // Agents return a refusal as an error, in words of their own. Only a known wrapper shows that a tool spoke.
        let is_unsigned_error = result.failed
            && inner.len() <= LONGEST_REFUSAL
            && self.exit_codes.is_empty()
            && !agents.failures.is_in(&result.text);
        !inner.trim().is_empty() && (answers_question || says_so || is_unsigned_error)
    }

    /// Moves the ends of the output past what was added there.
    fn trim_output(&mut self, text: &str, agents: &Agents) {
        let is_blank = |gap: Range<usize>| text.get(gap).is_none_or(|gap| gap.trim().is_empty());
        for added in self.added.iter().rev() {
            if is_blank(added.end..self.output.end) {
                // The tool's own trailer lies ahead of what was added.
                let rest = before_trailers(text[..added.start].trim_end(), agents);
                self.output.end = rest.max(self.output.start);
            }
        }
        for added in &self.added {
            if is_blank(self.output.start..added.start) {
                self.output.start = added.end.min(self.output.end);
            }
        }
    }

    /// The notices that say more than the `statuses` that were read as exit codes.
    fn find_notices(&self, text: &str, statuses: &[Range<usize>], agents: &Agents) -> Vec<String> {
        let mut notices = Vec::new();
        let mut line_start = 0;
        let mut searched = 0;
        for span in agents.notices.spans(text) {
            if let Some(feed) = text[searched..span.start].rfind('\n') {
                line_start = searched + feed + 1;
            }
            searched = span.start;
            let is_kept = starts_within(&span, &self.added) || starts_within(&span, statuses);
            // A numbered line is a file's own.
            if is_kept || lines::starts_with_number(&text[line_start..]) {
                continue;
            }
            let notice = note::ends(&text[span], LONGEST_NOTICE);
            if notices.len() == MOST_NOTICES {
                notices.push("…".into());
                break;
            }
            if !notices.contains(&notice) {
                notices.push(notice);
            }
        }
        notices
    }
}

/// Whether a message is nothing but a trailer, such as a count of the tokens left, which the next one outdates.
pub(crate) fn is_only_trailer(text: &str, agents: &Agents) -> bool {
    !text.trim().is_empty() && text[..before_trailers(text, agents)].trim().is_empty()
}

/// The part of `text` between its headers and its trailers.
fn unwrapped(text: &str, agents: &Agents) -> Range<usize> {
    let end = before_trailers(text, agents);
    let mut start = 0;
    for _ in 0..MOST_WRAPPERS {
        let edge = &text[start..text.floor_char_boundary(end.min(start + EDGE))];
        let Some(header) = agents.headers.spans(edge).next() else { break };
        start += header.end;
    }
    start..end
}

fn before_trailers(text: &str, agents: &Agents) -> usize {
    let mut end = text.len();
    for _ in 0..MOST_WRAPPERS {
        let edge = text.ceil_char_boundary(end.saturating_sub(EDGE));
        let Some(trailer) = agents.trailers.spans(&text[edge..end]).next() else { break };
        end = text[..edge + trailer.start].trim_end().len();
    }
    end
}

fn starts_within(span: &Range<usize>, ordered: &[Range<usize>]) -> bool {
    let next = ordered.partition_point(|other| other.end <= span.start);
    ordered.get(next).is_some_and(|other| other.contains(&span.start))
}

fn runs_or_writes(activity: Activity) -> bool {
    matches!(activity, Activity::Run | Activity::Write)
}
