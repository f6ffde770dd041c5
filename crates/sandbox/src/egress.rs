//! The proxy through which the API server makes every call except those to etcd.
//!
//! Charts register APIServices and conversion webhooks at cluster addresses, which on the user's machine belong to
//! whatever network it is in. The API server's egress selector sends all such calls here as HTTP `CONNECT`
//! requests, and only those for loopback go through.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixListener, UnixStream};

use crate::background::Background;
use crate::error::{During, Error};

pub(crate) const SOCKET: &str = "egress.sock";

/// The API server's configuration. The socket's path is relative to its working folder.
pub(crate) fn configuration() -> Value {
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": SOCKET}}});
    json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": (["cluster", "controlplane"].map(|name| json!({"name": name, "connection": connection}))),
    })
}

pub(crate) fn start(folder: &Path) -> Result<Background, Error> {
    let path = folder.join(SOCKET);
    let listener = std::os::unix::net::UnixListener::bind(&path)
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
        .during(format_args!("listen on {}", path.display()))?;
    Background::spawn(async move {
        let Ok(listener) = UnixListener::from_std(listener) else { return };
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(tunnel(stream));
        }
    })
}

async fn tunnel(caller: UnixStream) -> io::Result<()> {
    let mut caller = BufReader::new(caller);
    let mut head = String::new();
    while caller.read_line(&mut head).await? > 0 && !head.ends_with("\r\n\r\n") {}
    let Some(address) = head.split(' ').nth(1).and_then(loopback_address) else {
        return caller.write_all(b"HTTP/1.1 403 The sandbox reaches only loopback\r\n\r\n").await;
    };
    let Ok(mut target) = TcpStream::connect(address).await else {
        return caller.write_all(b"HTTP/1.1 502 Connection refused\r\n\r\n").await;
    };
    target.set_nodelay(true)?;
    caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut caller, &mut target).await.map(drop)
}

/// Names are never looked up, since a DNS query would itself leave loopback.
fn loopback_address(target: &str) -> Option<SocketAddr> {
    let address = match target.strip_prefix("localhost:") {
        Some(port) => SocketAddr::from((Ipv4Addr::LOCALHOST, port.parse().ok()?)),
        None => target.parse().ok()?,
    };
    address.ip().is_loopback().then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_targets_pass() {
        for target in ["127.0.0.1:443", "[::1]:443", "localhost:8443"] {
            assert!(loopback_address(target).is_some(), "{target}");
        }
        for target in ["10.96.0.7:443", "10.244.0.2:9443", "hook.shop.svc:443", "localhost.example:443", ""] {
            assert_eq!(loopback_address(target), None, "{target}");
        }
    }
}
