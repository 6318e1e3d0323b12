//! A caller's ordinary tool loop on each API, and the loop that moves an exchange's bytes.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde_json::{Value, json};
use tersec::Format::{self, Anthropic, OpenAiChat, OpenAiResponses};
use tersec::exchange::{Action, Event, Exchange, Exchanger, Outcome};
use tersec::{Compiler, Config};

use crate::provider::{Answer, FORMATS, Provider};

#[derive(Clone)]
pub struct Agent {
    pub format: Format,
    pub streams: bool,
    pub exchanger: Exchanger,
    pub model: &'static str,
    pub key: &'static str,
    pub session: Option<&'static str>,
    pub system: &'static str,
    pub history: Vec<Value>,
    /// Members to set in each request.
    pub extra: Value,
    /// The size of the pieces in which a response arrives.
    pub piece: usize,
    pub seconds: u64,
}

/// What the caller got.
pub struct Got {
    pub status: u16,
    pub text: String,
    pub exchange: Exchange,
}

/// An exchanger that hides each result once it has been read.
pub fn eager() -> Exchanger {
    exchanger("rules = 'shorten(tool=\"fetch\", after=1)'\nhorizon = 50")
}

pub fn exchanger(settings: &str) -> Exchanger {
    Exchanger::new(builder().config(Config::from_toml(settings).unwrap()).build().unwrap())
}

/// A builder that does not use the language models which this machine may have.
pub fn builder() -> tersec::Builder {
    let builder = Compiler::builder();
    #[cfg(feature = "scorers")]
    let builder = builder.scorers(tersec::Scorers::new().models("no-such-folder"));
    builder
}

/// An agent for each API, plain and streamed.
pub fn agents(exchanger: Exchanger) -> impl Iterator<Item = Agent> {
    let kinds = FORMATS.into_iter().flat_map(|format| [(format, false), (format, true)]);
    kinds.map(move |(format, streams)| {
        println!("{format}, streams: {streams}");
        Agent { streams, ..Agent::new(format, exchanger.clone()) }
    })
}

pub fn page(id: &str) -> String {
    (0..150).map(|day| format!("{id} and some plain words about the weather on day {} ", day % 7)).collect()
}

impl Agent {
    pub fn new(format: Format, exchanger: Exchanger) -> Self {
        let model = match format {
            Anthropic => "claude-sonnet-5",
            OpenAiChat | OpenAiResponses => "gpt-5.4",
            _ => "gemini-3.8-flash",
        };
        let mut agent = Self {
            format,
            streams: false,
            exchanger,
            model,
            key: "key",
            session: None,
            system: "Be brief.",
            history: Vec::new(),
            extra: json!({}),
            piece: usize::MAX,
            seconds: 0,
        };
        agent.say("Read the pages.");
        agent
    }

    pub fn say(&mut self, text: &str) {
        self.history.push(match self.format {
            Format::Gemini => json!({"role": "user", "parts": [{"text": text}]}),
            _ => json!({"role": "user", "content": text}),
        });
    }

    pub fn request(&self) -> http::Request<Bytes> {
        let Self { model, system, history, streams, .. } = self;
        let schema = json!({"type": "object"});
        let function = json!({"name": "fetch", "parameters": schema});
        let (path, mut body) = match self.format {
            Anthropic => {
                let tools = json!([{"name": "fetch", "input_schema": schema}]);
                ("messages".into(), json!({"tools": tools, "system": system, "messages": history}))
            }
            OpenAiChat => {
                let messages = [&[json!({"role": "system", "content": system})], &history[..]].concat();
                (
                    "chat/completions".into(),
                    json!({"tools": [{"type": "function", "function": function}], "messages": messages}),
                )
            }
            OpenAiResponses => {
                let tools = json!([{"type": "function", "name": "fetch", "parameters": schema}]);
                (
                    "responses".into(),
                    json!({"store": false, "tools": tools, "instructions": system, "input": history}),
                )
            }
            _ => {
                let method = if *streams { "streamGenerateContent?alt=sse" } else { "generateContent" };
                let tools = json!([{"functionDeclarations": [function]}]);
                let system = json!({"parts": [{"text": system}]});
                (
                    format!("models/{model}:{method}"),
                    json!({"tools": tools, "systemInstruction": system, "contents": history}),
                )
            }
        };
        if self.format != Format::Gemini {
            body["model"] = json!(model);
            body["stream"] = json!(streams);
        }
        body.as_object_mut().unwrap().extend(self.extra.as_object().unwrap().clone());
        let mut request = http::Request::post(format!("/v1/{path}")).header("authorization", self.key);
        if let Some(session) = self.session {
            request = request.header("thread-id", session);
        }
        request.body(body.to_string().into()).unwrap()
    }

    pub fn ask(&mut self, provider: &mut Provider) -> Got {
        let format = self.format;
        let streams = self.streams;
        self.ask_with(|request| provider.answer(format, streams, request.body()))
    }

    pub fn ask_with(&mut self, answer: impl FnMut(&http::Request<Bytes>) -> Answer) -> Got {
        self.send(self.request(), answer)
    }

    pub fn send(
        &mut self,
        request: http::Request<Bytes>,
        mut answer: impl FnMut(&http::Request<Bytes>) -> Answer,
    ) -> Got {
        static CLOCK: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        let nanoseconds = Duration::from_nanos(CLOCK.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(self.seconds) + nanoseconds;
        let mut exchange = self.exchanger.begin(request, now);
        let mut status = None;
        let mut text = Vec::new();
        let mut unread = Bytes::new();
        while let Some(action) = exchange.poll(now) {
            match action {
                Action::Compute => exchange.compute(),
                Action::Load(load) => exchange.handle(Event::Loaded(load.run())),
                Action::Save(save) => exchange.handle(Event::Saved(save.run())),
                Action::Send(request) => {
                    let answer = answer(&request);
                    exchange.handle(Event::Head(answer.head()));
                    unread = answer.body.into();
                }
                Action::Read if unread.is_empty() => exchange.handle(Event::End),
                Action::Read => exchange.handle(Event::Data(unread.split_to(self.piece.min(unread.len())))),
                Action::Wait(_) => panic!("no operation is under way"),
                Action::Head(head) => assert_eq!(status.replace(head.status().as_u16()), None),
                Action::Data(bytes) => text.extend(status.map(|_| bytes).expect("the head comes first")),
            }
        }
        Got { status: status.unwrap(), text: String::from_utf8(text).unwrap(), exchange }
    }

    /// One turn: asks, and adds the reply and what follows it to the history.
    pub fn step(&mut self, provider: &mut Provider) -> Got {
        let got = self.ask(provider);
        assert!(got.outcome().complete, "{}", got.text);
        self.take(&got.text);
        got
    }

    pub fn run(&mut self, provider: &mut Provider, script: &[&[&'static str]]) -> Vec<Got> {
        provider.expect(script);
        let mut got = Vec::new();
        while !provider.script.is_empty() {
            got.push(self.step(provider));
        }
        got
    }

    pub fn take(&mut self, reply: &str) {
        let messages = if self.streams { self.assembled(&events(reply)) } else { self.gained(reply) };
        let text = json!(messages).to_string();
        let ids =
            text.split("\"call_").skip(1).filter(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
        let mut ids: Vec<_> = ids.map(|rest| format!("call_{}", rest.split('"').next().unwrap())).collect();
        ids.dedup();
        self.history.extend(messages.clone());
        let each = |result: fn(&String) -> Value| ids.iter().map(result).collect::<Vec<_>>();
        match self.format {
            _ if ids.is_empty() => self.say("Go on."),
            Anthropic => {
                let results =
                    each(|id| json!({"type": "tool_result", "tool_use_id": id, "content": page(id)}));
                self.history.push(json!({"role": "user", "content": results}));
            }
            OpenAiChat => self
                .history
                .extend(each(|id| json!({"role": "tool", "tool_call_id": id, "content": page(id)}))),
            OpenAiResponses => {
                self.history.extend(each(
                    |id| json!({"type": "function_call_output", "call_id": id, "output": page(id)}),
                ));
            }
            _ => {
                let parts = messages.iter().filter_map(|message| message["parts"].as_array()).flatten();
                let result = |call: &Value| {
                    let response = json!({"output": page(call["id"].as_str().unwrap())});
                    json!({"functionResponse": {"id": call["id"], "name": call["name"], "response": response}})
                };
                let results: Vec<_> = parts.filter_map(|part| part.get("functionCall")).map(result).collect();
                self.history.push(json!({"role": "user", "parts": results}));
            }
        }
    }

    fn gained(&self, reply: &str) -> Vec<Value> {
        let reply: Value = serde_json::from_str(reply).unwrap();
        match self.format {
            Anthropic => vec![json!({"role": "assistant", "content": reply["content"]})],
            OpenAiChat => vec![reply["choices"][0]["message"].clone()],
            OpenAiResponses => reply["output"].as_array().unwrap().clone(),
            _ => vec![reply["candidates"][0]["content"].clone()],
        }
    }

    /// Builds the messages as the SDKs do, and so trusts every number in the stream.
    fn assembled(&self, events: &[Value]) -> Vec<Value> {
        let mut message = json!({});
        let mut items = Vec::<Value>::new();
        let append = |to: &mut Value, more: &Value| {
            *to = json!([&*to, more].map(|text| text.as_str().unwrap_or_default()).concat());
        };
        let index = |of: &Value, key: &str| of[key].as_u64().unwrap() as usize;
        for (number, event) in events.iter().enumerate() {
            assert!(event.get("sequence_number").is_none_or(|own| own == number));
            match event["type"].as_str().unwrap_or_default() {
                "message_start" | "response.created" => assert_eq!(number, 0),
                "content_block_start" => items.push(event["content_block"].clone()),
                "content_block_delta" => {
                    let (key, more) = event["delta"].as_object().unwrap().iter().next_back().unwrap();
                    append(&mut items[index(event, "index")][key], more);
                }
                "content_block_stop" => {
                    let block = items[index(event, "index")].as_object_mut().unwrap();
                    if let Some(Value::String(arguments)) = block.shift_remove("partial_json") {
                        block["input"] = serde_json::from_str(&arguments).unwrap();
                    }
                }
                "response.output_item.added" => items.push(Value::Null),
                "response.output_item.done" => items[index(event, "output_index")] = event["item"].clone(),
                "response.completed" => {
                    assert_eq!(
                        [&event["response"]["id"], &event["response"]["output"]],
                        [&events[0]["response"]["id"], &json!(items)]
                    );
                }
                _ => items.extend(event.pointer("/candidates/0/content").cloned()),
            }
            let delta = &event["choices"][0]["delta"];
            for key in ["role", "content"].into_iter().filter(|key| delta.get(key).is_some()) {
                append(&mut message[key], &delta[key]);
            }
            if let Some(more) = delta["reasoning_details"].as_array() {
                let earlier = message["reasoning_details"].as_array().cloned().unwrap_or_default();
                message["reasoning_details"] = json!([&earlier[..], more].concat());
            }
            for piece in delta["tool_calls"].as_array().into_iter().flatten() {
                match piece.get("id") {
                    Some(id) => items.insert(
                        index(piece, "index"),
                        json!({"id": id, "type": "function", "function": piece["function"]}),
                    ),
                    None => append(
                        &mut items[index(piece, "index")]["function"]["arguments"],
                        &piece["function"]["arguments"],
                    ),
                }
                message["tool_calls"] = json!(items);
            }
        }
        match self.format {
            Anthropic => vec![json!({"role": "assistant", "content": items})],
            OpenAiChat => vec![message],
            _ => items,
        }
    }
}

impl Got {
    pub fn outcome(&self) -> &Outcome {
        self.exchange.outcome().unwrap()
    }

    pub fn warned(&self, words: &str) -> bool {
        self.exchange.warnings().iter().any(|warning| warning.contains(words))
    }

    /// The last figure under any of `keys`.
    pub fn count(&self, keys: [&str; 3]) -> u64 {
        let rest = keys.iter().find_map(|key| self.text.rsplit_once(&format!("\"{key}\":"))).unwrap().1;
        rest.trim_start().split(|letter: char| !letter.is_ascii_digit()).next().unwrap().parse().unwrap()
    }
}

pub fn events(stream: &str) -> Vec<Value> {
    stream.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect()
}
