//! The readable text form of a planned history.

use std::fmt;

use crate::{Body, History, Lifetime, Plan};

/// Displays a history and its plan, a line for each fragment:
///
/// ```text
/// f7 = tool result Read 2140 answers f6 "     1→use std::fmt;"
///     => gutter 1490 "[tersec: lines 1-180]"
/// -- cache
/// ```
pub struct Listing<'a>(pub &'a History, pub &'a Plan);

const EXCERPT: usize = 44;

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(history, plan) = self;
        for id in history.ids() {
            let fragment = &history[id];
            for reshown in plan.reshown_at(id) {
                writeln!(f, "-- {} again {}", reshown.image, reshown.tokens)?;
            }
            write!(f, "{id} = {} {}", fragment.role.name(), fragment.kind.name())?;
            if let Some(tool) = history.tool_of(id) {
                write!(f, " {}", excerpt(tool, EXCERPT).escape_debug())?;
            }
            write!(f, " {}", fragment.tokens)?;
            if let Some(call) = history.call_of(id) {
                write!(f, " answers {call}")?;
            }
            if let Some(last) = history.signed_by(id) {
                write!(f, " signs ..{last}")?;
            }
            match fragment.picture.and_then(|picture| picture.size) {
                Some((width, height)) => writeln!(f, " {width}x{height}")?,
                None => writeln!(f, " {:?}", excerpt(&fragment.text, EXCERPT))?,
            }
            if let Some(rendering) = plan.rendering(id) {
                write!(f, "    => {} {}", rendering.pass, rendering.tokens)?;
                for source in &rendering.sources {
                    write!(f, " uses {source}")?;
                }
                match &rendering.body {
                    Body::Text(text) | Body::Index(text) | Body::Deferred { line: text, .. } => {
                        writeln!(f, " {:?}", excerpt(text, EXCERPT))?
                    }
                    Body::Image { .. } | Body::Dropped => writeln!(f)?,
                }
            }
            for marker in plan.markers.iter().filter(|marker| marker.after == id) {
                let long = marker.lifetime == Lifetime::Long;
                writeln!(f, "-- cache{}", if long { " long" } else { "" })?;
            }
        }
        Ok(())
    }
}

/// The start of `text` on one line, in at most `limit` characters.
pub fn excerpt(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty());
    let mut spaced = words.flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut line: String = spaced.by_ref().take(limit).collect();
    if spaced.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}
