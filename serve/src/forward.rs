//! One request, from the caller to its upstream and back.

use std::io::Read;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, EXPECT, HOST, ORIGIN, UPGRADE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};
use tersec::Exchanger;
use tersec::exchange::{Addressee, Caller, Middleware};

use crate::server::Proxy;
use crate::upstream::is_bedrocks;

/// Headers that belong to one connection.
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// What a caller's signature for AWS comes with.
const SIGNED_WITH: [&str; 3] = ["x-amz-date", "x-amz-security-token", "x-amz-content-sha256"];

type Refusal = (StatusCode, String);

pub(crate) async fn forward(State(proxy): State<Arc<Proxy>>, mut request: Request) -> Response {
    let is_admitted = proxy.guard.admits(&mut request);
    let addressee = Addressee::of(request.uri(), request.headers());
    let response = if is_admitted {
        send(proxy, request, addressee).await
    } else {
        Err((
            StatusCode::UNAUTHORIZED,
            "give this proxy's token in `x-tersec-token`, or after /token/".into(),
        ))
    };
    response.unwrap_or_else(|(status, why)| {
        (status, [(CONTENT_TYPE, "application/json")], addressee.error(status.as_u16(), &why)).into_response()
    })
}

async fn send(proxy: Arc<Proxy>, request: Request, addressee: Addressee) -> Result<Response, Refusal> {
    let (mut head, body) = request.into_parts();
    // This status makes Codex use HTTP at once.
    if head.headers.get(UPGRADE).is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        return Err((StatusCode::UPGRADE_REQUIRED, "WebSockets are not forwarded; use HTTP".into()));
    }
    let url = proxy.routing.url(&head.uri, &addressee).map_err(|(status, why)| (status, why.into()))?;
    let is_concerned = url.as_str().parse().is_ok_and(|uri| Exchanger::concerns(&head.method, &uri));
    drop_hop_by_hop(&mut head.headers);
    head.headers.remove(HOST);
    head.headers.remove(EXPECT);
    // An exchange reads these and takes them off.
    for name in Caller::HEADERS {
        if !is_concerned {
            head.headers.remove(name);
        } else if let Some(known) = proxy.caller.get(name) {
            head.headers.entry(name).or_insert(known.clone());
        }
    }

    let mut signer = None;
    if let Some(bedrock) = &proxy.bedrock
        && needs_signature(&head)
    {
        unsign(&mut head.headers)?;
        signer = Some(bedrock.signer().await.map_err(|cause| cannot_sign(&proxy, &cause))?);
    }

    let mut request = reqwest::Request::new(head.method, url);
    if is_concerned || signer.is_some() {
        *request.body_mut() = Some(read(&mut head.headers, body, proxy.options.max_body).await?.into());
    } else if !body.is_end_stream() {
        *request.body_mut() = Some(reqwest::Body::wrap_stream(body.into_data_stream()));
    }
    *request.headers_mut() = head.headers;
    let client = if is_concerned {
        let exchanger = if addressee.is_subscription { &proxy.unmarked } else { &proxy.exchanger };
        let noting = Arc::clone(&proxy);
        let mut middleware = Middleware::new(exchanger.clone()).on_end(move |exchange| noting.note(exchange));
        if let Some(signer) = signer {
            middleware = middleware.signed_by(move |round| Ok(signer.sign(round)?));
        }
        middleware.around(proxy.client.clone())
    } else {
        if let Some(signer) = signer {
            signer.sign(&mut request).map_err(|cause| cannot_sign(&proxy, &cause))?;
        }
        proxy.client.clone().into()
    };
    client.execute(request).await.map(respond).map_err(|cause| {
        // The URL may hold a key.
        let why = format!("the upstream did not answer: {:#}", anyhow::Error::from(cause.without_url()));
        proxy.warn(&why);
        (StatusCode::BAD_GATEWAY, why)
    })
}

/// A bearer token is good as it is.
fn needs_signature(head: &Parts) -> bool {
    let authorization = head.headers.get(AUTHORIZATION);
    is_bedrocks(head.uri.path()) && authorization.is_none_or(|it| it.as_bytes().starts_with(b"AWS4-"))
}

/// Takes the caller's signature off. The id of its key stays until the request is signed anew, to tell callers apart.
fn unsign(headers: &mut HeaderMap) -> Result<(), Refusal> {
    // Any site's page can post to this machine, and here it would need no key of its own.
    if headers.contains_key(ORIGIN) {
        return Err((StatusCode::FORBIDDEN, "a request from a web page is not signed".into()));
    }
    for name in SIGNED_WITH {
        headers.remove(name);
    }
    let Some(signature) = headers.remove(AUTHORIZATION) else { return Ok(()) };
    let credential = signature.to_str().ok().and_then(|text| text.split_once("Credential="));
    let key_id = credential.and_then(|(_, scope)| HeaderValue::from_str(scope.split('/').next()?).ok());
    headers.extend(key_id.map(|id| (AUTHORIZATION, id)));
    Ok(())
}

fn cannot_sign(proxy: &Proxy, cause: &anyhow::Error) -> Refusal {
    proxy.warn(&format!("cannot sign for Bedrock: {cause:#}"));
    (StatusCode::BAD_GATEWAY, format!("cannot sign for Bedrock: {cause}"))
}

fn respond(mut response: reqwest::Response) -> Response {
    let status = response.status();
    let mut headers = std::mem::take(response.headers_mut());
    drop_hop_by_hop(&mut headers);
    // The server drops what it has not flushed when a body fails, so it gets a turn to flush first.
    let data = response.bytes_stream().or_else(|cause| async {
        tokio::task::yield_now().await;
        Err(cause)
    });
    let mut response = Response::new(Body::from_stream(data));
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}

/// The whole body, decompressed. One in an encoding that is not known stays as it is.
async fn read(headers: &mut HeaderMap, body: Body, limit: usize) -> Result<Bytes, Refusal> {
    let too_large =
        || (StatusCode::PAYLOAD_TOO_LARGE, format!("the request is over {} MiB (--max-body)", limit >> 20));
    let broken = |cause: &dyn std::fmt::Display| {
        (StatusCode::BAD_REQUEST, format!("cannot read the request: {cause}"))
    };
    let announced =
        usize::try_from(body.size_hint().lower()).ok().filter(|&size| size <= limit).ok_or_else(too_large)?;
    let mut bytes = Vec::with_capacity(announced);
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|cause| broken(&cause))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    let encoding = headers.get(CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase());
    let decoder: Box<dyn Read + Send> = match (encoding.as_deref(), std::io::Cursor::new(bytes)) {
        (Some(b"gzip"), bytes) => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
        (Some(b"deflate"), bytes) => Box::new(flate2::bufread::ZlibDecoder::new(bytes)),
        (Some(b"zstd"), bytes) => {
            Box::new(zstd::Decoder::with_buffer(bytes).map_err(|cause| broken(&cause))?)
        }
        (_, bytes) => return Ok(bytes.into_inner().into()),
    };
    let decode = move || {
        let mut decoded = Vec::new();
        decoder.take(limit as u64 + 1).read_to_end(&mut decoded).map(|_| decoded)
    };
    let decoded = tokio::task::spawn_blocking(decode)
        .await
        .map_err(|cause| broken(&cause))?
        .map_err(|cause| broken(&cause))?;
    if decoded.len() > limit {
        return Err(too_large());
    }
    headers.remove(CONTENT_ENCODING);
    headers.remove(CONTENT_LENGTH);
    Ok(decoded.into())
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let named = headers.get(CONNECTION).and_then(|names| names.to_str().ok()).unwrap_or_default().to_owned();
    for name in named.split(',').map(str::trim).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}
