//! The old past, folded into an index.

use serde_json::json;
use tersec::{Builder, Format, Past, Piece, Reasoning, Target};

use crate::common::*;

fn eager(format: (Format, &str)) -> Builder {
    for_format(format).target(Target::SPEED).horizon(200)
}

/// Two writes side by side, a conclusion beside a call, the user's words after a result, and then other work.
fn session() -> Agent {
    let mut agent = Agent::new();
    agent.push(Piece::assistant("Writing both."));
    for name in ["a", "b"] {
        agent.push(Piece::call(
            name,
            "write",
            &json!({"path": format!("{name}.txt"), "content": prose(name.len() + 40, 30)}),
        ));
    }
    agent.push(Piece::result("a", "Wrote it.")).push(Piece::result("b", "Error: the disk is full"));
    agent.push(Piece::assistant(prose(70, 9))).fetch(60).push(Piece::user("Never delete anything."));
    (0..40).for_each(|_| _ = agent.fetch(30));
    agent
}

#[test]
fn a_fold_keeps_the_users_words_and_the_conclusions_and_says_what_was_done() {
    for format in FORMATS {
        let (body, compiler) = (session().body(format), eager(format).build().unwrap());
        let compiled = compiler.compile(&body).unwrap();
        // Read again as any request, it has each call with its result, and the index as one of those results.
        let sent = for_format(format).target(Target::NONE).build().unwrap().compile(compiled.body()).unwrap();
        let (prompt, count) = (sent.prompt(), |kind| {
            sent.report().fragments.iter().filter(|fragment| fragment.kind == kind).count()
        });
        assert!(count("call") == count("result") && (3..20).contains(&count("call")), "{format:?}");
        for kept in [
            &prose(70, 9),
            "Never delete anything.",
            "calls up to and including this one",
            "- write a.txt → \"Wrote it.\"; recall f",
            "- write b.txt → \"Error: the disk is full\"",
        ] {
            assert!(prompt.contains(kept), "{format:?} {kept}");
        }
        assert!(!prompt.contains("Writing both.") && !compiled.body().contains("[]"));
        assert!(sent.report().sent.tokens <= compiled.report().sent.tokens + 4);

        let recalled =
            compiler.recall(&body, &recall_call(format.0, &json!({"id": id_in(&prompt)}))).unwrap();
        let expected = format!(
            "--- you said\nWriting both.\n--- your call of write\n{{\"path\":\"a.txt\",\"content\":\"(below)\"}}\n--- content\n{}\n--- its result\nWrote it.",
            prose(41, 30)
        );
        assert_eq!(recalled.text(), expected);
    }
}

#[test]
fn an_index_says_which_of_its_calls_came_before_the_words_ahead_of_it() {
    let mut agent = Agent::fetches(2, 40);
    agent.push(Piece::assistant(prose(70, 9)));
    (0..20).for_each(|_| _ = agent.fetch(40));
    let mut conversation = eager(FORMATS[0]).past(Past::Adopt).build().unwrap().conversation();
    let hours = |hours: u64| std::time::SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(hours * 3600);
    conversation.compile(tersec::Request::from(&agent.body(FORMATS[0])).at(hours(1))).unwrap();
    let sent =
        conversation.compile(tersec::Request::from(&agent.fetch(1).body(FORMATS[0])).at(hours(9))).unwrap();
    assert!(
        sent.prompt()
            .contains("3 calls up to and including this one, hidden but intact; the first 2 came before")
    );
}

#[test]
fn a_long_write_that_bears_an_index_keeps_only_its_file() {
    let mut agent = Agent::new();
    agent.call("write", json!({"path": "a.txt", "content": prose(1, 60)}), "Wrote it.");
    agent.push(Piece::user("Now send it.")).call(
        "mail",
        json!({"to": "ann", "body": prose(2, 60)}),
        prose(3, 60),
    );
    agent.push(Piece::user("Go on."));
    (0..20).for_each(|_| _ = agent.fetch(30));
    for format in FORMATS {
        let prompt = eager(format).build().unwrap().compile(&agent.body(format)).unwrap().prompt();
        assert!(prompt.contains("call write\n{\"path\":\"a.txt\"}\n"), "{format:?}");
        assert!(prompt.contains(&json!(prose(2, 60)).to_string()), "{format:?}");
    }
}

#[test]
fn no_call_ever_holds_a_note_and_the_newest_stays_even_under_a_budget() {
    let mut agent = session();
    agent.call("write", json!({"path": "last.txt", "content": prose(5, 40)}), "Wrote it.");
    let compiled = eager(FORMATS[0]).budget(5500).build().unwrap().compile(&agent.body(FORMATS[0])).unwrap();
    let calls: Vec<_> =
        blocks(compiled.body()).into_iter().filter(|block| block.contains("\"tool_use\"")).collect();
    assert!(
        calls.iter().all(|call| !call.contains("[tersec"))
            && calls.last().unwrap().contains(json!(prose(5, 40)).to_string().as_str())
    );
}

#[test]
fn what_the_model_would_not_know_to_recall_stays() {
    let mut agent = Agent::new();
    agent.call("AskUserQuestion", json!({}), prose(80, 20)).call(
        "read",
        json!({"path": "AGENTS.md"}),
        prose(81, 20),
    );
    agent.call("read", json!({"profile": "x", "sources": ["a.txt", "db/b.sql"]}), prose(82, 20));
    agent.call("shell", json!({"command": "psql -f db/c.sql"}), prose(83, 20)).call(
        "read",
        json!({"path": "a.md"}),
        prose(84, 20),
    );
    (0..30).for_each(|_| _ = agent.fetch(30));
    let prompt = eager(FORMATS[0])
        .pin_path("*.sql")
        .build()
        .unwrap()
        .compile(&agent.body(FORMATS[0]))
        .unwrap()
        .prompt();
    assert_eq!(
        [80, 81, 82, 83, 84].map(|seed| prompt.contains(&prose(seed, 20))),
        [true, true, true, true, false]
    );
}

#[test]
fn a_pin_that_is_added_later_undoes_a_fold() {
    let (body, mut first) = (session().body(FORMATS[1]), eager(FORMATS[1]).build().unwrap().conversation());
    assert!(first.compile(&body).unwrap().prompt().contains("- write a.txt"));
    let mut pinned = eager(FORMATS[1]).pin_tool("write").build().unwrap().restore(&first.save()).unwrap();
    assert!(pinned.compile(&body).unwrap().prompt().contains(r#""path":"a.txt""#));
}

#[test]
fn reasoning_is_given_up_only_if_allowed_and_only_between_the_users_turns() {
    for model in ["claude-opus-5-5", "claude-sonnet-5"] {
        let format = (Format::Anthropic, model);
        let thinking = |agent: &Agent, reasoning| {
            let body = agent.body(format).replace(
                r#"{"type":"tool_use""#,
                &format!(
                    r#"{{"type":"thinking","thinking":"","signature":"{:2000}"}},{{"type":"tool_use""#,
                    "s"
                ),
            );
            let compiled =
                builder().past(Past::Replay).reasoning(reasoning).build().unwrap().compile(&body).unwrap();
            (
                compiled.body().matches("\"signature\"").count(),
                compiled.prompt().contains("calls up to and including this one"),
            )
        };
        let mut agent = Agent::fetches(50, 80);
        assert_eq!(thinking(&agent, Reasoning::MayDrop), (50, false));
        agent.push(Piece::assistant("Done.")).push(Piece::user("Next."));
        assert_eq!(thinking(&agent, Reasoning::Keep), (50, false));
        assert!(matches!(thinking(&agent, Reasoning::MayDrop), (..40, true)), "{model}");
    }
}

#[test]
fn a_fold_may_end_in_the_reasoning_of_a_reply_whose_words_stay() {
    let mut agent = Agent::fetches(25, 80);
    agent.push(Piece::assistant(prose(1, 20)));
    (0..25).for_each(|_| _ = agent.fetch(80));
    let mut body = parsed(&agent.push(Piece::assistant("Done.")).push(Piece::user("Next.")).body(FORMATS[0]));
    for reply in body["messages"].as_array_mut().unwrap().iter_mut().skip(1).step_by(2) {
        reply["content"]
            .as_array_mut()
            .unwrap()
            .insert(0, json!({"type": "thinking", "thinking": "", "signature": "s"}));
    }
    let compiler = builder()
        .model("claude-opus-5-5")
        .past(tersec::Past::Replay)
        .reasoning(Reasoning::MayDrop)
        .horizon(200);
    let compiled = compiler.build().unwrap().compile(&body.to_string()).unwrap();
    let fragments = &compiled.report().fragments;
    let words = fragments.iter().position(|it| it.role == "assistant" && it.kind == "message").unwrap();
    assert!(fragments[words - 2..words].iter().all(|it| it.rendering == "fold") && !fragments[words].lossy);
}
