//! Uploads a chart or plain YAML as a Package, with the user's rights.

use std::time::Duration;

use serde_json::json;
use windlass_api::package::{PackageSpec, UPLOADED};
use windlass_api::{Package, Reason};
use windlass_chart::Chart;
use windlass_cluster::{Address, Client, Resource};
use windlass_source::store::Blob;
use windlass_source::{Digest, names};

use crate::resource::condition;
use crate::{Error, ErrorKind, MANAGER, ManagedResource, ResourcePhase, Session};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The content of a Package that is about to be pushed.
pub struct Upload {
    /// The Package's name.
    pub name: String,
    /// The Package's spec, which describes the bytes.
    pub spec: PackageSpec,
    /// A chart's archive, or YAML text.
    pub bytes: Vec<u8>,
}

impl Upload {
    /// An upload under the usual name for its version. `spec` need not have the digest.
    pub fn new(spec: PackageSpec, bytes: Vec<u8>) -> Self {
        let spec = PackageSpec { digest: Digest::of(&bytes).to_string(), ..spec };
        Self { name: names::package(&spec.name, &spec.version), spec, bytes }
    }

    /// The upload of a chart's archive.
    pub fn of_archive(bytes: Vec<u8>) -> Result<Self, windlass_chart::Error> {
        let metadata = Chart::from_archive(&bytes)?.metadata().clone();
        Ok(Self::new(
            PackageSpec { name: metadata.name, version: metadata.version, ..PackageSpec::default() },
            bytes,
        ))
    }

    fn address(&self, namespace: &str) -> Address {
        Resource::of::<Package>().at(namespace, &self.name)
    }

    fn matches(&self, package: &Package) -> bool {
        PackageSpec { withdrawn: false, ..package.spec.clone() } == self.spec
    }
}

impl Session {
    /// Renames an upload if a Package of its version has other content, as happens while a chart is being developed.
    pub async fn avoid_name_conflict(&self, upload: &mut Upload) -> Result<(), Error> {
        let address = upload.address(self.namespace());
        if let Some(object) = self.get(&address).await?
            && !upload.matches(&ManagedResource { address, object }.typed()?)
        {
            let version = format!("{}-{:.8}", upload.spec.version, Digest::of(&upload.bytes).hex());
            upload.name = names::package(&upload.spec.name, &version);
        }
        Ok(())
    }

    /// Uploads a Package, and waits up to `timeout` for the operator to store it. This is idempotent.
    pub async fn push(&self, upload: &Upload, timeout: Duration) -> Result<Address, Error> {
        let address = upload.address(self.namespace());
        let package = create_package(self.client(), &address, upload).await?;
        Blob::upload(self.client(), &package).write(&upload.bytes).await?;
        let signal = json!({"metadata": {"annotations": {UPLOADED: jiff::Timestamp::now()}}});
        self.client().patch(&address, &signal, MANAGER).await?;
        if timeout.is_zero() {
            return Ok(address);
        }
        let mut state = String::new();
        let Ok(stored) = tokio::time::timeout(timeout, wait_until_stored(self, &address, &mut state)).await
        else {
            let message = format!(
                "{address} is uploaded, and not ready after {}: {state}",
                windlass_api::Duration(timeout)
            );
            let hint = "check that the operator is running; it stores the upload automatically";
            return Err(Error::new(ErrorKind::Unavailable, message).hint(hint));
        };
        stored.map(|()| address)
    }
}

/// Creates the Package, or finds the one that an earlier push of the same bytes left.
async fn create_package(client: &Client, address: &Address, upload: &Upload) -> Result<Package, Error> {
    let new = json!(Package::new(&upload.name, upload.spec.clone()));
    let object = match client.create(address, &new, MANAGER).await {
        Err(error) if error.is_conflict() => client.fetch(address).await?,
        created => created?,
    };
    let package: Package = ManagedResource { address: address.clone(), object }.typed()?;
    let conflict = |what| Error::new(ErrorKind::Conflict, format!("{address} {what}"));
    if !upload.matches(&package) {
        return Err(conflict("exists with other content, and a Package is immutable")
            .hint("push this as a new version"));
    }
    if package.spec.withdrawn {
        return Err(conflict("has been withdrawn").hint("set its spec.withdrawn to false"));
    }
    Ok(package)
}

/// Waits until the Package is ready, and keeps the operator's latest message in `state`.
async fn wait_until_stored(session: &Session, address: &Address, state: &mut String) -> Result<(), Error> {
    loop {
        let package = session.read(address).await?;
        let summary = package.summary();
        let is_stalled = condition(&package.object, "Stalled").is_some();
        if summary.phase == ResourcePhase::Ready {
            return Ok(());
        }
        // A digest mismatch is about an earlier, damaged upload, which this one is about to replace.
        if is_stalled && summary.known_reason().is_some_and(|reason| reason != Reason::DigestMismatch) {
            let message = format!("the operator refused {address}: {}", summary.message);
            return Err(Error::invalid(message).hint("correct it, and push it as a new version"));
        }
        *state = summary.message;
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
