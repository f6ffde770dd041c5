//! The SSH Secret: the credentials, and the host keys to trust.
//!
//! [`Credentials`] does not implement `Debug`, so that it cannot be logged by accident.

use std::sync::Arc;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use russh::keys::{PrivateKey, PublicKey, decode_secret_key, parse_public_key_base64};
use serde_json::Value;
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Resource;

use crate::UpgradeContext;

pub(crate) struct Credentials {
    pub(super) key: Option<Arc<PrivateKey>>,
    pub(super) password: Option<String>,
    known_hosts: String,
}

impl Credentials {
    pub(crate) async fn read(context: &UpgradeContext, name: &str) -> Result<Self, ReconcileError> {
        let address = Resource::of::<Secret>().at(&context.namespace, name);
        let parsed = context
            .hub_client
            .get(&address)
            .await?
            .ok_or("does not exist")
            .and_then(|secret| Self::parse(&secret));
        parsed
            .map_err(|why| ReconcileError::transient(Reason::InvalidCredentials, format!("{address} {why}")))
    }

    fn parse(secret: &Value) -> Result<Self, &'static str> {
        let text = |key: &str| {
            let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?;
            let text = String::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            Some(text.trim_end_matches('\n').to_owned()).filter(|text| !text.is_empty())
        };
        let key = text("ssh-privatekey").map(|pem| decode_secret_key(&pem, None)).transpose();
        let key = key.map_err(
            |_| "has an ssh-privatekey that is not an Ed25519, ECDSA or RSA key without a passphrase",
        )?;
        let password = text("password");
        if key.is_none() && password.is_none() {
            return Err("has neither the key ssh-privatekey nor password");
        }
        if password.as_ref().is_some_and(|password| password.contains('\n')) {
            return Err("has a password of several lines");
        }
        let known_hosts =
            text("known_hosts").ok_or("has no key known_hosts, without which no host is trusted")?;
        Ok(Self { key: key.map(Arc::new), password, known_hosts })
    }

    /// The trusted keys for a host that has any of these names.
    pub(super) fn host_keys(&self, names: &[&str], port: u16) -> Vec<PublicKey> {
        let spellings = names.iter().flat_map(|name| [(*name).to_owned(), format!("[{name}]:{port}")]);
        let spellings: Vec<_> = spellings.collect();
        let matches_any = |host: &str| spellings.iter().any(|name| entry_matches(host, name));
        let mut trusted = Vec::new();
        let mut revoked = Vec::new();
        for line in self.known_hosts.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["@revoked", _, _, key, ..] => revoked.extend(parse_public_key_base64(key)),
                [hosts, _, key, ..] if !hosts.starts_with('#') && hosts.split(',').any(matches_any) => {
                    trusted.extend(parse_public_key_base64(key));
                }
                _ => {}
            }
        }
        trusted.retain(|key| !revoked.contains(key));
        trusted
    }

    /// Masks the password and control characters in a host's output, and keeps only the end of long output.
    pub(super) fn sanitize(&self, output: &str) -> String {
        const MAX_BYTES: usize = 2000;
        let masked = self
            .password
            .as_ref()
            .map_or_else(|| output.to_owned(), |password| output.replace(password, "***"));
        let text = masked.replace(|c: char| c.is_control() && c != '\n', " ");
        text[text.ceil_char_boundary(text.len().saturating_sub(MAX_BYTES))..].trim().to_owned()
    }
}

/// Whether a plain or hashed entry of `known_hosts` matches this name.
fn entry_matches(entry: &str, name: &str) -> bool {
    let Some((salt, hash)) = entry.strip_prefix("|1|").and_then(|rest| rest.split_once('|')) else {
        return entry.eq_ignore_ascii_case(name);
    };
    let [salt, hash] = [salt, hash].map(|part| BASE64_STANDARD.decode(part).unwrap_or_default());
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt), name.as_bytes(), &hash).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJvQOQUUxqKNviPb7iEvIiXmLvKGhRLt/pkD0rKz/MRH";

    fn with_known_hosts(known_hosts: String) -> Credentials {
        Credentials { key: None, password: Some("hunter2".into()), known_hosts }
    }

    #[test]
    fn a_host_is_known_by_a_plain_or_a_hashed_name() {
        let trusts = |hosts: &str| {
            !with_known_hosts(format!("{hosts} {KEY}")).host_keys(&["192.0.2.1", "node-1"], 2222).is_empty()
        };

        assert!(
            [
                "192.0.2.1",
                "other,[192.0.2.1]:2222",
                "NODE-1",
                "|1|kLWxisjsZxzkzijgUNldvUMpZks=|0LU8kneegQCfoNYJhZmKUzuZEUs="
            ]
            .into_iter()
            .all(trusts)
        );
        assert!(
            !["192.0.2.10", "[192.0.2.1]:22", "#x,192.0.2.1", "@cert-authority 192.0.2.1", "|1|x|y"]
                .into_iter()
                .any(trusts)
        );
    }

    #[test]
    fn a_revoked_key_is_never_trusted() {
        assert!(
            with_known_hosts(format!("node-1 {KEY}\n@revoked * {KEY}")).host_keys(&["node-1"], 22).is_empty()
        );
    }

    #[test]
    fn output_is_masked_and_truncated_from_the_start() {
        let shown = with_known_hosts(String::new()).sanitize(&format!("{}\u{1b}hunter2", "é".repeat(5000)));
        assert!(shown.ends_with("é ***") && shown.len() <= 2000, "{shown}");
    }
}
