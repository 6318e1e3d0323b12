//! Which fragments' lines turn up again later: the evidence that a conversation gives of its own needs.

use rustc_hash::FxHashMap;
use tersec_ir::{Digest, FragmentId};

/// A shorter line could be written from memory.
const SHORTEST_LINE: usize = 24;

#[derive(Default)]
pub(crate) struct Quotes {
    /// The last fragment to hold each line.
    holders: FxHashMap<Digest, FragmentId>,
    /// For each fragment, its distinct lines, and how many of them no later fragment holds.
    lines: Vec<(u32, u32)>,
}

impl Quotes {
    /// Takes in the next fragment's lines, and returns the fragments that last held any of them.
    pub fn add<'a>(&mut self, id: FragmentId, lines: impl Iterator<Item = &'a str>) -> Vec<FragmentId> {
        self.lines.resize(id.index() + 1, (0, 0));
        let (mut count, mut sources) = (0, Vec::new());
        for line in lines.map(str::trim_ascii).filter(|line| line.len() >= SHORTEST_LINE) {
            let holder = self.holders.insert(Digest::of(line), id);
            count += u32::from(holder != Some(id));
            if let Some(holder) = holder.filter(|&holder| holder != id) {
                self.lines[holder.index()].1 -= 1;
                sources.extend((sources.last() != Some(&holder)).then_some(holder));
            }
        }
        self.lines[id.index()] = (count, count);
        sources
    }

    /// The share of a fragment's lines that no later one holds. A superseded read has none.
    pub fn unrepeated(&self, id: FragmentId) -> f64 {
        match self.lines.get(id.index()) {
            Some(&(all, left)) if all > 0 => f64::from(left) / f64::from(all),
            _ => 1.0,
        }
    }
}
