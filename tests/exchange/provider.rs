//! A scripted provider. It refuses what a real one would: bad pairing, and reasoning after a changed history.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};
use tersec::Format::{self, Anthropic, Gemini, OpenAiChat, OpenAiResponses};

pub const FORMATS: [Format; 4] = [Anthropic, OpenAiChat, OpenAiResponses, Gemini];
pub const OUTPUT: u64 = 10;

#[derive(Default)]
pub struct Provider {
    /// The tools that each reply calls. `recall` asks for the first hidden thing, `find X` searches, `load X` loads a
    /// tool, `copy` quotes a note, and a number is a status to fail with.
    pub script: VecDeque<Vec<&'static str>>,
    /// The requests that were answered.
    pub bodies: Vec<Value>,
    pub refusals: usize,
    /// Reasoning is valid only after the history that it was made for.
    pub binds: bool,
    pub greeting: Option<&'static str>,
    /// Its ids and signatures are counted, as some local servers' are, and so prove nothing.
    pub counts_ids: bool,
    /// The time at which each cached prefix expires, if it caches. Only its Messages API does.
    pub cache: Option<HashMap<u64, u64>>,
    pub seconds: u64,
    /// The refusals that were for reasoning.
    pub unbound: usize,
}

pub struct Answer {
    pub status: u16,
    pub content_type: &'static str,
    pub body: String,
}

impl Answer {
    pub fn head(&self) -> http::Response<()> {
        http::Response::builder()
            .status(self.status)
            .header("content-type", self.content_type)
            .body(())
            .unwrap()
    }
}

struct Reply {
    id: String,
    text: String,
    signature: String,
    calls: Vec<(String, &'static str, Value)>,
    input: u64,
    /// What was read from the cache, and what was written to it.
    cached: Option<(u64, u64)>,
    drops_reasoning: bool,
}

impl Provider {
    pub fn expect(&mut self, script: &[&[&'static str]]) {
        self.script = script.iter().map(|calls| calls.to_vec()).collect();
    }

    pub fn last(&self) -> String {
        self.bodies.last().unwrap().to_string()
    }

    pub fn answer(&mut self, format: Format, streams: bool, body: &[u8]) -> Answer {
        let body: Value = serde_json::from_slice(body).unwrap();
        check_pairing(format, &body);
        let prefixes = prefixes(&body);
        let is_stale = |(message, prefix): (&Value, &u64)| {
            signatures(&message.to_string())
                .any(|signature| !signature.starts_with(&format!("{prefix:016x}")))
        };
        let stale = if self.binds { history(&body).iter().zip(&prefixes).position(is_stale) } else { None };
        if format == Anthropic
            && let Some(index) = stale
        {
            self.unbound += 1;
            return self.refuse(
                400,
                &format!("messages.{index}.content.0: The block is bound to a different conversation"),
            );
        }
        let names = self.script.pop_front().unwrap_or_default();
        let number = self.bodies.len() + 1;
        if let Some(status) = names.first().and_then(|name| name.parse().ok()) {
            return self.refuse(status, "Overloaded");
        }
        let text = body.to_string();
        let call = |(rank, name): (usize, &'static str)| match (format!("call_{number}_{rank}"), name) {
            (id, "recall") => (id, "tersec_recall", json!({"id": first_hidden(&text)})),
            (id, name) if name.starts_with("find ") => (id, "tersec_recall", json!({"find": name[5..]})),
            (id, name) if name.starts_with("load ") => (id, "tersec_recall", json!({"id": name[5..]})),
            (id, "copy") => (id, "fetch", json!({"text": "[tersec: hidden, recall f1.000000]"})),
            (id, name) => (id, name, json!({"n": number})),
        };
        let reply = Reply {
            id: format!("reply_{number}"),
            text: self.greeting.take().map_or(format!("Réply {number}."), str::to_owned),
            signature: if self.counts_ids {
                format!("sig-{number}")
            } else {
                format!("sig-{:016x}{:016x}", prefixes[history(&body).len()], hash(number))
            },
            cached: self.use_cache(&body, &prefixes),
            calls: names.into_iter().enumerate().map(call).collect(),
            input: input_tokens(&body),
            drops_reasoning: stale.is_some(),
        };
        self.bodies.push(body);
        let (plain, events) = match format {
            Anthropic => reply.anthropic(),
            OpenAiChat => reply.chat(),
            OpenAiResponses => reply.responses(),
            _ => reply.gemini(),
        };
        match streams {
            true => Answer { status: 200, content_type: "text/event-stream", body: stream(format, &events) },
            false => Answer { status: 200, content_type: "application/json", body: format!("{plain:#}") },
        }
    }

    /// Reads the longest prefix that is cached, and writes those that end in a marked message.
    fn use_cache(&mut self, body: &Value, prefixes: &[u64]) -> Option<(u64, u64)> {
        let cache = self.cache.as_mut()?;
        cache.retain(|_, expiry| *expiry > self.seconds);
        let tokens = |count: usize| json!(history(body)[..count]).to_string().len() as u64 / 4;
        let hit = prefixes.iter().rposition(|prefix| cache.contains_key(prefix)).unwrap_or(0);
        let mut end = hit;
        for (index, message) in history(body).iter().map(Value::to_string).enumerate() {
            if message.contains("cache_control") {
                cache.insert(
                    prefixes[index + 1],
                    self.seconds + if message.contains("\"1h\"") { 3600 } else { 300 },
                );
                end = end.max(index + 1);
            }
        }
        Some((tokens(hit), tokens(end) - tokens(hit)))
    }

    fn refuse(&mut self, status: u16, message: &str) -> Answer {
        self.refusals += 1;
        Answer {
            status,
            content_type: "application/json",
            body: json!({"error": {"message": message}}).to_string(),
        }
    }
}

impl Reply {
    fn anthropic(&self) -> (Value, Vec<Value>) {
        let mut blocks = vec![
            (
                json!({"type": "thinking", "thinking": "Hm.", "signature": self.signature}),
                json!({"type": "thinking", "thinking": "", "signature": ""}),
                vec![
                    json!({"type": "thinking_delta", "thinking": "Hm."}),
                    json!({"type": "signature_delta", "signature": self.signature}),
                ],
            ),
            (
                json!({"type": "text", "text": self.text}),
                json!({"type": "text", "text": ""}),
                halves(&self.text).map(|text| json!({"type": "text_delta", "text": text})).into(),
            ),
        ];
        for (id, name, arguments) in &self.calls {
            let block = |input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
            let deltas = halves(&arguments.to_string())
                .map(|it| json!({"type": "input_json_delta", "partial_json": it}));
            blocks.push((block(arguments), block(&json!({})), deltas.into()));
        }
        let stop = if self.calls.is_empty() { "end_turn" } else { "tool_use" };
        let usage = |output| match self.cached {
            None => json!({"input_tokens": self.input, "output_tokens": output}),
            Some((read, written)) => {
                json!({"input_tokens": self.input - read - written, "output_tokens": output,
                "cache_read_input_tokens": read, "cache_creation_input_tokens": written})
            }
        };
        let start = json!({"id": self.id, "role": "assistant", "content": [], "usage": usage(1)});
        let mut events = vec![json!({"type": "message_start", "message": start}), json!({"type": "novelty"})];
        for (index, (_, start, deltas)) in blocks.iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
            events.extend(
                deltas.iter().map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT}}));
        events.push(json!({"type": "message_stop"}));
        let content: Vec<_> = blocks.into_iter().map(|(block, ..)| block).collect();
        (json!({"id": self.id, "content": content, "stop_reason": stop, "usage": usage(OUTPUT)}), events)
    }

    fn chat(&self) -> (Value, Vec<Value>) {
        let details = json!([{"type": "reasoning.encrypted", "data": self.signature}]);
        let call = |(id, name, _): &(String, &str, Value), arguments: &str| {
            let function = json!({"name": name, "arguments": arguments});
            let extra = json!({"google": {"seal": id}});
            json!({"id": id, "type": "function", "function": function, "extra_content": extra})
        };
        let mut deltas = vec![json!({"role": "assistant", "reasoning_details": details})];
        deltas.extend(halves(&self.text).map(|text| json!({"content": text})));
        for (index, whole) in self.calls.iter().enumerate() {
            let [first, second] = halves(&whole.2.to_string());
            let mut start = call(whole, &first);
            start["index"] = index.into();
            deltas.push(json!({"tool_calls": [start]}));
            deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": second}}]}));
        }
        let stop = if self.calls.is_empty() { "stop" } else { "tool_calls" };
        let usage = json!({"prompt_tokens": self.input, "completion_tokens": OUTPUT, "total_tokens": self.input + OUTPUT});
        let mut events = vec![json!({"choices": [], "novelty": 1})];
        events.extend(deltas.iter().map(|delta| json!({"choices": [{"index": 0, "delta": delta}]})));
        events.push(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": stop}]}));
        events.push(json!({"choices": [], "usage": usage}));
        let mut message = json!({"role": "assistant", "reasoning_details": details, "content": self.text});
        if !self.calls.is_empty() {
            message["tool_calls"] =
                self.calls.iter().map(|whole| call(whole, &whole.2.to_string())).collect();
        }
        (
            json!({"id": self.id, "choices": [{"message": message, "finish_reason": stop}], "usage": usage}),
            events,
        )
    }

    fn responses(&self) -> (Value, Vec<Value>) {
        let mut output = vec![
            json!({"type": "reasoning", "id": format!("rs_{}", self.id), "summary": [], "encrypted_content": self.signature}),
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": self.text}]}),
        ];
        output.extend(self.calls.iter().map(|(id, name, arguments)| {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()})
        }));
        let usage =
            json!({"input_tokens": self.input, "output_tokens": OUTPUT, "total_tokens": self.input + OUTPUT});
        let mut reply = json!({"id": self.id, "output": output, "usage": usage});
        if self.drops_reasoning {
            reply["input_transformations"] =
                json!([{"type": "reasoning", "action": "removed", "reason": "prefix_mismatch"}]);
        }
        let created = json!({"type": "response.created", "response": {"id": self.id, "output": []}});
        let mut events = vec![created, json!({"type": "novelty"})];
        for (index, item) in output.iter().enumerate() {
            events.push(json!({"type": "response.output_item.added", "output_index": index, "item": item}));
            if let Some(text) = item.pointer("/content/0/text") {
                events.push(
                    json!({"type": "response.output_text.delta", "output_index": index, "delta": text}),
                );
            }
            if let Some(arguments) = item.get("arguments") {
                events.push(json!({"type": "response.function_call_arguments.delta", "output_index": index, "delta": arguments}));
            }
            events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        }
        events.push(json!({"type": "response.completed", "response": reply}));
        events.iter_mut().enumerate().for_each(|(number, event)| event["sequence_number"] = number.into());
        (reply, events)
    }

    fn gemini(&self) -> (Value, Vec<Value>) {
        let call = |(id, name, args): &(String, &str, Value)| json!({"functionCall": {"id": id, "name": name, "args": args}});
        let mut calls: Vec<_> = self.calls.iter().map(call).collect();
        calls.iter_mut().take(1).for_each(|first| first["thoughtSignature"] = json!(self.signature));
        let chunk = |parts: &[Value]| json!({"candidates": [{"content": {"role": "model", "parts": parts}}], "novelty": 1});
        let finished = |mut chunk: Value| {
            chunk["candidates"][0]["finishReason"] = "STOP".into();
            chunk["usageMetadata"] = json!({"promptTokenCount": self.input, "candidatesTokenCount": OUTPUT, "totalTokenCount": self.input + OUTPUT});
            chunk
        };
        let parts = halves(&self.text).map(|text| json!({"text": text})).into_iter().chain(calls.clone());
        let mut events: Vec<_> = parts.map(|part| chunk(&[part])).collect();
        let last = finished(events.pop().unwrap());
        (finished(chunk(&[vec![json!({"text": self.text})], calls].concat())), [events, vec![last]].concat())
    }
}

pub fn history(body: &Value) -> &[Value] {
    ["messages", "input", "contents"].iter().find_map(|key| body[key].as_array()).unwrap()
}

pub fn input_tokens(body: &Value) -> u64 {
    body.to_string().len() as u64 / 4
}

/// Whether the history of `later` starts with that of `earlier`, as the cache sees it.
pub fn extends(later: &Value, earlier: &Value) -> bool {
    let unmarked = |body| history(body).iter().map(unmarked).collect::<Vec<_>>();
    unmarked(later).starts_with(&unmarked(earlier))
}

fn unmarked(value: &Value) -> Value {
    match value {
        Value::Object(members)
            if members.get("type").is_some_and(|it| it == "text" || it == "input_text") =>
        {
            members["text"].clone()
        }
        Value::Object(members) => members
            .iter()
            .filter(|(key, _)| !key.contains("cache_"))
            .map(|(key, it)| (key, unmarked(it)))
            .collect(),
        Value::Array(items) if items.len() == 1 => unmarked(&items[0]),
        Value::Array(items) => items.iter().map(unmarked).collect(),
        other => other.clone(),
    }
}

/// The hash of all that stands ahead of each message, and of the end.
fn prefixes(body: &Value) -> Vec<u64> {
    let text = |value: &Value| {
        let mut value = unmarked(value);
        value.sort_all_objects();
        value.to_string()
    };
    let mut prefixes = vec![hash(text(&json!([body["system"], body["tools"]])))];
    for (index, message) in history(body).iter().enumerate() {
        prefixes.push(hash((prefixes[index], text(message))));
    }
    prefixes
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The signatures in some JSON.
pub fn signatures(json: &str) -> impl Iterator<Item = &str> {
    json.split("\"sig-").skip(1).filter_map(|rest| rest.split('"').next())
}

/// Every call has its result in what comes next. Gemini wants them in one message, in order, and the first signed.
fn check_pairing(format: Format, body: &Value) {
    let mut waiting = Vec::new();
    for message in history(body) {
        let blocks = ["content", "parts", "tool_calls"]
            .into_iter()
            .filter_map(|key| message[key].as_array())
            .flatten();
        let mut results = Vec::new();
        let expected = waiting.clone();
        for block in blocks.chain([message]) {
            let first = |pointers: &[&str]| pointers.iter().find_map(|pointer| block.pointer(pointer));
            if matches!(block["type"].as_str(), Some("tool_use" | "function" | "function_call")) {
                waiting.extend(first(&["/id", "/call_id"]));
            } else if let Some(id) = first(&["/functionCall/id"]) {
                assert!(
                    !waiting.is_empty() || block["thoughtSignature"].is_string(),
                    "an unsigned call: {message}"
                );
                waiting.push(id);
            } else if let Some(id) =
                first(&["/tool_use_id", "/tool_call_id", "/call_id", "/functionResponse/id"])
            {
                waiting
                    .remove(waiting.iter().position(|&call| call == id).expect("a result without its call"));
                results.push(id);
            }
        }
        assert!(format != Gemini || results == expected, "results apart or out of order: {results:?}");
        assert!(format != Anthropic || results.len() == expected.len(), "results apart: {results:?}");
    }
    assert!(waiting.is_empty(), "calls without results: {waiting:?}");
}

fn first_hidden(body: &str) -> String {
    let mut ids =
        body.split("recall f").skip(1).filter(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
    let id =
        ids.next().unwrap_or("0.0").split(|letter: char| !letter.is_ascii_digit() && letter != '.').next();
    format!("f{}", id.unwrap().trim_end_matches('.'))
}

fn halves(text: &str) -> [String; 2] {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first.into(), second.into()]
}

fn stream(format: Format, events: &[Value]) -> String {
    let event = |data: &Value| match data["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {data}\n\n"),
        None if format == Gemini => format!("data: {data}\r\n\r\n"),
        None => format!("data: {data}\n\n"),
    };
    let end = if format == OpenAiChat { "data: [DONE]\n\n" } else { "" };
    events.iter().map(event).collect::<String>() + end
}
