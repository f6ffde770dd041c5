//! A chart repository whose content can change while it runs.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{During, Error};
use crate::http_server::BoxError;
use crate::{WebRequest, WebResponse, WebServer};

/// An HTTP chart repository on loopback: `/index.yaml`, with an `ETag`, and `/NAME-VERSION.tgz`.
pub struct ChartServer {
    web: WebServer,
    archives: Arc<Mutex<Archives>>,
}

impl ChartServer {
    /// Starts an empty repository.
    pub fn start() -> Result<Self, Error> {
        let archives = Arc::new(Mutex::new(Archives::default()));
        let served = Arc::clone(&archives);
        Ok(Self { web: WebServer::start(move |request| served.lock().answer(request))?, archives })
    }

    /// The repository's URL.
    pub fn url(&self) -> String {
        self.web.url()
    }

    /// Publishes a chart archive, in place of any with the same name and version.
    pub fn add(&self, archive: impl Into<Bytes>) -> Result<(), Error> {
        let archive = archive.into();
        let mut entry = describe(&archive).during("read the archive's Chart.yaml")?;
        let file = format!("{}-{}.tgz", entry.name, entry.version);
        entry.digest = hex::encode(Sha256::digest(&archive));
        entry.urls = vec![file.clone()];
        entry.created = jiff::Timestamp::now();
        self.archives.lock().0.insert(file, (entry, archive));
        Ok(())
    }

    /// Takes a version out of the index, and its archive off the server.
    pub fn remove(&self, name: &str, version: &str) {
        self.archives.lock().0.remove(&format!("{name}-{version}.tgz"));
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<WebRequest> {
        self.web.requests()
    }

    /// How many requests there have been for `path`.
    pub fn count(&self, path: &str) -> usize {
        self.web.count(path)
    }

    /// Closes every connection and refuses new ones, or comes back on the same port.
    pub fn set_reachable(&self, reachable: bool) -> Result<(), Error> {
        self.web.set_reachable(reachable)
    }
}

/// Makes a chart archive of `files`, whose paths start at the chart's root: `Chart.yaml`, `templates/web.yaml`.
pub fn pack_chart(files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Result<Vec<u8>, Error> {
    let pack = || -> io::Result<_> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.as_ref().len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, format!("chart/{}", path.as_ref()), content.as_ref())?;
        }
        archive.into_inner()?.finish()
    };
    pack().during("pack a chart")
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    api_version: String,
    name: String,
    version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    app_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    icon: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    keywords: Option<Vec<String>>,
    #[serde(skip_deserializing)]
    created: jiff::Timestamp,
    #[serde(skip_deserializing)]
    digest: String,
    #[serde(skip_deserializing)]
    urls: Vec<String>,
}

fn describe(archive: &[u8]) -> Result<Entry, BoxError> {
    for file in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let mut file = file?;
        if file.path()?.iter().skip(1).eq(["Chart.yaml"]) {
            let mut text = String::new();
            file.read_to_string(&mut text)?;
            return Ok(serde_saphyr::from_str(&text)?);
        }
    }
    Err("it has none".into())
}

/// The published archives, by file name.
#[derive(Default)]
struct Archives(BTreeMap<String, (Entry, Bytes)>);

impl Archives {
    fn answer(&self, request: &WebRequest) -> WebResponse {
        match request.path.trim_start_matches('/') {
            "index.yaml" => {
                let Ok(index) = self.index() else { return WebResponse::status(500) };
                let etag = format!("\"{}\"", hex::encode(Sha256::digest(&index)));
                let unchanged = request.header("if-none-match") == Some(&etag);
                if unchanged { WebResponse::status(304) } else { WebResponse::ok(index) }.header("etag", etag)
            }
            file => match self.0.get(file) {
                Some((_, archive)) => WebResponse::ok(archive.clone()),
                None => WebResponse::status(404),
            },
        }
    }

    fn index(&self) -> Result<String, BoxError> {
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        for (entry, _) in self.0.values() {
            entries.entry(&entry.name).or_default().push(entry);
        }
        Ok(serde_saphyr::to_string(&serde_json::json!({"apiVersion": "v1", "entries": entries}))?)
    }
}
