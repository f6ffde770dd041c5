//! The objects to convert: finding them, and reading what they all have.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use windlass_api::annotations::SUSPEND;

use super::Document;
use crate::field::{Field, Warnings};
use crate::{Options, Remark};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    HelmRelease,
    HelmRepository,
    OciRepository,
    HelmChart,
    HelmRepo,
    Repo,
    Application,
    ApplicationVersion,
    ApplicationRelease,
}

const FLUX_HELM: &str = "helm.toolkit.fluxcd.io";
const FLUX_SOURCE: &str = "source.toolkit.fluxcd.io";
const KUBESPHERE: &str = "application.kubesphere.io";

/// Each kind's group, name and versions.
const KINDS: [(&str, &str, &[&str], Kind); 9] = [
    (FLUX_HELM, "HelmRelease", &["v2", "v2beta2", "v2beta1"], Kind::HelmRelease),
    (FLUX_SOURCE, "HelmRepository", &["v1", "v1beta2", "v1beta1"], Kind::HelmRepository),
    (FLUX_SOURCE, "OCIRepository", &["v1", "v1beta2"], Kind::OciRepository),
    (FLUX_SOURCE, "HelmChart", &["v1", "v1beta2", "v1beta1"], Kind::HelmChart),
    (KUBESPHERE, "HelmRepo", &["v1alpha1", "v2"], Kind::HelmRepo),
    (KUBESPHERE, "Repo", &["v2"], Kind::Repo),
    (KUBESPHERE, "Application", &["v2"], Kind::Application),
    (KUBESPHERE, "ApplicationVersion", &["v2"], Kind::ApplicationVersion),
    (KUBESPHERE, "ApplicationRelease", &["v2"], Kind::ApplicationRelease),
];

/// Tools keep their books under these domains. On a copy, such a mark could have a tool prune it.
const BOOKKEEPERS: [&str; 6] =
    ["fluxcd.io", "kubesphere.io", "kubectl.kubernetes.io", "helm.sh", "argoproj.io", "windlass.dev"];
const TRACKING_LABELS: [&str; 2] = ["app.kubernetes.io/managed-by", "app.kubernetes.io/instance"];

/// One of another tool's resources.
#[derive(Clone)]
pub(super) struct Original<'a> {
    pub(super) kind: Kind,
    pub(super) name: &'a str,
    /// Its own, or else the one that the user gave.
    pub(super) namespace: Option<&'a str>,
    pub(super) root: Field<'a>,
    /// The same with the types that Kubernetes would read.
    pub(super) json: &'a Value,
}

impl<'a> Original<'a> {
    /// Those in the documents and their lists. Other objects get a warning for each kind.
    pub(super) fn all(
        documents: &'a [Document],
        options: &'a Options,
        warnings: &'a Warnings,
    ) -> Result<Vec<Self>, Remark> {
        let mut originals = Vec::new();
        let mut others = BTreeMap::<_, Vec<_>>::new();
        for (node, json) in documents {
            for (root, json) in objects_in(Field::root(node, warnings), json) {
                let api = root.require("apiVersion")?.text()?;
                let name = root.require("kind")?.text()?;
                let (group, version) = api.split_once('/').unwrap_or(("", api));
                match KINDS.iter().find(|it| (it.0, it.1) == (group, name) && it.2.contains(&version)) {
                    Some((.., kind)) => originals.push(Self::read(*kind, name, &root, json, options)?),
                    None => others.entry((api, name)).or_default().push(root),
                }
            }
        }
        for ((api, kind), objects) in others {
            let advice = if kind == "HelmRelease" { ": use `windlass adopt`" } else { "" };
            let more = Some(objects.len() - 1).filter(|more| *more > 0);
            let more = more.map(|more| format!(", here and {more} more")).unwrap_or_default();
            objects[0].warn(format!("{kind:.80} ({api:.80}) is not converted{more}{advice}"));
        }
        Ok(originals)
    }

    fn read(
        kind: Kind,
        kind_name: &str,
        root: &Field<'a>,
        json: &'a Value,
        options: &'a Options,
    ) -> Result<Self, Remark> {
        let metadata = root.require("metadata")?;
        let name = metadata.require("name")?.name()?;
        let own_namespace = metadata.namespace_at("namespace")?;
        let place = own_namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let root = root.about(&format!("{kind_name} {place}{name}"));
        Ok(Self { kind, name, namespace: own_namespace.or(options.namespace.as_deref()), root, json })
    }

    pub(super) fn key(&self) -> (Kind, Option<&'a str>, &'a str) {
        (self.kind, self.namespace, self.name)
    }

    pub(super) fn spec(&self) -> Result<Field<'a>, Remark> {
        self.root.require("spec")?.mapping().cloned()
    }

    /// A text that is not empty, read without a trace.
    pub(super) fn text(&self, pointer: &str) -> Option<&'a str> {
        self.json.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn is_beta(&self) -> bool {
        self.text("/apiVersion").is_some_and(|api| api.contains("beta"))
    }

    /// Whether it was read from a cluster, and bears no sign that anything would create it again.
    pub(super) fn stands_alone(&self) -> bool {
        const APPLIERS: [&str; 4] = [
            "kustomize.toolkit.fluxcd.io/",
            "meta.helm.sh/",
            "argocd.argoproj.io/",
            "app.kubernetes.io/instance",
        ];
        let metadata = &self.json["metadata"];
        let mut marks =
            ["labels", "annotations"].into_iter().filter_map(|it| metadata[it].as_object()).flatten();
        self.text("/metadata/uid").is_some()
            && metadata["ownerReferences"].is_null()
            && !marks.any(|(key, _)| APPLIERS.iter().any(|applier| key.starts_with(applier)))
    }

    /// Its name, its namespace, and the labels and annotations that people gave it.
    pub(super) fn metadata(&self) -> Result<ObjectMeta, Remark> {
        let metadata = self.root.require("metadata")?;
        if let Some(owners) = metadata.get("ownerReferences").filter(|_| self.kind == Kind::HelmRelease) {
            owners.leave_out("change it through its owner, which would undo a suspension");
        }
        if let Some(parent) = metadata
            .at(&["annotations", "meta.helm.sh/release-name"])
            .filter(|_| self.kind == Kind::HelmRelease)
        {
            parent.warn(format!(
                "the chart of the release {:.53} makes it: suspend it and remove it there",
                parent.text()?
            ));
        }
        let marks = |field| {
            let entries = metadata.entries_of(field)?.into_iter().filter(|(key, _)| !is_bookkeeping(key));
            entries
                .map(|(key, value)| Ok((key.to_owned(), value.text()?.to_owned())))
                .collect::<Result<BTreeMap<_, _>, Remark>>()
        };
        let labels = marks("labels")?;
        let mut annotations = marks("annotations")?;
        let spec = self.spec()?;
        if let Some(suspend) = spec.switched_on("suspend")? {
            suspend.warn("it stays suspended, so nothing is done for it until `windlass resume`");
            annotations.insert(SUSPEND.to_owned(), "true".to_owned());
        }
        Ok(ObjectMeta {
            name: Some(self.name.to_owned()),
            namespace: self.namespace.map(str::to_owned),
            labels: Some(labels).filter(|it| !it.is_empty()),
            annotations: Some(annotations).filter(|it| !it.is_empty()),
            ..ObjectMeta::default()
        })
    }

    /// Says that nothing is made of it, and why.
    pub(super) fn skip(&self, why: &str) {
        self.root.warn(format!("not converted: {why}"));
    }
}

/// A document's object, or the items of its list.
fn objects_in<'a>(root: Field<'a>, json: &'a Value) -> Vec<(Field<'a>, &'a Value)> {
    match json["items"].as_array() {
        Some(items) if json["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) => {
            root.items_of("items").into_iter().zip(items).collect()
        }
        _ => vec![(root, json)],
    }
}

fn is_bookkeeping(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under =
        |keeper: &str| domain.strip_suffix(keeper).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    TRACKING_LABELS.contains(&key) || BOOKKEEPERS.into_iter().any(is_under)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_that_only_ends_like_a_tools_is_the_users_own() {
        assert!(["helm.sh/chart", "kustomize.toolkit.fluxcd.io/name"].into_iter().all(is_bookkeeping));
        assert!(!["overwhelm.sh/team", "my-windlass.dev/tier", "team"].into_iter().any(is_bookkeeping));
    }
}
