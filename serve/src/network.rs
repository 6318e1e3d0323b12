//! How the proxy reaches its upstreams. Under `run`, that is as the command itself would have.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::{Certificate, Client, Identity, NoProxy};

const CONNECT_WITHIN: Duration = Duration::from_secs(30);

/// What is left out is as the environment and the system have it.
#[derive(Default)]
pub(crate) struct Network {
    /// The URL of an HTTP proxy.
    pub proxy: Option<String>,
    /// The hosts that are reached without it, as in `NO_PROXY`.
    pub exempt: String,
    /// A PEM file of authorities to trust besides the system's.
    pub authorities: Option<PathBuf>,
    /// The PEM files of a client certificate and of its key.
    pub identity: Option<[PathBuf; 2]>,
}

impl Network {
    pub fn client(&self) -> Result<Client> {
        let mut client =
            Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(CONNECT_WITHIN);
        if let Some(url) = &self.proxy {
            // The URL may hold a password.
            let proxy =
                reqwest::Proxy::all(url).map_err(|_| anyhow!("the HTTP proxy's address is not a URL"))?;
            client = client.proxy(proxy.no_proxy(NoProxy::from_string(&self.exempt.replace(' ', ","))));
        }
        if let Some(path) = &self.authorities {
            // Node, too, goes on without a file that it cannot read.
            match read(path).and_then(|pem| Ok(Certificate::from_pem_bundle(&pem)?)) {
                Ok(authorities) => client = client.tls_certs_merge(authorities),
                Err(cause) => tracing::warn!("the extra certificates are left out: {cause:#}"),
            }
        }
        if let Some([certificate, key]) = &self.identity {
            let pem = [read(certificate)?, read(key)?].join(&b'\n');
            let identity = Identity::from_pem(&pem);
            client = client.identity(identity.with_context(|| format!("cannot use {}", key.display()))?);
        }
        Ok(client.build()?)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
