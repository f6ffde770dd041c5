//! The order in which releases change hands. Both tools uninstall a release when its resource is deleted.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kind, Original};
use crate::Options;

const HELM_RELEASES: &str = "helmreleases.helm.toolkit.fluxcd.io";
const APPLICATION_RELEASES: &str = "applicationreleases.application.kubesphere.io";
const APPLY: &str = "Apply the output with `windlass apply -f`, and go on only once each Release is ready. One that \
                     does not match what is running writes nothing, and says what differs.";
const ACCOUNT: &str = "A Release that names no service account acts as whoever applies it. If tenants can edit its \
                       sources, or Flux has a default service account, import again with --service-account.";
const DIALECT: &str = "If Flux is older than 2.8, import again with --helm 3.";
const TIDY: &str =
    "Remove `adoptOnly` from the Releases, so that they would also install on an empty cluster.";

/// One thing to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// What, and why.
    pub text: &'static str,
    /// Shell commands that do it.
    pub commands: Vec<String>,
}

pub(super) fn steps(handed_over: &[Original], options: &Options) -> Vec<Step> {
    let (flux, kubesphere): (Vec<_>, Vec<_>) =
        handed_over.iter().partition(|it| it.kind == Kind::HelmRelease);
    let kubesphere: BTreeSet<_> = kubesphere.iter().map(|it| it.name).collect();
    let listed = |names: &BTreeSet<&str>| names.iter().copied().collect::<Vec<_>>().join(" ");
    let on_flux = |chosen: &[&Original], verb: &str, flags: &str| {
        let mut by_namespace = BTreeMap::<_, BTreeSet<_>>::new();
        for original in chosen {
            by_namespace.entry(original.namespace).or_default().insert(original.name);
        }
        let commands = by_namespace.iter().map(|(namespace, names)| {
            let namespace = namespace.map(|it| format!(" -n {it}")).unwrap_or_default();
            format!("kubectl {verb}{namespace} {HELM_RELEASES} {}{flags}", listed(names))
        });
        commands.collect()
    };
    // One that is deleted while its source still has it comes back, and not suspended.
    let alone: Vec<_> = flux.iter().copied().filter(|it| it.stands_alone()).collect();
    let lacks_account = handed_over.iter().any(|it| it.text("/spec/serviceAccountName").is_none());
    let on_kubesphere = |verb: &str, flags: &str| {
        format!("kubectl {verb} {APPLICATION_RELEASES} {}{flags}", listed(&kubesphere))
    };
    let has_flux = !flux.is_empty();
    let has_kubesphere = !kubesphere.is_empty();
    let steps = [
        (lacks_account && options.service_account.is_none(), ACCOUNT, Vec::new()),
        (options.helm.is_none() && flux.iter().any(|it| !it.is_beta()), DIALECT, Vec::new()),
        (
            has_flux,
            "Suspend the HelmReleases. If Git or a chart has them, also set `spec.suspend: true` there.",
            // A Kustomization undoes what other field managers set.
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
            on_flux(&alone, "delete", ""),
        ),
        (has_flux, "Delete Flux's sources and HelmCharts, if nothing else uses them.", Vec::new()),
        (
            has_kubesphere,
            "Do not delete an ApplicationRelease while KubeSphere's controller runs: that uninstalls it, and a \
             finalizer that you remove is put back. Once the controller and its webhooks are gone for good:",
            vec![
                on_kubesphere("patch", r#" --type=merge -p '{"metadata":{"finalizers":null}}'"#),
                on_kubesphere("delete", ""),
            ],
        ),
        (has_flux || has_kubesphere, TIDY, Vec::new()),
    ];
    steps
        .into_iter()
        .filter(|(applies, ..)| *applies)
        .map(|(_, text, commands)| Step { text, commands })
        .collect()
}
