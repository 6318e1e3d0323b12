//! Text in lines decodes from what the request shows, and nothing else.

use proptest::prelude::*;
use regex::Regex;
use serde_json::json;

use super::{Session, offered, seeded, shell};
use crate::text::pattern;

/// Reads the result of a round as a model would. Round `n` calls a tool about `name_n.rs`.
fn decode(session: &Session, round: usize) -> Vec<String> {
    let sent: Vec<_> = session.sent(round).split('\n').collect();
    let (mut out, mut numbers, mut source) = (Vec::new(), 0..0, round);
    let mut rest = sent.iter().copied();
    while let Some(line) = rest.next() {
        let field = |pattern: &Regex| {
            pattern
                .captures(line)
                .map(|found| found.iter().flatten().skip(1).map(|part| part.as_str()).collect::<Vec<_>>())
        };
        let count = |text: &str| text.parse::<usize>().unwrap();
        if line.starts_with("[tersec: ") && line.contains(" same as ") && !line.contains("that same text") {
            source = field(pattern!(r"name_(\d)\.rs`")).map_or(round, |found| count(found[0]));
        }
        let shown = || session.sent(source).split('\n');
        let bodies: Vec<String> = if line.starts_with("[tersec: exactly") {
            assert!(
                !session.sent(source).contains(" same as ") || session.sent(source).contains("this result")
            );
            return decode(session, source);
        } else if let Some(found) = field(pattern!(r"^\[tersec: lines (\d+)-(\d+)\]$")) {
            numbers = count(found[0])..count(found[1]) + 1;
            continue;
        } else if let Some(found) = field(pattern!(r"^\[tersec: next (\d+) lines start with (.*)\]$")) {
            rest.by_ref().take(count(found[0])).map(|end| found[1].to_owned() + end).collect()
        } else if let Some(found) = field(pattern!(r"^\[tersec: same as lines (\d+)-(\d+) of")) {
            let from = shown().skip_while(|line| !line.starts_with(&format!("{}\t", found[0])));
            from.take(count(found[1]) + 1 - count(found[0])).map(without_number).collect()
        } else if let Some(found) = field(pattern!(r"^\[tersec: same as the (\d+) lines from `(.*?)` to")) {
            shown()
                .map(without_number)
                .skip_while(|line| !line.trim().starts_with(found[1]))
                .take(count(found[0]))
                .collect()
        } else {
            vec![if numbers.is_empty() { line.into() } else { without_number(line) }]
        };
        out.extend(
            bodies
                .into_iter()
                .map(|body| numbers.next().map_or(String::new(), |number| format!("{number:6}→")) + &body),
        );
    }
    out
}

fn without_number(line: &str) -> String {
    pattern!(r"^ *\d+[\t→]").replace(line, "").into()
}

/// Stretches of one long text, so that results overlap each other and themselves.
fn stretches() -> impl Strategy<Value = Vec<String>> {
    let line = |at: usize| match at % 23 {
        5 | 11 | 12 => ["", "}", "  3 x", "\r"][at % 4].to_owned(),
        15..=21 => format!("/srv/app/some/deep/dir/f{at}.rs:{at}: found"),
        _ => format!("    let value_{at} = compute(first_argument, second_argument);"),
    };
    prop::collection::vec((0..40_usize, 3..25_usize), 1..4).prop_map(move |parts| {
        let lines = parts.into_iter().flat_map(|(start, len)| start..start + len).map(line);
        lines.chain((0..8).map(|at| format!("end {at}"))).collect()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn lines_decode_to_the_same_text(texts in prop::collection::vec((stretches(), any::<bool>(), any::<bool>()), 1..5)) {
        // A reader takes the first line that matches, so only a text that may point into itself repeats itself.
        let mut is_first = { let mut seen = std::collections::HashSet::new(); move |at: usize, line: &String| line.len() < 16 || seen.insert((at, line.clone())) };
        let shown: Vec<Vec<String>> = texts.iter().enumerate().map(|(at, (lines, is_numbered, _))| {
            let lines = lines.iter().filter(|line| at + 1 == texts.len() && !is_numbered && at == 0 || is_first(at, line));
            (95..).zip(lines).map(|(number, body)| if *is_numbered { format!("{number:6}→{body}") } else { body.clone() }).collect()
        }).collect();
        let joined: Vec<_> = shown.iter().map(|lines| lines.join("\n")).collect();
        let round = |at: usize| {
            let name = format!("name_{at}.rs");
            if texts[at].2 { ("Read", json!({"path": name}), &*joined[at]) } else { shell(&format!("run {name}"), &joined[at]) }
        };
        let session = Session::of(&(0..texts.len()).map(round).collect::<Vec<_>>());
        for (round, lines) in shown.iter().enumerate() {
            prop_assert_eq!(&decode(&session, round), lines, "{}", session.sent(round));
        }
    }

    #[test]
    fn terminal_output_keeps_every_value_apart(parts in prop::collection::vec(0..12_usize, 1..30)) {
        let pieces = ["10", "25", " ", ".", "row,7", "\r", "\n", "\x1b[31m", "\x1b[K", "\x08", "\x1b[2C", "\x1b]8;;"];
        let text: String = parts.into_iter().map(|at| pieces[at]).collect();
        let values = |text: &str| {
            let parted = pattern!(r"\x1b\[(31m|K)").replace_all(text, " ");
            pattern!(r"[a-zA-Z]+|\d+(\.\d+)*|[\x08\x1b]").find_iter(&parted).map(|value| value.as_str().to_owned()).collect::<Vec<_>>()
        };
        if let Some(sent) = offered("terminal", shell("make", &text)) {
            prop_assert_eq!(values(sent.rsplit_once("\n[tersec").unwrap().0), values(&text));
        }
    }
}

#[test]
fn only_colour_and_a_sure_progress_bar_go() {
    let sent = |text| {
        offered("terminal", shell("make", text))
            .map(|sent| sent.rsplit_once("\n[tersec").unwrap().0.to_owned())
    };
    assert_eq!(sent("\x1b[32mget 10%\rget 55%\rget 100%\x1b[0m\ndone").unwrap(), "get 100%\ndone");
    for rows in [
        "ann,10\rbob,25\r",
        "2020,10%\r2020,100%",
        "a 10%\rb 100%",
        "10%\r20%\r35%",
        "\x1b]8;;cut\nnext line",
    ] {
        assert_eq!(sent(rows), None, "{rows:?}");
    }
}

#[test]
fn numbers_that_may_be_text_are_left_alone() {
    let numbered = |line: fn(usize) -> String| (1..20).map(line).collect::<Vec<_>>().join("\n");
    let found = numbered(|at| format!("{at}:{}x", " ".repeat(1 + at % 3)));
    let table = numbered(|at| format!("{at}\t{}", ["", "late"][at % 2]));
    let read = |path, text| offered("gutter", ("Read", json!({"path": path}), text));
    assert_eq!(
        [
            offered("gutter", shell("grep -n x a", &found)),
            offered("gutter", shell("cat a", &table)),
            read("a.tsv", &table)
        ],
        [None, None, None]
    );
    let listing = numbered(|at| format!("{at:6}→ line"));
    let with_note = listing.clone() + "\n[tersec: lines 1-2]";
    assert!(read("a.rs", &listing).is_some() && read("a.rs", &with_note).is_none());
}

#[test]
fn a_note_says_which_of_several_alike_it_means() {
    let outputs = ["red", "green"]
        .map(|word| (0..30).map(|at| format!("test {word} number {at} ran\n")).collect::<String>());
    let session = Session::of(&[0, 1, 0].map(|at| shell("make test", &outputs[at])));
    assert_eq!(
        session.sent(2),
        "[tersec: exactly the same as the second-last earlier Bash result for `make test`]"
    );
}

#[test]
fn rows_are_cited_only_in_the_form_in_which_they_were_sent() {
    let rows = |count: usize| {
        let rows: Vec<_> = (0..count).map(|id| json!({"id": id, "status": "waiting for a reply"})).collect();
        serde_json::to_string_pretty(&rows).unwrap()
    };
    let (few, more) = (rows(20), rows(22));
    let session = Session::of(&[
        ("orders", json!({"of": "May"}), &few),
        ("orders", json!({"of": "June"}), &more),
        shell("cat orders.json", &few),
    ]);
    assert!(
        session.sent(1).contains(
            "from `[|id|status` to `19|waiting for a reply` in the earlier orders result for `May`"
        ),
        "{}",
        session.sent(1)
    );
    assert!(!session.sent(2).contains("lines from"));
}

#[test]
fn a_note_quotes_enough_to_tell_lines_apart_and_a_recalled_text_is_whole() {
    let line =
        |at| format!("2026-01-01 INFO scheduler.worker.pool job {at:02} has finished without any trouble\n");
    let (all, some): (String, String) = ((0..20).map(line).collect(), (5..15).map(line).collect());
    let second = |round| Session::of(&[shell("logs", &all), round]).sent(1).to_owned();
    let note = second(shell("logs --tail", &some));
    assert!(
        note.starts_with("[tersec: same as") && note.contains("job 05") && note.contains("job 14"),
        "{note}"
    );
    assert!(!second(("recall", json!({"id": "f2"}), &some)).contains("same as"));
}

#[test]
fn tables_in_a_list_keep_their_own_rows_and_lines() {
    let leg = |number: usize| json!({"flight": number, "note": "a long remark about this flight ".repeat(5).trim()});
    let trips = json!([[leg(1), leg(2), leg(3)], [leg(1), leg(2), leg(4)]]).to_string();
    let sent = Session::of(&[("search", json!({}), &trips)]).sent(0).to_owned();
    assert!(sent.contains("\n],[|flight|note\n") && !sent.contains("same as"), "{sent}");
}

#[test]
fn a_note_on_a_tables_rows_leaves_the_rest_of_the_record_in_sight() {
    let item = |id: usize| json!({"id": id, "name": "a long name for this item ".repeat(5).trim()});
    let order =
        |city| json!({"city": city, "items": [item(1), item(2), item(3)], "status": city}).to_string();
    let (before, after) = (order("Houston"), order("Boston"));
    let session = Session::of(&[("order", json!({}), &before), ("move", json!({}), &after)]);
    let sent = session.sent(1);
    assert!(sent.contains("same as the 3 lines") && sent.ends_with("\n],status:Boston}"), "{sent}");
}

#[test]
fn the_label_of_a_task_is_written_once_but_a_file_keeps_its_own() {
    let lines: Vec<_> = (0..9).map(|at| format!("@shop/core test: (pass) case {at}")).collect();
    let text = lines.join("\n");
    let session = Session::of(&[shell("bun run test", &text)]);
    assert!(
        session.sent(0).starts_with("[tersec: next 9 lines start with @shop/core test:]\n (pass) case 0")
    );
    assert_eq!(decode(&session, 0), lines);
    assert_eq!(offered("prefix", shell("cat log.txt", &text)), None);
}
