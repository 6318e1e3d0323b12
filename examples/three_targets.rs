//! One request of 9,464 tokens under each target, with the sizes published for Aneta's context compiler.
//!
//! The published table assumes a cache entry at each point of change and no framing around messages,
//! so the model is described to the compiler that way. The sizes of the pieces, and the chance that a
//! terse form falls short, were chosen so that the table comes out: it shows that the planner can
//! express the published choices, and is no measurement.

use std::io::Cursor;

use tersec::{Builder, Compiler, Context, Format, Past, Piece, Report, Result, Target};

const MODEL: &str = r#"
[published]
like = "claude-sonnet-5"
cache = { kind = "automatic", minimum = 0, keyed_on_images = false }
speed = { context = 0.25 }
tokens = { scale = 1.0, schema_scale = 0.0, request = 0, message = 0, tool = 0, call = 0, result = 0, tool_prompt = 0 }
"#;

/// Text of exactly `count` tokens.
fn words(word: &str, count: usize) -> String {
    vec![word; count].join(" ")
}

/// The note that goes with hidden content takes up part of each terse size.
fn summary(piece: Piece, tokens: usize) -> Piece {
    piece.summary(0.008, move || words("brief", tokens - 18))
}

fn figure(shade: u8) -> Piece {
    let mut png = Cursor::new(Vec::new());
    // 30 by 49 patches. With three words of caption each, the two figures take 2,946 tokens.
    image::GrayImage::from_pixel(30 * 28, 49 * 28, [shade].into())
        .write_to(&mut png, image::ImageFormat::Png)
        .expect("writing to memory");
    Piece::image(png.get_ref()).description(&words("figure", 5)).score(0.0)
}

/// Sends the cached part verbatim, and compiles the request that adds a tool result to it.
pub fn compile(settings: impl FnOnce(Builder) -> Builder) -> Result<Report> {
    let compiler =
        settings(Compiler::builder().catalogue(MODEL).to(Format::Anthropic).past(Past::Adopt).horizon(1))
            .build()?;
    let recall: serde_json::Value =
        serde_json::from_str(&compiler.recall_tool(Format::Anthropic)).expect("a tool is JSON");
    let context = Context::new("published")
        .with(Piece::tool(
            "tersec_recall",
            recall["description"].as_str().unwrap_or_default(),
            &recall["input_schema"],
        ))
        .with(Piece::system(words("rule", 680)))
        .with(summary(Piece::user(words("row", 4300)), 780))
        .with(figure(0))
        .with(figure(255))
        .with(Piece::user(words("caption", 6)))
        .with(Piece::user(words("before", 638)))
        .with(Piece::call("1", "", &()).verbose(|| "{}".into()))
        .with(summary(Piece::result("1", words("found", 899)), 239));
    Ok(compiler.compile(&context)?.report().clone())
}

fn main() -> Result<()> {
    println!("The sizes were chosen to give the published table; this is not a measurement.");
    println!("target    horizon  tokens  read from cache");
    for (target, horizon) in
        [(Target::NONE, 1), (Target::COST, 1), (Target::QUALITY, 1), (Target::SPEED, 1), (Target::COST, 3)]
    {
        let sent = compile(|builder| builder.target(target).horizon(horizon))?.sent;
        println!("{target:9} {horizon:7} {:7} {:16}", sent.tokens, sent.read);
    }
    Ok(())
}
