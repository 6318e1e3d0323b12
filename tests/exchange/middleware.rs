//! The exchange under a real HTTP client.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tersec::Format;
use tersec::exchange::Middleware;

use crate::agent::{Agent, eager, page};
use crate::provider::Provider;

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
