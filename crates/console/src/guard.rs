//! What keeps other users of the machine, and other pages in the browser, out.

use std::io;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use crate::reply::Problem;

/// Even markup that slipped through could run nothing, and load nothing from elsewhere.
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

/// The token of one run.
pub(crate) struct Guard {
    token: String,
}

impl Guard {
    pub(crate) fn new() -> io::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { token: hex::encode(bytes) })
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(AUTHORIZATION).and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
        // How long it takes to compare digests says nothing of the token.
        given.is_some_and(|given| Sha256::digest(given) == Sha256::digest(&self.token))
    }
}

/// Keeps out whoever has not seen the printed address.
pub(crate) async fn require_token(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    if guard.admits(request.headers()) {
        return next.run(request).await;
    }
    Problem::new(StatusCode::UNAUTHORIZED, "This browser does not have the console's token")
        .hint("Open the whole address that `windlass ui` printed. Each run has a token of its own.")
        .into_response()
}

/// Keeps out other sites, and keeps pages from loading anything of theirs.
pub(crate) async fn confine(request: Request, next: Next) -> Response {
    let mut response = match objection(request.headers()) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn objection(headers: &HeaderMap) -> Option<&'static str> {
    let host = headers.get(HOST).and_then(|it| it.to_str().ok()).unwrap_or_default();
    // The port may be any, so that a tunnel works. Only a name can be pointed at loopback by someone else.
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |it| it.0);
    if !["127.0.0.1", "localhost", "[::1]"].iter().any(|own| name.eq_ignore_ascii_case(own)) {
        return Some("The console answers only as 127.0.0.1 or localhost.\n");
    }
    let is_own = |origin: &HeaderValue| origin.as_bytes().strip_prefix(b"http://") == Some(host.as_bytes());
    (!headers.get_all(ORIGIN).iter().all(is_own)).then_some("The console answers only its own pages.\n")
}
