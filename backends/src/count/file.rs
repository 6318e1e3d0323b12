//! Files other than images, and blocks that may hold some.

use tersec_ir::{Counter, Tokens};

use super::{Meter, pdf};
use crate::json::Json;
use crate::picture::decode_base64;

/// The guess for a page, and for a file that cannot be read.
const PAGE: Tokens = Tokens(1500);
/// How base64 spells `%PDF-`.
const PDF_START: &str = "JVBERi";
/// A longer string of base64 is a file, whose length says nothing of its tokens.
const LONGEST_TOKEN: usize = 64 << 10;

/// The size of something that may hold files.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimate {
    pub tokens: Tokens,
    pub holds_file: bool,
    /// One of the files could not be read.
    pub is_guess: bool,
}

impl Meter<'_> {
    /// A file in base64 or as a `data:` URL. `None` is one that is not in the request.
    pub(crate) fn file(&self, data: Option<Json>) -> Estimate {
        let page = self.rule().page.unwrap_or(PAGE);
        match data.and_then(Json::string).and_then(|data| self.file_tokens(&data, page)) {
            Some(tokens) => Estimate { tokens, holds_file: true, is_guess: false },
            None => Estimate { tokens: page.max(PAGE), holds_file: true, is_guess: true },
        }
    }

    /// `None` unless the file is text, or a PDF whose pages can be counted.
    fn file_tokens(&self, data: &str, page: Tokens) -> Option<Tokens> {
        let base64 = data.split_once(";base64,").map_or(data, |(_, base64)| base64);
        let file = decode_base64(base64).ok()?;
        if file.starts_with(b"%PDF-") {
            return Some(page.scaled(pdf::pages(&file)?.into()));
        }
        let text = str::from_utf8(&file).ok().filter(|text| !text.contains('\0'))?;
        Some(self.count(text))
    }

    /// A block that is not understood: its JSON as text, but for the files at any depth of it.
    pub(crate) fn opaque(&self, block: Json) -> Estimate {
        let mut total = Estimate::default();
        let mut counted = 0;
        for string in block.strings().filter(|&string| is_file(string)) {
            let span = string.span_in(block.0);
            let file = self.file(Some(string));
            total.tokens += self.count(&block.0[counted..span.start]) + file.tokens;
            total.holds_file = true;
            total.is_guess |= file.is_guess;
            counted = span.end;
        }
        total.tokens += self.count(&block.0[counted..]);
        total
    }
}

fn is_file(string: Json) -> bool {
    let text = string.word().unwrap_or_default();
    let url_data =
        text.strip_prefix("data:").and_then(|url| url.split_once(";base64,")).map(|(_, data)| data);
    let is_base64 =
        |data: &str| data.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=-_\\".contains(&byte));
    (url_data.is_some() || text.starts_with(PDF_START) || text.len() > LONGEST_TOKEN)
        && is_base64(url_data.unwrap_or(text))
}
