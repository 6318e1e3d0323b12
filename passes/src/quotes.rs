//! Which fragments' lines turn up again later: the evidence that a conversation gives of its own needs.

use rustc_hash::FxHashMap;
use tersec_ir::{Digest, FragmentId};

/// A shorter line could be written from memory.
const SHORTEST_LINE: usize = 24;

#[derive(Default)]
pub(crate) struct Quotes {
    /// The last fragment to hold each line.
    holders: FxHashMap<Digest, FragmentId>,
    /// By the index of the fragment.
    lines: Vec<Counts>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    distinct: u32,
    /// Those of them that no later fragment holds.
    unrepeated: u32,
}

impl Quotes {
    /// Takes in the next fragment's lines, and returns the fragments that last held any of them.
    pub fn add<'a>(&mut self, id: FragmentId, lines: impl Iterator<Item = &'a str>) -> Vec<FragmentId> {
        self.lines.resize(id.index() + 1, Counts::default());
        let mut count = 0;
        let mut sources = Vec::new();
        for line in lines.map(str::trim_ascii).filter(|line| line.len() >= SHORTEST_LINE) {
            match self.holders.insert(Digest::of(line), id) {
                Some(holder) if holder == id => continue,
                Some(holder) => {
                    self.lines[holder.index()].unrepeated -= 1;
                    if sources.last() != Some(&holder) {
                        sources.push(holder);
                    }
                }
                None => {}
            }
            count += 1;
        }
        self.lines[id.index()] = Counts { distinct: count, unrepeated: count };
        sources
    }

    /// The share of a fragment's lines that no later one holds. A superseded read has none.
    pub fn unrepeated(&self, id: FragmentId) -> f64 {
        match self.lines.get(id.index()) {
            Some(lines) if lines.distinct > 0 => f64::from(lines.unrepeated) / f64::from(lines.distinct),
            _ => 1.0,
        }
    }
}
