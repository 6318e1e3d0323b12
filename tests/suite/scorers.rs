//! Scorers, the sidecar, choices, rules and live trials, against a scripted server on loopback.

use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::{Value, json};
use tersec::{Check, Piece, Scorers, Sidecar, Target};
use tersec_eval::{Recording, Trial};

use crate::common::*;

const RESEARCH: &str = include_str!("../../examples/research.json");

/// A server that answers with each text that it is handed, its URL, and the requests that it gets.
fn server() -> (String, Sender<&'static str>, Receiver<Value>) {
    let (server, (say, texts), (seen, requests)) =
        (tiny_http::Server::http("127.0.0.1:0").unwrap(), channel(), channel());
    let url = format!("http://{}/v1", server.server_addr());
    std::thread::spawn(move || {
        for (mut request, text) in server.incoming_requests().zip(texts) {
            let _ = seen.send(serde_json::from_reader(request.as_reader()).unwrap());
            let call = json!({"type": "tool_use", "id": "1", "name": text, "input": {}});
            let reply = json!({"content": [{"type": "text", "text": text}, call], "usage": {"input_tokens": 7, "cache_read_input_tokens": 3}});
            request.respond(tiny_http::Response::from_string(reply.to_string())).unwrap();
        }
    });
    (url, say, requests)
}

fn with_sidecar(url: &str) -> Scorers {
    Scorers::new()
        .models("no-such-folder")
        .sidecar(Sidecar::anthropic(url, "small").key_variable("NO_SUCH_VARIABLE"))
}

fn images(compiled: &tersec::Compiled) -> Vec<&tersec::report::Image> {
    compiled.report().fragments.iter().filter_map(|fragment| fragment.image.as_ref()).collect()
}

#[test]
fn without_models_words_pick_the_image_and_the_report_says_so() {
    let compiled = builder().build().unwrap().compile(RESEARCH).unwrap();
    let [soil, rain, _] = images(&compiled)[..] else { panic!("three figures") };
    assert!(soil.score > Some(65.0) && rain.score < Some(65.0) && soil.fate != "hidden", "{soil:?} {rain:?}");
    assert!(
        soil.fallback.as_ref().unwrap().contains("shared words")
            && soil.source.as_ref().unwrap().starts_with("def score")
    );
}

#[test]
fn a_refused_draft_is_repaired_in_the_background_and_kept_in_the_state() {
    let (url, say, requests) = server();
    let compiler = builder().scorers(with_sidecar(&url)).build().unwrap();
    let (mut agent, mut conversation) = (Agent::new(), compiler.conversation());
    let mut ask = |conversation: &mut tersec::Conversation, piece| {
        conversation.compile(&agent.push(Piece::assistant("Yes.")).push(piece).body(FORMATS[0])).unwrap()
    };
    ask(&mut conversation, Piece::image(&png(900, 900, 1)));
    // The sidecar has not answered, and compiling goes on without it.
    let early = ask(&mut conversation, Piece::user("What is in the chart?"));
    assert_eq!(images(&early)[0].scorer.as_deref(), Some("default"));

    let nested = "def score(message, image):\n    def has(word):\n        return word in message\n    return 99 * has('chart')";
    for text in [
        "A chart of rain.",
        nested,
        "```python\ndef score(message, image):\n    return 99 * ('chart' in message)\n```",
    ] {
        say.send(text).unwrap();
    }
    assert!(conversation.wait_for_sidecar());
    let requests: Vec<_> = requests.try_iter().collect();
    assert!(
        requests[2]["messages"][2]["content"]
            .as_str()
            .unwrap()
            .starts_with("Refused: line 2: nested functions")
    );

    let mut restored = compiler.restore(&conversation.save()).unwrap();
    let late = ask(&mut restored, Piece::user("The chart again, please."));
    let image = images(&late)[0];
    assert_eq!(
        (image.score, image.scorer.as_deref(), &*image.description),
        (Some(99.0), Some("sidecar"), "A chart of rain.")
    );
    assert!(extends(&late, &early));

    // A passive verdict on an unchanged turn is reused, and leaves no record.
    restored.take_records();
    (0..3).for_each(|_| drop(ask(&mut restored, Piece::user("Go on."))));
    assert_eq!((restored.evaluations_avoided(), restored.take_records().len()), (1, 2));
}

#[test]
fn scorers_may_ask_the_sidecar_within_a_budget() {
    let (url, say, _requests) = server();
    let run = |body: &str| {
        with_sidecar(&url)
            .score(&format!("def score(message, image):\n    {body}"), "", "")
            .map(|scored| scored.value)
    };
    [r#"{"answer": "40"}"#, r#"{"answer": 40}"#, "ab", "a", "a", "a", "a"]
        .into_iter()
        .for_each(|text| say.send(text).unwrap());
    let mistyped = run("return call_llm_typed('?', {'type': 'integer'})").unwrap_err();
    assert!(mistyped.to_string().contains("does not fit the schema"), "{mistyped}");
    assert_eq!(run("return call_llm_typed('?', {'type': 'integer'}) + len(call_llm('?'))"), Ok(42.0));
    assert!(
        run("return len([call_llm('?') for _ in range(9)])")
            .unwrap_err()
            .to_string()
            .contains("4 such calls")
    );
}

#[test]
fn under_quality_the_sidecar_can_judge_and_a_bad_judgement_falls_back() {
    for (answer, scorer, check) in [
        (r#"{"answer": ["f2"]}"#, "judge", Check::Passed),
        (r#"{"answer": ["f77"]}"#, "default", Check::UnknownId),
    ] {
        let (url, say, _requests) = server();
        (0..20).for_each(|_| say.send(answer).unwrap());
        let mut conversation = builder()
            .target(Target::QUALITY)
            .scorers(with_sidecar(&url).judge_each_turn(true))
            .build()
            .unwrap()
            .conversation();
        assert_eq!(images(&conversation.compile(RESEARCH).unwrap())[0].scorer.as_deref(), Some(scorer));
        assert_eq!(conversation.take_records()[0].check, check);
    }
}

#[test]
fn only_a_new_unpinned_conversation_is_routed_and_only_to_a_model_that_fits() {
    let (url, say, requests) = server();
    let builder = builder()
        .scorers(with_sidecar(&url))
        .catalogue("[tiny]\nlike = \"gpt-4o\"\nlimits.input = 5")
        .bundle("inspect", ["read"]);
    let (compiler, new) = (builder.clone().build().unwrap(), Agent::new().body(FORMATS[1]));
    let models = [("gpt-5.4", "Hard tasks."), ("tiny", "Easy ones.")];
    [r#"{"answer": "gpt-5.4"}"#, r#"{"answer": "inspect"}"#]
        .into_iter()
        .for_each(|text| say.send(text).unwrap());
    let choice = compiler.route(&new, &models).unwrap();
    let confirmed = |request: &str| compiler.confirm(choice.clone(), request).unwrap();
    assert_eq!(confirmed(&new).chosen.as_deref(), Some("gpt-5.4"));
    let grown = confirmed(&new.replace("Look into it.", "Look into it, and into all the rest."));
    assert_eq!((grown.chosen, grown.record.check), (None, Check::Stale));
    let ballot = requests.recv().unwrap().to_string();
    assert!(ballot.contains("costs $") && !ballot.contains("tiny"));
    let unasked = [
        compiler.route(&Agent::fetches(1, 1).body(FORMATS[1]), &models),
        builder.model("gpt-4o").build().unwrap().route(&new, &models),
    ];
    assert!(unasked.into_iter().all(|choice| choice.unwrap().record.check == Check::NeverAsked));
    assert_eq!(compiler.choose_bundle(&new).unwrap().chosen.as_deref(), Some("inspect"));
}

#[test]
fn a_correction_that_recurs_becomes_a_rule_that_helps_elsewhere() {
    let compiler = builder().horizon(60).build().unwrap();
    let recording = |seed: usize| {
        let (mut agent, schema) = (Agent::new(), prose(200 + seed, 80));
        agent.call("read", json!({"path": "db.sql"}), &*schema);
        (0..25).for_each(|_| _ = agent.fetch(30));
        agent.call("fetch", json!({"like": schema.lines().next()}), "Done.");
        Recording::read(&agent.body(FORMATS[1]), &compiler).unwrap()
    };
    let recordings: Vec<_> = (0..4).map(recording).collect();
    assert!(!tersec_eval::suggest(&compiler, "", &recordings[..2], &[]).unwrap().rules.contains("keep"));
    let found = tersec_eval::suggest(&compiler, "", &recordings, &[]).unwrap();
    assert!(found.rules.contains("keep(tool=\"read\", path=\"*.sql\")"), "{}", found.rules);
    assert_eq!((found.before.recalls, found.after.recalls), (2, 0));
}

#[test]
fn what_users_keep_correcting_is_kept_at_a_price_and_no_draft_drops_a_rule() {
    let (url, say, _requests) = server();
    let compiler = builder().horizon(60).scorers(with_sidecar(&url)).build().unwrap();
    let recording = |seed: usize| {
        let mut agent = Agent::new();
        agent.call("read", json!({}), prose(200 + seed, 340));
        (0..6).for_each(|_| _ = agent.fetch(30));
        agent.push(Piece::assistant("Done.")).push(Piece::user("You forgot what you read."));
        Recording::read(&agent.body(FORMATS[1]), &compiler).unwrap()
    };
    let complaint = r#"{"answer": ["read"]}"#;
    for text in [complaint, complaint, "shorten(tool='*')", "keep(tool='rea*')\nshorten(tool='fetch')"] {
        say.send(text).unwrap();
    }
    let own = "shorten(tool='read')  # mine\n";
    let found = tersec_eval::suggest(&compiler, own, &[0, 1, 2, 3].map(recording), &[]).unwrap();
    assert!(found.sidecar_dollars > 0.0, "{found:?}");
    assert!(found.drafted && found.rules.starts_with(&format!("{own}keep(tool='rea*')")), "{found:?}");
    assert!(found.notes.iter().any(|note| note.contains("\"read\") raises the bill")), "{found:?}");
}

#[test]
fn the_gate_spares_the_default_scorer_and_a_judge_that_wanted_nothing() {
    for (answer, asked) in [(r#"{"answer": []}"#, 1), (r#"{"answer": ["f0"]}"#, 4)] {
        let (url, say, _requests) = server();
        (0..20).for_each(|_| say.send(answer).unwrap());
        let builder = builder().target(Target::QUALITY).scorers(with_sidecar(&url).judge_each_turn(true));
        let mut conversation = builder.build().unwrap().conversation();
        let mut context = tersec::Context::new("gpt-5.4");
        for (shade, description) in [(1, "Chart of rain"), (2, "Photo of a cat")] {
            context.push(Piece::image(&png(900, 900, shade)).description(description));
            context.push(Piece::assistant("Yes."));
        }
        for _ in 0..4 {
            context.push(Piece::user("Describe the cat."));
            conversation.compile(&context).unwrap();
            context.push(Piece::assistant("Yes."));
        }
        let records = conversation.take_records();
        assert_eq!(records.iter().filter(|record| record.purpose == "images").count(), asked);
        assert!(conversation.evaluations_avoided() > 0);
    }
}

#[test]
fn a_live_trial_reports_billed_usage_and_agreement() {
    let (url, say, requests) = server();
    let (compiler, mut trial) = (builder().build().unwrap(), Trial::default());
    trial
        .sample(
            &Recording::read(include_str!("../../examples/coding.json"), &compiler).unwrap(),
            &compiler,
            2,
        )
        .unwrap();
    assert!(trial.requests() == 8 && trial.dollars() > 0.0);
    ["x", "run", "x", "run", "x", "run", "x", "query"].into_iter().for_each(|tool| say.send(tool).unwrap());
    let outcome = trial.send(&url).unwrap();
    assert_eq!((outcome.same_tool, outcome.compiled[1].tokens, outcome.plain[0].read), (1, 10, 3));
    let compiled: Vec<_> =
        requests.try_iter().map(|request| request.to_string().contains("tersec_recall")).collect();
    assert_eq!(compiled, [false, false, true, true].repeat(2));
}

#[test]
fn a_live_trial_answers_recalls_and_measures_its_noise_floor() {
    let (url, say, requests) = server();
    let (compiler, mut trial) = (builder().build().unwrap(), Trial::default().with_noise_floor());
    let recording = Recording::read(include_str!("../../examples/coding.json"), &compiler).unwrap();
    trial.sample(&recording, &compiler, 1).unwrap();
    ["x", "run", "query", "x", "tersec_recall", "run"].into_iter().for_each(|tool| say.send(tool).unwrap());
    let outcome = trial.send(&url).unwrap();
    let floor = outcome.noise_floor.unwrap()[0];
    assert_eq!(
        [outcome.recalls.value, outcome.agreement[0].value, floor.value, outcome.bill.value],
        [1.0, 1.0, 0.0, 2.0]
    );
    let last = requests.try_iter().last().unwrap();
    assert_eq!(last["messages"].as_array().unwrap().last().unwrap()["content"][0]["tool_use_id"], "1");
}
