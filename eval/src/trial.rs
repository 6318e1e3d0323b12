//! Sends sampled requests to the user's own endpoint, plain and compiled, and lets the model recall.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;
use tersec::{Compiled, Compiler, Recall, Target, measure};
use tersec_backends::{Document, Format, Reply, Response, Vendor};
use tersec_ir::{Bill, Error, ErrorKind, Profile, Result, Tokens, Usage};
use tersec_sidecar::{Api, Sidecar};

use crate::estimate::Estimate;
use crate::recording::Recording;

/// A long reply with reasoning can take minutes.
const TIMEOUT: Duration = Duration::from_secs(600);
/// A model that goes on recalling is stopped after this many rounds, each of which the user pays for.
const MOST_ROUNDS: usize = 4;
const BOUND: &str = "its reasoning is bound to the requests as they were sent, so the provider would refuse compiled \
    ones; try it on another model (--model)";

/// Requests that are ready to be sent both ways. Making it sends nothing.
#[derive(Default)]
pub struct Trial {
    samples: Vec<Sample>,
    noise_floor: bool,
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

/// One request of a recording, made both ways.
struct Sample {
    format: Format,
    model: String,
    profile: Profile,
    plain: Requests,
    compiled: Requests,
}

/// A sampled request, and the one before it, which is sent first to warm the cache.
struct Requests {
    warm_up: Option<Arc<Compiled>>,
    measured: Arc<Compiled>,
}

/// How a model answered one request.
struct Answer {
    bill: Bill,
    seconds: f64,
    has_recalled: bool,
    /// The name and arguments of its first call.
    call: Option<(String, Value)>,
}

/// The samples in which two answers agreed.
#[derive(Default)]
struct Agreement {
    same_tool: usize,
    same_arguments: usize,
}

impl Trial {
    /// Also sends each plain request a second time, to see how often the model agrees with itself.
    #[must_use]
    pub fn with_noise_floor(self) -> Self {
        Self { noise_floor: true, ..self }
    }

    /// Adds `count` requests of `recording`, evenly spread.
    pub fn sample(&mut self, recording: &Recording, compiler: &Compiler, count: usize) -> Result<()> {
        let has_reasoning = recording.whole().fragments.iter().any(|fragment| fragment.has_reasoning());
        if has_reasoning && recording.profile().binds_reasoning {
            return Err(Error::new(ErrorKind::Unsupported, BOUND));
        }
        let count = count.min(recording.requests());
        let indexes: Vec<_> = (1..=count).map(|rank| rank * recording.requests() / count - 1).collect();

        // The plain way has no passes, but its markers are placed as well as ours.
        let mut plain = compiler.to_builder().recall(Recall::Off).target(Target::COST);
        for pass in measure::PASSES {
            plain = plain.without(pass);
        }
        let plain = Requests::at(&indexes, recording, &plain.build()?)?;
        let compiled = Requests::at(&indexes, recording, compiler)?;
        for (plain, compiled) in plain.into_iter().zip(compiled) {
            self.samples.push(Sample {
                format: recording.format(),
                model: recording.model().into(),
                profile: recording.profile().clone(),
                plain,
                compiled,
            });
        }
        Ok(())
    }

    /// The number of requests that [`Self::send`] makes, besides those that answer recalls.
    pub fn requests(&self) -> usize {
        self.samples.iter().map(|sample| self.requests_of(sample).len()).sum()
    }

    /// What their input would cost if nothing were read from the cache.
    pub fn dollars(&self) -> f64 {
        let mut dollars = 0.0;
        for sample in &self.samples {
            let price = &sample.profile.price;
            for request in self.requests_of(sample) {
                dollars += price.input.of(Tokens(request.report().sent.tokens)) * price.write.max(1.0);
            }
        }
        dollars
    }

    /// Sends them to a base URL that ends in its version. The key is the provider's usual variable.
    pub fn send(&self, url: &str) -> Result<LiveOutcome> {
        let mut outcome = LiveOutcome::default();
        let mut recalls = 0;
        let mut with_compiled = Agreement::default();
        let mut with_itself = Agreement::default();
        for sample in &self.samples {
            let plain = sample.warm_up_and_ask(url, &sample.plain)?;
            if self.noise_floor {
                with_itself.count(&plain, &sample.ask(url, &sample.plain.measured)?);
            }
            let compiled = sample.warm_up_and_ask(url, &sample.compiled)?;
            with_compiled.count(&plain, &compiled);
            recalls += usize::from(compiled.has_recalled);
            outcome.plain.push(plain.bill);
            outcome.compiled.push(compiled.bill);
            outcome.plain_seconds += plain.seconds;
            outcome.compiled_seconds += compiled.seconds;
        }
        let samples = self.samples.len();
        Ok(LiveOutcome {
            same_tool: with_compiled.same_tool,
            same_arguments: with_compiled.same_arguments,
            bill: Estimate::ratio(&outcome.compiled, &outcome.plain),
            recalls: Estimate::share(recalls, samples),
            agreement: with_compiled.shares(samples),
            noise_floor: if self.noise_floor { Some(with_itself.shares(samples)) } else { None },
            ..outcome
        })
    }

    fn requests_of<'a>(&self, sample: &'a Sample) -> Vec<&'a Arc<Compiled>> {
        let mut requests = Vec::new();
        for way in [&sample.plain, &sample.compiled] {
            requests.extend(&way.warm_up);
            requests.push(&way.measured);
        }
        if self.noise_floor {
            requests.push(&sample.plain.measured);
        }
        requests
    }
}

impl Requests {
    /// The requests of `recording` at `indexes`, as `compiler` sends them.
    fn at(indexes: &[usize], recording: &Recording, compiler: &Compiler) -> Result<Vec<Self>> {
        let mut sampled = Vec::new();
        let mut previous = None;
        recording.replay_steps(compiler, |step| {
            let current = Arc::new(step.compiled);
            if indexes.contains(&step.index) {
                sampled.push(Self { warm_up: previous.clone(), measured: Arc::clone(&current) });
            }
            previous = Some(current);
        })?;
        Ok(sampled)
    }
}

impl Sample {
    fn warm_up_and_ask(&self, url: &str, requests: &Requests) -> Result<Answer> {
        if let Some(warm_up) = &requests.warm_up {
            self.post(url, &unstreamed(warm_up)?)?;
        }
        self.ask(url, &requests.measured)
    }

    /// Sends a request, and goes on with it for as long as the model only recalls.
    fn ask(&self, url: &str, compiled: &Compiled) -> Result<Answer> {
        let mut request = unstreamed(compiled)?;
        let mut bill = Bill::new(Usage::default(), 1.0, &self.profile);
        let mut rounds = 0;
        let start = Instant::now();
        let last_reply = loop {
            let response = self.post(url, &request)?;
            self.add_usage(&response, &mut bill)?;
            let Ok(reply) = Reply::parse(&response) else { break None };
            if rounds == MOST_ROUNDS {
                break Some(reply);
            }
            let Some(answers) = measure::answer_recalls(compiled, &reply) else { break Some(reply) };
            request.spell_out_input();
            request.make_list(self.format.messages_key()).extend(reply.messages.into_iter().chain(answers));
            rounds += 1;
        };
        let seconds = start.elapsed().as_secs_f64();

        let calls = last_reply.iter().flat_map(Reply::calls).map(|(call, _)| call);
        let (recalls, others): (Vec<_>, Vec<_>) = calls.partition(|call| call.name.contains("tersec_recall"));
        let first = others.into_iter().next();
        let call = first.map(|call| (call.name, serde_json::from_str(&call.arguments).unwrap_or_default()));
        Ok(Answer { bill, seconds, has_recalled: rounds > 0 || !recalls.is_empty(), call })
    }

    fn post(&self, url: &str, request: &Document) -> Result<String> {
        let (vendor, path) = self.format.route(&self.model);
        let api = match vendor {
            Vendor::Anthropic => Api::Anthropic,
            Vendor::OpenAi => Api::OpenAi,
            Vendor::Google => Api::Gemini,
        };
        Sidecar::new(api, url, &self.model).timeout(TIMEOUT).client().post(&path, &request.to_json())
    }

    fn add_usage(&self, response: &str, total: &mut Bill) -> Result<()> {
        let Some(usage) = Response::parse(response)?.usage else {
            return Err(Error::new(ErrorKind::Helper, "the endpoint reported no usage"));
        };
        let bill = Bill::new(usage, 1.0, &self.profile);
        total.tokens = total.tokens.saturating_add(bill.tokens);
        total.read = total.read.saturating_add(bill.read);
        total.written = total.written.saturating_add(bill.written);
        total.dollars += bill.dollars;
        Ok(())
    }
}

impl Agreement {
    fn count(&mut self, first: &Answer, second: &Answer) {
        self.same_tool += usize::from(first.tool() == second.tool());
        self.same_arguments += usize::from(first.call == second.call);
    }

    fn shares(&self, samples: usize) -> [Estimate; 2] {
        [Estimate::share(self.same_tool, samples), Estimate::share(self.same_arguments, samples)]
    }
}

impl Answer {
    fn tool(&self) -> Option<&str> {
        self.call.as_ref().map(|(name, _)| name.as_str())
    }
}

fn unstreamed(compiled: &Compiled) -> Result<Document> {
    Ok(Document::parse(compiled.body(), &Document::default())?.unstreamed())
}
