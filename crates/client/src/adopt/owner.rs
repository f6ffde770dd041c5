//! Whether something else looks after a release. Two controllers would undo each other's work, and either would
//! uninstall it.

use std::time::Duration;

use serde_json::Value;
use windlass_api::Release;
use windlass_api::annotations::INSTANCE_KIND;
use windlass_api::service_group::RECORD_PREFIX;
use windlass_cluster::{Object, Resource, Served};
use windlass_release::Contents;

use crate::{Error, ErrorKind, Session};

const FLUX: &str = "helm.toolkit.fluxcd.io";

/// Who installed a release that is free to be adopted.
#[derive(PartialEq, Eq)]
pub(super) enum Owner {
    Helm,
    Flux,
}

impl Session {
    pub(super) async fn owner_of(
        &self,
        name: &str,
        record: &Value,
        contents: &Contents,
    ) -> Result<Owner, Error> {
        let taken = |by: String, hint: String| Err(Error::new(ErrorKind::Conflict, by).hint(hint));
        let namesake = Resource::of::<Release>().at(self.namespace(), name);
        if self.get(&namesake).await?.is_some() {
            return taken(
                format!("{namesake} exists already"),
                format!("see `{}`", self.command("status", &namesake)),
            );
        }
        if contents.objects.iter().any(|it| it.label("windlass.dev/installation").is_some()) {
            return taken("it is Windlass itself".into(), "`windlass install` upgrades it".into());
        }
        let controller = record.items("/metadata/ownerReferences").first().map(Object::kind);
        let group = name.starts_with(RECORD_PREFIX).then_some("ServiceGroup");
        if let Some(kind) = controller.or(record.label(INSTANCE_KIND)).or(group) {
            return taken(
                format!("it belongs to a resource of the kind {kind}"),
                "change it through that".into(),
            );
        }
        let label = |key| contents.objects.iter().find_map(|object| object.label(&format!("{FLUX}/{key}")));
        let Some((namespace, name)) = label("namespace").zip(label("name")) else { return Ok(Owner::Helm) };
        let apis = self.cluster.discovery().no_older_than(Duration::from_mins(1)).await?;
        if let Served::Yes(resource) = apis.preferred(FLUX, "HelmRelease") {
            let address = resource.at(namespace, name);
            if self.get(&address).await?.is_some_and(|it| it["spec"]["suspend"] != true) {
                let hint = "convert that with `windlass import`, or suspend it first";
                return taken(format!("Flux looks after it, as {address}"), hint.into());
            }
        }
        Ok(Owner::Flux)
    }
}
