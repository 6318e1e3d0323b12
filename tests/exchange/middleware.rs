//! The exchange under a real HTTP client.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tersec::exchange::Middleware;
use tersec::{Context, Format, Piece};

use crate::agent::{Agent, eager, page};
use crate::provider::{FORMATS, Provider};

#[tokio::test]
async fn a_reqwest_client_has_its_recalls_answered() {
    for streams in [false, true] {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1/messages", server.server_addr());
        let serving = std::thread::spawn(move || {
            let mut provider = Provider::default();
            provider.expect(&[&["fetch"], &["fetch"], &["recall"], &[]]);
            for mut request in server.incoming_requests().take(4) {
                let answer = provider.answer(
                    Format::Anthropic,
                    streams,
                    std::io::read_to_string(request.as_reader()).unwrap().as_bytes(),
                );
                std::thread::sleep(Duration::from_millis(if provider.script.is_empty() { 200 } else { 0 }));
                request.respond(tiny_http::Response::from_string(answer.body)).unwrap();
            }
            provider
        });
        let recalls = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&recalls);
        let client = Middleware::new(eager())
            .on_end(move |exchange| noted.lock().unwrap().push(exchange.outcome().unwrap().recalls))
            .ping_after(Duration::from_millis(20))
            .around(reqwest::Client::builder().no_proxy().build().unwrap());
        let mut agent = Agent { streams, ..Agent::new(Format::Anthropic, eager()) };
        let mut reply = String::new();
        for _ in 0..3 {
            let response = client.post(&url).body(agent.request().into_body()).send().await.unwrap();
            assert_eq!(response.url().as_str(), url);
            reply = response.text().await.unwrap();
            agent.take(&reply);
        }
        assert!(serving.join().unwrap().last().contains(&page("call_1_0")));
        assert_eq!((reply.contains("event: ping"), &recalls.lock().unwrap()[..]), (streams, &[0, 0, 1][..]));
    }
}

/// A provider of `format` that streams `script`, with the last bytes of each reply cut off, and its URL.
fn streaming(format: Format, script: &[&[&'static str]], cut: usize) -> String {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let path = Agent { streams: true, ..Agent::new(format, eager()) }.request().uri().to_string();
    let url = format!("http://{}{path}", server.server_addr());
    let mut provider = Provider::default();
    provider.expect(script);
    let rounds = script.len();
    std::thread::spawn(move || {
        for mut request in server.incoming_requests().take(rounds) {
            let asked = std::io::read_to_string(request.as_reader()).unwrap();
            assert_eq!(asked.contains(r#""stream":true"#), format != Format::Gemini);
            let body = provider.answer(format, true, asked.as_bytes()).body;
            request.respond(tiny_http::Response::from_data(&body.as_bytes()[..body.len() - cut])).unwrap();
        }
    });
    url
}

fn client() -> reqwest_middleware::ClientWithMiddleware {
    Middleware::new(eager()).around(reqwest::Client::builder().no_proxy().build().unwrap())
}

fn reader(format: Format) -> Context {
    let tool = Piece::tool("fetch", "Fetches.", &serde_json::json!({"type": "object"}));
    Context::new(Agent::new(format, eager()).model).with(tool).with(Piece::user("Read the pages."))
}

#[test]
fn a_context_streams_its_words_and_appends_the_whole_reply() {
    for format in FORMATS {
        let url = streaming(format, &[&["fetch"], &["fetch"], &["recall"], &[]], 0);
        let (client, mut context) = (client(), reader(format));
        for calls in [1, 1, 0] {
            let words: String =
                context.stream_blocking(client.post(&url)).unwrap().map(Result::unwrap).collect();
            assert!(!words.is_empty() && context.answer() == Some(words), "{format}");
            assert_eq!(context.calls().len(), calls, "{format}");
            for call in context.calls() {
                context.push(Piece::result(&call.id, page(&call.id)));
            }
        }
    }
}

#[tokio::test]
async fn a_stream_that_is_cut_short_or_dropped_appends_nothing() {
    let mut context = reader(Format::Anthropic);
    let saved = context.save().unwrap();
    let mut cut = context.stream(client().post(streaming(Format::Anthropic, &[&[]], 250))).await.unwrap();
    let mut next = cut.next().await;
    while let Ok(Some(_)) = next {
        next = cut.next().await;
    }
    assert!(next.is_err());
    let mut dropped = context.stream(client().post(streaming(Format::Anthropic, &[&[]], 0))).await.unwrap();
    assert!(dropped.next().await.unwrap().is_some());
    assert_eq!(context.save().unwrap(), saved);
}

#[allow(dead_code, reason = "its main is the example's")]
#[path = "../../examples/research_chat.rs"]
mod research_chat;

#[tokio::test]
async fn the_research_chat_runs_and_cost_is_the_cheapest() {
    let url = research_chat::provider();
    let mut bills = Vec::new();
    for target in [tersec::Target::COST, tersec::Target::QUALITY] {
        let (dollars, plain) = research_chat::chat(crate::agent::builder(), target, &url).await.unwrap();
        bills.push(dollars / plain);
    }
    assert!(bills[0] < 0.9 && bills[0] < bills[1] && bills[1] <= 1.15, "{bills:?}");
}
