//! Scorers on the real models, warm, with a message that is new each time. Needs `tersec models pull`.

use std::io::Cursor;

use criterion::{BatchSize, Criterion};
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

    let mut context = Context::new("claude-sonnet-5");
    for figure in 0..20 {
        let mut png = Cursor::new(Vec::new());
        image::GrayImage::from_pixel(200, 200, [figure].into())
            .write_to(&mut png, image::ImageFormat::Png)
            .expect("writing to memory");
        context.push(Piece::image(png.get_ref()).description(&format!("Figure {figure}: {DESCRIPTION}")));
    }
    let compiler = Compiler::builder().scorers(scorers).build().expect("valid settings");
    let ask = |context: Context, message| context.with(Piece::assistant("I see.")).with(Piece::user(message));
    let context = ask(context, next());
    let mut begin = || {
        let mut conversation = compiler.conversation();
        conversation.compile(&context).expect("a valid context");
        (conversation, ask(context.clone(), next()))
    };
    criterion.bench_function("a whole compile with the default scorer on 20 images", |bench| {
        bench.iter_batched_ref(
            &mut begin,
            |(conversation, context)| conversation.compile(&*context),
            BatchSize::PerIteration,
        );
    });
    criterion.final_summary();
}
