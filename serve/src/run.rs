//! A proxy for the life of one command.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::process::ExitStatus;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use tersec::exchange::Totals;
use tokio::process::{Child, Command};

use crate::clients::{self, Launch, Sessions};
use crate::options::Options;
use crate::server::{Proxy, runtime};
use crate::signals::{Signal, Signals};
use crate::successor;
use crate::summary::Payment;
use crate::upstream::{Routing, Upstream};

const LOOK_FOR_SESSIONS_EVERY: Duration = Duration::from_secs(20);

/// What came of a command.
pub struct Ran {
    /// Its exit code, as a shell would give it.
    pub code: u8,
    /// The sums of its exchanges, for each way in which some were paid for.
    pub totals: BTreeMap<Payment, Totals>,
    /// What the user should know.
    pub warnings: Vec<String>,
    /// Some reasoning is bound to what the proxy sent, so its conversation needs tersec to go on.
    pub has_bound: bool,
    /// The process that keeps the proxy up for sessions in the background, if there are any.
    pub successor: Option<u32>,
}

/// Runs `program` with its requests going through a proxy, and on to `upstream` or else to where they would have gone.
pub fn run(
    options: Options,
    upstream: Option<Upstream>,
    program: OsString,
    arguments: Vec<OsString>,
) -> Result<Ran> {
    let runtime = runtime()?;
    let inherited = successor::inherited()?;
    let is_successor = inherited.is_some();
    let listener =
        inherited.map_or_else(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)), Ok).context("cannot listen")?;
    listener.set_nonblocking(true)?;
    let url = format!("http://{}", listener.local_addr()?);
    let Launch { program, arguments, variables, upstreams, network, sessions, caller, .. } =
        clients::launch(program, arguments, &url, upstream)?;
    let mut names: Vec<_> =
        upstreams.iter().map(|it| it.as_ref().map_or("OpenAI".into(), Upstream::to_string)).collect();
    names.dedup();
    tracing::info!(
        "forwarding to {}; the dashboard is at {url}/tersec/{}",
        names.join(", "),
        options.on_renewals()
    );

    let mut proxy = Proxy::new(options, Routing::ByPath(upstreams), &network)?;
    proxy.caller = caller;
    let proxy = Arc::new(proxy);
    let (code, successor) = runtime.block_on(async {
        let mut signals = Signals::new()?;
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let serving = Arc::clone(&proxy);
        let accepting = tokio::net::TcpListener::from_std(listener.try_clone()?)?;
        let served =
            tokio::spawn(async move { serving.answer(accepting, async { drop(stopped.await) }).await });
        if is_successor {
            tokio::select! {
                () = outlast(sessions) => {}
                _ = signals.next() => {}
            }
            return Ok((0, None));
        }

        let child = Command::new(&program).args(arguments).envs(variables).spawn();
        let child = child.with_context(|| format!("cannot run {}", program.display()))?;
        let code = code(wait(child, &mut signals).await?);
        if !sessions.is_some_and(|sessions| sessions.were_left()) {
            return anyhow::Ok((code, None));
        }
        let successor = successor::start(listener).context("cannot keep the proxy up for the background")?;
        // A request that is open may be such a session's.
        drop(stop);
        tokio::select! {
            _ = served => {}
            _ = signals.next() => {}
        }
        Ok((code, Some(successor)))
    })?;
    // This ends the exchanges that the command left open, so that they are counted.
    drop(runtime);
    proxy.finish();
    let totals = proxy.totals.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let has_bound = proxy.has_bound.load(Ordering::Relaxed);
    Ok(Ran { code, totals, warnings: proxy.warnings.latest(), has_bound, successor })
}

/// Returns once none of `sessions` is running. Requests are answered on other threads, so this one may block.
async fn outlast(sessions: Option<Sessions>) {
    loop {
        tokio::time::sleep(LOOK_FOR_SESSIONS_EVERY).await;
        if !sessions.as_ref().is_some_and(Sessions::are_running) {
            return;
        }
    }
}

/// The terminal sends Ctrl-C to the command too, which decides what it means. A termination is passed on.
async fn wait(mut child: Child, signals: &mut Signals) -> Result<ExitStatus> {
    loop {
        tokio::select! {
            status = child.wait() => return Ok(status?),
            signal = signals.next() => if signal != Signal::Interrupt {
                #[cfg(unix)]
                if let Some(id) = child.id().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)) {
                    rustix::process::kill_process(id, rustix::process::Signal::TERM)?;
                }
            }
        }
    }
}

fn code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return (128 + signal) as u8;
    }
    status.code().map_or(1, |code| code as u8)
}
