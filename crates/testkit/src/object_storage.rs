//! A real S3 server.

use std::path::PathBuf;

use bytes::Bytes;
use reqwest::{Client, Method, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use windlass_sandbox::background::Background;
use windlass_sandbox::http_server;
use windlass_sandbox::processes::Processes;
use windlass_sandbox::{During, Error};

use crate::tools;

/// The parts of `weed server`, each of which listens on two ports.
const PARTS: [&str; 4] = ["s3", "filer", "master", "volume"];
/// Positions in [`PARTS`].
const S3: usize = 0;
const FILER: usize = 1;
const MASTER: usize = 2;

/// Seaweed on loopback, without TLS, with one bucket and one pair of keys.
///
/// What is read and written here goes around S3, through the server's own file interface, so that an S3 client
/// can be checked against it.
pub struct ObjectStorage {
    program: PathBuf,
    /// For HTTP and for gRPC, in the order of [`PARTS`]. They are held while the server is stopped, too.
    ports: Vec<[(TcpSocket, u16); 2]>,
    processes: Processes,
}

impl ObjectStorage {
    /// The bucket's name.
    pub const BUCKET: &str = "charts";
    /// The access key's ID.
    pub const KEY_ID: &str = "sandbox";
    /// The secret access key.
    pub const SECRET_KEY: &str = "storage-secret-key";

    /// Starts the server, installing it first if need be.
    pub fn start() -> Result<Self, Error> {
        let program = tools::seaweedfs()?;
        let ports = PARTS.iter().map(|_| Ok([http_server::reserve()?, http_server::reserve()?]));
        let ports = ports.collect::<Result<_, Error>>()?;
        let mut storage = Self { program, ports, processes: Processes::new()? };
        let identity = json!({
            "name": "sandbox",
            "credentials": [{"accessKey": Self::KEY_ID, "secretKey": Self::SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List"],
        });
        storage.processes.write("s3.json", json!({"identities": [identity]}).to_string())?;
        storage.resume()?;
        Ok(storage)
    }

    /// The `s3://` URL of a prefix in the bucket.
    pub fn url(&self, prefix: &str) -> String {
        format!("s3://127.0.0.1:{}/{}/{prefix}", self.http_port(S3), Self::BUCKET)
    }

    /// Kills the server. Its data and its address stay.
    pub fn stop(&mut self) {
        self.processes.stop();
    }

    /// Starts the server again, and blocks until it takes writes.
    pub fn resume(&mut self) -> Result<(), Error> {
        let ports = PARTS
            .iter()
            .zip(&self.ports)
            .map(|(part, [(_, http), (_, grpc)])| format!("-{part}.port={http} -{part}.port.grpc={grpc}"));
        let flags = format!(
            "-logtostderr server -ip=127.0.0.1 -dir=. -master.peers=none -master.telemetry=false
             -master.volumeSizeLimitMB=256 -volume.max=32 -volume.minFreeSpace=1MiB
             -filer.localSocket=filer.sock -s3 -s3.config=s3.json -s3.localSocket=s3.sock -s3.port.iceberg=0 {}",
            ports.collect::<Vec<_>>().join(" "),
        );
        self.processes.start(&self.program, &flags)?;
        // A write that comes before the volume server has joined makes the master pause for 15 seconds.
        let topology = format!("http://127.0.0.1:{}/dir/status", self.http_port(MASTER));
        self.processes.wait_for("weed", || {
            let answer = send(Method::GET, topology.clone(), Bytes::new());
            Ok(answer.is_ok_and(|(_, body)| String::from_utf8_lossy(&body).contains("DataNodes")))
        })?;
        let probe = self.file("probe");
        let s3 = self.url("").replace("s3:", "http:");
        self.processes.wait_for("weed", || {
            let writes =
                send(Method::PUT, probe.clone(), "probe".into()).is_ok_and(|answer| answer.0.is_success());
            Ok(writes && send(Method::GET, s3.clone(), Bytes::new()).is_ok())
        })
    }

    /// Writes an object.
    pub fn put(&self, key: &str, content: impl Into<Bytes>) -> Result<(), Error> {
        let (status, _) = send(Method::PUT, self.file(key), content.into())?;
        if status.is_success() { Ok(()) } else { Err(status.to_string()).during(format_args!("write {key}")) }
    }

    /// The keys of all objects below a prefix.
    pub fn keys(&self, prefix: &str) -> Result<Vec<String>, Error> {
        /// The bit of a file's mode that marks a folder, in Go.
        const FOLDER: u64 = 1 << 31;
        let (status, body) = send(Method::GET, self.file(&format!("{prefix}/?limit=1000")), Bytes::new())?;
        if status == StatusCode::NOT_FOUND {
            return Ok(Vec::new());
        }
        let listing: Value = serde_json::from_slice(&body).during(format_args!("list {prefix}"))?;
        let mut keys = Vec::new();
        for entry in listing["Entries"].as_array().into_iter().flatten() {
            let name = entry["FullPath"].as_str().and_then(|path| path.rsplit('/').next());
            let key = format!("{prefix}/{}", name.unwrap_or_default());
            let is_folder = entry["Mode"].as_u64().is_some_and(|mode| mode & FOLDER != 0);
            keys.extend(if is_folder { self.keys(&key)? } else { vec![key] });
        }
        Ok(keys)
    }

    fn file(&self, key: &str) -> String {
        format!("http://127.0.0.1:{}/buckets/{}/{key}", self.http_port(FILER), Self::BUCKET)
    }

    fn http_port(&self, part: usize) -> u16 {
        let [(_, http), _] = &self.ports[part];
        *http
    }
}

fn send(method: Method, url: String, body: Bytes) -> Result<(StatusCode, Bytes), Error> {
    let exchange = async move {
        let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
        let answer =
            client.request(method, url).header("accept", "application/json").body(body).send().await?;
        Ok::<_, reqwest::Error>((answer.status(), answer.bytes().await?))
    };
    Background::finish(async { exchange.await.during("ask the S3 server") })
}
