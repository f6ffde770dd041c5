//! A proxy in front of the API server that fails on request.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::Incoming;
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use windlass_sandbox::background::Background;
use windlass_sandbox::http_server::{self, Body, BoxError, query_value};
use windlass_sandbox::{During, Error};
use windlass_sandbox::{Sandbox, kubeconfig};

/// What the proxy does with a request.
#[derive(Clone, Debug, PartialEq)]
pub enum ProxyAction {
    /// Forward it, and stream the answer back.
    Forward,
    /// Answer with a Kubernetes `Status` of this HTTP code and message, without forwarding.
    Fail(u16, String),
    /// Neither forward nor answer it, for ever.
    Hold,
    /// Forward it, and never answer.
    ForwardUnanswered,
}

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// The API server has not answered yet.
    Pending,
    /// The API server answered with this status, and the client was told.
    Answered(u16),
    /// The proxy answered with this status.
    Failed(u16),
    /// It was never forwarded.
    Held,
    /// The API server answered with this status, and the client was not told.
    Unanswered(u16),
}

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct ApiRequest {
    /// The HTTP method.
    pub method: Method,
    /// The path, without the query.
    pub path: String,
    /// The query, without the question mark.
    pub query: String,
    /// The type of the body, which tells the kinds of patch apart.
    pub content_type: Option<String>,
    /// The user whom the client impersonates.
    pub impersonated_user: Option<String>,
    /// The body.
    pub body: Bytes,
    /// What has become of it so far.
    pub outcome: Outcome,
}

impl ApiRequest {
    /// Whether it can change what is stored: it is not a read, a dry run or an access review.
    pub fn is_write(&self) -> bool {
        let is_review = self.path.starts_with("/apis/auth") && self.path.ends_with("reviews");
        // A deletion carries its options in the body.
        let is_dry_run = query_value(&self.query, "dryRun").is_some()
            || (self.method == Method::DELETE && String::from_utf8_lossy(&self.body).contains("\"dryRun\""));
        !self.method.is_safe() && !is_review && !is_dry_run
    }

    /// Whether it opens a watch.
    pub fn is_watch(&self) -> bool {
        query_value(&self.query, "watch").is_some_and(|watch| watch == "true" || watch == "1")
    }
}

type Rule = Box<dyn FnMut(&ApiRequest) -> ProxyAction + Send>;

/// A loopback proxy between a client and a [`Sandbox`]. Dropping it closes every connection.
pub struct FaultProxy {
    kubeconfig: PathBuf,
    config: kube::Config,
    shared: Arc<Shared>,
    _server: Background,
}

struct Shared {
    upstream: String,
    send: Box<dyn Fn(Request<Full<Bytes>>) -> legacy::ResponseFuture + Send + Sync>,
    rule: Mutex<Rule>,
    log: watch::Sender<Vec<ApiRequest>>,
    drop_watches: watch::Sender<()>,
}

impl FaultProxy {
    /// Starts a proxy that forwards everything, for a client that is `admin` in the group `system:masters`.
    pub fn start(sandbox: &Sandbox) -> Result<Self, Error> {
        Self::start_as(sandbox, "admin", &["system:masters"])
    }

    /// Like [`Self::start`], for any user.
    pub fn start_as(sandbox: &Sandbox, user: &str, groups: &[&str]) -> Result<Self, Error> {
        let (listener, port) = http_server::listen(0)?;
        let text = sandbox.kubeconfig_text(&format!("https://127.0.0.1:{port}"), user, groups)?;
        let config = kubeconfig::config(&text)?;
        // The connector trusts the sandbox's authority and has no credentials. The client's own token is forwarded.
        let connector = config.rustls_https_connector().during("configure TLS")?;
        let client = legacy::Client::builder(TokioExecutor::new()).build(connector);
        let shared = Arc::new(Shared {
            upstream: sandbox.url().into(),
            send: Box::new(move |request| client.request(request)),
            rule: Mutex::new(Box::new(|_| ProxyAction::Forward)),
            log: watch::Sender::default(),
            drop_watches: watch::Sender::default(),
        });
        let state = Arc::clone(&shared);
        let handle = move |request| Arc::clone(&state).handle(request);
        let tls = sandbox.authority().acceptor(false)?;
        let server = Background::spawn(http_server::serve(listener, Some(tls), handle))?;
        Ok(Self { kubeconfig: sandbox.save_kubeconfig(&text)?, config, shared, _server: server })
    }

    /// A kubeconfig that leads through the proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A client's configuration that leads through the proxy.
    pub fn config(&self) -> kube::Config {
        self.config.clone()
    }

    /// Replaces the rule that decides what happens to each new request. It is called for one request at a time.
    pub fn set_rule(&self, rule: impl FnMut(&ApiRequest) -> ProxyAction + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<ApiRequest> {
        self.shared.log.borrow().clone()
    }

    /// Waits for the first request, past or future, that is [`Outcome::Held`] or [`Outcome::Unanswered`].
    pub async fn stalled(&self) -> ApiRequest {
        self.wait_for(|request| matches!(request.outcome, Outcome::Held | Outcome::Unanswered(_))).await
    }

    /// Waits for the first request, past or future, that is `wanted`.
    pub async fn wait_for(&self, wanted: impl Fn(&ApiRequest) -> bool) -> ApiRequest {
        let mut log = self.shared.log.subscribe();
        loop {
            if let Some(request) = log.borrow_and_update().iter().find(|request| wanted(request)) {
                return request.clone();
            }
            // The sender lives as long as `self`.
            let _ = log.changed().await;
        }
    }

    /// Breaks the connection of every open watch.
    pub fn drop_watches(&self) {
        self.shared.drop_watches.send_replace(());
    }
}

impl Shared {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, BoxError> {
        let (mut head, body) = request.into_parts();
        let text_of = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).map(String::from);
        let seen = ApiRequest {
            method: head.method.clone(),
            path: head.uri.path().into(),
            query: head.uri.query().unwrap_or_default().into(),
            content_type: text_of("content-type"),
            impersonated_user: text_of("impersonate-user"),
            body: body.collect().await?.to_bytes(),
            outcome: Outcome::Pending,
        };
        let verdict = (self.rule.lock())(&seen);
        let is_watch = seen.is_watch();
        let body = seen.body.clone();
        let mut dropped = self.drop_watches.subscribe();
        let mut position = 0;
        self.log.send_modify(|log| {
            position = log.len();
            log.push(seen);
        });
        let log = self.log.clone();
        let record = move |outcome| log.send_modify(|log| log[position].outcome = outcome);

        let answers = match verdict {
            ProxyAction::Forward => true,
            ProxyAction::ForwardUnanswered => false,
            ProxyAction::Fail(code, message) => {
                record(Outcome::Failed(code));
                return Ok(failure(StatusCode::from_u16(code)?, &message));
            }
            ProxyAction::Hold => {
                record(Outcome::Held);
                return std::future::pending().await;
            }
        };
        head.uri = format!("{}{}", self.upstream, head.uri).parse()?;
        head.headers.remove(header::HOST);
        let sent = (self.send)(Request::from_parts(head, Full::new(body)));
        // A task of its own sees the request through, and logs its result, even if the client hangs up.
        let forwarded = tokio::spawn(async move {
            let response = sent.await.inspect_err(|_| record(Outcome::Failed(502)))?;
            let code = response.status().as_u16();
            record(if answers { Outcome::Answered(code) } else { Outcome::Unanswered(code) });
            Ok::<_, BoxError>(response)
        });
        let response = match forwarded.await? {
            Ok(_) if !answers => return std::future::pending().await,
            Ok(response) => response,
            Err(error) => return Ok(failure(StatusCode::BAD_GATEWAY, &error.to_string())),
        };
        Ok(response.map(|body| {
            let body = body.map_err(BoxError::from);
            if !is_watch {
                return body.boxed_unsync();
            }
            let broken = futures::stream::once(async move {
                let _ = dropped.changed().await;
                Some(Err("the watch was dropped".into()))
            });
            let frames = BodyStream::new(body).map(Some).chain(futures::stream::iter([None]));
            let frames =
                futures::stream::select(frames, broken).scan((), |(), frame| std::future::ready(frame));
            StreamBody::new(frames).boxed_unsync()
        }))
    }
}

fn failure(code: StatusCode, message: &str) -> Response<Body> {
    let reason = match code {
        StatusCode::INTERNAL_SERVER_ERROR => "InternalError".into(),
        StatusCode::UNPROCESSABLE_ENTITY => "Invalid".into(),
        StatusCode::GATEWAY_TIMEOUT => "Timeout".into(),
        _ => code.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    let status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code.as_u16(),
        "reason": reason,
        "message": message,
    });
    http_server::respond(code, "application/json", status.to_string())
}
