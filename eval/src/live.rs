//! Sends sampled requests to a real model, plain and compiled, and lets it recall.

use std::time::Instant;

use serde::Serialize;
use serde_json::Value;
use tersec_backends::{Document, Format, Reply, Response};
use tersec_ir::{Bill, Error, ErrorKind, Profile, Result};

const MOST_ROUNDS: usize = 4;
/// The standard errors on each side of a 95% interval.
const Z: f64 = 1.96;

/// One request of a recording, ready to be sent both ways.
pub struct Sample {
    /// Its format.
    pub format: Format,
    /// Its model.
    pub model: String,
    /// That model's prices.
    pub profile: Profile,
    /// For the plain way and the compiled one: the request before, which warms the cache, and the request.
    pub bodies: [Vec<String>; 2],
}

/// Sends bodies, and answers recalls.
pub trait Endpoint {
    /// The response to one body of a sample.
    fn send(&self, sample: &Sample, body: &str) -> Result<String>;
    /// The messages that answer `reply`, if it calls the recall tool and no other.
    fn answer(&self, sample: usize, reply: &Reply) -> Option<Vec<String>>;
}

/// What an endpoint made of a trial.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LiveOutcome {
    /// The input billed for each sampled request, sent plain.
    pub plain: Vec<Bill>,
    /// The same, compiled, with the rounds of recall that followed.
    pub compiled: Vec<Bill>,
    /// The seconds that the plain requests took.
    pub plain_seconds: f64,
    /// The same for the compiled ones.
    pub compiled_seconds: f64,
    /// Samples in which both replies called the same tool first, or none.
    pub same_tool: usize,
    /// Those of them in which the arguments were equal too.
    pub same_arguments: usize,
    /// The compiled bill over the plain one.
    pub bill: Estimate,
    /// The share of samples in which the model recalled.
    pub recalls: Estimate,
    /// `same_tool` and `same_arguments` as shares.
    pub agreement: [Estimate; 2],
    /// The same between two replies to the plain request, which is the most that could be hoped for.
    pub noise_floor: Option<[Estimate; 2]>,
}

/// A figure from a sample, and its 95% interval.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The figure.
    pub value: f64,
    /// The ends of the interval, if there are enough samples for one.
    pub interval: Option<[f64; 2]>,
}

impl Estimate {
    /// With Wilson's interval, which holds for few samples too.
    fn share(count: usize, of: usize) -> Self {
        let n = of.max(1) as f64;
        let (value, spread) = (count as f64 / n, Z * Z / n);
        let reach = (spread * (value * (1.0 - value) + spread / 4.0)).sqrt();
        let end = |side: f64| ((value + spread / 2.0 + side * reach) / (1.0 + spread)).clamp(0.0, 1.0);
        Self { value, interval: (of > 0).then(|| [end(-1.0), end(1.0)]) }
    }

    /// The ratio of two sums of paired bills, with the normal interval.
    fn ratio(over: &[Bill], under: &[Bill]) -> Self {
        let [top, bottom] = [over, under].map(|bills| bills.iter().map(|bill| bill.dollars).sum::<f64>());
        let (n, value) = (over.len() as f64, if bottom > 0.0 { top / bottom } else { 1.0 });
        let squares: f64 = over.iter().zip(under).map(|(a, b)| (a.dollars - value * b.dollars).powi(2)).sum();
        let reach = Z * (squares * n / (n - 1.0)).sqrt() / bottom;
        Self { value, interval: reach.is_finite().then(|| [(value - reach).max(0.0), value + reach]) }
    }
}

/// How a model answered one request.
struct Answer {
    bill: Bill,
    seconds: f64,
    has_recalled: bool,
    /// The name and arguments of its first call.
    call: Option<(String, Value)>,
}

/// Sends each sample both ways, and with `noise_floor` the plain way once more, and compares the replies.
pub fn send_samples(samples: &[Sample], noise_floor: bool, endpoint: &dyn Endpoint) -> Result<LiveOutcome> {
    let (mut outcome, mut recalls, mut agreed) = (LiveOutcome::default(), 0, [[0; 2]; 2]);
    for (index, sample) in samples.iter().enumerate() {
        let ask = |bodies: &[String]| ask(sample, index, bodies, endpoint);
        let plain = ask(&sample.bodies[0])?;
        let again = sample.bodies[0]
            .last()
            .filter(|_| noise_floor)
            .map(|body| ask(std::slice::from_ref(body)))
            .transpose()?;
        let compiled = ask(&sample.bodies[1])?;
        for (other, [tool, arguments]) in [&compiled].into_iter().chain(&again).zip(&mut agreed) {
            *tool += usize::from(
                plain.call.as_ref().map(|call| &call.0) == other.call.as_ref().map(|call| &call.0),
            );
            *arguments += usize::from(plain.call == other.call);
        }
        recalls += usize::from(compiled.has_recalled);
        outcome.plain.push(plain.bill);
        outcome.compiled.push(compiled.bill);
        outcome.plain_seconds += plain.seconds;
        outcome.compiled_seconds += compiled.seconds;
    }
    let share = |count| Estimate::share(count, samples.len());
    Ok(LiveOutcome {
        same_tool: agreed[0][0],
        same_arguments: agreed[0][1],
        bill: Estimate::ratio(&outcome.compiled, &outcome.plain),
        recalls: share(recalls),
        agreement: agreed[0].map(share),
        noise_floor: noise_floor.then(|| agreed[1].map(share)),
        ..outcome
    })
}

/// Sends `bodies` in order, and goes on with the last for as long as the model only recalls.
fn ask(sample: &Sample, index: usize, bodies: &[String], endpoint: &dyn Endpoint) -> Result<Answer> {
    let mut requests =
        bodies.iter().map(|body| Document::parse(body, &Document::default()).map(Document::unstreamed));
    let mut request = requests.next_back().expect("a sample has a request")?;
    for warming in requests {
        endpoint.send(sample, &warming?.to_json())?;
    }
    let (start, mut bill, mut round) =
        (Instant::now(), Bill::new(Default::default(), 1.0, &sample.profile), 0);
    loop {
        let response = endpoint.send(sample, &request.to_json())?;
        let unbilled = || Error::new(ErrorKind::Helper, "the endpoint reported no usage");
        let billed = Bill::new(Response::parse(&response)?.usage.ok_or_else(unbilled)?, 1.0, &sample.profile);
        (bill.tokens, bill.read) =
            (bill.tokens.saturating_add(billed.tokens), bill.read.saturating_add(billed.read));
        (bill.written, bill.dollars) =
            (bill.written.saturating_add(billed.written), bill.dollars + billed.dollars);
        let reply = Reply::parse(&response).ok();
        let answers =
            reply.as_ref().filter(|_| round < MOST_ROUNDS).and_then(|reply| endpoint.answer(index, reply));
        let Some((reply, answers)) = reply.as_ref().zip(answers) else {
            let calls = reply.iter().flat_map(|reply| reply.calls()).map(|(call, _)| call);
            let (recalls, others): (Vec<_>, Vec<_>) =
                calls.partition(|call| call.name.contains("tersec_recall"));
            let call = others
                .into_iter()
                .next()
                .map(|call| (call.name, serde_json::from_str(&call.arguments).unwrap_or_default()));
            let has_recalled = round + recalls.len() > 0;
            return Ok(Answer { bill, seconds: start.elapsed().as_secs_f64(), has_recalled, call });
        };
        request.spell_out_input();
        let messages = request.make_list(sample.format.messages_key());
        messages.extend(reply.messages.iter().cloned().chain(answers.into_iter().map(Into::into)));
        round += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_has_wilsons_interval() {
        let ends = |count, of| Estimate::share(count, of).interval.unwrap().map(|end| (end * 1000.0).round());
        assert_eq!([ends(8, 10), ends(0, 10)], [[490.0, 943.0], [0.0, 278.0]]);
    }
}
