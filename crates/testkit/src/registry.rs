//! A real OCI registry.

use std::net::{Ipv4Addr, TcpStream};
use std::process::{Command, Stdio};

use serde_json::json;

use windlass_sandbox::processes::Processes;
use windlass_sandbox::{Authority, http_server};
use windlass_sandbox::{During, Error};

use crate::tools;

/// The reference registry on loopback, with a password and with TLS from an authority of its own.
pub struct Registry {
    port: u16,
    authority: Authority,
    processes: Processes,
}

impl Registry {
    /// The only user.
    pub const USER: &str = "publisher";
    /// That user's password.
    pub const PASSWORD: &str = "registry-password";

    /// Starts an empty registry, installing it first if need be.
    pub fn start() -> Result<Self, Error> {
        let program = tools::registry()?;
        let mut processes = Processes::new()?;
        let authority = Authority::new()?;
        let (_reservation, port) = http_server::reserve()?;
        let certificate = authority.server()?;
        let hash = bcrypt::hash(Self::PASSWORD, 4);
        processes.write("ca.crt", authority.pem())?;
        processes.write("server.crt", certificate.pem)?;
        processes.write("server.key", certificate.key_pem)?;
        processes.write("htpasswd", format!("{}:{}\n", Self::USER, hash.during("hash a password")?))?;
        let configuration = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": processes.folder().join("data")}},
            "auth": {"htpasswd": {"realm": "sandbox", "path": "htpasswd"}},
            "http": {
                "addr": format!("127.0.0.1:{port}"),
                "tls": {"certificate": "server.crt", "key": "server.key"},
            },
        });
        processes.write("registry.json", configuration.to_string())?;
        processes.start(&program, "serve registry.json")?;
        processes
            .wait_for("docker-registry", || Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()))?;
        Ok(Self { port, authority, processes })
    }

    /// Its host and port.
    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The `oci://` URL of a path in it.
    pub fn url(&self, path: &str) -> String {
        format!("oci://{}/{path}", self.host())
    }

    /// The certificate of the authority that vouches for it, as PEM.
    pub fn authority(&self) -> String {
        self.authority.pem()
    }

    /// Publishes a chart archive below `path`, with real `helm push`.
    pub fn push(&self, path: &str, archive: &[u8]) -> Result<(), Error> {
        let folder = self.processes.folder();
        let file = tempfile::Builder::new().suffix(".tgz").tempfile_in(folder).during("make a file")?;
        std::fs::write(&file, archive).during("write the archive")?;
        let output = Command::new(tools::helm4()?)
            .args(["push", "--ca-file=ca.crt", "--username", Self::USER, "--password", Self::PASSWORD])
            .arg(file.path())
            .arg(self.url(path))
            .current_dir(folder)
            .env_clear()
            .env("HOME", folder)
            .stdin(Stdio::null())
            .output()
            .during("start helm")?;
        if output.status.success() {
            return Ok(());
        }
        Err(String::from_utf8_lossy(&output.stderr).into_owned()).during("push a chart")
    }
}
