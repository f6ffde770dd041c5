//! Getting charts from their sources, and uploading them, with the user's rights.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use windlass_api::package::{PackageSpec, UPLOADED};
use windlass_api::{Package, Reason, Repository};
use windlass_chart::Chart;
use windlass_cluster::{Address, Object, Resource};
use windlass_source::store::Blob;
use windlass_source::{Credentials, Digest, Remote, names};

use crate::subject::condition;
use crate::{Error, ErrorKind, MANAGER, Session, Standing, Subject};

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

    fn is_in(&self, package: &Package) -> bool {
        PackageSpec { withdrawn: false, ..package.spec.clone() } == self.spec
    }
}

impl Session {
    /// A Repository's server, with the credentials in its Secret if the user may read them.
    pub async fn remote(&self, namespace: &str, name: &str) -> Result<Remote, Error> {
        let found = self.read(&Resource::of::<Repository>().at(namespace, name)).await?;
        let address = &found.address;
        let repository = found.typed::<Repository>()?;
        let Some(secret) = repository.spec.secret_ref.as_ref().map(|secret| &secret.name) else {
            return Ok(Remote::new(&repository.spec, Credentials::default())?);
        };
        // Otherwise a Repository could have its reader send it a Secret that its author may not read.
        let attempt = repository.status.as_ref().and_then(|status| status.last_attempt.as_ref());
        if attempt.map(|attempt| attempt.generation) != repository.metadata.generation {
            let message =
                format!("{address} has not been synced with the Secret {secret}, so that is not sent to it");
            return Err(Error::invalid(message).hint(format!("see `{}`", self.command("status", address))));
        }
        let credentials = async {
            let found = self.get(&Resource::of::<Secret>().at(namespace, secret)).await?;
            credentials(&found.ok_or_else(|| Error::not_found("it does not exist").hint("create it"))?)
        };
        let needs = |error: Error| error.within(format!("{address} needs the Secret {secret}"));
        Ok(Remote::new(&repository.spec, credentials.await.map_err(needs)?)?)
    }

    /// Renames an upload if a Package of its version has other content, as happens while a chart is being developed.
    pub async fn make_room_for(&self, upload: &mut Upload) -> Result<(), Error> {
        let address = self.package_at(upload);
        if let Some(object) = self.get(&address).await?
            && !upload.is_in(&Subject { address, object }.typed()?)
        {
            let version = format!("{}-{:.8}", upload.spec.version, Digest::of(&upload.bytes).hex());
            upload.name = names::package(&upload.spec.name, &version);
        }
        Ok(())
    }

    /// Uploads a Package, and waits up to `timeout` for the operator to store it. This is idempotent.
    pub async fn push(&self, upload: &Upload, patience: Duration) -> Result<Address, Error> {
        let address = self.package_at(upload);
        let package = self.claim(&address, upload).await?;
        Blob::upload(self.actor(), &package).write(&upload.bytes).await?;
        let signal = json!({"metadata": {"annotations": {UPLOADED: jiff::Timestamp::now()}}});
        self.actor().patch(&address, &signal, MANAGER).await?;
        if patience.is_zero() {
            return Ok(address);
        }
        let mut state = String::new();
        let Ok(stored) = tokio::time::timeout(patience, self.wait_until_stored(&address, &mut state)).await
        else {
            let message = format!(
                "{address} is uploaded, and not ready after {}: {state}",
                windlass_api::Duration(patience)
            );
            let hint = "check that the operator is running; it will take the upload in by itself";
            return Err(Error::new(ErrorKind::Unavailable, message).hint(hint));
        };
        stored.map(|()| address)
    }

    fn package_at(&self, upload: &Upload) -> Address {
        Resource::of::<Package>().at(self.namespace(), &upload.name)
    }

    /// Creates the Package, or finds the one that an earlier push of the same bytes left.
    async fn claim(&self, address: &Address, upload: &Upload) -> Result<Package, Error> {
        let new = json!(Package::new(&upload.name, upload.spec.clone()));
        let object = match self.actor().create(address, &new, MANAGER).await {
            Err(error) if error.is_conflict() => self.actor().fetch(address).await?,
            created => created?,
        };
        let package: Package = Subject { address: address.clone(), object }.typed()?;
        let conflict = |what| Error::new(ErrorKind::Conflict, format!("{address} {what}"));
        if !upload.is_in(&package) {
            return Err(conflict("exists with other content, and a Package is immutable")
                .hint("push this as a new version"));
        }
        if package.spec.withdrawn {
            return Err(conflict("has been withdrawn").hint("set its spec.withdrawn to false"));
        }
        Ok(package)
    }

    /// Waits until the Package is ready, and keeps the operator's latest message in `state`.
    async fn wait_until_stored(&self, address: &Address, state: &mut String) -> Result<(), Error> {
        loop {
            let package = self.read(address).await?;
            let summary = package.summary();
            let is_stalled = condition(&package.object, "Stalled").is_some();
            if summary.standing == Standing::Ready {
                return Ok(());
            }
            // A digest mismatch is about an earlier, damaged upload, which this one is about to replace.
            if is_stalled && summary.known_reason().is_some_and(|reason| reason != Reason::DigestMismatch) {
                let message = format!("the operator refused {address}: {}", summary.message);
                return Err(Error::invalid(message).hint("correct it, and push it as a new version"));
            }
            *state = summary.message;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

/// The credentials in a Secret, which may still be a file with `stringData`.
pub(crate) fn credentials(secret: &Value) -> Result<Credentials, Error> {
    let malformed = || Error::invalid(format!("the Secret {} is malformed", secret.name()));
    let mut secret: Secret = serde::Deserialize::deserialize(secret).map_err(|_| malformed())?;
    let texts = secret.string_data.take().into_iter().flatten();
    secret
        .data
        .get_or_insert_default()
        .extend(texts.map(|(key, text)| (key, k8s_openapi::ByteString(text.into()))));
    Ok(Credentials::from_secret(&secret)?)
}
