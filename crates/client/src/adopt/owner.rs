//! Finds out whether another controller manages a Helm release. Two controllers would undo each other's work, and
//! either could uninstall the release.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use serde_json::Value;
use windlass_api::Release;
use windlass_api::annotations::INSTANCE_KIND;
use windlass_api::service_group::RELEASE_NAME_PREFIX;
use windlass_cluster::{Object, Resource, Served};
use windlass_release::StoredContents;

use crate::{Error, ErrorKind, Session};

pub(super) const FLUX: &str = "helm.toolkit.fluxcd.io";
const KUBESPHERE: &str = "application.kubesphere.io";

/// The tool that installed a release, if that was not plain Helm.
pub(super) struct PreviousManager {
    /// How that tool could still harm the release.
    pub(super) warning: String,
    /// Whether that tool is known to have stopped reconciling the release.
    pub(super) is_suspended: bool,
}

fn conflict<T>(by: impl Into<String>, hint: impl Into<String>) -> Result<T, Error> {
    Err(Error::new(ErrorKind::Conflict, by).hint(hint))
}

/// Fails if something else manages the release. The Release inherits the service account that Flux acted as.
pub(super) async fn previous_manager(
    session: &Session,
    release: &mut Release,
    release_secret: &Value,
    contents: &StoredContents,
) -> Result<Option<PreviousManager>, Error> {
    let name = release.name_any();
    let existing = Resource::of::<Release>().at(session.namespace(), &name);
    if session.get(&existing).await?.is_some() {
        return conflict(
            format!("{existing} exists already"),
            format!("see `{}`", session.command("status", &existing)),
        );
    }
    if contents.objects.iter().any(|object| object.label("windlass.dev/installation").is_some()) {
        return conflict("it is Windlass itself", "`windlass install` upgrades it");
    }
    let controller = release_secret.items("/metadata/ownerReferences").first().map(Object::kind);
    let group = name.starts_with(RELEASE_NAME_PREFIX).then_some("ServiceGroup");
    if let Some(kind) = controller.or(release_secret.label(INSTANCE_KIND)).or(group) {
        return conflict(format!("it belongs to a resource of the kind {kind}"), "change it through that");
    }
    let label = |key| contents.objects.iter().find_map(|object| object.label(&format!("{FLUX}/{key}")));
    match label("namespace").zip(label("name")) {
        Some((namespace, name)) => check_flux(session, release, namespace, name).await.map(Some),
        None => check_kubesphere(session, &name).await,
    }
}

async fn check_flux(
    session: &Session,
    release: &mut Release,
    namespace: &str,
    name: &str,
) -> Result<PreviousManager, Error> {
    let source = format!("the HelmRelease {namespace}/{name}");
    let found = match served(session, FLUX, "HelmRelease").await? {
        Some(resource) => session.get(&resource.at(namespace, name)).await?,
        None => None,
    };
    let Some(helm_release) = found else {
        let warning =
            format!("Flux installed it as {source}, which may be on another cluster: suspend it there");
        return Ok(PreviousManager { warning, is_suspended: false });
    };
    if helm_release["spec"]["suspend"] != true {
        return conflict(
            format!("Flux manages it, as {source}"),
            "convert that with `windlass import`, or suspend it first",
        );
    }
    let account = helm_release["spec"]["serviceAccountName"].as_str().filter(|account| !account.is_empty());
    if let Some(account) = account.filter(|_| release.spec.service_account_name.is_none()) {
        if namespace != session.namespace() {
            let message = format!(
                "Flux acted as {namespace}/{account}, which a Release in {} cannot",
                session.namespace()
            );
            return conflict(message, "give --service-account");
        }
        release.spec.service_account_name = Some(account.to_owned());
    }
    let warning = format!("delete {source} only while it is suspended, or Flux uninstalls the release");
    Ok(PreviousManager { warning, is_suspended: true })
}

/// KubeSphere puts no label on a release, so its resources are searched. It also cannot suspend one.
async fn check_kubesphere(session: &Session, name: &str) -> Result<Option<PreviousManager>, Error> {
    for (kind, pointer) in [("ApplicationRelease", "/metadata/name"), ("HelmRelease", "/spec/name")] {
        let Some(resource) = served(session, KUBESPHERE, kind).await? else { continue };
        let is_match = |candidate: &&Value| {
            candidate.text(pointer) == name
                && candidate.label("kubesphere.io/namespace").unwrap_or("default") == session.namespace()
        };
        let source = match session.objects(&resource, "").await {
            Err(error) if error.kind == ErrorKind::Forbidden => Some(format!("any {kind} that it may have")),
            all => all?.iter().find(is_match).map(|found| format!("its {kind} {}", found.name())),
        };
        if let Some(source) = source {
            let warning =
                format!("KubeSphere would upgrade or uninstall it, so neither edit nor delete {source}");
            return Ok(Some(PreviousManager { warning, is_suspended: false }));
        }
    }
    Ok(None)
}

async fn served(session: &Session, group: &str, kind: &str) -> Result<Option<Arc<Resource>>, Error> {
    let apis = session.cluster.discovery().no_older_than(Duration::from_mins(1)).await?;
    Ok(if let Served::Yes(resource) = apis.preferred(group, kind) { Some(resource) } else { None })
}
