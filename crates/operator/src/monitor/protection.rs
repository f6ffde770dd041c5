//! TLS for a port, and a check of its callers' rights.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use http::StatusCode;
use http::header::AUTHORIZATION;
use http::request::Parts;
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio_rustls::TlsAcceptor;
use windlass_cluster::{ApiError, Client, Resource};

use crate::runtime::MANAGER;

/// How a port is protected. The default is not at all.
#[derive(Clone, Default)]
pub struct Protection {
    /// Serve HTTPS.
    pub tls: Option<Tls>,
    /// Have the API server, asked through this client, say who each caller is and whether they may get the path.
    pub reviewer: Option<Client>,
}

/// A server's certificate.
#[derive(Clone)]
pub struct Tls {
    folder: PathBuf,
    self_signed: TlsAcceptor,
}

impl Tls {
    /// Uses `tls.crt` and `tls.key` in a folder, and a self-signed certificate while they are not there.
    pub fn new(folder: impl Into<PathBuf>) -> io::Result<Self> {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()]);
        let made = made.map_err(io::Error::other)?;
        let self_signed = acceptor(made.cert.pem().as_bytes(), made.signing_key.serialize_pem().as_bytes())?;
        let tls = Self { folder: folder.into(), self_signed };
        tls.acceptor().map(|_| tls)
    }

    /// The files are read each time, since they are renewed in place.
    pub(super) fn acceptor(&self) -> io::Result<TlsAcceptor> {
        match std::fs::read(self.folder.join("tls.crt")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(self.self_signed.clone()),
            chain => acceptor(&chain?, &std::fs::read(self.folder.join("tls.key"))?),
        }
    }
}

fn acceptor(chain: &[u8], key: &[u8]) -> io::Result<TlsAcceptor> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().map_err(io::Error::other)?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(io::Error::other)?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(config.map_err(io::Error::other)?).into())
}

impl Protection {
    /// The status to refuse a request with, if it is to be refused.
    pub(super) async fn refusal(&self, request: &Parts) -> Option<StatusCode> {
        review(self.reviewer.as_ref()?, request).await.unwrap_or_else(|error| {
            // The text could echo the token.
            tracing::warn!(code = error.code(), "cannot create the reviews that check a caller's rights");
            Some(StatusCode::INTERNAL_SERVER_ERROR)
        })
    }
}

async fn review(reviewer: &Client, request: &Parts) -> Result<Option<StatusCode>, ApiError> {
    let header =
        request.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.trim().split_once(' '));
    let Some((_, token)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Ok(Some(StatusCode::UNAUTHORIZED));
    };
    let question = json!({"spec": {"token": token.trim()}});
    let who = reviewer.create(&Resource::of::<TokenReview>().at("", ""), &question, MANAGER).await?;
    if who["status"]["authenticated"] != true {
        return Ok(Some(StatusCode::UNAUTHORIZED));
    }
    let user = &who["status"]["user"];
    let question = json!({"spec": {
        "user": user["username"],
        "uid": user["uid"],
        "groups": user["groups"],
        "extra": user["extra"],
        "nonResourceAttributes": {"path": request.uri.path(), "verb": "get"},
    }});
    let may = reviewer.create(&Resource::of::<SubjectAccessReview>().at("", ""), &question, MANAGER).await?;
    Ok((may["status"]["allowed"] != true).then_some(StatusCode::FORBIDDEN))
}
