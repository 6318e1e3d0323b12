//! A research chat with six charts and twelve turns, under each target, against a stand-in provider on loopback.
//!
//!     cargo run --example research_chat --features reqwest,scorers
//!
//! Each line of `research_chat.txt` is a question, the chart that comes with it, and the start of the one that it needs.

use std::error::Error;
use std::io::Cursor;
use std::sync::mpsc::channel;

use serde_json::{Value, json};
use tersec::exchange::Middleware;
use tersec::{Builder, Compiler, Context, Exchanger, Piece, Target};

struct Turn {
    question: &'static str,
    /// The description of the chart that comes with it, or nothing.
    new_chart: &'static str,
    /// The start of the description of the chart that it needs, or nothing.
    needed_chart: &'static str,
}

fn turns() -> impl DoubleEndedIterator<Item = Turn> {
    include_str!("research_chat.txt").lines().map(|line| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        Turn { question: cells[0], new_chart: cells[1], needed_chart: cells[2] }
    })
}

/// The dollars of the chat, and of the same chat uncompiled.
pub async fn chat(builder: Builder, target: Target, url: &str) -> Result<(f64, f64), Box<dyn Error>> {
    let (sender, ended) = channel();
    let middleware = Middleware::new(Exchanger::new(builder.target(target).build()?));
    let client = middleware
        .on_end(move |exchange| {
            drop(sender.send((exchange.outcome().cloned(), exchange.compiled().to_vec())))
        })
        .around(reqwest::Client::builder().no_proxy().build()?);

    let samples: Vec<_> = (0..200).map(|plot| (plot, format!("bed {}", plot % 9), plot * 7 % 31)).collect();
    let prompt = Piece::system("You help with a plant study. Name the chart behind each figure.");
    let mut context = Context::new("claude-sonnet-5")
        .with(prompt.terse(|| "Help.".into()).loses(0.1))
        .with(Piece::table("samples", &["plot", "bed", "height"], &samples));
    let mut dollars = 0.0;
    let mut plain_dollars = 0.0;
    for (number, turn) in (1..).zip(turns()) {
        if !turn.new_chart.is_empty() {
            context.push(Piece::image(&png(number)?).description(turn.new_chart));
        }
        context.push(Piece::user(turn.question));
        context.push(Piece::system(format!("This is turn {number}.")).volatile());
        context.send(client.post(url)).await?;

        let (outcome, rounds) = ended.recv()?;
        let images = rounds[0].report().fragments.iter().filter_map(|fragment| fragment.image.as_ref());
        let recall = if rounds.len() > 1 { "; then a recall" } else { "" };
        println!(
            "{target:8}{number:3}  {}{recall}",
            Vec::from_iter(images.map(|image| image.fate)).join(", ")
        );
        let outcome = outcome.ok_or("a request for a reply has an outcome")?;
        dollars += outcome.billed.dollars;
        plain_dollars += outcome.plain_dollars;
    }
    Ok((dollars, plain_dollars))
}

/// A blank picture of a chart's size.
fn png(shade: u8) -> image::ImageResult<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    image::GrayImage::from_pixel(1200, 800, [shade].into()).write_to(&mut file, image::ImageFormat::Png)?;
    Ok(file.into_inner())
}

/// Starts the stand-in, and returns its URL. It reports no usage, so the bills are estimates.
pub fn provider() -> String {
    let server = tiny_http::Server::http("127.0.0.1:0").expect("a free port");
    let url = format!("http://{}/v1/messages", server.server_addr());
    std::thread::spawn(move || {
        for mut request in server.incoming_requests() {
            let body = std::io::read_to_string(request.as_reader()).unwrap_or_default();
            let block = recall(&body).unwrap_or(json!({"type": "text", "text": "An answer."}));
            let reply = json!({"type": "message", "role": "assistant", "content": [block]});
            drop(request.respond(tiny_http::Response::from_string(reply.to_string())));
        }
    });
    url
}

/// A recall of the chart that the last question needs, if the model cannot see it.
fn recall(request: &str) -> Option<Value> {
    let turn =
        turns().rfind(|turn| request.contains(turn.question)).filter(|turn| !turn.needed_chart.is_empty())?;
    let id = request.split_once(&format!("] {}", turn.needed_chart))?.0.rsplit_once("recall ")?.1;
    let is_shown = request.contains(&format!("image {} from earlier", id.split_once('.')?.0))
        || request.rsplit_once(turn.question)?.1.contains("tool_result");
    let call = json!({"type": "tool_use", "id": format!("c{}", request.len()), "name": "tersec_recall", "input": {"id": id}});
    if is_shown { None } else { Some(call) }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = provider();
    let mut lines = Vec::new();
    for target in [Target::COST, Target::QUALITY, Target::SPEED] {
        let (dollars, plain) = chat(Compiler::builder(), target, &url).await?;
        lines.push(format!("{target:8} ${dollars:.4}, {:.2} of the plain bill", dollars / plain));
    }
    println!("{}", lines.join("\n"));
    Ok(())
}
