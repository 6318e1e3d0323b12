//! Scorers on the real models, warm, with a message that is new each time. Needs `tersec models pull`.

use std::io::Cursor;

use criterion::{BatchSize, Bencher, Criterion};
use tersec::{Compiler, Context, Piece, Scorers};
use tersec_nlp::{Engine, Language, Neural};

const PUBLISHED: &str = include_str!("../examples/published_scorer.py");
const DESCRIPTION: &str =
    "Bar chart of quarterly revenue by region for 2024, with Europe and Asia ahead of the Americas";

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let mut messages =
        (0..).map(|number| format!("Which region grew fastest in the chart, by week {number}?"));
    let mut next = || messages.next().expect("endless");

    let scorers = Scorers::new();
    let scored = scorers.score(PUBLISHED, &next(), DESCRIPTION).expect("the published scorer runs");
    assert_eq!(scored.fallback, None, "the models are needed");
    criterion.bench_function("published scorer", |bench| {
        bench.iter(|| scorers.score(PUBLISHED, &next(), DESCRIPTION))
    });

    let models = Neural::new(tersec_nlp::default_folder().expect("the models were found"), Engine::Rten);
    let mut bare = || {
        let message = next();
        (models.similarity(&message, DESCRIPTION).ok(), models.inference(&message, DESCRIPTION).ok())
    };
    bare();
    criterion.bench_function("its bare model calls", |bench| bench.iter(&mut bare));

    let embed = |bench: &mut Bencher| bench.iter(|| models.embedding(&next()).ok());
    criterion.bench_function("one bare embedding", embed);

    let ask = |context: Context, message| context.with(Piece::assistant("I see.")).with(Piece::user(message));
    let runs =
        [(20, false, None), (1, true, None), (5, true, None), (20, true, None), (5, true, Some(usize::MAX))];
    for (images, has_own, budget) in runs {
        let mut scorers = scorers.clone();
        if let Some(bytes) = budget {
            scorers = scorers.inference_budget(bytes);
        }
        let compiler = Compiler::builder().scorers(scorers).build().expect("valid settings");
        let limit = if budget.is_some() { ", with no budget" } else { "" };
        let context = ask(figures(images, has_own), next());
        let mut begin = || {
            let mut conversation = compiler.conversation();
            conversation.compile(&context).expect("a valid context");
            (conversation, ask(context.clone(), next()))
        };
        let scorer = if has_own { "each with a scorer that infers" } else { "with the default scorer" };
        criterion.bench_function(&format!("a whole compile of {images} images, {scorer}{limit}"), |bench| {
            bench.iter_batched_ref(
                &mut begin,
                |(conversation, context)| conversation.compile(&*context),
                BatchSize::PerIteration,
            );
        });
    }
    criterion.final_summary();
}

fn figures(count: u8, has_own: bool) -> Context {
    let figure = |number: u8| {
        let mut png = Cursor::new(Vec::new());
        image::GrayImage::from_pixel(200, 200, [number].into())
            .write_to(&mut png, image::ImageFormat::Png)
            .expect("writing to memory");
        let piece = Piece::image(png.get_ref()).description(&format!("Figure {number}: {DESCRIPTION}"));
        if has_own { piece.scorer(&format!("# For figure {number}.\n{PUBLISHED}")) } else { piece }
    };
    (0..count).map(figure).fold(Context::new("claude-sonnet-5"), Context::with)
}
