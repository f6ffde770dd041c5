//! The order in which releases change hands. Both tools uninstall a release when its resource is deleted.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kind, Original};

const HELM_RELEASES: &str = "helmreleases.helm.toolkit.fluxcd.io";
const APPLICATION_RELEASES: &str = "applicationreleases.application.kubesphere.io";
const APPLY: &str = "Apply the output with `windlass apply -f`, and go on only once each Release is ready. One that \
                     does not match what is running writes nothing, and says what differs.";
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

pub(super) fn steps(handed_over: &[Original]) -> Vec<Step> {
    let (mut flux, mut kubesphere) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
    for original in handed_over {
        match original.kind {
            Kind::HelmRelease => flux.entry(original.namespace).or_default().insert(original.name),
            _ => kubesphere.insert(original.name),
        };
    }
    let listed = |names: &BTreeSet<&str>| names.iter().copied().collect::<Vec<_>>().join(" ");
    let on_flux = |verb: &str, flags: &str| {
        let commands = flux.iter().map(|(namespace, names)| {
            let namespace = namespace.map(|it| format!(" -n {it}")).unwrap_or_default();
            format!("kubectl {verb}{namespace} {HELM_RELEASES} {}{flags}", listed(names))
        });
        commands.collect()
    };
    let on_kubesphere = |verb: &str, flags: &str| {
        format!("kubectl {verb} {APPLICATION_RELEASES} {}{flags}", listed(&kubesphere))
    };
    let (has_flux, has_kubesphere) = (!flux.is_empty(), !kubesphere.is_empty());
    let steps = [
        (
            has_flux,
            "Suspend the HelmReleases. If they come from Git, also commit `spec.suspend: true` there.",
            // A Kustomization undoes what other field managers set.
            on_flux(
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
            "Delete the HelmReleases, here or in Git, while they are still suspended: Flux uninstalls one that is \
             not. Keep the namespaces, service accounts, Secrets and ConfigMaps that they use.",
            on_flux("delete", ""),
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
