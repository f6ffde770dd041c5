//! S3-compatible object storage.

use bytes::Bytes;
use reqwest::Method;

use super::Key;
use crate::credentials::{Credential, invalid_credentials};
use crate::error::{FetchError, FetchErrorKind};
use crate::http::{HttpClient, Request, Response, TrustOptions, sigv4};
use crate::location::Protocol;
use crate::{Credentials, Location, MAX_ARCHIVE};

/// A bucket, or a prefix in one, that the store may use.
pub struct Bucket {
    root: Location,
    credential: Credential,
    http: HttpClient,
}

impl Bucket {
    /// `url` reads `s3://HOST/BUCKET/PREFIX`, or has `http://` for a server without TLS. Nothing is sent yet.
    pub fn new(url: &str, region: Option<&str>, credentials: &Credentials) -> Result<Self, FetchError> {
        let location = Location::repository(url)?;
        if location.protocol() == Protocol::Oci || location.path().is_empty() {
            let message = "the store's URL must read s3://HOST/BUCKET/PREFIX, or http://HOST/BUCKET/PREFIX";
            return Err(FetchError::new(FetchErrorKind::InvalidUrl, message));
        }
        let root = location.to_http(false)?;
        let keys = credentials.s3.clone().ok_or_else(|| invalid_credentials("the store has no S3 keys"))?;
        let region = region.unwrap_or_else(|| sigv4::region_of(root.authority())).to_owned();
        let http = HttpClient::new(root.clone(), &credentials.tls, TrustOptions::default())?;
        Ok(Self { root, credential: Credential::S3 { keys, region }, http })
    }

    pub(super) async fn get(&self, key: &Key) -> Result<Option<Bytes>, FetchError> {
        let response = self.send(Method::GET, key, Bytes::new()).await?;
        if response.status() == 404 { Ok(None) } else { response.bytes(MAX_ARCHIVE).await.map(Some) }
    }

    /// Uploads in one request, so there is never a half-finished multipart upload to abort.
    pub(super) async fn put(&self, key: &Key, bytes: Bytes) -> Result<(), FetchError> {
        self.send(Method::PUT, key, bytes).await?.success().map(drop)
    }

    pub(super) async fn delete(&self, key: &Key) -> Result<(), FetchError> {
        let response = self.send(Method::DELETE, key, Bytes::new()).await?;
        if response.status() == 404 { Ok(()) } else { response.success().map(drop) }
    }

    async fn send(&self, method: Method, key: &Key, body: Bytes) -> Result<Response, FetchError> {
        let location = self.root.follow(&key.to_string())?;
        self.http
            .send(Request { method, body, ..Request::get(location, Some((&self.credential, &self.root))) })
            .await
    }
}

impl std::fmt::Debug for Bucket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.root.fmt(f)
    }
}
