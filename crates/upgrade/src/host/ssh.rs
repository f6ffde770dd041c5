//! One SSH connection, on which commands run as root.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use russh::client::{self, Config, Handle};
use russh::keys::{HashAlg, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{ChannelMsg, Preferred};
use tokio::time::timeout;
use windlass_api::{Reason, ReconcileError};

use super::Credentials;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
const COMMAND_TIMEOUT: Duration = Duration::from_mins(10);
/// How much of a command's output is kept, from its end.
const KEPT: usize = 64 << 10;

/// Where a node's SSH server is, and who logs in.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Endpoint {
    pub(super) node: String,
    pub(super) address: String,
    pub(super) port: u16,
    pub(super) user: String,
}

pub(super) struct Session {
    handle: Handle<HostKeys>,
    /// What stands before a command, and before its input, to make it root's.
    sudo: (&'static str, String),
}

struct Output {
    status: u32,
    out: String,
    errors: String,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Ssh(#[from] russh::Error),
    #[error("its host key {0} is not the one in known_hosts")]
    HostKey(String),
    #[error("{0}")]
    Denied(&'static str),
    #[error("it did not answer in time")]
    Silent,
}

impl Error {
    fn at(self, Endpoint { user, address, port, .. }: &Endpoint) -> ReconcileError {
        let message = format!("ssh {user}@{address}:{port}: {self}");
        match self {
            Self::HostKey(_) => ReconcileError::terminal(Reason::HostKeyRejected, message),
            Self::Denied(_) => ReconcileError::terminal(Reason::Unauthorized, message),
            Self::Ssh(_) | Self::Silent => ReconcileError::transient(Reason::Unreachable, message),
        }
    }
}

struct HostKeys(Vec<PublicKey>);

impl client::Handler for HostKeys {
    type Error = Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        if self.0.iter().any(|known| known.key_data() == key.key_data()) {
            Ok(true)
        } else {
            Err(Error::HostKey(key.fingerprint(HashAlg::Sha256).to_string()))
        }
    }
}

impl Session {
    pub(super) async fn open(endpoint: &Endpoint, credentials: &Credentials) -> Result<Self, ReconcileError> {
        let known = credentials.host_keys(&[&endpoint.address, &endpoint.node], endpoint.port);
        if known.is_empty() {
            let message = format!("known_hosts has no key for {} or {}", endpoint.address, endpoint.node);
            return Err(ReconcileError::terminal(Reason::HostKeyRejected, message));
        }
        let opened = timeout(LOGIN_TIMEOUT, Self::log_in(endpoint, credentials, known)).await;
        opened.unwrap_or(Err(Error::Silent)).map_err(|error| error.at(endpoint))
    }

    async fn log_in(
        endpoint: &Endpoint,
        credentials: &Credentials,
        known: Vec<PublicKey>,
    ) -> Result<Self, Error> {
        // A host has keys of several types, and shows the first that is asked for.
        let mut types = Preferred::default().key.into_owned();
        types.sort_by_key(|kind| {
            !known
                .iter()
                .any(|key| key.algorithm() == *kind || (key.algorithm().is_rsa() && kind.clone().is_rsa()))
        });
        let config = Config {
            preferred: Preferred { key: types.into(), ..Preferred::default() },
            keepalive_interval: Some(Duration::from_secs(15)),
            nodelay: true,
            ..Config::default()
        };
        let address = (endpoint.address.as_str(), endpoint.port);
        let mut handle = client::connect(Arc::new(config), address, HostKeys(known)).await?;
        let mut is_in = false;
        if let Some(key) = &credentials.key {
            let hash = if key.algorithm().is_rsa() {
                handle.best_supported_rsa_hash().await?.flatten()
            } else {
                None
            };
            let key = PrivateKeyWithHashAlg::new(Arc::clone(key), hash.or(Some(HashAlg::Sha256)));
            is_in = handle.authenticate_publickey(&endpoint.user, key).await?.success();
        }
        if let Some(password) = credentials.password.as_ref().filter(|_| !is_in) {
            is_in = handle.authenticate_password(&endpoint.user, password).await?.success();
        }
        if !is_in {
            return Err(Error::Denied("the credentials are not accepted"));
        }
        let mut session = Self { handle, sudo: ("", String::new()) };
        if endpoint.user == "root" {
            return Ok(session);
        }
        // With -k sudo asks always or never, so a password is never taken for a command's input.
        let asking =
            credentials.password.as_ref().map(|password| ("sudo -k -S -p '' ", format!("{password}\n")));
        for sudo in [("sudo -k -n ", String::new())].into_iter().chain(asking) {
            session.sudo = sudo;
            if session.exchange(&["true"], Bytes::new()).await?.status == 0 {
                return Ok(session);
            }
        }
        Err(Error::Denied("sudo is refused, or wants a password that the Secret does not have"))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.handle.is_closed()
    }

    /// Runs a command. Its result is its output, or else its complaint.
    pub(super) async fn run(
        &self,
        at: &Endpoint,
        words: &[&str],
        input: Bytes,
    ) -> Result<Result<String, String>, ReconcileError> {
        let ended = timeout(COMMAND_TIMEOUT, self.exchange(words, input)).await;
        let Output { status, out, errors } =
            ended.unwrap_or(Err(Error::Silent)).map_err(|error| error.at(at))?;
        Ok(if status == 0 { Ok(out) } else { Err(format!("{errors}(exit status {status})")) })
    }

    async fn exchange(&self, words: &[&str], input: Bytes) -> Result<Output, Error> {
        let (mut reader, writer) = self.handle.channel_open_session().await?.split();
        let words: Vec<_> = words.iter().copied().map(quoted).collect();
        writer.exec(false, format!("{}{}", self.sudo.0, words.join(" "))).await?;
        let send = async {
            // A command may end without reading its input, and its exit status says the rest.
            for part in [Bytes::from(self.sudo.1.clone()), input].into_iter().filter(|part| !part.is_empty())
            {
                let _ = writer.data_bytes(part).await;
            }
            let _ = writer.eof().await;
            std::future::pending::<()>().await;
        };
        let mut status = None;
        let mut out = Vec::new();
        let mut errors = Vec::new();
        let receive = async {
            while let Some(message) = reader.wait().await {
                match message {
                    ChannelMsg::Data { data } => keep(&mut out, &data),
                    ChannelMsg::ExtendedData { data, .. } => keep(&mut errors, &data),
                    ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
                    ChannelMsg::Close => break,
                    _ => {}
                }
            }
        };
        tokio::select! {
            () = send => {}
            () = receive => {}
        }
        let [out, errors] = [out, errors].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Output { status: status.ok_or(russh::Error::Disconnect)?, out, errors })
    }
}

fn keep(kept: &mut Vec<u8>, more: &[u8]) {
    kept.extend_from_slice(more);
    kept.drain(..kept.len().saturating_sub(KEPT));
}

/// Text as one word of a shell command.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_takes_any_text_as_one_word() {
        for text in ["", "a b", "it's", "$(echo x) `echo y` \\ \" *\n;"] {
            let printed = std::process::Command::new("sh")
                .arg("-c")
                .arg(format!("printf %s {}", quoted(text)))
                .output();
            assert_eq!(printed.unwrap().stdout, text.as_bytes());
        }
    }
}
