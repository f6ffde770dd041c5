//! The steps that migrate releases from Flux or KubeSphere. Their order matters, because both tools uninstall a
//! release when its resource is deleted.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kind, SourceObject};
use crate::Options;

const HELM_RELEASES: &str = "helmreleases.helm.toolkit.fluxcd.io";
const APPLICATION_RELEASES: &str = "applicationreleases.application.kubesphere.io";
const APPLY: &str = "Apply the output with `windlass apply -f`, and go on only once each Release is ready. One that \
                     does not match what is running writes nothing, and says what differs.";
const SET_SERVICE_ACCOUNT: &str = "A Release that names no service account acts as whoever applies it. If tenants can edit its \
                       sources, or Flux has a default service account, import again with --service-account.";
const SET_HELM_VERSION: &str = "If Flux is older than 2.8, import again with --helm 3.";
const REMOVE_ADOPT_ONLY: &str =
    "Remove `adoptOnly` from the Releases, so that they would also install on an empty cluster.";

/// One step of the migration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CutOverStep {
    /// What to do, and why.
    pub text: &'static str,
    /// The shell commands for this step.
    pub commands: Vec<String>,
}

pub(super) fn steps(adopted: &[SourceObject], options: &Options) -> Vec<CutOverStep> {
    let (flux, kubesphere): (Vec<_>, Vec<_>) =
        adopted.iter().partition(|object| object.kind == Kind::HelmRelease);
    let kubesphere: BTreeSet<_> = kubesphere.iter().map(|object| object.name).collect();
    let listed = |names: &BTreeSet<&str>| names.iter().copied().collect::<Vec<_>>().join(" ");
    let on_flux = |chosen: &[&SourceObject], verb: &str, flags: &str| {
        let mut by_namespace = BTreeMap::<_, BTreeSet<_>>::new();
        for object in chosen {
            by_namespace.entry(object.namespace).or_default().insert(object.name);
        }
        let commands = by_namespace.iter().map(|(namespace, names)| {
            let namespace = namespace.map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
            format!("kubectl {verb}{namespace} {HELM_RELEASES} {}{flags}", listed(names))
        });
        commands.collect()
    };
    // A HelmRelease that is deleted while Git or a chart still has it would be created again, without the
    // suspension.
    let unmanaged: Vec<_> = flux.iter().copied().filter(|object| object.is_unmanaged()).collect();
    let lacks_account = adopted.iter().any(|object| object.text("/spec/serviceAccountName").is_none());
    let on_kubesphere = |verb: &str, flags: &str| {
        format!("kubectl {verb} {APPLICATION_RELEASES} {}{flags}", listed(&kubesphere))
    };
    let has_flux = !flux.is_empty();
    let has_kubesphere = !kubesphere.is_empty();
    let steps = [
        (lacks_account && options.service_account.is_none(), SET_SERVICE_ACCOUNT, Vec::new()),
        (options.helm.is_none() && flux.iter().any(|object| !object.is_beta()), SET_HELM_VERSION, Vec::new()),
        (
            has_flux,
            "Suspend the HelmReleases. If Git or a chart has them, also set `spec.suspend: true` there.",
            // A Kustomization reverts changes by other field managers, so the patch uses Flux's own.
            on_flux(
                &flux,
                "patch",
                r#" --field-manager=flux-client-side-apply --type=merge -p '{"spec":{"suspend":true}}'"#,
            ),
        ),
        (
            has_kubesphere,
            "Stop editing the ApplicationReleases, in KubeSphere's console too. One that is left alone does nothing.",
            Vec::new(),
        ),
        (has_flux || has_kubesphere, APPLY, Vec::new()),
        (
            has_flux,
            "Remove the HelmReleases while they are still suspended: Flux uninstalls one that is not. Remove one \
             that Git or a chart has only there. Keep the namespaces, service accounts, Secrets and ConfigMaps that they use.",
            on_flux(&unmanaged, "delete", ""),
        ),
        (has_flux, "Delete Flux's sources and HelmCharts, if nothing else uses them.", Vec::new()),
        (
            has_kubesphere,
            "Do not delete an ApplicationRelease while KubeSphere's controller runs: that uninstalls it, and a \
             finalizer that you remove is put back. Once the controller and its webhooks are removed permanently:",
            vec![
                on_kubesphere("patch", r#" --type=merge -p '{"metadata":{"finalizers":null}}'"#),
                on_kubesphere("delete", ""),
            ],
        ),
        (has_flux || has_kubesphere, REMOVE_ADOPT_ONLY, Vec::new()),
    ];
    steps
        .into_iter()
        .filter(|(applies, ..)| *applies)
        .map(|(_, text, commands)| CutOverStep { text, commands })
        .collect()
}
