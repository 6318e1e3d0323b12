//! The recall tool's `find`: every place that holds a text, however that was escaped or numbered on its way.

use std::fmt::Write;
use std::ops::Range;

use regex::{Regex, RegexBuilder};
use tersec_passes::numbering;

use super::original::{Original, Passage};

/// The lines shown on each side of a hit, and the most bytes of them.
const CONTEXT_LINES: usize = 2;
const CONTEXT_BYTES: usize = 300;
/// The bytes of findings after which further hits are only counted.
const ROOM: usize = 12_000;
const LONGEST_WANTED: usize = 4000;
/// A quoted line may have the wrong indentation. Around anything shorter, as in pytest's `E  `, the spaces are meant.
const SHORTEST_QUOTE: usize = 8;

pub(super) struct Search {
    pattern: Regex,
    findings: String,
    /// The hits for which there was no room.
    unshown: usize,
}

impl Search {
    /// A search for `wanted`, in any case.
    pub fn new(wanted: &str) -> Result<Self, String> {
        let too_long = || format!("Give at most {LONGEST_WANTED} characters to `find`. One line is enough.");
        if wanted.chars().count() > LONGEST_WANTED {
            return Err(too_long());
        }
        let trimmed = wanted.trim();
        let wanted = if trimmed.len() < SHORTEST_QUOTE { wanted.trim_matches(['\r', '\n']) } else { trimmed };
        let source: String = wanted.replace("\r\n", "\n").chars().map(spellings).collect();
        let pattern = RegexBuilder::new(&source).case_insensitive(true).build().map_err(|_| too_long())?;
        Ok(Self { pattern, findings: String::new(), unshown: 0 })
    }

    pub fn look_in(&mut self, original: &Original) {
        for passage in &original.passages {
            let hits = |passage: &Passage| self.pattern.find_iter(&passage.text).count();
            let in_whole = hits(passage);
            if in_whole == 0 {
                continue;
            }
            // A text inside data reads better by itself, but no hit may be lost for that.
            let inner = passage.as_read();
            let is_one_line = !passage.text.trim_end().contains('\n');
            let shows_all = is_one_line && inner.iter().map(hits).sum::<usize>() >= in_whole;
            for passage in if shows_all { &inner[..] } else { std::slice::from_ref(passage) } {
                self.show_hits(original, passage);
            }
        }
    }

    pub fn finish(self) -> String {
        match self.unshown {
            0 if self.findings.is_empty() => "No hidden text holds that.".into(),
            0 => self.findings,
            more => format!(
                "{}There are {more} more hits. Give a longer `find`, or an `id` with it.",
                self.findings
            ),
        }
    }

    fn show_hits(&mut self, original: &Original, passage: &Passage) {
        let text = &passage.text;
        let mut windows: Vec<Range<usize>> = Vec::new();
        let mut used = self.findings.len();
        for hit in self.pattern.find_iter(text) {
            let window = window_around(text, hit.range());
            match windows.last_mut() {
                Some(last) if hit.end() <= last.end && used > ROOM => {}
                _ if used > ROOM => self.unshown += 1,
                Some(last) if window.start <= last.end + 1 => {
                    used += window.end.saturating_sub(last.end);
                    last.end = last.end.max(window.end);
                }
                _ => {
                    used += window.len();
                    windows.push(window);
                }
            }
        }
        if !windows.is_empty() {
            let heading = format!("=== {} ({}) {}", original.id, original.about, passage.name);
            let _ = writeln!(self.findings, "{}", heading.trim_end());
            self.write_windows(text, &windows);
        }
    }

    /// Writes each line in `windows` under the number that `lines` takes.
    fn write_windows(&mut self, text: &str, windows: &[Range<usize>]) {
        let mut start = 0;
        for line in numbering::of(text) {
            let end = start + line.whole.len();
            let later = &windows[windows.partition_point(|window| window.end < start)..];
            for window in later.iter().take_while(|window| window.start <= end) {
                let part = window.start.max(start)..window.end.min(end);
                if let Some(number) = line.number
                    && (line.shown != line.number || part.start > start)
                {
                    let _ = write!(self.findings, "line {number}: ");
                }
                let before = if part.start > start { "…" } else { "" };
                let after = if part.end < end { "…" } else { "" };
                let _ = writeln!(self.findings, "{before}{}{after}", &text[part]);
            }
            start = end + 1;
        }
    }
}

/// A hit with the lines around it, as far as they are near.
fn window_around(text: &str, hit: Range<usize>) -> Range<usize> {
    let earliest = text.floor_char_boundary(hit.start.saturating_sub(CONTEXT_BYTES));
    let latest = text.ceil_char_boundary(hit.end + CONTEXT_BYTES);
    let start = text[earliest..hit.start]
        .rmatch_indices('\n')
        .nth(CONTEXT_LINES)
        .map_or(earliest, |(at, _)| earliest + at + 1);
    let end =
        text[hit.end..latest].match_indices('\n').nth(CONTEXT_LINES).map_or(latest, |(at, _)| hit.end + at);
    start..end
}

/// A pattern for one character: as it is, or as JSON or Python escape it, at any depth of strings within strings.
fn spellings(character: char) -> String {
    let literal = regex::escape(character.encode_utf8(&mut [0; 4]));
    match character {
        // A listing has a number ahead of each line, which whoever quotes the code leaves out.
        '\n' => r"(?:(?:\r?\n|(?:\\+r)?\\+n)(?: *[0-9]*(?:\t|\\+t|→)| *[0-9]+[:|] ?| +)??)".into(),
        '\t' => r"(?:\t|\\+t|→)".into(),
        '\r' => r"(?:\r|\\+r)".into(),
        '\u{8}' => r"(?:\x08|\\+(?:b|x08|u0008))".into(),
        '\u{c}' => r"(?:\x0c|\\+(?:f|x0c|u000c))".into(),
        '\\' => r"(?:\\+u005c|\\+)".into(),
        ' ' | '0'..='9' | 'a'..='z' | 'A'..='Z' => literal,
        _ => {
            let mut choices =
                vec![if "\"'/`$".contains(character) { format!(r"\\*{literal}") } else { literal }];
            let mut cases = vec![character];
            cases.extend(
                character.to_lowercase().chain(character.to_uppercase()).filter(|case| !case.is_ascii()),
            );
            cases.sort_unstable();
            cases.dedup();
            for case in cases {
                let mut units = [0; 2];
                choices.push(
                    case.encode_utf16(&mut units).iter().map(|unit| format!(r"\\+u{unit:04x}")).collect(),
                );
                match u32::from(case) {
                    code @ ..0x100 => choices.push(format!(r"\\+x{code:02x}")),
                    code @ 0x10000.. => choices.push(format!(r"\\+U{code:08x}")),
                    _ => {}
                }
            }
            format!("(?:{})", choices.join("|"))
        }
    }
}
