//! The plain bill, beside what the same agent really pays without tersec.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tersec::Format;
use tersec::exchange::{Exchanger, Outcome, Totals};
use tersec::store::MemoryStore;

use crate::agent::{Agent, eager, exchanger, page};
use crate::provider::{Answer, Provider, history};

/// The tokens of each reply's reasoning, of which a request shows nothing.
const REASONING: u64 = 700;

/// A Messages provider's cache and counts, which are unlike tersec's own.
#[derive(Default)]
struct Till {
    /// For each cached prefix, its last use and its lifetime.
    entries: HashMap<String, (u64, u64)>,
    /// Its blocks of reasoning hold nothing.
    is_thoughtless: bool,
}

/// An agent that marks its prompt and its last message, for five minutes.
struct Run {
    agent: Agent,
    provider: Provider,
    till: Till,
    totals: Totals,
}

impl Till {
    fn tokens(&self, block: &Value) -> u64 {
        match block["type"].as_str() {
            Some("thinking") if self.is_thoughtless => 0,
            Some("thinking") => REASONING,
            _ => block.to_string().len() as u64 * 2 / 5,
        }
    }

    fn usage(&mut self, body: &Value, reply: &Value, now: u64) -> Value {
        self.entries.retain(|_, (used, lifetime)| now - *used < *lifetime);
        let messages = history(body).iter().map(|message| &message["content"]);
        let (mut text, mut size) = (String::new(), 0);
        let (mut read, mut written, mut long) = (0, 0, 0);
        for mut block in [&body["tools"], &body["system"]].into_iter().chain(messages).flat_map(blocks) {
            let marker = block.as_object_mut().unwrap().shift_remove("cache_control");
            text += &block.to_string();
            size += self.tokens(&block);
            if let Some((used, _)) = self.entries.get_mut(&text) {
                (*used, read) = (now, size);
            } else if let Some(marker) = marker
                && size >= 1024
            {
                let is_long = marker["ttl"] == "1h";
                self.entries.insert(text.clone(), (now, if is_long { 3600 } else { 300 }));
                written = size;
                long = if is_long { size } else { long };
            }
        }
        let [written, long] = [written, long].map(|end: u64| end.saturating_sub(read));
        json!({
            "input_tokens": size - read - written, "cache_read_input_tokens": read, "cache_creation_input_tokens": written,
            "cache_creation": {"ephemeral_1h_input_tokens": long},
            "output_tokens": blocks(&reply["content"]).iter().map(|block| self.tokens(block)).sum::<u64>(),
        })
    }
}

fn blocks(content: &Value) -> Vec<Value> {
    content.as_array().cloned().unwrap_or_else(|| vec![json!({"type": "text", "text": content})])
}

impl Run {
    fn new(exchanger: Exchanger) -> Self {
        let system = page("prompt").leak();
        let agent = Agent { system, ..Agent::new(Format::Anthropic, exchanger) };
        Self { agent, provider: Provider::default(), till: Till::default(), totals: Totals::default() }
    }

    /// Sends the history after a pause, and returns the reply without adding it.
    fn ask(&mut self, pause: u64) -> (Outcome, String) {
        self.agent.seconds += pause;
        let mut request = self.agent.request();
        let mut body: Value = serde_json::from_slice(request.body()).unwrap();
        let mark = |content: &mut Value| {
            let mut blocks = blocks(content);
            blocks.last_mut().unwrap()["cache_control"] = json!({"type": "ephemeral"});
            *content = blocks.into();
        };
        mark(&mut body["system"]);
        mark(&mut body["messages"].as_array_mut().unwrap().last_mut().unwrap()["content"]);
        *request.body_mut() = body.to_string().into();

        let now = self.agent.seconds;
        let got = self.agent.send(request, |sent| {
            let answer = self.provider.answer(Format::Anthropic, false, sent.body());
            let mut reply: Value = serde_json::from_str(&answer.body).unwrap();
            reply["usage"] = self.till.usage(&serde_json::from_slice(sent.body()).unwrap(), &reply, now);
            Answer { body: reply.to_string(), ..answer }
        });
        self.totals.add(got.outcome());
        println!("{} for {}", got.outcome(), got.outcome().plain_tokens);
        (got.outcome().clone(), got.text)
    }

    /// Reads a page after each of `pauses`.
    fn work(&mut self, pauses: &[u64]) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for &pause in pauses {
            self.provider.script.push_back(vec!["fetch"]);
            let (outcome, reply) = self.ask(pause);
            self.agent.take(&reply);
            outcomes.push(outcome);
        }
        outcomes
    }

    fn start_over(&mut self, task: &str) {
        self.agent.history.clear();
        self.agent.say(task);
    }
}

/// Plays `script` with tersec and without, and returns the share of the bill that was really saved.
#[track_caller]
fn check(exchanger: Exchanger, script: impl Fn(&mut Run)) -> f64 {
    let [with, without] = [exchanger, eager().holdout(1.0)].map(|exchanger| {
        let mut run = Run::new(exchanger);
        script(&mut run);
        run.totals
    });
    let plain = with.dollars + with.saved_dollars;
    assert!((plain / without.dollars - 1.0).abs() < 0.03, "{plain} is shown for {}", without.dollars);
    1.0 - with.dollars / without.dollars
}

#[test]
fn hiding_text_saves_nothing_on_the_reasoning_that_stays() {
    check(eager(), |run| drop(run.work(&[10; 20])));
}

#[test]
fn a_prompt_that_an_earlier_session_left_in_the_cache_is_no_saving() {
    for is_one_process in [true, false] {
        let real = check(exchanger("lifetime = 'short'"), |run| {
            for task in ["One.", "Two.", "Three.", "Four."] {
                run.start_over(task);
                run.work(&[10; 2]);
                if !is_one_process && run.totals.compiled > 0 {
                    run.agent.exchanger = exchanger("lifetime = 'short'");
                }
            }
        });
        assert!(real < 0.01, "{real}");
    }
}

#[test]
fn the_agent_alone_has_its_own_lifetimes() {
    let long = || exchanger("lifetime = 'long'");
    check(long(), |run| drop(run.work(&[10, 10, 1200, 10, 1200, 10, 7200, 10])));
    check(long(), |run| drop(run.work(&[10; 8])));
}

#[test]
fn a_clients_keep_alive_keeps_the_plain_cache_too() {
    check(exchanger(""), |run| {
        run.work(&[10; 5]);
        for _ in 0..3 {
            run.ask(240);
        }
        run.work(&[240, 10]);
    });
}

#[test]
fn an_entry_that_the_provider_keeps_longer_is_kept_for_both() {
    // Only a request that is not rewritten can show it.
    check(exchanger("lifetime = 'short'\nrecall = 'off'"), |run| {
        run.work(&[10; 5]);
        for (_, lifetime) in run.till.entries.values_mut() {
            *lifetime = 3600;
        }
        run.work(&[1200, 10]);
    });
}

#[test]
fn an_entry_that_the_provider_loses_is_lost_to_both() {
    check(exchanger("horizon = 2"), |run| {
        run.work(&[10; 5]);
        run.till.entries.clear();
        run.work(&[10; 2]);
    });
}

#[test]
fn rounds_of_recall_are_no_part_of_the_plain_bill() {
    check(eager(), |run| {
        run.work(&[10; 4]);
        run.provider.script.push_back(vec!["recall"]);
        run.work(&[10; 5]);
    });
}

#[test]
fn another_worker_goes_on_with_the_same_plain_bill() {
    let store = Arc::new(MemoryStore::default());
    let [one, many] = [false, true].map(|changes_worker| {
        let mut run = Run::new(eager());
        for _ in 0..12 {
            if changes_worker {
                run.agent.exchanger = eager().store(Arc::clone(&store));
            }
            run.work(&[10]);
        }
        run.totals
    });
    assert!((one.saved_dollars - many.saved_dollars).abs() < 0.002 * one.dollars, "{one:?} {many:?}");
}

#[test]
fn the_plain_request_never_outgrows_the_window() {
    let settings = "catalogue = '''[claude-sonnet-5]\nlimits.input = 40000'''\nrules = 'shorten(tool=\"fetch\", after=1)'";
    let outcomes = Run::new(exchanger(settings)).work(&[10; 24]);
    let sizes: Vec<_> = outcomes.iter().map(|outcome| outcome.plain_tokens).collect();
    assert!((35_000..=40_000).contains(sizes.iter().max().unwrap()), "{sizes:?}");
    assert!(sizes.windows(2).any(|pair| pair[1] < pair[0] / 2), "{sizes:?}");
}

#[test]
fn shadow_shows_about_what_compiling_saves() {
    let [compiled, watched] = [eager(), eager().shadow(true)].map(|exchanger| {
        // An entry inside the history is sized by our own counts, and these seals are too short to tell of reasoning.
        let mut run = Run { till: Till { is_thoughtless: true, ..Till::default() }, ..Run::new(exchanger) };
        run.work(&[10; 20]);
        run.totals
    });
    let real = 1.0 - compiled.dollars / watched.dollars;
    let shown = watched.would_save_dollars / watched.dollars;
    assert!(real > 0.2 && (shown - real).abs() < 0.05, "{shown} is shown for {real}");
}

#[test]
fn a_reply_that_is_cut_short_is_billed() {
    for format in crate::provider::FORMATS {
        for exchanger in [eager(), eager().shadow(true)] {
            let mut agent = Agent { streams: true, ..Agent::new(format, exchanger) };
            agent.say(&page("task"));
            let got = agent.ask_with(|request| {
                let answer = Provider::default().answer(format, true, request.body());
                let events: Vec<_> = answer
                    .body
                    .split_inclusive("\n\n")
                    .flat_map(|it| it.split_inclusive("\r\n\r\n"))
                    .collect();
                let end = events.iter().position(|event| event.contains("Ré")).unwrap();
                Answer { body: events[..=end].concat(), ..answer }
            });
            let Outcome { complete, billed, .. } = got.outcome();
            assert!(!complete && billed.estimated && billed.input > 1000, "{format}: {billed:?}");
        }
    }
}
