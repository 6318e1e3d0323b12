//! The state in its stores.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tersec::Format;
use tersec::store::{LIFETIME, MemoryStore, Result, Store, entry_lifetime};

use crate::agent::{Agent, eager, exchanger};
use crate::provider::{Provider, extends};

/// A store that notes the size of each write, and can be made to fail.
#[derive(Default)]
struct Watched {
    entries: Mutex<HashMap<String, String>>,
    writes: Mutex<Vec<usize>>,
    is_down: AtomicBool,
}

impl Store for Watched {
    fn get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let found = keys.iter().map(|key| self.entries.lock().unwrap().get(key).cloned());
        if self.is_down.load(Ordering::Relaxed) { Err("it is down".into()) } else { Ok(found.collect()) }
    }

    fn put(&self, entries: &[(String, String)]) -> Result<()> {
        self.get(&[])?;
        self.writes.lock().unwrap().push(entries.iter().map(|(key, text)| key.len() + text.len()).sum());
        self.entries.lock().unwrap().extend(entries.iter().cloned());
        Ok(())
    }
}

/// A process that opens its store anew at each turn sends what a long-lived one does.
fn check_restarts<S: Store + 'static>(open: impl Fn() -> S) {
    let bodies = |restarts: bool| {
        let mut agent = Agent::new(Format::Anthropic, eager());
        let mut provider = Provider::default();
        for turn in 0..20 {
            agent.exchanger = if restarts { agent.exchanger.store(open()) } else { agent.exchanger };
            let script: &[&[&str]] = if turn % 7 == 2 { &[&["recall"], &["fetch"]] } else { &[&["fetch"]] };
            assert_eq!(agent.run(&mut provider, script)[0].exchange.warnings(), [""; 0]);
        }
        provider.bodies
    };
    assert!(bodies(true) == bodies(false));
}

#[test]
fn memory_serves_a_new_exchanger() {
    let store = Arc::new(MemoryStore::default());
    check_restarts(|| Arc::clone(&store));
}

#[test]
fn memory_drops_what_was_least_recently_used() {
    let store = MemoryStore::new(2500);
    let keys = ["a", "b", "c"].map(String::from);
    let put = |key: &String| store.put(&[(key.clone(), "x".repeat(1000))]).unwrap();
    keys[..2].iter().for_each(put);
    store.get(&keys[..1]).unwrap();
    put(&keys[2]);
    assert!(store.get(&keys).unwrap().iter().map(Option::is_some).eq([true, false, true]));
}

/// The bytes that each of some turns writes, under the prompt of that turn.
fn writes(turns: usize, prompt: impl Fn(usize) -> String) -> Vec<usize> {
    let store = Arc::new(Watched::default());
    let mut agent =
        Agent { key: "sk-secret", ..Agent::new(Format::Anthropic, eager().store(Arc::clone(&store))) };
    let mut provider = Provider::default();
    for turn in 0..turns {
        agent.system = prompt(turn).leak();
        agent.run(&mut provider, &[&["fetch"]]);
    }
    assert!(!format!("{:?}", store.entries).contains("secret"));
    store.writes.lock().unwrap().clone()
}

#[test]
fn a_write_is_as_large_as_its_turn_and_holds_no_key() {
    let writes = writes(64, |_| "Be brief.".into());
    let [early, late] = [&writes[18..32], &writes[50..]].map(|writes| writes.iter().sum::<usize>());
    assert!(late < early * 5 / 4, "{writes:?}");
}

#[test]
fn a_prompt_that_changes_at_every_turn_does_not_have_the_past_written_again() {
    let fixed = writes(30, |_| "Be brief.".into());
    let changing = writes(30, |turn| format!("Be brief. Changed files: {}", "a.rs ".repeat(turn)));
    assert!(changing[29] < fixed[29] * 3, "{changing:?} {fixed:?}");
}

#[test]
fn a_conversation_needs_no_entry_that_is_much_older_than_its_last_reply() {
    let store = Arc::new(Watched::default());
    let mut agent = Agent::new(Format::Anthropic, eager().store(Arc::clone(&store)));
    let mut provider = Provider::default();
    agent.run(&mut provider, &[&["recall"], &["fetch"]]);
    let early: Vec<_> = store.entries.lock().unwrap().keys().cloned().collect();
    agent.seconds = (entry_lifetime(LIFETIME) - LIFETIME).as_secs();
    agent.step(&mut provider);
    store.entries.lock().unwrap().retain(|key, _| !early.contains(key));
    agent.exchanger = eager().store(store);
    assert!(agent.step(&mut provider).exchange.warnings().is_empty() && provider.last().contains("call_1_0"));
}

#[test]
fn a_lost_turn_costs_neither_the_hidden_rounds_nor_the_plans_after_it() {
    let last_body = |lost: Option<usize>| {
        let store = Arc::new(Watched::default());
        let worker = || exchanger("horizon = 3").store(Arc::clone(&store));
        let mut agent = Agent::new(Format::Anthropic, worker());
        let mut provider = Provider { cache: Some(HashMap::new()), ..Provider::default() };
        let mut forgotten = Vec::new();
        for turn in 0..14 {
            // The pause makes a rewrite pay, which no replay could know.
            agent.seconds = if turn >= 12 { 7200 } else { 0 };
            provider.seconds = agent.seconds;
            let before = store.entries.lock().unwrap().clone();
            agent.run(&mut provider, if turn == 13 { &[&["recall"], &["fetch"]] } else { &[&["fetch"]] });
            if lost == Some(turn) {
                forgotten.extend(
                    store.entries.lock().unwrap().keys().filter(|key| !before.contains_key(*key)).cloned(),
                );
            }
        }
        assert!(!extends(&provider.bodies[12], &provider.bodies[11]));
        store.entries.lock().unwrap().retain(|key, _| !forgotten.contains(key));
        for _ in 0..2 {
            agent.exchanger = worker();
            agent.run(&mut provider, &[&["fetch"]]);
        }
        assert!(extends(&provider.bodies[16], &provider.bodies[14]), "{lost:?}");
        provider.last()
    };
    let whole = last_body(None);
    for lost in [0, 5, 11] {
        assert!(last_body(Some(lost)) == whole, "{lost}");
    }
}

#[test]
fn a_store_that_is_down_or_damaged_fails_no_request() {
    let store = Arc::new(Watched::default());
    let mut agent = Agent::new(Format::Anthropic, eager().store(Arc::clone(&store)));
    let mut provider = Provider::default();
    store.is_down.store(true, Ordering::Relaxed);
    let got = agent.run(&mut provider, &[&["recall"], &["fetch"]]).remove(0);
    assert!(got.warned("could not be kept: it is down"));
    let health = agent.exchanger.store_health();
    assert_eq!((health.failure.as_deref(), health.unsaved), (Some("it is down"), 1));

    store.is_down.store(false, Ordering::Relaxed);
    agent.step(&mut provider);
    assert_eq!(agent.exchanger.store_health().failure, None);
    agent.exchanger = eager().store(Arc::clone(&store));
    agent.step(&mut provider);
    assert!(provider.last().contains("call_1_0"));

    for (old, new, complaint) in
        [("journal", "diary", "damaged"), ("\"version\":2", "\"version\":9", "newer tersec")]
    {
        store.entries.lock().unwrap().values_mut().for_each(|text| *text = text.replace(old, new));
        agent.exchanger = eager().store(Arc::clone(&store));
        assert!(agent.step(&mut provider).warned(complaint));
    }
}

#[cfg(feature = "sqlite")]
#[test]
fn a_damaged_file_is_set_aside_when_it_is_opened_or_found_out() {
    use tersec::store::SqliteStore;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.sqlite");
    let set_aside = || {
        let names =
            folder.path().read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.contains("damaged") && !name.ends_with("-wal")).count()
    };
    let entries: Vec<_> = (0..200).map(|key| (key.to_string(), "text ".repeat(200))).collect();
    let keys: Vec<_> = entries.iter().map(|(key, _)| key.clone()).collect();

    std::fs::write(&path, "This is no database, though it is long enough to be read as one.".repeat(99))
        .unwrap();
    let store = SqliteStore::open(&path).unwrap();
    assert!(store.damage().unwrap().contains("set aside") && set_aside() == 1);
    store.put(&entries).unwrap();
    drop(store);

    let mut bytes = std::fs::read(&path).unwrap();
    bytes[40_000..].fill(0xff);
    std::fs::write(&path, bytes).unwrap();
    let store = SqliteStore::open(&path).unwrap();
    assert!(store.get(&keys).unwrap_err().to_string().contains("set aside") && set_aside() == 2);
    store.put(&entries).unwrap();
    assert!(store.get(&keys).unwrap().iter().all(Option::is_some));
    store.purge().unwrap();
    assert_eq!(set_aside(), 0);
}

#[cfg(feature = "sqlite")]
#[test]
fn sqlite_outlasts_a_process_until_it_expires_or_is_purged() {
    use tersec::store::SqliteStore;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.sqlite");
    let open = || SqliteStore::open(&path).unwrap();
    check_restarts(open);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&path.metadata().unwrap().permissions()) & 0o077, 0);

    open().put(&[("key".into(), "private".into())]).unwrap();
    assert_eq!(open().expiring_after(std::time::Duration::ZERO).get(&["key".into()]).unwrap(), [None]);
    let is_on_disk = || String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains("private");
    assert!(is_on_disk());
    open().purge().unwrap();
    assert!(!is_on_disk());
}

#[cfg(all(feature = "redis", unix))]
#[test]
#[ignore = "needs redis-server"]
fn redis_serves_every_replica() {
    use tersec::store::RedisStore;
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("redis.sock");
    let mut command = std::process::Command::new("redis-server");
    command.args(["--port", "0", "--save", "", "--loglevel", "warning", "--unixsocket"]).arg(&socket);
    let mut server = command.current_dir(&folder).spawn().unwrap();
    let checked = std::panic::catch_unwind(|| {
        let url = format!("redis+unix://{}", socket.display());
        for _ in (0..500).take_while(|_| !socket.exists()) {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        let open = || RedisStore::connect(&url).unwrap();
        check_restarts(open);
        let idle = open();
        let mut kill = std::process::Command::new("redis-cli");
        assert!(
            kill.arg("-s")
                .arg(&socket)
                .args(["client", "kill", "type", "normal"])
                .output()
                .unwrap()
                .status
                .success()
        );
        idle.put(&[("key".into(), "text".into())]).unwrap();
        open().purge().unwrap();
        assert_eq!(open().get(&["key".into()]).unwrap(), [None]);
    });
    server.kill().unwrap();
    server.wait().unwrap();
    checked.unwrap();
}
