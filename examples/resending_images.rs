//! Nine turns with a new 1000×1000 figure every third, of which each turn needs only the latest.
//!
//! Sending fewer image tokens is one thing and paying less another, so the bill is shown beside them.

use std::io::Cursor;

use tersec::{Compiler, Context, Piece, Recall, Result, Target};

/// Claude Sonnet 5, with no tokens for the framing of messages, so that a figure counts as itself.
const MODEL: &str = "[claude-sonnet-5]\ntokens.message = 0";

fn figure(shade: u8) -> Piece {
    let mut png = Cursor::new(Vec::new());
    image::GrayImage::from_pixel(1000, 1000, [shade].into())
        .write_to(&mut png, image::ImageFormat::Png)
        .expect("writing to memory");
    Piece::image(png.get_ref()).description("A figure from the paper")
}

/// The image tokens sent over the nine turns, and the bill in dollars.
pub fn run(target: Target) -> Result<(u32, f64)> {
    let mut conversation =
        Compiler::builder().catalogue(MODEL).target(target).recall(Recall::On).build()?.conversation();
    let figures = [0, 1, 2].map(figure);
    let mut image_tokens = 0;
    let mut dollars = 0.0;
    for turn in 0..9 {
        let mut context = Context::new("claude-sonnet-5");
        for earlier in 0..=turn {
            if earlier % 3 == 0 {
                let is_latest = earlier / 3 == turn / 3;
                context.push(figures[earlier / 3].clone().score(if is_latest { 100.0 } else { 0.0 }));
            }
            context.push(Piece::user(format!("Question {earlier} on the latest figure.")));
            if earlier < turn {
                context.push(Piece::assistant(format!("Answer {earlier}.")));
            }
        }
        let compiled = conversation.compile(&context)?;
        let shown =
            compiled.report().fragments.iter().filter(|fragment| fragment.kind == "image" && !fragment.lossy);
        image_tokens += shown.map(|image| image.sent_tokens).sum::<u32>();
        dollars = compiled.report().conversation_dollars;
    }
    Ok((image_tokens, dollars))
}

fn main() -> Result<()> {
    println!("target   image tokens  bill");
    for target in [Target::NONE, Target::COST, Target::QUALITY, Target::SPEED] {
        let (tokens, dollars) = run(target)?;
        println!("{target:8} {tokens:12}  ${dollars:.4}");
    }
    Ok(())
}
