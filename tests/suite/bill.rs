//! Guards the bill: generated sessions, billed by the judge that shares no code with the planner.

use serde_json::json;
use tersec::{Format, Piece, Target};
use tersec_eval::Recording;

use crate::common::*;

/// A coding session: each task searches, reads, edits by quoting, tests and reports.
fn session(seed: usize, tasks: usize) -> Agent {
    let mut agent = Agent::new();
    agent.push(Piece::user(prose(seed, 120)));
    for task in (0..tasks).map(|task| seed * 31 + task) {
        let source = |file: usize| {
            (0..60 + file * 37 % 90)
                .map(move |line| format!("    let total_{file}_{line} = weigh(parcel, {line}) + fee;"))
        };
        let hits: Vec<_> = (0..25)
            .map(|hit| json!({"path": format!("src/unit_{}.rs", task * 3 + hit), "line": hit, "kind": "use"}))
            .collect();
        agent.call("fetch", json!({"query": "fee"}), serde_json::to_string_pretty(&hits).unwrap());
        for file in task * 3..task * 3 + 3 {
            let numbered: String =
                (1..).zip(source(file)).map(|(at, line)| format!("{at:6}→{line}\n")).collect();
            agent.call("read", json!({"path": format!("src/unit_{file}.rs")}), numbered);
        }
        let old = source(task * 3 + 1).skip(9).take(6).collect::<Vec<_>>().join("\n");
        let edit = json!({"path": format!("src/unit_{}.rs", task * 3 + 1), "old_string": old, "new_string": old.replace("fee", "toll")});
        agent.call("edit", edit, "Edited.").call(
            "fetch",
            json!({"command": "make test"}),
            prose(task, 40) + "9 passed",
        );
        agent
            .push(Piece::assistant("The fee is now a toll, and the tests pass."))
            .push(Piece::user("Good. Now the next."));
    }
    agent
}

#[test]
fn the_bill_of_generated_sessions_stays_low() {
    let limits = [(FORMATS[0], 0.44), (FORMATS[1], 0.48), ((Format::Anthropic, "claude-opus-5-5"), 0.87)];
    for (format, most) in limits {
        let (mut compiled, mut plain) = (0.0, 0.0);
        for (seed, tasks) in [(1, 3), (2, 12)] {
            let compiler = |target| builder().target(target).build().unwrap();
            let recording =
                Recording::read_as_live(&session(seed, tasks).body(format), &compiler(Target::NONE)).unwrap();
            let input = |target| {
                let outcome = recording.replay(&compiler(target), |_, _| {}).unwrap();
                outcome.dollars - outcome.output_dollars
            };
            compiled += input(Target::COST);
            plain += input(Target::NONE);
        }
        println!("{format:?}: {}", compiled / plain);
        assert!(compiled / plain <= most, "{format:?}: {}", compiled / plain);
    }
}
