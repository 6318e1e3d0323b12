//! The state in its stores.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tersec::Format;
use tersec::store::{MemoryStore, Result, Store};

use crate::agent::{Agent, eager};
use crate::provider::Provider;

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
        let (mut agent, mut provider) = (Agent::new(Format::Anthropic, eager()), Provider::default());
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
    let (store, keys) = (MemoryStore::new(2500), ["a", "b", "c"].map(String::from));
    let put = |key: &String| store.put(&[(key.clone(), "x".repeat(1000))]).unwrap();
    keys[..2].iter().for_each(put);
    store.get(&keys[..1]).unwrap();
    put(&keys[2]);
    assert!(store.get(&keys).unwrap().iter().map(Option::is_some).eq([true, false, true]));
}

#[test]
fn a_write_is_as_large_as_its_turn_and_holds_no_key() {
    let store = Arc::new(Watched::default());
    let mut agent =
        Agent { key: "sk-secret", ..Agent::new(Format::OpenAiChat, eager().store(Arc::clone(&store))) };
    agent.run(&mut Provider::default(), &[&["fetch"][..]; 80]);
    let writes = store.writes.lock().unwrap();
    let [early, late] = [&writes[20..40], &writes[60..]].map(|writes| writes.iter().sum::<usize>());
    assert!(late < early * 5 / 4, "{writes:?}");
    assert!(!format!("{:?}", store.entries).contains("secret"));
}

#[test]
fn a_long_conversation_does_not_depend_on_entries_that_expire() {
    let store = Arc::new(Watched::default());
    let (mut agent, mut provider) =
        (Agent::new(Format::Anthropic, eager().store(Arc::clone(&store))), Provider::default());
    agent.run(&mut provider, &[&["recall"], &["fetch"]]);
    store.entries.lock().unwrap().retain(|key, _| key.starts_with("reply:"));
    agent.seconds = 2 * 24 * 3600;
    agent.step(&mut provider);
    agent.exchanger = eager().store(store);
    assert!(agent.step(&mut provider).exchange.warnings().is_empty() && provider.last().contains("call_1_0"));
}

#[test]
fn a_store_that_is_down_or_damaged_fails_no_request() {
    let store = Arc::new(Watched::default());
    let (mut agent, mut provider) =
        (Agent::new(Format::Anthropic, eager().store(Arc::clone(&store))), Provider::default());
    agent.run(&mut provider, &[&["recall"], &["fetch"]]);
    store.is_down.store(true, Ordering::Relaxed);
    assert!(agent.step(&mut provider).warned("could not be kept: it is down"));
    store.is_down.store(false, Ordering::Relaxed);
    agent.step(&mut provider);
    agent.exchanger = eager().store(Arc::clone(&store));
    agent.step(&mut provider);
    assert!(provider.last().contains("call_1_0"));

    for (old, new, complaint) in
        [("journal", "diary", "damaged"), ("\"version\":1", "\"version\":9", "newer tersec")]
    {
        store.entries.lock().unwrap().values_mut().for_each(|text| *text = text.replace(old, new));
        agent.exchanger = eager().store(Arc::clone(&store));
        assert!(agent.step(&mut provider).warned(complaint));
    }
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
        let open = || RedisStore::connect(&format!("redis+unix://{}", socket.display())).unwrap();
        check_restarts(open);
        open().put(&[("key".into(), "text".into())]).unwrap();
        open().purge().unwrap();
        assert_eq!(open().get(&["key".into()]).unwrap(), [None]);
    });
    server.kill().unwrap();
    server.wait().unwrap();
    checked.unwrap();
}
