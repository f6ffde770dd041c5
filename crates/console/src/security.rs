//! Middleware that keeps out other users of the machine and other sites in the browser.

use std::io;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use crate::reply::Problem;

/// The content security policy. Even markup that escaped sanitizing could not run a script or load from another host.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'none'; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, browsers would send `Origin: null` to the console too.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-dns-prefetch-control", "off"),
];

/// The bearer token that authenticates the browser. Each run of the console generates a new one.
pub(crate) struct AccessToken {
    token: String,
}

impl AccessToken {
    pub(crate) fn new() -> io::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { token: hex::encode(bytes) })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.token
    }

    fn is_in(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        // Digests are compared, so that the time taken reveals nothing about the token.
        given.is_some_and(|given| Sha256::digest(given) == Sha256::digest(&self.token))
    }
}

/// Rejects requests without the token, which only the URL that `windlass ui` prints contains.
pub(crate) async fn require_token(
    State(token): State<Arc<AccessToken>>,
    request: Request,
    next: Next,
) -> Response {
    if token.is_in(request.headers()) {
        return next.run(request).await;
    }
    Problem::new(StatusCode::UNAUTHORIZED, "This browser does not have the console's token")
        .hint("Open the whole address that `windlass ui` printed. Each run has a token of its own.")
        .into_response()
}

/// Rejects requests from other sites, and adds the headers that stop pages from loading anything from other sites.
pub(crate) async fn require_same_origin(request: Request, next: Next) -> Response {
    let mut response = match rejection_reason(request.headers()) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn rejection_reason(headers: &HeaderMap) -> Option<&'static str> {
    let host = headers.get(HOST).and_then(|value| value.to_str().ok()).unwrap_or_default();
    // Any port is allowed, so that a tunnel works. DNS rebinding needs a foreign host name, which is refused.
    let name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |parts| parts.0);
    if !["127.0.0.1", "localhost", "[::1]"].iter().any(|own| name.eq_ignore_ascii_case(own)) {
        return Some("The console answers only as 127.0.0.1 or localhost.\n");
    }
    let is_own = |origin: &HeaderValue| origin.as_bytes().strip_prefix(b"http://") == Some(host.as_bytes());
    (!headers.get_all(ORIGIN).iter().all(is_own)).then_some("The console answers only its own pages.\n")
}
