//! Builds the Releases that adopt what Helm has installed.
//!
//! ```text
//! newest release Secret ─► other owner? ─► chart from a file, a Repository or the Secret ─► Release ─► dry run
//! ```
//!
//! A Release is offered only after a dry run of the engine has shown that it would make no revision.

mod chart;
mod owner;
mod render_check;
mod values;

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use windlass_api::Release;
use windlass_api::release::{CrdPolicy, ReleaseSpec};
use windlass_chart::ReleaseInfo;
use windlass_cluster::{Address, Object, Resource};
use windlass_release::StoredContents;

use self::chart::ChartFinder;
use self::owner::previous_manager;
use self::render_check::RenderCheck;
use self::values::carry_over_values;
use crate::{Error, ErrorKind, MANAGER, PendingObjects, Session, Upload, nearest};

/// The settings of an adoption that a release Secret cannot provide.
#[derive(Default)]
pub struct AdoptionOptions {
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
        options: &AdoptionOptions,
    ) -> Result<Vec<Result<Adoption, Error>>, Error> {
        for repository in &options.repositories {
            self.read(repository).await?;
        }
        let mut release_secrets = newest_release_secrets(self, namespace).await?;
        if let Some(name) = names.iter().find(|name| !release_secrets.keys().any(|(_, other)| other == *name))
        {
            let place = if namespace.is_empty() { "any namespace" } else { namespace };
            let meant = nearest(name, release_secrets.keys().map(|(_, name)| name.as_str()));
            let hint = meant.map_or("`helm list -A` shows what there is".into(), |other| {
                format!("did you mean {other:?}?")
            });
            return Err(Error::not_found(format!("Helm has no release {name:?} in {place}")).hint(hint));
        }
        release_secrets.retain(|(_, name), _| names.is_empty() || names.contains(name));
        let mut finder = ChartFinder::new(self, options);
        let mut results = Vec::new();
        for ((namespace, name), metadata) in &release_secrets {
            let session = self.in_namespace(namespace);
            let adoption = adoption(&session, name, metadata, !names.is_empty(), options, &mut finder).await;
            results.extend(
                adoption
                    .map_err(|error| error.within(format!("cannot adopt {namespace}/{name}")))
                    .transpose(),
            );
        }
        Ok(results)
    }

    /// Stores the Secret and the Package that an adopting Release needs. This is idempotent.
    pub async fn prepare(&self, adoption: &Adoption, timeout: Duration) -> Result<(), Error> {
        let session = self.in_namespace(adoption.release.namespace());
        if let Some(secret) = &adoption.secret {
            let address = Resource::of::<Secret>().at(secret.namespace(), secret.name());
            if self.get(&address).await?.is_none_or(|live| live["data"] != secret["data"]) {
                self.client()
                    .create(&address, secret, MANAGER)
                    .await
                    .map_err(|error| Error::from(error).within(&address))?;
            }
        }
        if let Some(upload) = &adoption.upload {
            session.push(upload, timeout).await?;
        }
        Ok(())
    }
}

fn revision(release_secret: &Value) -> u32 {
    release_secret.label("version").and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// The spec with which the next revision is rendered as Helm would render it.
fn spec_for(contents: &StoredContents, namespace: &str, options: &AdoptionOptions) -> ReleaseSpec {
    let target = Some(contents.namespace.clone()).filter(|target| !target.is_empty() && target != namespace);
    let has_subcharts = !contents.stored_chart.items("/metadata/dependencies").is_empty();
    let has_crds =
        contents.stored_chart.items("/files").iter().any(|file| file.text("/name").starts_with("crds/"));
    ReleaseSpec {
        adopt_only: true,
        helm: (!contents.is_of_helm4).then_some(3),
        // Helm never upgrades CRDs, and a release Secret does not show whether subcharts have any.
        crds: (has_crds || has_subcharts).then_some(CrdPolicy::Create),
        service_account_name: options.service_account.clone(),
        storage_namespace: target.is_some().then(|| namespace.to_owned()),
        target_namespace: target,
        ..ReleaseSpec::default()
    }
}

/// Words the engine's refusal to adopt. Only a live object that differs from the release Secret means that someone has
/// changed it.
fn explain_refusal(error: Error) -> Error {
    let Some((_, why)) = error.message.split_once(" to adopt: ") else { return error };
    if [" differs in ", " is missing", " now belongs to "].iter().any(|drift| why.contains(drift)) {
        Error::new(ErrorKind::Conflict, format!("it has drifted from its release Secret: {why}"))
            .hint("undo that change, or put it in the values with `helm upgrade`")
    } else {
        Error::invalid(format!("its release Secret cannot be confirmed: {why}"))
            .hint("correct that with `helm upgrade`, or write a Release that upgrades it")
    }
}

/// The metadata of each Helm release's newest Secret, by namespace and release name.
async fn newest_release_secrets(
    session: &Session,
    namespace: &str,
) -> Result<BTreeMap<(String, String), Value>, Error> {
    let list = session
        .client()
        .list_metadata(&Resource::of::<Secret>(), namespace, "owner=helm,name,version")
        .await?;
    let mut secrets = list.items("/items").to_vec();
    secrets.sort_by_key(revision);
    let key = |metadata: &Value| {
        (metadata.namespace().to_owned(), metadata.label("name").unwrap_or_default().to_owned())
    };
    Ok(secrets.into_iter().map(|metadata| (key(&metadata), metadata)).collect())
}

/// Returns `None` for a release that the user did not name, and that Windlass manages or Helm has uninstalled.
async fn adoption(
    session: &Session,
    name: &str,
    metadata: &Value,
    is_named: bool,
    options: &AdoptionOptions,
    finder: &mut ChartFinder<'_>,
) -> Result<Option<Adoption>, Error> {
    let release_secret =
        session.client().fetch(&Resource::of::<Secret>().at(session.namespace(), metadata.name())).await?;
    let contents = StoredContents::read(session.client(), &release_secret).await?.ok_or_else(|| {
        Error::invalid(format!("its release Secret {} cannot be read", metadata.name()))
            .hint("restore it from a backup")
    })?;
    let status = release_secret.label("status").unwrap_or("unknown");
    let revision = revision(&release_secret);
    if !is_named && (contents.is_ours || status == "uninstalled") {
        return Ok(None);
    }
    let mut release = Release::new(name, spec_for(&contents, session.namespace(), options));
    release.metadata.namespace = Some(session.namespace().to_owned());
    let mut warnings = Vec::new();
    if let Some(previous_manager) =
        previous_manager(session, &mut release, &release_secret, &contents).await?
    {
        if !previous_manager.is_suspended && !is_named {
            return Err(Error::new(ErrorKind::Conflict, previous_manager.warning)
                .hint("resolve that, and adopt it by name"));
        }
        warnings.push(previous_manager.warning);
    }
    if status != "deployed" {
        let message = format!("its newest revision, {revision}, is {status}");
        return Err(Error::new(ErrorKind::Conflict, message)
            .hint("let Helm finish, or use it to roll back or upgrade"));
    }

    let secret = carry_over_values(session, &mut release, &contents, revision, options.inline_values).await?;
    let (repository, mut upload) = finder.find(session.namespace(), &contents, &mut warnings).await?;
    let apis = session.cluster.discovery().no_older_than(Duration::from_mins(1)).await?;
    let namespace = release.spec.target_namespace.clone().unwrap_or_else(|| session.namespace().to_owned());
    let release_info = ReleaseInfo { name: name.to_owned(), namespace, revision, is_upgrade: revision > 1 };
    let check =
        RenderCheck { release: release_info, contents: &contents, archive: &upload.bytes, apis: &apis };
    warnings.extend(check.adjust_spec(&mut release.spec));

    // The chart has been downloaded, so the dry run uses it as a Package instead of downloading it again.
    release.spec.package = Some(upload.name.clone());
    let pending = PendingObjects { objects: secret.as_slice(), upload: Some(&upload) };
    let plan = Box::pin(session.plan(&json!(release), pending)).await.map_err(explain_refusal)?;
    warnings.extend(plan.release.into_iter().flat_map(|release| release.preview.warnings));
    if repository.is_none() {
        session.avoid_name_conflict(&mut upload).await?;
    }
    let chart = format!("{} {}", upload.spec.name, upload.spec.version);
    let upload = repository.is_none().then_some(upload);
    release.spec.chart = repository;
    release.spec.package = upload.as_ref().map(|upload| upload.name.clone());
    Ok(Some(Adoption { release: json!(release), revision, chart, secret, upload, warnings }))
}
