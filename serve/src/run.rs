//! A proxy for the life of one command.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitStatus;
use std::sync::{Arc, PoisonError};

use anyhow::{Context, Result};
use tersec::exchange::Totals;
use tokio::process::{Child, Command};

use crate::clients::{self, Launch};
use crate::options::Options;
use crate::server::{Proxy, listen, runtime};
use crate::signals::{Signal, Signals};
use crate::upstream::{Routing, Upstream};

/// What came of a command.
pub struct Ran {
    /// Its exit code, as a shell would give it.
    pub code: u8,
    /// The sums of its exchanges.
    pub totals: Totals,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// Runs `program` with its requests going through a proxy, and on to `upstream` or else to where they would have gone.
pub fn run(
    options: Options,
    upstream: Option<Upstream>,
    program: OsString,
    arguments: Vec<OsString>,
) -> Result<Ran> {
    let runtime = runtime()?;
    let listener = runtime.block_on(listen(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))))?;
    let url = format!("http://{}", listener.local_addr()?);
    let Launch { program, arguments, variables, upstreams, .. } =
        clients::launch(program, arguments, &url, upstream)?;
    let mut names: Vec<_> =
        upstreams.iter().map(|it| it.as_ref().map_or("OpenAI".into(), Upstream::to_string)).collect();
    names.dedup();
    tracing::info!("forwarding to {}; the dashboard is at {url}/tersec/", names.join(", "));

    let proxy = Arc::new(Proxy::new(options, Routing::ByPath(upstreams))?);
    let status = runtime.block_on(async {
        let signals = Signals::new()?;
        let child = Command::new(&program).args(arguments).envs(variables).spawn();
        let child = child.with_context(|| format!("cannot run {}", program.display()))?;
        let serving = Arc::clone(&proxy);
        tokio::spawn(async move { serving.answer(listener, std::future::pending()).await });
        wait(child, signals).await
    })?;
    // This ends the exchanges that the command left open, so that they are counted.
    drop(runtime);
    proxy.finish();
    let totals = *proxy.totals.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(Ran { code: code(status), totals, warnings: proxy.warnings.latest() })
}

/// The terminal sends Ctrl-C to the command too, which decides what it means. A termination is passed on.
async fn wait(mut child: Child, mut signals: Signals) -> Result<ExitStatus> {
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
