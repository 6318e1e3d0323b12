//! Generated and damaged streams must give the same events however their bytes arrive.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::value::RawValue;

use super::event::{Decoder, Event, Framing};
use crate::fuzz::{json, seeded};

const LINE_ENDS: &[&str] = &["\n", "\r\n", "\r"];
const FIELDS: &[&str] = &["", "event: delta", "id: 7", ": ping", "retry: 5"];
const DAMAGE: &[&[u8]] = &[
    b"",
    b"\n",
    b"\r",
    b"\r\n",
    b"data:",
    b"[DONE]",
    b"\"",
    b"}",
    b"\0",
    b"\x10",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\0\0\0\x10",
];

/// One event: its data, a field beside that, and the line ending to write it with.
type Spec = (String, &'static str, &'static str);

fn write(events: &[Spec], framing: Framing) -> Vec<u8> {
    let mut stream = Vec::new();
    for (data, field, line_end) in events {
        if framing == Framing::Binary {
            // An error would be written as an exception, which holds only its message.
            let mut event = Event::new(None, data.clone());
            event.is_error = false;
            event.write(framing, &mut stream);
            continue;
        }
        if !field.is_empty() {
            stream.extend(format!("{field}{line_end}").bytes());
        }
        for line in data.lines() {
            stream.extend(format!("data: {line}{line_end}").bytes());
        }
        stream.extend(line_end.bytes());
    }
    stream
}

/// The whole events, the one that lacked only its blank line, and whether the stream was torn.
fn decode(stream: &[u8], cuts: &[Index], framing: Framing) -> (Vec<Event>, Option<Event>, bool) {
    let mut ends: Vec<_> = cuts.iter().map(|cut| cut.index(stream.len() + 1)).chain([stream.len()]).collect();
    ends.sort_unstable();
    let mut decoder = Decoder::default();
    let mut events = Vec::new();
    let mut start = 0;
    for end in ends {
        events.extend(decoder.take(&stream[start..end], framing));
        start = end;
    }
    let (last, is_torn) = decoder.end(framing);
    (events, last, is_torn)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn streams_are_read_alike_however_they_are_cut(
        specs in vec((json(), select(FIELDS), select(LINE_ENDS)), 0..5),
        framing in select(&[Framing::Text, Framing::Binary][..]),
        edits in vec((any::<Index>(), 0..4_usize, select(DAMAGE)), 0..4),
        cuts in vec(any::<Index>(), 0..40),
    ) {
        // A stream ends in its provider's last event, which must not wait for the line feed after a carriage return.
        let specs = [specs, vec![("{}".into(), "", "\r")]].concat();
        let mut stream = write(&specs, framing);
        let (events, last, is_torn) = decode(&stream, &cuts, framing);
        let found: Vec<_> = events.iter().chain(&last).map(|event| event.json().minified()).collect();
        let written: Vec<_> = specs.iter().map(|(data, ..)| crate::json::Json(data).minified()).collect();
        prop_assert_eq!((found, is_torn), (written, false));

        for (place, removed, inserted) in edits {
            let start = place.index(stream.len() + 1);
            stream.splice(start..stream.len().min(start + removed), inserted.iter().copied());
        }
        let in_pieces = decode(&stream, &cuts, framing);
        prop_assert_eq!(format!("{in_pieces:?}"), format!("{:?}", decode(&stream, &[], framing)));
        let mut passed_on = Vec::new();
        for event in &in_pieces.0 {
            event.write(framing, &mut passed_on);
            prop_assert!(serde_json::from_str::<&RawValue>(event.json().0).is_ok());

            // An event whose data is changed reads back as one event with that data.
            let mut changed = Vec::new();
            event.with("{\"n\":1}".into()).write(Framing::Text, &mut changed);
            let (again, last, _) = decode(&changed, &[], Framing::Text);
            prop_assert_eq!(Vec::from_iter(again.iter().chain(&last).map(|event| event.json().0)), ["{\"n\":1}"]);
        }
        prop_assert!(stream.starts_with(&passed_on));
    }
}
