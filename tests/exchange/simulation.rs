//! Several users, workers and one store, on a made-up clock. A seed decides all that happens, so a failure repeats.
//!
//! The provider caches, and refuses reasoning whose history has changed. So any state that is lost or wrong shows.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;
use tersec::Format;
use tersec::exchange::{Action, Event, Exchange, Exchanger, Load, Save};

use crate::agent::{Agent, eager, exchanger};
use crate::faulty_store::FaultyStore;
use crate::provider::{Provider, signatures};

const USERS: usize = 3;
const WORKERS: usize = 3;
const KEYS: [[&str; 2]; USERS] = [["ann", "ann-renewed"], ["bob", "bob-renewed"], ["cy", "cy-renewed"]];
const TASKS: [&str; USERS] = ["The task of Ann.", "The task of Bob.", "The task of Cy."];
/// How long a stalled store holds a call, in milliseconds.
const STALL: u64 = 30_000;

/// What the store does for a stretch of turns.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Weather {
    Fine,
    Fails,
    Stalls,
    /// It has restarted, and is empty.
    Restarted,
    /// It has forgotten what one turn wrote, and every worker has restarted.
    Forgetful,
    /// It fails, stalls and forgets at random, while users roam and workers restart. State is bound to be lost.
    Chaos,
}

struct World {
    random: TestRng,
    /// In milliseconds.
    now: u64,
    weather: Weather,
    store: Arc<FaultyStore>,
    provider: Provider,
    workers: Vec<Exchanger>,
    users: Vec<User>,
    calls: Vec<Option<Call>>,
    /// What will happen, and when.
    agenda: Vec<(u64, Happening)>,
    /// The time that requests have spent waiting for the store in this stretch.
    waited: u64,
    searches: usize,
    read_from_cache: u32,
    input: u32,
}

struct User {
    agent: Agent,
    /// The one that gave the last reply.
    worker: usize,
    turns_left: u32,
    conversation: Option<String>,
    errand: Errand,
    /// Words from the first result, which are soon hidden.
    first_words: Option<&'static str>,
}

/// What a user's turns are for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Errand {
    Work,
    /// The reply replaces the history.
    SumUp,
    /// The model searches for the user's first result.
    Search,
}

/// One request of a user's, under way.
struct Call {
    user: usize,
    worker: usize,
    exchange: Exchange,
    /// Its reply is thrown away, as when a second tab asks the same.
    is_twin: bool,
    /// The user stops the stream after so many pieces of text.
    stops_after: Option<usize>,
    script: Vec<Vec<&'static str>>,
    /// The signatures in the user's history.
    reasoning: Vec<String>,
    unread: Bytes,
    status: u16,
    text: Vec<u8>,
    /// Counts the operations, since only the latest is waited for.
    operation: u32,
    waits_for_store_since: Option<u64>,
}

enum Happening {
    Ask { user: usize },
    Timer { call: usize },
    Finish { call: usize, operation: u32, work: Work },
}

enum Work {
    Load(Load),
    Save(Save),
    Event(Event),
}

#[test]
fn no_reasoning_is_lost_while_the_store_fails_stalls_restarts_and_forgets() {
    use Weather::{Fails, Fine, Forgetful, Restarted, Stalls};
    for seed in seeds() {
        let mut world = World::new(seed);
        let mut weathers = vec![Fine, Fails, Stalls, Restarted, Forgetful];
        world.run(Fine, 2);
        while !weathers.is_empty() {
            let next = world.below(weathers.len() as u64) as usize;
            world.run(weathers.remove(next), 2);
            // Any worker can now go on, a new one too.
            world.run(Fine, 1);
        }
        assert_eq!(world.provider.unbound, 0, "seed {seed}");
        let share = f64::from(world.read_from_cache) / f64::from(world.input);
        assert!(share > 0.6, "seed {seed}: {share} was read from the cache");
    }
}

#[test]
fn what_was_hidden_outlasts_one_summary_after_another() {
    use Weather::{Fails, Fine, Restarted};
    for seed in seeds() {
        let mut world = World::new(seed);
        // Only a model that does not bind its reasoning has old results hidden.
        world.provider.binds = false;
        for user in &mut world.users {
            user.agent.model = "claude-sonnet-5";
        }
        world.users[0].agent.session = Some("session");
        for _ in 0..2 {
            for (errand, turns) in
                [(Errand::Work, 3), (Errand::SumUp, 1), (Errand::Search, 1), (Errand::Search, 1)]
            {
                for user in &mut world.users {
                    user.errand = errand;
                }
                let weather = match (world.below(4), errand) {
                    (0, _) => Fails,
                    (1, Errand::Work) => Restarted,
                    _ => Fine,
                };
                world.run(weather, turns);
            }
        }
        assert!(world.searches >= 4 * USERS, "seed {seed}");
    }
}

#[test]
fn in_chaos_every_request_is_answered_and_nobody_gets_anothers_words() {
    for seed in seeds() {
        World::new(seed).run(Weather::Chaos, 8);
    }
}

/// `TERSEC_TEST_SEEDS` asks for a longer search.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TERSEC_TEST_SEEDS").map_or(3, |count| count.parse().unwrap())
}

impl World {
    fn new(seed: u64) -> Self {
        let store = Arc::new(FaultyStore::default());
        let user = |task| {
            let mut agent = Agent { model: "claude-opus-5-5", ..Agent::new(Format::Anthropic, eager()) };
            agent.history = vec![json!({"role": "user", "content": task})];
            User {
                agent,
                worker: 0,
                turns_left: 0,
                conversation: None,
                errand: Errand::Work,
                first_words: None,
            }
        };
        Self {
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)),
            now: 0,
            weather: Weather::Fine,
            provider: Provider { binds: true, cache: Some(HashMap::new()), ..Provider::default() },
            workers: (0..WORKERS).map(|_| worker(&store)).collect(),
            store,
            users: TASKS.map(user).into(),
            calls: Vec::new(),
            agenda: Vec::new(),
            waited: 0,
            searches: 0,
            read_from_cache: 0,
            input: 0,
        }
    }

    /// Lets every user take some turns at once, until all is quiet again.
    fn run(&mut self, weather: Weather, turns: u32) {
        self.change_weather(weather);
        let first_call = self.calls.len();
        for user in 0..USERS {
            self.users[user].turns_left = turns;
            let pause = self.below(500);
            self.agenda.push((self.now + pause, Happening::Ask { user }));
        }
        while let Some(next) = (0..self.agenda.len()).min_by_key(|&index| self.agenda[index].0) {
            let (time, happening) = self.agenda.remove(next);
            self.now = self.now.max(time);
            self.happen(happening);
        }
        assert!(self.calls.iter().all(Option::is_none), "an exchange waits for nothing");

        // Those under way when a worker first notices wait in full, once to read and once to write.
        let calls = (self.calls.len() - first_call) as u64;
        assert!(
            weather == Weather::Chaos || self.waited <= 2 * USERS as u64 * 4000 + calls * 200,
            "{}",
            self.waited
        );
        if weather == Weather::Fails {
            assert!(self.workers.iter().any(|worker| worker.store_health().failure.is_some()));
        }
        *self.store.is_down.lock().unwrap() = false;
        for worker in &self.workers {
            worker.recover_store();
            assert_eq!((worker.store_health().failure, worker.store_health().unsaved), (None, 0));
        }
    }

    fn change_weather(&mut self, weather: Weather) {
        self.weather = weather;
        self.waited = 0;
        match weather {
            Weather::Fails => *self.store.is_down.lock().unwrap() = true,
            Weather::Restarted => self.store.entries.lock().unwrap().clear(),
            Weather::Forgetful => {
                self.forget_a_turn();
                self.workers.fill_with(|| worker(&self.store));
            }
            Weather::Fine if self.chance(50) => self.restart_a_worker(),
            _ => {}
        }
    }

    fn forget_a_turn(&mut self) {
        let writes = self.store.ordinary_writes.lock().unwrap().clone();
        let chosen = self.below(writes.len().max(1) as u64) as usize;
        for key in writes.get(chosen).into_iter().flatten() {
            self.store.entries.lock().unwrap().remove(key);
        }
    }

    fn restart_a_worker(&mut self) {
        let index = self.below(WORKERS as u64) as usize;
        self.workers[index] = worker(&self.store);
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Ask { user } => self.ask(user),
            Happening::Timer { call } => self.drive(call, Some(Event::Time(self.time()))),
            Happening::Finish { call, operation, work } => {
                if self.weather == Weather::Chaos {
                    *self.store.is_down.lock().unwrap() = self.chance(25);
                }
                // A job is run even if nobody waits for it any more.
                let event = match work {
                    Work::Load(load) => Event::Loaded(load.run()),
                    Work::Save(save) => Event::Saved(save.run()),
                    Work::Event(event) => event,
                };
                if self.calls[call].as_ref().is_some_and(|call| call.operation == operation) {
                    self.drive(call, Some(event));
                }
            }
        }
    }

    fn ask(&mut self, user: usize) {
        if self.weather == Weather::Chaos && self.chance(30) {
            self.restart_a_worker();
            self.forget_a_turn();
        }
        // Without the store, only the worker that gave the last reply knows of it.
        let roams = matches!(self.weather, Weather::Fine | Weather::Forgetful | Weather::Chaos);
        let worker = if roams { self.below(WORKERS as u64) as usize } else { self.users[user].worker };
        // An archive is found only under the credential that it was made with.
        let is_renewed = self.provider.binds && self.chance(20);
        self.users[user].agent.key = KEYS[user][usize::from(is_renewed)];
        if self.users[user].errand == Errand::SumUp {
            self.users[user].agent.say("Write a detailed summary of the conversation.");
        }
        self.users[user].agent.streams = self.chance(60);
        if self.chance(15) {
            self.begin(user, worker, true);
        }
        self.begin(user, worker, false);
    }

    fn begin(&mut self, user: usize, worker: usize, is_twin: bool) {
        let draw = self.below(10);
        let user_of = &self.users[user];
        let script = match draw {
            _ if user_of.errand == Errand::SumUp => vec![vec![]],
            _ if user_of.errand == Errand::Search => {
                vec![vec![&*format!("find {}", user_of.first_words.unwrap()).leak()], vec![]]
            }
            _ if !self.provider.binds => vec![vec!["fetch"]],
            0 | 1 => vec![vec!["recall"], vec!["fetch"]],
            2 => vec![vec!["recall", "fetch"]],
            3 => vec![vec!["recall"], vec!["recall"], vec![]],
            4 => vec![vec!["529"]],
            5 => vec![vec!["recall"], vec!["529"]],
            6 => vec![vec![]],
            _ => vec![vec!["fetch"]],
        };
        let stops_after = if self.provider.binds && self.users[user].agent.streams && self.chance(25) {
            Some(1 + self.below(4) as usize)
        } else {
            None
        };
        let agent = &self.users[user].agent;
        self.calls.push(Some(Call {
            user,
            worker,
            exchange: self.workers[worker].begin(agent.request(), self.time()),
            is_twin,
            stops_after,
            script,
            reasoning: signatures(&json!(agent.history).to_string()).map(str::to_owned).collect(),
            unread: Bytes::new(),
            status: 0,
            text: Vec::new(),
            operation: 0,
            waits_for_store_since: None,
        }));
        self.drive(self.calls.len() - 1, None);
    }

    /// The driver: it starts each operation, and goes on when that ends or a timer runs out.
    fn drive(&mut self, index: usize, event: Option<Event>) {
        let Some(mut call) = self.calls[index].take() else { return };
        self.agenda
            .retain(|(_, happening)| !matches!(happening, Happening::Timer { call } if *call == index));
        if let Some(since) = call.waits_for_store_since.take() {
            self.waited += self.now - since;
        }
        if let Some(event) = event {
            call.exchange.handle(event);
        }
        while let Some(action) = call.exchange.poll(self.time()) {
            let work = match action {
                Action::Load(load) => Work::Load(load),
                Action::Save(save) => Work::Save(save),
                Action::Send(request) => Work::Event(self.answer(&mut call, request.body())),
                Action::Read if call.unread.is_empty() => Work::Event(Event::End),
                Action::Read => {
                    let size = call.unread.len().min(1 + self.below(600) as usize);
                    Work::Event(Event::Data(call.unread.split_to(size)))
                }
                Action::Compute => {
                    call.exchange.compute();
                    continue;
                }
                Action::Head(head) => {
                    call.status = head.status().as_u16();
                    continue;
                }
                Action::Data(data) => {
                    call.text.extend(data);
                    if call.has_had_enough() {
                        if let Some(save) = call.exchange.abort() {
                            self.start(index, &mut call, Work::Save(save));
                        }
                        return self.end(call, true);
                    }
                    continue;
                }
                Action::Wait(until) => {
                    let millis =
                        |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis();
                    self.agenda
                        .extend(until.map(|time| (millis(time) as u64, Happening::Timer { call: index })));
                    self.calls[index] = Some(call);
                    return;
                }
            };
            self.start(index, &mut call, work);
        }
        self.end(call, false);
    }

    fn start(&mut self, index: usize, call: &mut Call, work: Work) {
        let mut duration = 1 + self.below(20);
        if !matches!(work, Work::Event(_)) {
            call.waits_for_store_since = Some(self.now);
            if self.weather == Weather::Stalls || self.weather == Weather::Chaos && self.chance(15) {
                duration = STALL;
            }
        }
        call.operation += 1;
        self.agenda
            .push((self.now + duration, Happening::Finish { call: index, operation: call.operation, work }));
    }

    fn answer(&mut self, call: &mut Call, body: &[u8]) -> Event {
        let text = str::from_utf8(body).unwrap();
        assert!(TASKS.iter().enumerate().all(|(user, task)| text.contains(task) == (user == call.user)));
        if self.weather != Weather::Chaos {
            let lost = call.reasoning.iter().find(|signature| !text.contains(*signature));
            assert_eq!(lost, None, "under {:?}: {:?}", self.weather, call.exchange.warnings());
        }
        let user = &self.users[call.user];
        if user.errand == Errand::Search && call.exchange.outcome().unwrap().rounds == 1 {
            let (_, found) = text.rsplit_once("tool_result").unwrap();
            assert!(
                found.contains(&format!("{} words", user.first_words.unwrap())),
                "{:?}: {found}",
                self.weather
            );
            self.searches += 1;
        }
        // With a session, nothing need be left of the summary's text.
        if user.errand == Errand::SumUp && user.agent.session.is_none() {
            let done = (0..20).map(|step| format!("Step {step} was done at {}. ", self.now + step));
            self.provider.greeting = Some(done.collect::<String>().leak());
        }
        self.provider.seconds = self.now / 1000;
        self.provider.script = std::mem::take(&mut call.script).into();
        let answer = self.provider.answer(Format::Anthropic, text.contains("\"stream\":true"), body);
        call.script = self.provider.script.drain(..).collect();
        let head = answer.head();
        call.unread = answer.body.into();
        Event::Head(head)
    }

    fn end(&mut self, call: Call, is_stopped: bool) {
        let text = String::from_utf8(call.text).unwrap();
        let outcome = call.exchange.outcome().unwrap();
        assert!(!text.contains("tersec_recall"), "{text}");
        self.read_from_cache += outcome.billed.read;
        self.input += outcome.billed.input;
        if call.is_twin {
            return;
        }
        let user = &mut self.users[call.user];
        if is_stopped || outcome.complete {
            assert_eq!(call.status, 200);
            user.agent.take(&text);
            user.worker = call.worker;
            user.turns_left -= 1;
            let known = user.conversation.get_or_insert_with(|| outcome.conversation.to_string());
            assert!(
                **known == *outcome.conversation
                    || matches!(self.weather, Weather::Chaos | Weather::Forgetful)
            );
            *known = outcome.conversation.to_string();
            if user.errand == Errand::SumUp {
                let summary = &user.agent.history[user.agent.history.len() - 2]["content"][1]["text"];
                let opening =
                    format!("{} So far: <summary>{}</summary>", TASKS[call.user], summary.as_str().unwrap());
                user.agent.history = vec![json!({"role": "user", "content": opening})];
                user.conversation = None;
            } else if let Some(id) = user.agent.history[1]["content"][2]["id"].as_str() {
                user.first_words.get_or_insert_with(|| format!("{id} and some plain").leak());
            }
        } else {
            assert_eq!(outcome.status, Some(529), "{text}");
        }
        if user.turns_left > 0 {
            let pause = if self.chance(5) { 400_000 } else { 100 + self.below(3000) };
            self.agenda.push((self.now + pause, Happening::Ask { user: call.user }));
        }
    }

    fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.now)
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.random.next_u64() % limit
    }

    fn chance(&mut self, percent: u64) -> bool {
        self.below(100) < percent
    }
}

impl Call {
    /// Whether the user stops the stream now. It then keeps less than it was sent.
    fn has_had_enough(&mut self) -> bool {
        let text = str::from_utf8(&self.text).unwrap();
        let piece = self.stops_after.and_then(|pieces| text.match_indices("text_delta").nth(pieces - 1));
        let Some((start, _)) = piece else { return false };
        let end = start + text[start..].find("\n\n").unwrap();
        self.text.truncate(end);
        true
    }
}

fn worker(store: &Arc<FaultyStore>) -> Exchanger {
    // Reasoning that is dropped on purpose would hide what is lost by a fault.
    let settings = "rules = 'shorten(tool=\"fetch\", after=1)'\nhorizon = 50\nreasoning = 'keep'";
    exchanger(settings).store(Arc::clone(store))
}
