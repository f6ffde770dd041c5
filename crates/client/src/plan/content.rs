//! The chart or YAML that the operator would choose for a Release.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use windlass_api::release::{ChartRef, Origin};
use windlass_api::{Package, Release, Repository};
use windlass_chart::Chart;
use windlass_cluster::Resource;
use windlass_release::{Content, Inputs};
use windlass_source::index::Wanted;
use windlass_source::store::Blob;
use windlass_source::{Credentials, Digest, Remote, is_archive};
use windlass_task::blocking;
use windlass_terms::version::implied_range;

use super::Beside;
use crate::charts::credentials;
use crate::{Error, Session, Subject};

impl Session {
    pub(super) async fn content(
        &self,
        release: &Release,
        installed: Option<&Origin>,
        beside: Beside<'_>,
    ) -> Result<(Origin, Content), Error> {
        let spec = &release.spec;
        let namespace = release.namespace().unwrap_or_default();
        let (origin, bytes) = match (&spec.manifests, &spec.chart, &spec.package) {
            (Some(text), ..) => return Ok((Inputs::origin_of_yaml(text), Content::Yaml(text.clone()))),
            (_, Some(chart), _) => {
                let version = implied_range(chart, installed).or_else(|| chart.version.clone());
                let chart = &ChartRef { version, ..chart.clone() };
                let running =
                    release.status.as_ref().and_then(|status| Some(&status.deployed.as_ref()?.origin));
                self.download(chart, chart.namespace.as_ref().unwrap_or(&namespace), running, beside).await?
            }
            (.., Some(package)) => self.unpack(&namespace, package, beside).await?,
            (None, None, None) => {
                return Err(Error::invalid("it has nothing to install")
                    .hint("give one of chart, package and manifests"));
            }
        };
        if spec.package.is_some() && !is_archive(&bytes) {
            return Ok((origin, Content::Yaml(String::from_utf8_lossy(&bytes).into_owned())));
        }
        let chart = blocking(move || Chart::from_archive(&bytes)).await;
        let chart = chart
            .map_err(|error| Error::invalid(error.to_string()).hint("choose another version of the chart"))?;
        Ok((origin, Content::Chart(Arc::new(chart))))
    }

    /// What runs stays while it fits the spec and nothing newer does, even if it has been published again.
    async fn download(
        &self,
        chart: &ChartRef,
        namespace: &str,
        running: Option<&Origin>,
        beside: Beside<'_>,
    ) -> Result<(Origin, Vec<u8>), Error> {
        let remote = self.remote_beside(namespace, &chart.repository, beside).await?;
        let wanted = Wanted::new(chart.version.as_deref(), chart.digest.as_deref().and_then(Digest::parse));
        let index = remote.index_for(&chart.name).await?;
        let offered = index.select(&chart.name, &wanted)?;
        let running = running.filter(|it| {
            it.chart == chart.name
                && chart.digest.is_none()
                && wanted.admits(&it.version)
                && !wanted.prefers(offered.version, &it.version)
        });
        let entry =
            running.and_then(|it| index.select(&chart.name, &Wanted::new(Some(&it.version), None)).ok());
        let bytes = remote.download(entry.unwrap_or(offered)).await?;
        let digest = Digest::of(&bytes);
        wanted.check_digest(&chart.name, offered.version, digest)?;
        let new = Origin {
            chart: chart.name.clone(),
            version: offered.version.to_owned(),
            digest: digest.to_string(),
        };
        Ok((running.cloned().unwrap_or(new), bytes.into()))
    }

    /// A file under review must not get a Secret of the cluster's sent to an address of its choice.
    async fn remote_beside(&self, namespace: &str, name: &str, beside: Beside<'_>) -> Result<Remote, Error> {
        let address = Resource::of::<Repository>().at(namespace, name);
        let Some(object) = self.among(beside, &address).cloned() else {
            return self.remote(namespace, name).await;
        };
        let spec = Subject { address: address.clone(), object }.typed::<Repository>()?.spec;
        let Some(secret) = &spec.secret_ref else { return Ok(Remote::new(&spec, Credentials::default())?) };
        if let Some(secret) = self.among(beside, &Resource::of::<Secret>().at(namespace, &secret.name)) {
            return Ok(Remote::new(&spec, credentials(secret)?)?);
        }
        let stored = self.read(&address).await.and_then(|it| it.typed::<Repository>());
        if stored.is_ok_and(|it| (&it.spec.url, &it.spec.secret_ref) == (&spec.url, &spec.secret_ref)) {
            return self.remote(namespace, name).await;
        }
        let message = format!(
            "{address} is not stored with this address, so the Secret {} is not sent there",
            secret.name
        );
        Err(Error::invalid(message).hint("apply the Repository first"))
    }

    async fn unpack(
        &self,
        namespace: &str,
        name: &str,
        beside: Beside<'_>,
    ) -> Result<(Origin, Vec<u8>), Error> {
        let (spec, bytes) = if let Some(upload) = beside.upload.filter(|upload| upload.name == name) {
            (upload.spec.clone(), upload.bytes.clone())
        } else {
            let found = self.read(&Resource::of::<Package>().at(namespace, name)).await?;
            let package: Package = found.typed()?;
            let copy = Blob::copy(self.actor(), &package).read().await?;
            let copy = copy.filter(|bytes| Digest::of(bytes).to_string() == package.spec.digest).ok_or_else(|| {
                let hint = format!(
                    "push it again; if it is over {} MiB, plan it from its files with `windlass deploy --dry-run`",
                    Blob::LARGEST_COPY >> 20
                );
                Error::not_found(format!("only the operator can read the bytes of {}", found.address)).hint(hint)
            })?;
            (package.spec, copy.into())
        };
        Ok((Origin { chart: spec.name, version: spec.version, digest: spec.digest }, bytes))
    }
}
