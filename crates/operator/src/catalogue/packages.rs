//! Choosing a Release's Package.

use windlass_api::release::Origin;
use windlass_api::{Package, Reason, ReconcileError, Release};
use windlass_source::Digest;

use super::{Catalogue, Choice, Source};

impl Catalogue {
    pub(super) async fn choose_package(
        &self,
        release: &Release,
        source: &Source,
    ) -> Result<Choice, ReconcileError> {
        let package = self.find(&self.packages, source).await?;
        let offered =
            package.as_ref().and_then(|package| Some((package, Digest::parse(&package.spec.digest)?)));
        if let Some((running, digest)) = self.running(release, source).await? {
            return Ok(match offered.filter(|(_, offered)| *offered != digest) {
                Some((_, other)) => Choice::republished(running, source, other, "push it as a new version"),
                None => Choice::of(running),
            });
        }
        let absent = || ReconcileError::terminal(Reason::PackageNotFound, "it does not exist").within(source);
        let (package, digest) = offered.ok_or_else(absent)?;
        let chart = package.spec.name.clone();
        let version = package.spec.version.clone();
        let origin = Origin { chart, version, digest: digest.to_string() };
        let pending = release.status.as_ref().and_then(|status| status.state.pending());
        if pending.is_none_or(|pending| pending.origin != origin) {
            usable(package).map_err(|fault| fault.within(source))?;
        }
        self.interests.with(release, |interest| interest.offered = Some(digest));
        Ok(Choice::of(origin))
    }
}

fn usable(package: &Package) -> Result<(), ReconcileError> {
    if package.spec.withdrawn {
        return Err(ReconcileError::terminal(Reason::Withdrawn, "it has been withdrawn"));
    }
    let ready = package.status.as_ref().and_then(|status| status.conditions.get("Ready"));
    match ready.filter(|ready| ready.observed_generation == package.metadata.generation) {
        Some(ready) if ready.status == "True" => Ok(()),
        Some(ready) => {
            let reason = ready.reason.parse().unwrap_or(Reason::InvalidChart);
            Err(ReconcileError::transient(reason, &ready.message))
        }
        None => Err(ReconcileError::transient(Reason::Uploading, "it has not been checked yet")),
    }
}
