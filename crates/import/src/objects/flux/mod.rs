//! Flux's HelmRelease as a Release. Where the two have different defaults, Flux's is spelt out.

mod actions;
mod chart;
mod patches;
mod repository;
mod values;

use sha2::{Digest, Sha256};
use windlass_api::member_cluster::{ClusterRef, Impersonation, KubeconfigRef, MemberClusterSpec};
use windlass_api::release::{Approval, Dependency, ReleaseSpec};
use windlass_api::service_group::RECORD_PREFIX;
use windlass_api::{MemberCluster, Release};

pub(super) use self::repository::repository;
use super::{Conversion, Original};
use crate::Remark;
use crate::field::Field;

const LONGEST_RELEASE_NAME: usize = 53;

pub(super) fn release<'a>(conversion: &mut Conversion<'a>, original: &Original<'a>) -> Result<(), Remark> {
    let source = original.spec()?;
    if source.at(&["kubeConfig", "configMapRef"]).is_some() {
        original
            .skip("it logs in to its cluster by workload identity, and a MemberCluster needs a kubeconfig");
        return Ok(());
    }
    let mut spec = ReleaseSpec { adopt_only: true, ..ReleaseSpec::default() };
    if !chart::carry(conversion, original, &mut spec)? {
        return Ok(());
    }
    place(original, &source, &mut spec)?;
    values::carry(original, &source, &mut spec)?;
    patches::carry(original, &source, &mut spec)?;
    actions::carry(&source, &mut spec)?;
    // These versions went before Flux came to Helm 4.
    spec.helm = conversion.options.helm.or(original.is_beta().then_some(3));
    for dependency in source.items_of("dependsOn") {
        let name = dependency.require("name")?.name()?.to_owned();
        let namespace = dependency.namespace_at("namespace")?.map(str::to_owned);
        spec.depends_on.push(Dependency { kind: None, name, namespace });
    }
    let own_account = source.name_at("serviceAccountName")?;
    spec.service_account_name = own_account.map(str::to_owned).or(conversion.options.service_account.clone());
    if let Some(login) = source.get("kubeConfig") {
        spec.cluster =
            Some(member_cluster(conversion, original, &login, spec.service_account_name.is_some())?);
    }
    if let (Some(account), Some(namespace)) =
        (own_account, spec.chart.as_ref().and_then(|it| it.namespace.as_ref()))
    {
        original.root.warn(format!("let the service account {account} get Repositories in {namespace}"));
    }
    // Windlass watches where Flux polls, and keeps no client for each release.
    source.duration_at("interval")?;
    source.get("persistentClient");

    let release = Release { metadata: original.metadata()?, spec, status: None };
    source.report_unread(advice);
    conversion.handed_over.push(original.clone());
    conversion.add(&release, &original.root)
}

/// For what Flux does to the objects, and the Release would not. The take-over would not notice, and the next
/// revision would undo it.
fn hold_changes(spec: &mut ReleaseSpec, field: &Field, why: &str) {
    field.leave_out(format!("{why}. The Release has `approval: Manual`, so read its next plan"));
    spec.approval = Some(Approval::Manual);
}

/// Flux keeps the records beside the HelmRelease, and puts a target namespace before the release's name.
fn place(original: &Original, source: &Field, spec: &mut ReleaseSpec) -> Result<(), Remark> {
    let target = source.namespace_at("targetNamespace")?;
    let storage = source.namespace_at("storageNamespace")?;
    let name = shortened(match (source.name_at("releaseName")?, target) {
        (Some(name), _) => name.to_owned(),
        (None, Some(target)) => format!("{target}-{}", original.name),
        (None, None) => original.name.to_owned(),
    });
    if name.starts_with(RECORD_PREFIX) {
        return Err(source.remark(format!("release names that start with {RECORD_PREFIX} are reserved")));
    }
    let storage = storage.or(original.namespace);
    if storage.is_none() && target.is_some() {
        return Err(original.root.remark(
            "it names no namespace, and that is where Flux keeps its records\nhint: give --namespace",
        ));
    }
    spec.release_name = Some(name).filter(|name| name != original.name);
    spec.target_namespace = target.map(str::to_owned);
    spec.storage_namespace = storage.filter(|_| storage != target.or(original.namespace)).map(str::to_owned);
    Ok(())
}

/// A long name ends in 12 digits of its SHA-256.
fn shortened(name: String) -> String {
    if name.len() <= LONGEST_RELEASE_NAME {
        return name;
    }
    format!("{name:.40}-{:.12}", hex::encode(Sha256::digest(&name)))
}

/// Flux acts with the kubeconfig's own rights, unless the HelmRelease names a service account.
fn member_cluster(
    conversion: &mut Conversion,
    original: &Original,
    login: &Field,
    impersonates: bool,
) -> Result<ClusterRef, Remark> {
    let secret = login.require("secretRef")?;
    let name = secret.require("name")?.name()?;
    let key = secret.text_at("key")?.map(str::to_owned);
    let spec = MemberClusterSpec {
        secret_ref: Some(KubeconfigRef { name: name.to_owned(), key }),
        service_account_name: conversion.options.service_account.clone(),
        impersonation: Impersonation { disabled: !impersonates, ..Impersonation::default() },
        ..MemberClusterSpec::default()
    };
    let name = if impersonates { format!("{name}-impersonated") } else { name.to_owned() };
    let effect = if impersonates { "" } else { ". Whoever has that gets all the rights of the kubeconfig" };
    login.warn(format!(
        "it becomes the MemberCluster {name}, on which the Release's identity needs the verb `use`{effect}"
    ));
    let mut member = MemberCluster::new(&name, spec);
    member.metadata.namespace = original.namespace.map(str::to_owned);
    conversion.add(&member, login)?;
    Ok(ClusterRef { name, namespace: None })
}

/// A Release cannot wait for a HelmRelease.
pub(super) fn check_dependencies(conversion: &Conversion) -> Result<(), Remark> {
    let converted: Vec<_> = conversion.handed_over.iter().map(|it| (it.namespace, it.name)).collect();
    for original in &conversion.handed_over {
        for dependency in original.spec()?.items_of("dependsOn") {
            let namespace = dependency.namespace_at("namespace")?.or(original.namespace);
            let name = dependency.require("name")?.name()?;
            if !converted.contains(&(namespace, name)) {
                dependency
                    .warn(format!("{name} is not in the output, and changes wait until it is a Release"));
            }
        }
    }
    Ok(())
}

fn advice(key: &str) -> Option<&'static str> {
    Some(match key {
        "accessFrom" => "RBAC says who may use a Repository",
        "healthCheckExprs" | "readyExpr" => "readiness is judged by the rules of kstatus",
        "proxySecretRef" => "the operator has one proxy for all repositories",
        "retryInterval" => "the pause between attempts grows by itself",
        "verify" => "signatures are not checked",
        _ => return None,
    })
}
