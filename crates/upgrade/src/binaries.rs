//! kubeadm, the kubelet and kubectl: downloaded once, checked, and kept in memory.

use std::collections::HashMap;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use windlass_api::cluster_upgrade::Binaries;
use windlass_api::{Reason, ReconcileError};
use windlass_source::download;
use windlass_task::blocking;

use crate::Version;

pub(crate) const PROGRAMS: [&str; 3] = ["kubeadm", "kubelet", "kubectl"];
const ARCHITECTURES: [&str; 5] = ["amd64", "arm64", "arm", "ppc64le", "s390x"];
const UPSTREAM: &str = "https://dl.k8s.io/release";
const LARGEST: usize = 256 << 20;

#[derive(Clone)]
pub(crate) struct Binary {
    pub(crate) content: Bytes,
    pub(crate) sha256: String,
}

/// An address, and the sum that the spec gives for it.
type Source = (String, Option<String>);

#[derive(Default)]
pub(crate) struct BinaryCache(Mutex<HashMap<Source, Result<Binary, ReconcileError>>>);

impl BinaryCache {
    pub(crate) async fn get(
        &self,
        from: &Binaries,
        version: Version,
        arch: &str,
        name: &str,
    ) -> Result<Binary, ReconcileError> {
        // The node's own word goes into an address.
        if !ARCHITECTURES.contains(&arch) {
            let message = format!("Kubernetes has no programs for the architecture {arch:?}");
            return Err(ReconcileError::terminal(Reason::PreflightFailed, message));
        }
        let mirror = from.mirror.as_deref().unwrap_or(UPSTREAM).trim_end_matches('/');
        let key = (
            format!("{mirror}/{version}/bin/linux/{arch}/{name}"),
            from.checksums.get(&format!("{arch}/{name}")).cloned(),
        );
        // Held throughout, so that nodes which ask together share one download.
        let mut known = self.0.lock().await;
        if let Some(result) = known.get(&key) {
            return result.clone();
        }
        let result = fetch(&key.0, key.1.clone()).await;
        known.insert(key, result.clone());
        result
    }

    /// Has downloads that failed tried again.
    pub(crate) async fn forget_failures(&self) {
        self.0.lock().await.retain(|_, result| result.is_ok());
    }
}

/// The keys of `checksums` that name no program. A misspelt one would leave the mirror to vouch for itself.
pub(crate) fn stray_checksums(from: &Binaries) -> impl Iterator<Item = &String> {
    let is_known = |(arch, name)| ARCHITECTURES.contains(&arch) && PROGRAMS.contains(&name);
    from.checksums.keys().filter(move |key| !key.split_once('/').is_some_and(is_known))
}

async fn fetch(url: &str, given: Option<String>) -> Result<Binary, ReconcileError> {
    let text = match given {
        Some(sum) => sum,
        None => String::from_utf8_lossy(&download(&format!("{url}.sha256"), 4096).await?).into_owned(),
    };
    let mismatch = |message| ReconcileError::terminal(Reason::DigestMismatch, message);
    let expected =
        sum_in(&text).ok_or_else(|| mismatch(format!("the checksum for {url} is not a SHA-256")))?;
    let content = download(url, LARGEST).await?;
    let binary = blocking(move || Binary { sha256: hex::encode(Sha256::digest(&content)), content }).await;
    if binary.sha256 == expected {
        Ok(binary)
    } else {
        Err(mismatch(format!("{url} has the SHA-256 {}, and should have {expected}", binary.sha256)))
    }
}

/// A sum on its own, or as `sha256sum` prints it.
fn sum_in(text: &str) -> Option<String> {
    let word = text.trim_start_matches('\u{feff}').split_whitespace().next()?.trim_start_matches("sha256:");
    (word.len() == 64 && word.bytes().all(|it| it.is_ascii_hexdigit())).then(|| word.to_ascii_lowercase())
}
