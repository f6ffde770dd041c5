//! Live pages: a request that names the page which the browser has is answered when the page differs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{ETAG, IF_NONE_MATCH};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, sleep, timeout};

use crate::app::App;
use crate::mirror::Change;

/// For what no watch reports: pods, Events and the passing of time.
const LOOK_AGAIN: Duration = Duration::from_secs(3);
const SHORTEST_REST: Duration = Duration::from_millis(200);
/// A page rests this many times as long as it took to make, so a slow API server is asked less often.
const REST_PER_WORK: u32 = 4;
const LONGEST_HOLD: Duration = Duration::from_secs(25);

pub(crate) async fn hold_until_changed(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Response {
    if request.method() != Method::GET {
        return next.run(request).await;
    }
    let head = request.into_parts().0;
    let asked = Instant::now();
    let known = head.headers.get(IF_NONE_MATCH);
    if known.is_some() {
        sleep(SHORTEST_REST).await;
    }
    loop {
        let changes = app.changes();
        let started = Instant::now();
        let (parts, body) =
            next.clone().run(Request::from_parts(head.clone(), Body::empty())).await.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        let etag = etag(&body);
        if known.is_none_or(|known| *known != etag) {
            return (parts, [(ETAG, etag)], body).into_response();
        }
        if asked.elapsed() > LONGEST_HOLD {
            return StatusCode::NOT_MODIFIED.into_response();
        }
        let rest = SHORTEST_REST.max(started.elapsed() * REST_PER_WORK);
        let _ = tokio::join!(sleep(rest), timeout(LOOK_AGAIN, change_to(head.uri.path(), changes)));
    }
}

/// A path such as `/releases/shop/web/history` is about one object, and a list is about all.
async fn change_to(path: &str, mut changes: Receiver<Change>) {
    let [_, _, namespace, name, ..] = path.split('/').collect::<Vec<_>>()[..] else {
        return drop(changes.recv().await);
    };
    while let Ok(Some((its_namespace, its_name))) = changes.recv().await {
        if its_namespace == namespace && its_name == name {
            return;
        }
    }
}

fn etag(body: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    body.hash(&mut hasher);
    format!("\"{:x}\"", hasher.finish())
}
