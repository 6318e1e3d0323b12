//! A fetched web page as its text and links.

use std::sync::Arc;

use tersec_ir::{Loss, Rendering};

use super::Input;

/// A model that fetched a page may have wanted its markup.
const CHANCE: f32 = 0.03;
/// Wide enough that no paragraph is wrapped.
const WIDTH: usize = 10_000;
/// The parser's time grows with the square of the nesting, which the number of tags bounds.
const MOST_TAGS: usize = 20_000;

pub(super) fn offer(input: &Input) -> Option<Arc<Rendering>> {
    let text = input.text().trim_start();
    let opens = |tag: &str| text.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
    let is_page = opens("<!doctype html") || opens("<html");
    if !is_page
        || input.facts.path.is_some()
        || input.is_quotable(&[".htm"])
        || text.matches('<').count() > MOST_TAGS
    {
        return None;
    }
    let config = html2text::config::plain().raw_mode(true).link_footnotes(true).allow_width_overflow();
    let page = config.string_from_read(text.as_bytes(), WIDTH).ok()?;
    let text = format!("{}\n{}", input.hidden("markup of this page"), page.trim());
    input.offer("html", text, Loss::Detail { chance: CHANCE }, Vec::new())
}
