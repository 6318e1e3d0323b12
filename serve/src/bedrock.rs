//! Signing requests to Bedrock with the AWS credentials of the proxy's own machine.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use http::{HeaderName, HeaderValue};
use tokio::sync::Mutex;

const SERVICE: &str = "bedrock";
/// Credentials are looked up again after this long, and whenever they have less than this left.
const FRESH_FOR: Duration = Duration::from_secs(300);

pub(crate) struct Bedrock {
    region: String,
    /// With the time until which they are used.
    credentials: Mutex<Option<(Credentials, SystemTime)>>,
}

/// Signs the rounds of one exchange.
#[derive(Clone)]
pub(crate) struct Signer {
    region: String,
    credentials: Credentials,
}

impl Bedrock {
    pub fn new(region: &str) -> Result<Self> {
        Ok(Self { region: region.into(), credentials: Mutex::default() })
    }

    pub async fn signer(&self) -> Result<Signer> {
        let mut known = self.credentials.lock().await;
        let credentials = match &*known {
            Some((credentials, until)) if SystemTime::now() < *until => credentials.clone(),
            _ => known.insert(self.look_up().await?).0.clone(),
        };
        Ok(Signer { region: self.region.clone(), credentials })
    }

    async fn look_up(&self) -> Result<(Credentials, SystemTime)> {
        let chain = DefaultCredentialsChain::builder().region(Region::new(self.region.clone())).build().await;
        let credentials = chain.provide_credentials().await.context("the proxy has no AWS credentials")?;
        let mut until = SystemTime::now() + FRESH_FOR;
        if let Some(expiry) = credentials.expiry() {
            until = until.min(expiry - FRESH_FOR);
        }
        Ok((credentials, until))
    }
}

impl Signer {
    /// The request's body must be whole.
    pub fn sign(&self, request: &mut reqwest::Request) -> Result<()> {
        let identity = self.credentials.clone().into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(SERVICE)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let headers = request.headers().iter().filter(|(name, _)| name.as_str().starts_with("x-amz"));
        let headers = headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
        let signable =
            SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body)?;
        let (instructions, _signature) = sign(signable, &parameters.into())?.into_parts();
        for (name, value) in instructions.headers() {
            request.headers_mut().insert(HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
        }
        Ok(())
    }
}
