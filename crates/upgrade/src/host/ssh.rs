//! An SSH connection that runs commands as root.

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
/// How many bytes are kept from the end of a command's output.
const MAX_OUTPUT_BYTES: usize = 64 << 10;

/// The address of a node's SSH server, and the user to log in as.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct SshEndpoint {
    pub(super) node: String,
    pub(super) address: String,
    pub(super) port: u16,
    pub(super) user: String,
}

pub(super) struct SshSession {
    handle: Handle<HostKeys>,
    /// The prefixes for a command and for its input that make it run as root.
    sudo: (&'static str, String),
}

struct CommandOutput {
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
    TimedOut,
}

impl Error {
    fn at(self, SshEndpoint { user, address, port, .. }: &SshEndpoint) -> ReconcileError {
        let message = format!("ssh {user}@{address}:{port}: {self}");
        match self {
            Self::HostKey(_) => ReconcileError::terminal(Reason::HostKeyRejected, message),
            Self::Denied(_) => ReconcileError::terminal(Reason::Unauthorized, message),
            Self::Ssh(_) | Self::TimedOut => ReconcileError::transient(Reason::Unreachable, message),
        }
    }
}

struct HostKeys(Vec<PublicKey>);

impl client::Handler for HostKeys {
    type Error = Error;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = presented else { return Ok(false) };
        if self.0.iter().any(|known| known.key_data() == key.key_data()) {
            Ok(true)
        } else {
            Err(Error::HostKey(key.fingerprint(HashAlg::Sha256).to_string()))
        }
    }
}

impl SshSession {
    pub(super) async fn open(
        endpoint: &SshEndpoint,
        credentials: &Credentials,
    ) -> Result<Self, ReconcileError> {
        let known = credentials.host_keys(&[&endpoint.address, &endpoint.node], endpoint.port);
        if known.is_empty() {
            let message = format!("known_hosts has no key for {} or {}", endpoint.address, endpoint.node);
            return Err(ReconcileError::terminal(Reason::HostKeyRejected, message));
        }
        let opened = timeout(LOGIN_TIMEOUT, Self::log_in(endpoint, credentials, known)).await;
        opened.unwrap_or(Err(Error::TimedOut)).map_err(|error| error.at(endpoint))
    }

    async fn log_in(
        endpoint: &SshEndpoint,
        credentials: &Credentials,
        known: Vec<PublicKey>,
    ) -> Result<Self, Error> {
        // A host has keys of several types and presents the first type that the client asks for, so ask for the
        // known types first.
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
        let mut is_authenticated = false;
        if let Some(key) = &credentials.key {
            let hash = if key.algorithm().is_rsa() {
                handle.best_supported_rsa_hash().await?.flatten()
            } else {
                None
            };
            let key = PrivateKeyWithHashAlg::new(Arc::clone(key), hash.or(Some(HashAlg::Sha256)));
            is_authenticated = handle.authenticate_publickey(&endpoint.user, key).await?.success();
        }
        if let Some(password) = credentials.password.as_ref().filter(|_| !is_authenticated) {
            is_authenticated = handle.authenticate_password(&endpoint.user, password).await?.success();
        }
        if !is_authenticated {
            return Err(Error::Denied("the credentials are not accepted"));
        }
        let mut session = Self { handle, sudo: ("", String::new()) };
        if endpoint.user == "root" {
            return Ok(session);
        }
        // With `-k`, sudo prompts either always or never, so the password can never end up as a command's input.
        let with_password =
            credentials.password.as_ref().map(|password| ("sudo -k -S -p '' ", format!("{password}\n")));
        for sudo in [("sudo -k -n ", String::new())].into_iter().chain(with_password) {
            session.sudo = sudo;
            if session.execute(&["true"], Bytes::new()).await?.status == 0 {
                return Ok(session);
            }
        }
        Err(Error::Denied("sudo is refused, or requires a password that the Secret does not have"))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.handle.is_closed()
    }

    /// Runs a command. The inner result is its standard output if it succeeded, and otherwise its standard error.
    pub(super) async fn run(
        &self,
        at: &SshEndpoint,
        words: &[&str],
        input: Bytes,
    ) -> Result<Result<String, String>, ReconcileError> {
        let ended = timeout(COMMAND_TIMEOUT, self.execute(words, input)).await;
        let CommandOutput { status, out, errors } =
            ended.unwrap_or(Err(Error::TimedOut)).map_err(|error| error.at(at))?;
        Ok(if status == 0 { Ok(out) } else { Err(format!("{errors}(exit status {status})")) })
    }

    async fn execute(&self, words: &[&str], input: Bytes) -> Result<CommandOutput, Error> {
        let (mut reader, writer) = self.handle.channel_open_session().await?.split();
        let words: Vec<_> = words.iter().copied().map(quoted).collect();
        writer.exec(false, format!("{}{}", self.sudo.0, words.join(" "))).await?;
        let send = async {
            // A command may exit without reading its input. Write errors are ignored, because the exit status tells
            // what happened.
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
                    ChannelMsg::Data { data } => append_bounded(&mut out, &data),
                    ChannelMsg::ExtendedData { data, .. } => append_bounded(&mut errors, &data),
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
        Ok(CommandOutput { status: status.ok_or(russh::Error::Disconnect)?, out, errors })
    }
}

fn append_bounded(kept: &mut Vec<u8>, more: &[u8]) {
    kept.extend_from_slice(more);
    kept.drain(..kept.len().saturating_sub(MAX_OUTPUT_BYTES));
}

/// Quotes text as one shell word.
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
