//! Finds the chart that a Helm release was installed from. Helm does not record the repository, and two repositories
//! may have different charts of one name and version, so each candidate is compared with the release Secret.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use windlass_api::Repository;
use windlass_api::release::ChartRef;
use windlass_chart::Chart;
use windlass_cluster::{Address, Object, Resource};
use windlass_release::StoredContents;
use windlass_source::selector::CurrentVersions;
use windlass_source::{FetchErrorKind, SourceRef};
use windlass_template::yaml;

use super::AdoptionOptions;
use crate::content::{ContentError, Fetcher, OpenRepository, Provider};
use crate::{Error, Session, Upload};

pub(super) struct ChartFinder<'a> {
    session: &'a Session,
    options: &'a AdoptionOptions,
    fetcher: Fetcher,
}

impl<'a> ChartFinder<'a> {
    pub(super) fn new(session: &'a Session, options: &'a AdoptionOptions) -> Self {
        Self { session, options, fetcher: Fetcher::default() }
    }

    /// Returns the chart as an upload, and a reference to it if a Repository has it.
    pub(super) async fn find(
        &mut self,
        namespace: &str,
        contents: &StoredContents,
        warnings: &mut Vec<String>,
    ) -> Result<(Option<ChartRef>, Upload), Error> {
        let [name, version] =
            ["/metadata/name", "/metadata/version"].map(|pointer| contents.stored_chart.text(pointer));
        // Flux adds build metadata of its own.
        let versions = [version, version.split('+').next().unwrap_or_default()];
        let mut misses = Vec::new();
        for given in self
            .options
            .charts
            .iter()
            .filter(|upload| upload.spec.name == name && versions.contains(&&*upload.spec.version))
        {
            match verified(contents, given.bytes.clone()) {
                Ok(upload) => return Ok((None, upload)),
                Err(error) => misses.push(format!("the chart that was given: {}", error.message)),
            }
        }
        let repositories = Resource::of::<Repository>();
        let own = self.session.objects(&repositories, namespace).await?;
        let own = own
            .iter()
            .map(|repository| repositories.at(namespace, repository.name()))
            .filter(|address| !self.options.repositories.contains(address));
        for address in self.options.repositories.iter().cloned().chain(own).collect::<Vec<_>>() {
            let found = self.download(&address, name, versions).await;
            match found.and_then(|bytes| bytes.map(|bytes| verified(contents, bytes)).transpose()) {
                Ok(Some(upload)) => {
                    let chart = ChartRef {
                        repository: address.name,
                        namespace: Some(address.namespace).filter(|other| other != namespace),
                        name: name.to_owned(),
                        version: Some(upload.spec.version.clone()),
                        digest: None,
                    };
                    return Ok((Some(chart), upload));
                }
                Ok(None) => {}
                Err(error) => misses.push(format!("{address}: {}", error.message)),
            }
        }
        let upload = rebuilt(contents).map_err(|why| {
            let misses = misses.iter().flat_map(|miss| ["\n  ", miss]).collect::<String>();
            Error::not_found(format!("no Repository has its chart {name} {version}, and {why}{misses}"))
                .hint("add its Repository to the namespace, name one with --repository, or give the chart with --chart")
        })?;
        warnings.extend(misses);
        warnings.push(format!(
            "no Repository has {name} {version}, so that is rebuilt from the release Secret as a Package"
        ));
        Ok((None, upload))
    }

    /// The archive of the first of `versions` that the Repository has, if it has any.
    async fn download(
        &mut self,
        repository: &Address,
        name: &str,
        versions: [&str; 2],
    ) -> Result<Option<Vec<u8>>, Error> {
        let opened = OpenRepository::stored(self.session, repository).await?;
        match self.fetcher.index(&opened, name).await {
            // A registry has an index for each chart, so a missing index only means that it lacks this chart.
            Err(error)
                if error.kind == FetchErrorKind::NotServed && opened.remote.location().is_registry() =>
            {
                return Ok(None);
            }
            index => index?,
        };
        let provider = Provider::Repository(opened);
        for version in versions {
            let source = SourceRef::chart(&repository.namespace, &repository.name, name, Some(version));
            match self.fetcher.fetch(&source, &provider, CurrentVersions::default()).await {
                Err(ContentError::Select(_)) => {}
                fetched => return Ok(Some(fetched?.bytes.into())),
            }
        }
        Ok(None)
    }
}

fn verified(contents: &StoredContents, archive: Vec<u8>) -> Result<Upload, Error> {
    let unusable = |error: windlass_chart::Error| Error::invalid(error.to_string());
    match contents.chart_difference(&Chart::from_archive(&archive).map_err(unusable)?) {
        Some(part) => Err(Error::invalid(format!("its {} has other {part}", contents.chart))),
        None => Upload::of_archive(archive).map_err(unusable),
    }
}

/// Rebuilds the chart from the release Secret. The error says why the Secret does not hold the whole chart.
fn rebuilt(contents: &StoredContents) -> Result<Upload, String> {
    let stored = &contents.stored_chart;
    let is_of_subchart =
        |line: &str| line.starts_with("# Source: ") && line.split('/').nth(1) == Some("charts");
    let dependencies = ["/metadata/dependencies", "/lock/dependencies"];
    if dependencies.iter().any(|list| !stored.items(list).is_empty())
        || contents.manifest.lines().any(is_of_subchart)
    {
        return Err("the release Secret leaves out its subcharts".into());
    }
    if stored.items("/templates").is_empty() {
        return Err("its release Secret has no templates".into());
    }
    let decoded = |data: &Value| BASE64_STANDARD.decode(data.as_str().unwrap_or_default());
    let mut files = vec![("Chart.yaml", Ok(yaml::json_to_string(&stored["metadata"]).into_bytes()))];
    files.extend(
        stored["values"]
            .is_object()
            .then(|| ("values.yaml", Ok(yaml::json_to_string(&stored["values"]).into()))),
    );
    files.extend(stored["schema"].is_string().then(|| ("values.schema.json", decoded(&stored["schema"]))));
    let listed = stored.items("/templates").iter().chain(stored.items("/files"));
    files.extend(listed.map(|file| (file.text("/name"), decoded(&file["data"]))));
    let files = files.into_iter().map(|(path, data)| Ok((path, data?)));
    let files = files
        .collect::<Result<Vec<_>, base64::DecodeError>>()
        .map_err(|_| "its release Secret is damaged")?;
    let upload = Chart::from_files(files).and_then(|chart| Upload::of_archive(chart.pack()));
    upload.map_err(|error| format!("the one in its release Secret cannot be loaded: {error}"))
}
