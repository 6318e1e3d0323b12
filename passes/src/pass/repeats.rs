//! Runs of lines that the request already shows become notes that point to them.
//!
//! A command that is run again is thus sent as its difference from the earlier run. A note points
//! only to lines that stand letter for letter in the request, and names them by words that do too.
//!
//! A file's lines are never replaced. A model reads code again in order to edit it, and must then quote it exactly.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tersec_ir::{Digest, FragmentId, Kind, Loss, Rendering};

use crate::call::{Activity, Call};
use crate::input::{Input, Pass, Stage};
use crate::line_index::{SHORTEST_RUN, Source, around};
use crate::listing::{self, Elision};
use crate::pass::lines_as_data;
use crate::text::lines::{self, Line};
use crate::text::note::{self, OPENING};

pub(super) const PASS: Pass =
    Pass { kinds: &[Kind::Result], stage: Stage::FirstSend, propose: |input| Vec::from_iter(propose(input)) };

/// More would leave a text too cut up to read, and each is checked against its source.
const MOST_NOTES: usize = 128;
/// A shorter result, such as a confirmation, reads better than a note.
const SHORTEST_WHOLE: usize = 240;
/// The bytes of a line that a note quotes: the fewest that tell it from the lines around it.
const QUOTED: [usize; 3] = [30, 60, 120];

fn propose(input: &Input) -> Option<Rendering> {
    // What the model has asked to see, it gets whole.
    let is_read = input.activity() != Activity::Write && input.call().is_some_and(Call::shows_file);
    let holds_additions = input
        .facts
        .split
        .as_ref()
        .is_some_and(|split| split.added.iter().any(|added| added.start < split.output.end));
    if is_read || input.facts.recalled || holds_additions || !input.takes_notes() {
        return None;
    }
    let own = input.line_index.sources.get(&input.id)?;
    let as_data = lines_as_data(input.facts, input.fragment);
    let lines = as_data.as_deref().unwrap_or(input.lines());
    let mut finder =
        Finder { input, own, lines, notes: Notes::default(), seen: FxHashMap::default(), tries: 0 };
    if let Some(whole) = finder.whole() {
        return Some(whole);
    }
    // A search shows the code around its hits, which is as likely to be edited.
    if input.activity() == Activity::Search && !input.facts.is_data {
        return None;
    }
    let mut start = 0;
    for run in lines::runs(lines) {
        finder.search(start..start + run.len());
        start += run.len();
    }
    let Notes { elisions, mut sources, pointers } = finder.notes;
    let may_group = as_data.is_none() && !sources.contains(&input.id);
    sources.retain(|&source| source != input.id);
    sources.sort_unstable();
    sources.dedup();
    (!elisions.is_empty()).then(|| Rendering {
        sources,
        pointers,
        ..listing::write(input, lines, &elisions, may_group).rendering(input)
    })
}

#[derive(Default)]
struct Notes {
    elisions: Vec<Elision>,
    sources: Vec<FragmentId>,
    pointers: Vec<(FragmentId, String)>,
}

struct Finder<'a, 'i> {
    input: &'a Input<'i>,
    own: &'a Source,
    lines: &'a [Line<'a>],
    notes: Notes,
    /// Where each line was first seen in this very text.
    seen: FxHashMap<Digest, usize>,
    tries: usize,
}

struct Match {
    source: FragmentId,
    /// The first line in the source.
    from: usize,
    /// The lines here.
    lines: Range<usize>,
}

impl Finder<'_, '_> {
    /// One note for all of it, if an earlier result is the same.
    fn whole(&self) -> Option<Rendering> {
        let Input { line_index, plan, history, .. } = self.input;
        let source = *line_index.wholes.get(&self.own.whole)?;
        let is_same = history[source].kind == Kind::Result && self.input.text_of(source) == self.input.text();
        let is_shown =
            self.may_cite(source) && plan.rendering(source).is_none_or(|sent| sent.is_self_contained());
        if !is_same || !is_shown || self.input.text().len() < SHORTEST_WHOLE {
            return None;
        }
        let (name, pointer) = self.name(source, false)?;
        let rendering =
            self.input.rendering(format!("{OPENING}: exactly the same as {name}]"), Loss::Nothing);
        Some(Rendering { sources: vec![source], pointers: vec![pointer], ..rendering })
    }

    fn search(&mut self, run: Range<usize>) {
        let own = self.own;
        // The first line that no note has taken.
        let mut free = run.start;
        let first = own.anchors.partition_point(|&line| (line as usize) < run.start);
        for anchor in
            own.anchors[first..].iter().map(|&line| line as usize).take_while(|line| run.contains(line))
        {
            if anchor < free || self.tries == MOST_NOTES {
                continue;
            }
            let elsewhere = self.input.line_index.places.get(&own.lines[anchor]).into_iter().flatten();
            let found = elsewhere
                .filter_map(|&(source, line)| self.elsewhere(source, line as usize, anchor, free..run.end))
                .chain(self.here(anchor, free..run.end))
                .max_by_key(|found| found.lines.len());
            let size = |found: &Match| {
                self.lines[found.lines.clone()].iter().map(|line| line.body.trim_ascii().len()).sum::<usize>()
            };
            match found.filter(|found| size(found) >= SHORTEST_RUN) {
                Some(found) => {
                    free = found.lines.end;
                    self.tries += 1;
                    self.cite(&found, size(&found));
                }
                None => {
                    self.seen.entry(own.lines[anchor]).or_insert(anchor);
                }
            }
        }
    }

    fn may_cite(&self, source: FragmentId) -> bool {
        let Input { id, plan, history, resources, .. } = self.input;
        // Any program can print a file, and its lines then match an earlier read. Only an editor's echo is no read.
        let is_file = self.input.facts_of(source).call.as_deref().is_some_and(Call::shows_file);
        let may_be_read = is_file && self.input.activity() != Activity::Write;
        resources.may_cite && !may_be_read && source < *id && plan.shows(source) && !history[source].unseen
    }

    fn elsewhere(&self, source: FragmentId, line: usize, anchor: usize, open: Range<usize>) -> Option<Match> {
        let Input { plan, line_index, .. } = self.input;
        let literal = around(self.input.facts_of(source).literal(plan.rendering(source)), line)?;
        self.may_cite(source)
            .then(|| self.grow(source, &line_index.sources[&source], line, literal, anchor, open))
    }

    /// A match further up in this text. A file keeps its own repetitions, since an edit must tell them apart,
    /// and so does data, whose rows are read side by side.
    fn here(&self, anchor: usize, open: Range<usize>) -> Option<Match> {
        if self.input.call().is_some_and(Call::shows_file) || self.input.facts.is_data {
            return None;
        }
        let line = *self.seen.get(&self.own.lines[anchor])?;
        let elisions = &self.notes.elisions;
        let next = elisions.partition_point(|elision| elision.lines.end <= line);
        let start = next.checked_sub(1).map_or(0, |before| elisions[before].lines.end);
        let literal = start..elisions.get(next).map_or(anchor, |after| after.lines.start);
        // The two stretches must not overlap, so this one does not grow backwards.
        literal
            .contains(&line)
            .then(|| self.grow(self.input.id, self.own, line, &literal, anchor, anchor..open.end))
    }

    /// The longest match of the `open` lines around `anchor` with the `literal` lines around `line`.
    fn grow(
        &self,
        id: FragmentId,
        source: &Source,
        line: usize,
        literal: &Range<usize>,
        anchor: usize,
        open: Range<usize>,
    ) -> Match {
        let ours = &self.own.lines;
        let theirs = &source.lines;
        let back = ours[open.start..anchor].iter().rev().zip(theirs[literal.start..line].iter().rev());
        let ahead = ours[anchor..open.end].iter().zip(&theirs[line..literal.end.min(theirs.len())]);
        let mut start = anchor - back.take_while(|(a, b)| a == b).count();
        let mut end = anchor + ahead.take_while(|(a, b)| a == b).count();
        // A note quotes its first and last line, so neither is a lone brace.
        let is_bare = |at: usize| self.lines[at].body.trim().len() < 4;
        while start < anchor && is_bare(start) {
            start += 1;
        }
        while end > anchor + 1 && is_bare(end - 1) {
            end -= 1;
        }
        Match { source: id, from: line - (anchor - start), lines: start..end }
    }

    /// Puts a note in place of a match of `size` bytes, if it is shorter and can be resolved.
    fn cite(&mut self, found: &Match, size: usize) {
        let Input { id, plan, history, line_index, .. } = self.input;
        let repeated = &self.lines[found.lines.clone()];
        let count = repeated.len();
        let numbering = line_index.sources[&found.source].numbering.as_ref().filter(|(lines, _)| {
            history[found.source].kind == Kind::Result
                && lines.start <= found.from
                && found.from + count <= lines.end
        });
        let among = if numbering.is_some() { "" } else { &*history[found.source].text };
        let [first, last] = [0, count - 1].map(|at| telling_words(repeated[at].body, among));
        let is_only_place =
            line_index.places.get(&self.own.lines[found.lines.start]).is_some_and(|places| places.len() == 1);
        let is_again = self.notes.sources.last() == Some(&found.source);
        let (name, mut pointers) = match self.name(found.source, is_only_place) {
            _ if found.source == *id => ("this result above".to_owned(), Vec::new()),
            Some((_, pointer)) if is_again => {
                ("that same text".to_owned(), vec![pointer, (found.source, first.into())])
            }
            Some((name, pointer)) => (name, vec![pointer, (found.source, first.into())]),
            None => return,
        };
        let place = match numbering {
            Some((lines, number)) => {
                let number = *number as usize + found.from - lines.start;
                let from = if is_again { String::new() } else { format!(", from `{first}`") };
                format!("same as lines {number}-{} of {name}{from}", number + count - 1)
            }
            None if count == 1 => format!("same as the line that starts `{first}` in {name}"),
            None => {
                if found.source != *id {
                    pointers.push((found.source, last.into()));
                }
                format!("same as the {count} lines from `{first}` to `{last}` in {name}")
            }
        };
        let note = format!("{OPENING}: {place}]");
        let is_all = count == self.lines.len() && size < SHORTEST_WHOLE;
        if !is_all
            && note.len() * 5 / 4 <= size
            && pointers.iter().all(|(place, words)| plan.finds(history, *place, words))
        {
            self.notes.elisions.push(Elision { lines: found.lines.clone(), note });
            self.notes.sources.push(found.source);
            self.notes.pointers.extend(pointers);
        }
    }

    /// What a reader knows a call or its result by, and the words of that which stand in the call.
    ///
    /// One of many alike can be named only if the line that the note quotes `is_only_there`.
    fn name(&self, source: FragmentId, is_only_there: bool) -> Option<(String, (FragmentId, String))> {
        let Input { id, history, line_index, plan, .. } = self.input;
        let call = history.call_of(source).unwrap_or(source);
        let facts = self.input.facts_of(source);
        let tool = history.tool_of(source)?;
        let words = &facts.call.as_ref()?.name;
        let ours = history.call_of(*id).unwrap_or(*id);
        let namesakes = line_index.namesakes(tool, facts);
        let earlier = &namesakes[..namesakes.partition_point(|&other| other < ours)];
        let which = match earlier.len() - earlier.partition_point(|&other| other < call) {
            _ if call == ours => "this".to_owned(),
            0 => return None,
            _ if earlier.len() == 1 => "the earlier".to_owned(),
            1 => "the previous".to_owned(),
            2 => "the second-last earlier".to_owned(),
            3 => "the third-last earlier".to_owned(),
            _ if earlier[0] == call => "the first".to_owned(),
            _ if is_only_there => "an earlier".to_owned(),
            _ => return None,
        };
        let part = if call == source { "call's text" } else { "result" };
        let about = if words.is_empty() || call == ours { String::new() } else { format!(" for `{words}`") };
        let name = format!("{which} {} {part}{about}", note::quoted(tool, 64));
        (!words.contains(OPENING) && plan.finds(history, call, words)).then(|| (name, (call, words.clone())))
    }
}

/// The opening words of `line` that no different line of `text` holds, as far as a note has room for them.
fn telling_words<'a>(line: &'a str, text: &str) -> &'a str {
    let [short, longer, longest] = QUOTED.map(|limit| note::opening_words(line, limit));
    let is_telling = |words: &&str| {
        text.matches(*words).nth(1).is_none()
            || text.matches(*words).count() == text.matches(line.trim()).count()
    };
    [short, longer].into_iter().find(is_telling).unwrap_or(longest)
}
