//! Users made up on request. The API server authenticates their tokens by asking this webhook.

use std::collections::HashMap;
use std::sync::Arc;

use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewStatus, UserInfo};
use parking_lot::Mutex;

use crate::background::Background;
use crate::error::{During, Error};
use crate::http_server::{self, Body, BoxError};
use crate::pki::Authority;

type Tokens = Arc<Mutex<HashMap<String, UserInfo>>>;

pub(crate) struct Users {
    tokens: Tokens,
    pub(crate) webhook_url: String,
    _server: Background,
}

impl Users {
    pub(crate) fn start(authority: &Authority) -> Result<Self, Error> {
        let tokens = Tokens::default();
        let known = Arc::clone(&tokens);
        let (listener, port) = http_server::listen(0)?;
        let handle = move |request| review(Arc::clone(&known), request);
        let server =
            Background::spawn(http_server::serve(listener, Some(authority.acceptor(false)?), handle))?;
        Ok(Self { tokens, webhook_url: format!("https://127.0.0.1:{port}"), _server: server })
    }

    pub(crate) fn token(&self, name: &str, groups: &[&str]) -> Result<String, Error> {
        let mut random = [0; 24];
        let source = rustls::crypto::aws_lc_rs::default_provider().secure_random;
        source.fill(&mut random).map_err(rustls::Error::from).during("make a token")?;
        let token = hex::encode(random);
        let groups = groups.iter().map(ToString::to_string).collect();
        let user = UserInfo { username: Some(name.into()), groups: Some(groups), ..UserInfo::default() };
        self.tokens.lock().insert(token.clone(), user);
        Ok(token)
    }
}

async fn review(tokens: Tokens, request: Request<Incoming>) -> Result<Response<Body>, BoxError> {
    let mut review: TokenReview = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let user = review.spec.token.as_ref().and_then(|token| tokens.lock().get(token).cloned());
    review.status =
        Some(TokenReviewStatus { authenticated: Some(user.is_some()), user, ..Default::default() });
    Ok(http_server::respond(StatusCode::OK, "application/json", serde_json::to_vec(&review)?))
}
