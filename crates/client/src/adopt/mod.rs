//! Builds the Releases that adopt what Helm has installed.
//!
//! ```text
//! newest record ─► whose is it? ─► its chart, from a file, a Repository or the record ─► Release ─► dry run
//! ```
//!
//! A Release is offered only after a dry run of the engine has shown that it would make no revision.

mod chart;
mod likeness;
mod owner;
mod values;

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use windlass_api::Release;
use windlass_api::release::{CrdPolicy, ReleaseSpec};
use windlass_chart::ReleaseInfo;
use windlass_cluster::{Address, Object, Resource};
use windlass_release::Contents;

use self::chart::Finder;
use self::likeness::Sample;
use crate::{Beside, Error, ErrorKind, MANAGER, Session, Upload, nearest};

/// The settings of an adoption that a release Secret cannot provide.
#[derive(Default)]
pub struct AdoptionTerms {
    /// Charts to upload, for the releases that were made from them.
    pub charts: Vec<Upload>,
    /// Repositories to look in before those of each release's namespace.
    pub repositories: Vec<Address>,
    /// Put the values in the Release, rather than in a Secret.
    pub inline_values: bool,
    /// The service account that each Release acts as.
    pub service_account: Option<String>,
}

/// Everything that is needed to adopt one Helm release. It has no `Debug`, since it holds the values.
pub struct Adoption {
    /// The Release.
    pub release: Value,
    /// The revision that the Release adopts.
    pub revision: u32,
    /// The chart's name and version.
    pub chart: String,
    /// The Secret with the Release's values, if it needs one.
    pub secret: Option<Value>,
    /// The Package to push, unless a Repository has the chart.
    pub upload: Option<Upload>,
    /// What the user should know before relying on the Release.
    pub warnings: Vec<String>,
}

impl Session {
    /// Returns one result for each named Helm release or, with no names, for each that Windlass does not manage yet. An
    /// empty namespace stands for all. Nothing is written.
    pub async fn adoptions(
        &self,
        namespace: &str,
        names: &[String],
        terms: &AdoptionTerms,
    ) -> Result<Vec<Result<Adoption, Error>>, Error> {
        for repository in &terms.repositories {
            self.read(repository).await?;
        }
        let mut records = self.newest_records(namespace).await?;
        if let Some(name) = names.iter().find(|name| !records.keys().any(|(_, it)| it == *name)) {
            let place = if namespace.is_empty() { "any namespace" } else { namespace };
            let meant = nearest(name, records.keys().map(|(_, name)| name.as_str()));
            let hint = meant
                .map_or("`helm list -A` shows what there is".into(), |it| format!("did you mean {it:?}?"));
            return Err(Error::not_found(format!("Helm has no release {name:?} in {place}")).hint(hint));
        }
        records.retain(|(_, name), _| names.is_empty() || names.contains(name));
        let mut finder = Finder::new(self, terms);
        let mut answers = Vec::new();
        for ((namespace, name), head) in &records {
            let session = self.in_namespace(namespace);
            let adoption = session.adoption(name, head, !names.is_empty(), terms, &mut finder).await;
            answers.extend(
                adoption
                    .map_err(|error| error.within(format!("cannot adopt {namespace}/{name}")))
                    .transpose(),
            );
        }
        Ok(answers)
    }

    /// Stores the Secret and the Package that an adopting Release needs. This is idempotent.
    pub async fn prepare(&self, adoption: &Adoption, patience: Duration) -> Result<(), Error> {
        let session = self.in_namespace(adoption.release.namespace());
        if let Some(secret) = &adoption.secret {
            let address = Resource::of::<Secret>().at(secret.namespace(), secret.name());
            if self.get(&address).await?.is_none_or(|live| live["data"] != secret["data"]) {
                self.actor()
                    .create(&address, secret, MANAGER)
                    .await
                    .map_err(|it| Error::from(it).within(&address))?;
            }
        }
        if let Some(upload) = &adoption.upload {
            session.push(upload, patience).await?;
        }
        Ok(())
    }

    /// The metadata of each Helm release's newest Secret, by namespace and release name.
    async fn newest_records(&self, namespace: &str) -> Result<BTreeMap<(String, String), Value>, Error> {
        let list = self
            .actor()
            .list_metadata(&Resource::of::<Secret>(), namespace, "owner=helm,name,version")
            .await?;
        let mut heads = list.items("/items").to_vec();
        heads.sort_by_key(revision);
        let key =
            |head: &Value| (head.namespace().to_owned(), head.label("name").unwrap_or_default().to_owned());
        Ok(heads.into_iter().map(|head| (key(&head), head)).collect())
    }

    /// Returns `None` for a release that the user did not name, and that Windlass manages or Helm has uninstalled.
    async fn adoption(
        &self,
        name: &str,
        head: &Value,
        is_asked_for: bool,
        terms: &AdoptionTerms,
        finder: &mut Finder<'_>,
    ) -> Result<Option<Adoption>, Error> {
        let record = self.actor().fetch(&Resource::of::<Secret>().at(self.namespace(), head.name())).await?;
        let contents = Contents::read(self.actor(), &record).await?.ok_or_else(|| {
            Error::invalid(format!("its record {} cannot be read", head.name()))
                .hint("restore it from a backup")
        })?;
        let status = record.label("status").unwrap_or("unknown");
        let revision = revision(&record);
        if !is_asked_for && (contents.is_ours || status == "uninstalled") {
            return Ok(None);
        }
        let mut release = Release::new(name, spec_for(&contents, self.namespace(), terms));
        release.metadata.namespace = Some(self.namespace().to_owned());
        let mut warnings = Vec::new();
        if let Some(predecessor) = self.predecessor(&mut release, &record, &contents).await? {
            if !predecessor.has_let_go && !is_asked_for {
                return Err(Error::new(ErrorKind::Conflict, predecessor.caution)
                    .hint("see to that, and adopt it by name"));
            }
            warnings.push(predecessor.caution);
        }
        if status != "deployed" {
            let message = format!("its newest revision, {revision}, is {status}");
            return Err(Error::new(ErrorKind::Conflict, message)
                .hint("let Helm finish, or use it to roll back or upgrade"));
        }

        let secret = self.keep_values(&mut release, &contents, revision, terms.inline_values).await?;
        let (repository, mut upload) = finder.find(self.namespace(), &contents, &mut warnings).await?;
        let apis = self.cluster.discovery().no_older_than(Duration::from_mins(1)).await?;
        let namespace = release.spec.target_namespace.clone().unwrap_or_else(|| self.namespace().to_owned());
        let made = ReleaseInfo { name: name.to_owned(), namespace, revision, is_upgrade: revision > 1 };
        let sample = Sample { release: made, contents: &contents, archive: &upload.bytes, apis: &apis };
        warnings.extend(sample.match_with(&mut release.spec));

        // The chart has been downloaded, so the dry run uses it as a Package instead of downloading it again.
        release.spec.package = Some(upload.name.clone());
        self.plan(&json!(release), Beside { objects: secret.as_slice(), upload: Some(&upload) })
            .await
            .map_err(as_mismatch)?;
        if repository.is_none() {
            self.make_room_for(&mut upload).await?;
        }
        let chart = format!("{} {}", upload.spec.name, upload.spec.version);
        let upload = repository.is_none().then_some(upload);
        (release.spec.chart, release.spec.package) = (repository, upload.as_ref().map(|it| it.name.clone()));
        Ok(Some(Adoption { release: json!(release), revision, chart, secret, upload, warnings }))
    }
}

fn revision(record: &Value) -> u32 {
    record.label("version").and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// The spec with which the next revision is rendered as Helm would render it.
fn spec_for(contents: &Contents, home: &str, terms: &AdoptionTerms) -> ReleaseSpec {
    let target = Some(contents.namespace.clone()).filter(|it| !it.is_empty() && it != home);
    let has_subcharts = !contents.stored_chart.items("/metadata/dependencies").is_empty();
    let has_crds =
        contents.stored_chart.items("/files").iter().any(|file| file.text("/name").starts_with("crds/"));
    ReleaseSpec {
        adopt_only: true,
        helm: (!contents.is_of_helm4).then_some(3),
        // Helm never upgrades CRDs, and a release Secret does not show whether subcharts have any.
        crds: (has_crds || has_subcharts).then_some(CrdPolicy::Create),
        service_account_name: terms.service_account.clone(),
        storage_namespace: target.is_some().then(|| home.to_owned()),
        target_namespace: target,
        ..ReleaseSpec::default()
    }
}

/// The chart and the values come from the release Secret, so a refusal to adopt means that live objects have drifted.
fn as_mismatch(error: Error) -> Error {
    match error.message.split_once(" to adopt: ") {
        Some((_, why)) => Error::new(ErrorKind::Conflict, format!("it is not as its record says: {why}"))
            .hint("undo that change, or put it in the values with `helm upgrade`"),
        None => error,
    }
}
