//! The process that takes over from `run`, for sessions that outlive its command.
//!
//! It is the same command line again, with the listening socket as its standard input. So it finds the same upstreams,
//! and no connection is refused between the two.

use std::net::TcpListener;

use anyhow::Result;

#[cfg(unix)]
const MARK: &str = "TERSEC_IS_SUCCESSOR";

/// Starts it, and returns its id.
#[cfg(unix)]
pub(crate) fn start(listener: TcpListener) -> Result<u32> {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).env(MARK, "1");
    command.stdin(std::os::fd::OwnedFd::from(listener)).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, it gets none of the terminal's signals.
    Ok(command.process_group(0).spawn()?.id())
}

/// The socket that this process has taken over, if it is a successor.
#[cfg(unix)]
pub(crate) fn inherited() -> Result<Option<TcpListener>> {
    use std::os::fd::AsFd;

    if std::env::var_os(MARK).is_none() {
        return Ok(None);
    }
    Ok(Some(std::io::stdin().as_fd().try_clone_to_owned()?.into()))
}

#[cfg(not(unix))]
pub(crate) fn start(_listener: TcpListener) -> Result<u32> {
    anyhow::bail!("on this system a background session needs `tersec serve`")
}

#[cfg(not(unix))]
pub(crate) fn inherited() -> Result<Option<TcpListener>> {
    Ok(None)
}
