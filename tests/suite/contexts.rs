//! Contexts that live on: replies, volatile text, terse forms, and saving.

use serde_json::json;
use tersec::{Context, ErrorKind, Format, Past, Piece, Recall, Target};

use crate::common::*;

fn reply(text: &str, thinks: bool) -> Piece {
    let thinking = json!({"type": "thinking", "thinking": "", "signature": text});
    let content = [thinking, json!({"type": "text", "text": text})];
    Piece::reply(&json!({"content": content[usize::from(!thinks)..]}).to_string())
}

#[test]
fn volatile_text_is_replaced_unless_reasoning_is_bound_to_it() {
    for (model, thinks, clocks) in
        [("claude-sonnet-5", true, 1), ("claude-opus-5-5", false, 1), ("claude-opus-5-5", true, 3)]
    {
        let compiler = builder().past(Past::Replay).build().unwrap();
        let (mut conversation, mut context) =
            (compiler.conversation(), Context::new(model).with(Piece::system(prose(0, 400))));
        let mut turn = |turn: usize| {
            context.push(Piece::user(format!("Question {turn}.")));
            context.push(Piece::system(format!("The clock says {turn}.")).volatile());
            let compiled = conversation.compile(&context).unwrap();
            let wired = compiler.compile(&context.request(Format::Anthropic).unwrap()).unwrap();
            assert_eq!(compiled.body(), wired.body());
            context.push(reply(&format!("Answer {turn}."), thinks));
            compiled
        };
        let [_, second, third] = [0, 1, 2].map(&mut turn);
        let body = third.body();
        assert_eq!(
            (body.matches("The clock says").count(), extends(&third, &second)),
            (clocks, clocks == 3),
            "{model}"
        );
        assert!(
            body.rfind("cache_control") < body.find("The clock says 2")
                && body.contains("signature") == thinks
        );
        assert_eq!(third.report().sent.read, second.report().sent.read + second.report().sent.written);
    }
}

#[test]
fn quality_prefers_the_verbose_form_of_what_loses_something() {
    let is_terse = |target, loses| {
        let piece = Piece::system(prose(0, 30)).terse(|| "Be brief.".into()).loses(loses);
        let context = Context::new("gpt-5.4").with(piece).with(Piece::user("Hello"));
        builder().target(target).build().unwrap().compile(&context).unwrap().body().contains("Be brief.")
    };
    assert_eq!(
        [Target::COST, Target::SPEED, Target::QUALITY].map(|target| is_terse(target, 0.05)),
        [true, true, false]
    );
    assert!(is_terse(Target::QUALITY, 0.0));
}

#[test]
fn a_context_takes_a_recalled_image_and_a_reply_of_another_api() {
    let mut context = Context::new("claude-sonnet-5");
    for shade in [1, 2] {
        context = context.with(Piece::image(&png(900, 900, shade)).score(0.0)).with(Piece::assistant("Yes."));
    }
    context.push(Piece::user("And the first?"));
    let mut conversation =
        builder().target(Target::QUALITY).recall(Recall::On).build().unwrap().conversation();
    let id = id_in(conversation.compile(&context).unwrap().replacement(0).unwrap()).to_owned();
    let call = recall_call(Format::Anthropic, &json!({"id": id}));
    context.push(Piece::reply(&format!(r#"{{"content": [{call}]}}"#)));
    context.push(Piece::recalled(&conversation.recall(&call).unwrap()));
    let body = parsed(conversation.compile(&context).unwrap().body());
    assert_eq!(body["messages"][6]["content"][0]["content"][1]["type"], "image");
    let chat = parsed(&context.request(Format::OpenAiChat).unwrap());
    assert_eq!(chat["messages"][5]["tool_calls"][0]["id"], chat["messages"][6]["tool_call_id"]);
    assert!(
        context
            .with(Piece::reply("{}"))
            .save()
            .unwrap_err()
            .to_string()
            .starts_with("piece 7: not a model's reply")
    );
}

#[test]
fn a_saved_context_opens_whole_and_compiles_like_the_live_one() {
    let mut agent = Agent::fetches(1, 2);
    agent.push(
        Piece::image(&png(8, 8, 0))
            .description("Dots")
            .score(5.0)
            .scorer("def score(message, image): return 1"),
    );
    agent.push(Piece::data("clock", &1).volatile()).push(reply("Done.", true));
    agent
        .push(Piece::user(prose(0, 3)).terse(|| "Go on.".into()).loses(0.5))
        .push(Piece::example("a", "b").pinned());
    let (saved, compiler) =
        (agent.context.save().unwrap(), builder().to(Format::Anthropic).past(Past::Replay).build().unwrap());
    let stored = include_str!("../fixtures/context-1.json");
    let bodies = [
        compiler.compile(&saved),
        compiler.compile(&Context::load(stored).unwrap()),
        compiler.compile(&agent.context),
    ];
    let [from_text, from_file, live] = bodies.map(|compiled| compiled.unwrap().into_body());
    assert!(
        from_text == live && from_file == live && Context::load(stored).unwrap().save().unwrap() == saved
    );
    let newer = Context::load(&stored.replace(r#""tersec_context":1"#, r#""tersec_context":2"#));
    assert_eq!(newer.unwrap_err().kind(), ErrorKind::State);
}

#[test]
fn results_go_right_after_their_calls_and_notes_that_cannot_work_are_errors() {
    let start = Context::new("gpt-5.4").with(Piece::user("Go."));
    let call = || Piece::call("a", "look", &json!({"at": prose(0, 9)}));
    let late = start.clone().with(call()).with(Piece::user("Meanwhile.")).with(Piece::result("a", "Seen."));
    assert_eq!(parsed(&late.request(Format::OpenAiChat).unwrap())["messages"][2]["role"], "tool");
    for piece in [call().terse(|| "short".into()), Piece::user("a").loses(0.1), Piece::user("a").scorer("")] {
        assert_eq!(
            start.clone().with(piece).request(Format::Anthropic).unwrap_err().place(),
            Some("piece 1")
        );
    }
}

#[test]
fn a_document_keeps_its_name_in_every_form() {
    let document = || Piece::document("lease.txt", &prose(0, 40));
    for piece in [document().verbose(|| "Rent is due.".into()), document().terse(|| "Rent is due.".into())] {
        let context = Context::new("gpt-5.4").with(piece).with(Piece::user("When?"));
        assert!(
            builder()
                .build()
                .unwrap()
                .compile(&context)
                .unwrap()
                .body()
                .contains("lease.txt:\\nRent is due.")
        );
    }
}

#[test]
fn a_table_keeps_every_column_and_digit() {
    let sent =
        |piece| Context::new("gpt-5.4").with(piece).request(Format::OpenAiChat).unwrap().replace('\\', "");
    let joined = sent(Piece::table("orders", &["id", "id", "id_2"], &[(1, 2, u128::MAX)]));
    assert!(joined.contains(&format!(r#"[{{"id":1,"id_3":2,"id_2":{}}}]"#, u128::MAX)), "{joined}");
    assert!(sent(Piece::table::<[u8; 1]>("orders", &["total"], &[])).contains("total"));
}
