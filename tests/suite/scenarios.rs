//! The published figures, from the examples.

use tersec::Target;

#[allow(dead_code, reason = "its main is the example's")]
#[path = "../../examples/resending_images.rs"]
mod resending_images;
#[allow(dead_code, reason = "its main is the example's")]
#[path = "../../examples/three_targets.rs"]
mod three_targets;

#[test]
fn three_targets_on_one_request() {
    let sent = |target, horizon| {
        let sent = three_targets::compile(|builder| builder.target(target).horizon(horizon)).unwrap().sent;
        (sent.tokens, sent.read)
    };
    assert_eq!(sent(Target::NONE, 1), (9464, 8564));
    assert_eq!(sent(Target::COST, 1), (8804, 8564));
    assert_eq!(sent(Target::QUALITY, 1), (6566, 4980));
    assert_eq!(sent(Target::SPEED, 1), (2386, 680));
    assert_eq!(sent(Target::COST, 3), (2386, 680));
}

#[test]
fn the_ledger_shows_what_each_pass_saves_and_forfeits() {
    let passes = three_targets::compile(|builder| builder).unwrap().passes;
    let rows: Vec<_> =
        passes.iter().map(|pass| (pass.tokens_saved, pass.cached_tokens_lost, pass.taken)).collect();
    assert_eq!(rows, [(3520, 7884, false), (2898, 3584, false), (660, 0, true)]);
}

#[test]
fn sending_only_the_needed_figure_halves_the_image_tokens() {
    assert_eq!(resending_images::run(Target::NONE).unwrap().0, 23_328);
    assert_eq!(resending_images::run(Target::QUALITY).unwrap().0, 11_664);
}
