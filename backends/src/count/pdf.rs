//! The number of pages in a PDF, found without parsing it.

use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;

/// The most that the object streams of one file are inflated to.
const MOST_INFLATED: usize = 32 << 20;

/// The pages of `file`, unless it is encrypted or damaged.
///
/// Revisions leave old pages behind, and outlines have a `/Count` too. So the page objects and the
/// largest count are both upper bounds, and the lesser is taken.
pub(super) fn pages(file: &[u8]) -> Option<u32> {
    let mut tally = Tally::default();
    tally.add(file);
    let mut rest = file;
    let mut allowance = MOST_INFLATED;
    while let Some(stream) = after(rest, b"/ObjStm").and_then(|head| after(head, b"stream")) {
        rest = after(stream, b"endstream").unwrap_or_default();
        let packed = stream[..stream.len() - rest.len()].trim_ascii_start();
        let objects = decompress_to_vec_zlib_with_limit(packed, allowance).unwrap_or_else(|cut| cut.output);
        allowance = allowance.saturating_sub(objects.len());
        tally.add(&objects);
    }
    match tally {
        Tally { objects: 0, .. } => None,
        Tally { objects, largest_count: 0 } => Some(objects),
        Tally { objects, largest_count } => Some(objects.min(largest_count)),
    }
}

#[derive(Default)]
struct Tally {
    objects: u32,
    largest_count: u32,
}

impl Tally {
    fn add(&mut self, objects: &[u8]) {
        let mut previous: &[u8] = b"";
        for name in objects.split(|&byte| byte == b'/') {
            let is_page = name
                .strip_prefix(b"Page")
                .is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric));
            if is_page && previous.trim_ascii_end() == b"Type" {
                self.objects += 1;
            }
            if let Some(count) = name.strip_prefix(b"Count").and_then(number) {
                self.largest_count = self.largest_count.max(count);
            }
            previous = name;
        }
    }
}

/// The number that `bytes` start with. A reference such as `12 0 R` bounds nothing.
fn number(bytes: &[u8]) -> Option<u32> {
    let bytes = bytes.trim_ascii_start();
    let (digits, rest) = bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let value = str::from_utf8(digits).ok()?.parse().ok()?;
    Some(if rest.trim_ascii_start().first().is_some_and(u8::is_ascii_digit) { u32::MAX } else { value })
}

fn after<'a>(bytes: &'a [u8], word: &[u8]) -> Option<&'a [u8]> {
    bytes.windows(word.len()).position(|window| window == word).map(|at| &bytes[at + word.len()..])
}

#[cfg(test)]
mod tests {
    use miniz_oxide::deflate::compress_to_vec_zlib;

    use super::*;

    const TREE: &str =
        "<</Type/Pages/Count 3>> <</Type/Page>> <</Type /Page /Parent 1 0 R>> <</Type\n/Page>>";

    #[test]
    fn pages_are_found_in_object_streams() {
        let packed = compress_to_vec_zlib(TREE.repeat(4).replace('3', "12").as_bytes(), 6);
        let file =
            [b"%PDF-1.5 <</Type/ObjStm/Filter/FlateDecode>>stream\r\n", &packed[..], b"\nendstream"].concat();
        assert_eq!(pages(&file), Some(12));
    }

    #[test]
    fn revisions_and_outlines_add_no_pages() {
        assert_eq!(pages(format!("{TREE} <</Type/Page>>").as_bytes()), Some(3));
        assert_eq!(pages(format!("{TREE} <</Type/Outlines/Count 40>>").as_bytes()), Some(3));
        assert_eq!(pages(TREE.replace('3', "2 0 R").as_bytes()), Some(3));
        assert_eq!(pages(b"%PDF-1.7 <</Type/ObjStm>>stream\nscrambled\nendstream"), None);
    }
}
