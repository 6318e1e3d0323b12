//! Chats with images: what leaves, what comes back, and what that costs.

use std::sync::LazyLock;

use tersec::{Builder, Compiled, Context, Piece, Recall, Target};

use crate::common::*;

static CHARTS: LazyLock<Vec<Vec<u8>>> =
    LazyLock::new(|| (0..4).map(|index| png(1000, 1000 + index, 0)).collect());

/// Each request of a chat that brings a chart in its first four turns, and then asks for those in `later`.
fn chat(builder: Builder, model: &str, later: &[Option<usize>]) -> Vec<Compiled> {
    let mut conversation = builder.build().unwrap().conversation();
    let asked: Vec<_> = (0..4).map(Some).chain(later.iter().copied()).collect();
    let request = |turn: usize| {
        let rows: Vec<_> = (0..900).map(|row| (row, "a bed")).collect();
        let mut context = Context::new(model).with(Piece::table("beds", &["number", "name"], &rows));
        for past in 0..=turn {
            let score = if Some(past) == asked[turn] { 100.0 } else { 0.0 };
            CHARTS.get(past).into_iter().for_each(|chart| context.push(Piece::image(chart).score(score)));
            context.push(Piece::user(format!("Question {past}.")));
            (past < turn).then(|| context.push(Piece::assistant("An answer.")));
        }
        conversation.compile(&context).unwrap()
    };
    (0..asked.len()).map(request).collect()
}

fn fates(compiled: &Compiled) -> Vec<&str> {
    compiled.report().fragments.iter().filter_map(|fragment| Some(fragment.image.as_ref()?.fate)).collect()
}

#[test]
fn an_image_that_comes_back_goes_after_the_last_marker_and_leaves_for_free() {
    let requests =
        chat(builder().target(Target::QUALITY).recall(Recall::Images), "claude-sonnet-5", &[Some(0), None]);
    let [.., visit, after] = &requests[..] else { unreachable!() };
    assert_eq!([fates(visit)[0], fates(after)[0]], ["shown again", "hidden"]);
    let (report, body) = (visit.report(), visit.body());
    assert!(body.rfind("cache_control") < body.find("shown again"));
    assert_eq!(after.report().sent.read, report.sent.read + report.sent.written);

    let image = report.fragments.iter().find(|fragment| fragment.image.is_some()).unwrap();
    let rows =
        report.fragments.iter().map(|row| row.sent_tokens).chain(report.added.iter().map(|row| row.tokens));
    assert!(image.sent_tokens > image.tokens && rows.sum::<u32>() == report.sent.tokens);
    assert!(report.to_string().contains("shown again, score 100 (caller). It was left out"), "{report}");
    assert!(visit.prompt().contains("── system tool tersec_recall"));
}

#[test]
fn images_that_keep_coming_back_never_make_cost_dearer_nor_quality_much() {
    let later = [0, 1, 2, 0, 3, 1, 0, 2].map(Some);
    for (_, model) in FORMATS {
        let bill = |builder: Builder| {
            let report = chat(builder.recall(Recall::On), model, &later).pop().unwrap().report().clone();
            report.conversation_dollars / report.conversation_plain_dollars
        };
        let [cost, unhidden] = [builder(), builder().without("picture")].map(bill);
        assert!(cost <= unhidden + 1e-9, "{model}: {cost} {unhidden}");
        let quality = bill(builder().target(Target::QUALITY));
        assert!(quality <= 1.15, "{model}: {quality}");
    }
}

#[test]
fn a_chat_pays_for_the_tool_only_with_images_and_is_told_when_they_cannot_go() {
    let quality = || builder().target(Target::QUALITY);
    let words = Context::new("claude-sonnet-5").with(Piece::user("Hello"));
    assert!(
        !quality().recall(Recall::Images).build().unwrap().compile(&words).unwrap().body().contains("tools")
    );
    let last = chat(quality(), "claude-sonnet-5", &[]).pop().unwrap();
    assert!(fates(&last) == ["sent"; 4] && last.warnings()[0].contains("(--recall on)"));

    let compiled = chat(quality().recall(Recall::On), "claude-sonnet-5", &[]).pop().unwrap();
    let again = quality().build().unwrap().compile(compiled.body()).unwrap();
    assert!(compiled.warnings().is_empty() && again.warnings()[0].contains("compiled before"));
}

#[cfg(feature = "scorers")]
#[test]
fn the_callers_scorers_win_and_inference_has_a_counted_budget() {
    let scored = |settings: &str, own: &[&str]| {
        let mut context = Context::new("claude-sonnet-5");
        for (index, chart) in CHARTS.iter().enumerate() {
            let piece = Piece::image(chart).description(&prose(index, 3));
            context.push(own.get(index).into_iter().fold(piece, |piece, source| piece.scorer(source)));
        }
        let config = tersec::Config::from_toml(&format!("[scorers]\nmodels = 'none'\n{settings}"))?;
        let compiled = builder()
            .config(config)
            .build()?
            .compile(&context.with(Piece::assistant("Yes.")).with(Piece::user("Why?")))?;
        let images = compiled.report().fragments.iter().filter_map(|fragment| fragment.image.clone());
        tersec::Result::Ok((
            images.map(|image| (image.scorer.unwrap(), image.score.unwrap())).collect::<Vec<_>>(),
            compiled.warnings(),
        ))
    };
    let source = |value: &str| format!("def score(message, image): return {value}");
    let all = format!("scorer = '{}'", source("7"));
    let (scores, warnings) = scored(&all, &[&source("9"), &source("1 / 0")]).unwrap();
    assert_eq!([&scores[0], &scores[2]], [&("custom".to_owned(), 9.0), &("custom".to_owned(), 7.0)]);
    assert!(scores[1].0 == "default" && warnings.iter().any(|warning| warning.contains("ZeroDivisionError")));
    assert!(scored("scorer = 'import os'", &[]).unwrap_err().to_string().starts_with("scorer: line 1"));

    let (defaults, _) = scored("", &[]).unwrap();
    let slow = source("image['default_score'] + 0 * nli_scores(message, image['description'])['neutral']");
    let (scores, _) = scored("inference_budget = 300", &[&*slow; 4]).unwrap();
    assert_eq!(scores.iter().filter(|(by, _)| by == "custom").count(), 2);
    assert!(scores.iter().zip(&defaults).all(|(own, default)| own.1 == default.1));
}

#[cfg(feature = "scorers")]
#[test]
fn quality_does_not_pay_for_a_tool_that_it_cannot_afford_to_use() {
    let mut conversation =
        builder().target(Target::QUALITY).recall(Recall::Images).build().unwrap().conversation();
    let mut context = Context::new("claude-sonnet-5").with(Piece::system(prose(0, 100)));
    let turn = |turn: usize| {
        let chart = CHARTS[..3]
            .get(turn)
            .map(|chart| Piece::image(chart).scorer("def score(message, image): return 3"));
        chart
            .into_iter()
            .chain([Piece::user(format!("Question {turn}."))])
            .for_each(|piece| context.push(piece));
        let compiled = conversation.compile(&context).unwrap();
        context.push(Piece::assistant("An answer."));
        compiled
    };
    let last = (0..12).map(turn).reduce(|_, later| later).unwrap();
    assert_eq!(fates(&last).contains(&"hidden"), last.body().contains("tersec_recall"), "{}", last.report());
}

#[cfg(feature = "scorers")]
#[test]
fn an_idle_image_that_has_left_does_not_come_back_unasked() {
    let builder = builder().target(Target::SPEED).reasoning(tersec::Reasoning::MayDrop).recall(Recall::On);
    let mut conversation = builder.build().unwrap().conversation();
    let mut context = Context::new("claude-opus-5-5").with(Piece::system(prose(0, 100)));
    let mut hidden = Vec::new();
    for turn in 0..30 {
        if turn < 8 {
            context
                .push(Piece::image(&png(1200, 800 + turn, 0)).scorer("def score(message, image): return 1"));
        }
        context.push(Piece::user(format!("Question {turn}.")));
        hidden.push(
            fates(&conversation.compile(&context).unwrap()).iter().filter(|&&it| it == "hidden").count(),
        );
        let thinking =
            serde_json::json!({"type": "thinking", "thinking": "", "signature": format!("{turn:064}")});
        context.push(Piece::reply(&format!(
            r#"{{"content": [{thinking}, {{"type": "text", "text": "Yes."}}]}}"#
        )));
    }
    assert!(hidden.is_sorted() && hidden[29] >= 6, "{hidden:?}");
}
