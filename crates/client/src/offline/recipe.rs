//! Works out from files alone what a release's next revision would be made from.
//!
//! An error of the kind `Unavailable` means that the files do not say. Any other error is a mistake in the files.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_api::release::{ChartRef, CrdPolicy, Origin};
use windlass_api::{Release, Repository, ServiceGroup};
use windlass_chart::Chart;
use windlass_release::{Content, Inputs, ReleaseName, Secrets};
use windlass_source::index::Wanted;
use windlass_source::{Credentials, Digest, FetchError, FetchErrorKind, Index, Remote};
use windlass_terms::{group, release};

use super::side::{Entry, Side};
use crate::charts::credentials;
use crate::{Error, ErrorKind, Kind};

pub(super) struct Recipe {
    pub(super) name: ReleaseName,
    pub(super) inputs: Inputs,
    pub(super) content: Content,
    pub(super) has_hooks: bool,
    pub(super) has_crds: bool,
    /// Whether some of the release's values are not in the files.
    pub(super) is_partial: bool,
}

/// What has been fetched, by the spec of its Repository.
#[derive(Default)]
pub(super) struct Downloads {
    /// A registry has one for each chart.
    indexes: HashMap<(String, Option<String>), Result<Index, FetchError>>,
    charts: HashMap<(String, String, String), (Digest, Arc<Chart>)>,
}

impl Recipe {
    pub(super) fn chart(&self) -> Option<String> {
        let Origin { chart, version, .. } = &self.inputs.origin;
        matches!(self.content, Content::Chart(_)).then(|| format!("{chart} {version}"))
    }

    pub(super) fn makes_the_same_revision_as(&self, other: &Self) -> bool {
        let [a, b] = [&self.inputs, &other.inputs]
            .map(|it| (&it.origin, &it.values, &it.patches, it.dialect, it.integers));
        a == b
    }

    /// Warns if a version has other content on the new side, since the operator does not follow such a change.
    pub(super) fn republished_as(&self, new: &Self) -> Option<String> {
        let chart = self.chart().filter(|chart| Some(chart) == new.chart().as_ref())?;
        let warning = format!(
            "{chart} has other content under the same version, which no release follows: raise the version"
        );
        (self.inputs.origin.digest != new.inputs.origin.digest).then_some(warning)
    }
}

impl Side {
    pub(super) async fn recipe(
        &self,
        entry: &Entry,
        downloads: &mut Downloads,
        secrets: &mut Secrets,
        unknowns: &mut Vec<String>,
    ) -> Result<Recipe, Error> {
        if entry.kind() == Kind::ServiceGroup {
            let group: ServiceGroup = typed(&entry.object)?;
            let name = group::name(&group);
            let inputs = group::inputs(&group);
            let content = group::content(&group)?;
            return Ok(Recipe {
                name,
                inputs,
                content,
                has_hooks: false,
                has_crds: false,
                is_partial: false,
            });
        }
        let mut release: Release = typed(&entry.object)?;
        let mut found = Vec::new();
        let mut is_partial = false;
        for (address, source) in release::sources(&release).iter().zip(&mut release.spec.values_from) {
            let object = self.readable(&address.resource.kind, &address.namespace, &address.name);
            if object.is_none() {
                unknowns.push(format!(
                    "{address} is not in the files, or is encrypted, so its values are left out"
                ));
                (source.optional, is_partial) = (true, true);
            }
            found.push(object.cloned());
        }
        let spec = &release.spec;
        let (origin, content) = match (&spec.manifests, &spec.chart, &spec.package) {
            (Some(text), None, None) => (Inputs::origin_of_yaml(text), Content::Yaml(text.clone())),
            (None, Some(chart), None) => self.download(entry, chart, downloads, unknowns).await?,
            (None, None, Some(name)) => {
                let upload = self.package(entry).ok_or_else(|| {
                    unavailable(format!(
                        "no chart among the files makes the Package {name}; name one with --chart or --base-chart"
                    ))
                })?;
                let package = upload.spec.clone();
                (
                    Origin { chart: package.name, version: package.version, digest: package.digest },
                    Content::Chart(load(&upload.bytes)?),
                )
            }
            _ => {
                return Err(Error::invalid("it does not say what to install")
                    .hint("give exactly one of chart, package and manifests"));
            }
        };
        secrets.make_public(&origin.chart);
        let mut inputs = release::inputs(&release, origin, &found, secrets)?;
        *secrets = std::mem::take(&mut inputs.secrets);
        let has_hooks = !spec.skip_hooks;
        let has_crds = spec.crds != Some(CrdPolicy::Skip);
        Ok(Recipe { name: release::name(&release), inputs, content, has_hooks, has_crds, is_partial })
    }

    async fn download(
        &self,
        entry: &Entry,
        chart: &ChartRef,
        downloads: &mut Downloads,
        unknowns: &mut Vec<String>,
    ) -> Result<(Origin, Content), Error> {
        let missing = || unavailable(format!("the Repository {} is not in the files", chart.repository));
        let Repository { metadata, spec, .. } = typed(self.repository(entry).ok_or_else(missing)?)?;
        let secret = spec
            .secret_ref
            .as_ref()
            .and_then(|it| self.readable("Secret", metadata.namespace.as_ref()?, &it.name));
        let remote = Remote::new(&spec, secret.map_or_else(|| Ok(Credentials::default()), credentials)?)?;
        let source = json!(spec).to_string();
        let key = (source.clone(), remote.location().is_registry().then(|| chart.name.clone()));
        if !downloads.indexes.contains_key(&key) {
            downloads.indexes.insert(key.clone(), remote.index_for(&chart.name).await);
        }
        let index = downloads.indexes[&key].as_ref().map_err(|fault| from_repository(fault.clone()))?;
        let wanted = Wanted::new(chart.version.as_deref(), chart.digest.as_deref().and_then(Digest::parse));
        let offered = index.select(&chart.name, &wanted)?;
        if chart.version.as_deref() != Some(offered.version) {
            unknowns.push(format!(
                "{} {} is the newest that matches now, and the cluster may run another",
                chart.name, offered.version
            ));
        }
        let key = (source, chart.name.clone(), offered.version.to_owned());
        if !downloads.charts.contains_key(&key) {
            let bytes = remote.download(offered).await.map_err(from_repository)?;
            downloads.charts.insert(key.clone(), (Digest::of(&bytes), load(&bytes)?));
        }
        let (digest, loaded) = downloads.charts[&key].clone();
        wanted.check_digest(&key.1, &key.2, digest)?;
        Ok((Origin { chart: key.1, version: key.2, digest: digest.to_string() }, Content::Chart(loaded)))
    }
}

pub(super) fn unavailable(message: String) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

/// The operator may have a network route or credentials that this machine lacks, so these are no mistake in the files.
fn from_repository(fault: FetchError) -> Error {
    if matches!(fault.kind, FetchErrorKind::Unreachable | FetchErrorKind::Unauthorized) {
        unavailable(fault.message)
    } else {
        fault.into()
    }
}

fn typed<K: DeserializeOwned>(object: &Value) -> Result<K, Error> {
    Deserialize::deserialize(object)
        .map_err(|error| Error::invalid(error.to_string()).hint("correct its spec"))
}

fn load(archive: &[u8]) -> Result<Arc<Chart>, Error> {
    let chart = Chart::from_archive(archive)
        .map_err(|error| Error::invalid(error.to_string()).hint("choose another version of the chart"));
    chart.map(Arc::new)
}
