//! A `reqwest` client with tersec under it.
//!
//!     cargo run --example middleware --features reqwest/rustls,reqwest -- URL request.json

use tersec::exchange::Middleware;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, file] = &arguments[..] else {
        return Err("give a URL, and a file that holds a request".into());
    };

    let client = Middleware::default()
        .on_end(|exchange| {
            if let Some(outcome) = exchange.outcome() {
                eprintln!("{outcome}");
            }
        })
        .around(reqwest::Client::new());

    let request = client.post(url).header("content-type", "application/json").body(std::fs::read(file)?);
    println!("{}", request.send().await?.text().await?);
    Ok(())
}
