//! Finds out whether another controller manages a Helm release. Two controllers would undo each other's work, and
//! either could uninstall the release.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use serde_json::Value;
use windlass_api::Release;
use windlass_api::annotations::INSTANCE_KIND;
use windlass_api::service_group::RECORD_PREFIX;
use windlass_cluster::{Object, Resource, Served};
use windlass_release::Contents;

use crate::{Error, ErrorKind, Session};

pub(super) const FLUX: &str = "helm.toolkit.fluxcd.io";
const KUBESPHERE: &str = "application.kubesphere.io";

/// The tool that installed a release, if that was not plain Helm.
pub(super) struct Predecessor {
    /// How that tool could still harm the release.
    pub(super) caution: String,
    /// Whether that tool is known to have stopped reconciling the release.
    pub(super) has_let_go: bool,
}

fn taken<T>(by: impl Into<String>, hint: impl Into<String>) -> Result<T, Error> {
    Err(Error::new(ErrorKind::Conflict, by).hint(hint))
}

impl Session {
    /// Fails if something else manages the release. The Release inherits the service account that Flux acted as.
    pub(super) async fn predecessor(
        &self,
        release: &mut Release,
        record: &Value,
        contents: &Contents,
    ) -> Result<Option<Predecessor>, Error> {
        let name = release.name_any();
        let namesake = Resource::of::<Release>().at(self.namespace(), &name);
        if self.get(&namesake).await?.is_some() {
            return taken(
                format!("{namesake} exists already"),
                format!("see `{}`", self.command("status", &namesake)),
            );
        }
        if contents.objects.iter().any(|it| it.label("windlass.dev/installation").is_some()) {
            return taken("it is Windlass itself", "`windlass install` upgrades it");
        }
        let controller = record.items("/metadata/ownerReferences").first().map(Object::kind);
        let group = name.starts_with(RECORD_PREFIX).then_some("ServiceGroup");
        if let Some(kind) = controller.or(record.label(INSTANCE_KIND)).or(group) {
            return taken(format!("it belongs to a resource of the kind {kind}"), "change it through that");
        }
        let label = |key| contents.objects.iter().find_map(|object| object.label(&format!("{FLUX}/{key}")));
        match label("namespace").zip(label("name")) {
            Some((namespace, name)) => self.flux(release, namespace, name).await.map(Some),
            None => self.kubesphere(&name).await,
        }
    }

    async fn flux(&self, release: &mut Release, namespace: &str, name: &str) -> Result<Predecessor, Error> {
        let source = format!("the HelmRelease {namespace}/{name}");
        let found = match self.served(FLUX, "HelmRelease").await? {
            Some(resource) => self.get(&resource.at(namespace, name)).await?,
            None => None,
        };
        let Some(helm_release) = found else {
            let caution =
                format!("Flux installed it as {source}, which may be on another cluster: suspend it there");
            return Ok(Predecessor { caution, has_let_go: false });
        };
        if helm_release["spec"]["suspend"] != true {
            return taken(
                format!("Flux looks after it, as {source}"),
                "convert that with `windlass import`, or suspend it first",
            );
        }
        let account = helm_release["spec"]["serviceAccountName"].as_str().filter(|it| !it.is_empty());
        if let Some(account) = account.filter(|_| release.spec.service_account_name.is_none()) {
            if namespace != self.namespace() {
                let message = format!(
                    "Flux acted as {namespace}/{account}, which a Release in {} cannot",
                    self.namespace()
                );
                return taken(message, "give --service-account");
            }
            release.spec.service_account_name = Some(account.to_owned());
        }
        let caution = format!("delete {source} only while it is suspended, or Flux uninstalls the release");
        Ok(Predecessor { caution, has_let_go: true })
    }

    /// KubeSphere puts no label on a release, so its resources are searched. It also cannot suspend one.
    async fn kubesphere(&self, name: &str) -> Result<Option<Predecessor>, Error> {
        for (kind, pointer) in [("ApplicationRelease", "/metadata/name"), ("HelmRelease", "/spec/name")] {
            let Some(resource) = self.served(KUBESPHERE, kind).await? else { continue };
            let is_it = |it: &&Value| {
                it.text(pointer) == name
                    && it.label("kubesphere.io/namespace").unwrap_or("default") == self.namespace()
            };
            let source = match self.objects(&resource, "").await {
                Err(error) if error.kind == ErrorKind::Forbidden => {
                    Some(format!("any {kind} that it may have"))
                }
                all => all?.iter().find(is_it).map(|it| format!("its {kind} {}", it.name())),
            };
            if let Some(source) = source {
                let caution =
                    format!("KubeSphere would upgrade or uninstall it, so neither edit nor delete {source}");
                return Ok(Some(Predecessor { caution, has_let_go: false }));
            }
        }
        Ok(None)
    }

    async fn served(&self, group: &str, kind: &str) -> Result<Option<Arc<Resource>>, Error> {
        let apis = self.cluster.discovery().no_older_than(Duration::from_mins(1)).await?;
        Ok(if let Served::Yes(resource) = apis.preferred(group, kind) { Some(resource) } else { None })
    }
}
