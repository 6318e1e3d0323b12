//! The numbers by which a reader knows the lines of a text, and by which the recall tool finds them.

use super::lines::{self, LOOSE_SEPARATORS, Line, SEPARATORS};

/// One line of a text.
#[derive(Clone, Copy, Debug)]
pub struct Numbered<'a> {
    /// The number that it goes by. In a listing, a line that shows none has none.
    pub number: Option<u32>,
    /// The number that it shows, as a line of a file in a listing does.
    pub shown: Option<u32>,
    /// All of it, without its line feed.
    pub whole: &'a str,
    /// What follows the number that it shows.
    pub body: &'a str,
}

/// The lines of `text`. They go by their own numbers if most of them have one, and otherwise by their count from 1.
pub fn of(text: &str) -> Vec<Numbered<'_>> {
    let plain = |whole| Numbered { number: None, shown: None, whole, body: whole };
    let mut all: Vec<_> = text.split('\n').map(plain).collect();
    let gutters: Vec<Option<Line>> =
        all.iter().map(|line| lines::numbered(line.whole, &LOOSE_SEPARATORS)).collect();
    // One number alone is as likely to be a count or a date.
    let is_in_run = |index: usize| {
        let leads_on = |at: usize| match gutters.get(at..at + 2) {
            Some([Some(line), Some(next)]) => line.leads_to(next),
            _ => false,
        };
        leads_on(index) || index > 0 && leads_on(index - 1)
    };
    let in_runs = (0..all.len()).filter(|&index| is_in_run(index)).count();
    let is_listing = in_runs * 2 > all.iter().filter(|line| !line.whole.trim().is_empty()).count();

    for (index, (line, gutter)) in all.iter_mut().zip(&gutters).enumerate() {
        // Among other lines, `3: …` is an item or a frame of a backtrace, but a tab or an arrow still marks a listing.
        if let Some(gutter) = gutter
            && (is_listing || is_in_run(index) && SEPARATORS.contains(&gutter.separator()))
        {
            line.shown = gutter.number;
            line.body = gutter.body;
        }
        line.number = if is_listing { line.shown } else { Some(index as u32 + 1) };
    }
    all
}
