//! Users that are created on request. The API server authenticates their tokens by asking this webhook.
//!
//! Each token is a file in the sandbox's folder, so that a process which attaches to the sandbox can add users too.

use std::fs;
use std::path::{Path, PathBuf};

use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewStatus, UserInfo};
use sha2::{Digest, Sha256};

use crate::background::Background;
use crate::error::{During, Error};
use crate::http_server::{self, Body, BoxError};
use crate::pki::Authority;

/// Starts the webhook for the sandbox in `folder`, and returns it with its URL.
pub(crate) fn start_webhook(folder: &Path, authority: &Authority) -> Result<(Background, String), Error> {
    let (listener, port) = http_server::listen(0)?;
    let folder = folder.to_owned();
    let handle = move |request| review(folder.clone(), request);
    let server = Background::spawn(http_server::serve(listener, Some(authority.acceptor(false)?), handle))?;
    Ok((server, format!("https://127.0.0.1:{port}")))
}

/// Creates a bearer token that authenticates as this user.
pub(crate) fn create_token(folder: &Path, name: &str, groups: &[&str]) -> Result<String, Error> {
    let mut random = [0; 24];
    let generator = rustls::crypto::aws_lc_rs::default_provider().secure_random;
    generator.fill(&mut random).map_err(rustls::Error::from).during("make a token")?;
    let token = hex::encode(random);
    let user = serde_json::json!({"username": name, "groups": groups});
    fs::write(user_file(folder, &token), user.to_string()).during("save a token")?;
    Ok(token)
}

/// The name is a digest, because a client can send any text as its token.
fn user_file(folder: &Path, token: &str) -> PathBuf {
    folder.join(format!("token-{}.json", hex::encode(Sha256::digest(token))))
}

async fn review(folder: PathBuf, request: Request<Incoming>) -> Result<Response<Body>, BoxError> {
    let mut review: TokenReview = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let saved = review.spec.token.as_ref().and_then(|token| fs::read(user_file(&folder, token)).ok());
    let user: Option<UserInfo> = saved.map(|json| serde_json::from_slice(&json)).transpose()?;
    review.status =
        Some(TokenReviewStatus { authenticated: Some(user.is_some()), user, ..Default::default() });
    Ok(http_server::respond(StatusCode::OK, "application/json", serde_json::to_vec(&review)?))
}
