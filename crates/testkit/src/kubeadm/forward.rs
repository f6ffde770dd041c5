//! Port forwarding, which is the only way into a cluster's network.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::sync::Arc;

use super::LinuxNamespaces;
use windlass_sandbox::Error;
use windlass_sandbox::background::Background;
use windlass_sandbox::http_server;

/// A loopback port that leads to an address in a cluster, until it is dropped.
pub struct Forward {
    port: u16,
    _task: Background,
}

impl Forward {
    pub(super) fn start(namespaces: &Arc<LinuxNamespaces>, target: SocketAddr) -> Result<Self, Error> {
        let (listener, port) = http_server::listen(0)?;
        let namespaces = Arc::clone(namespaces);
        let task = Background::spawn(async move {
            if let Err(error) = relay(listener, &namespaces, target).await {
                tracing::error!(%error, %target, "cannot forward");
            }
        })?;
        Ok(Self { port, _task: task })
    }

    /// The address on loopback.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }
}

/// A socket stays in the network where it was made, so each is handed to a `socat` that runs inside.
async fn relay(
    listener: TcpListener,
    namespaces: &LinuxNamespaces,
    target: SocketAddr,
) -> std::io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let mut socat = tokio::process::Command::from(namespaces.command("chroot"));
        socat.args(["system", "socat", "FD:0", &format!("TCP:{target},nodelay")]);
        socat.stdin(OwnedFd::from(stream.into_std()?)).stdout(Stdio::null()).stderr(Stdio::null());
        let mut socat = socat.spawn()?;
        tokio::spawn(async move { socat.wait().await });
    }
}
