//! Helm releases, whoever made them, that the target would leave unable to upgrade.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_cluster::{Client, Object, Resource};
use windlass_release::Contents;
use windlass_template::semver;

use super::{Check, Finding, apis};
use crate::Version;

pub(super) async fn check(actor: &Client, target: Version) -> Result<Vec<Finding>, ReconcileError> {
    let secrets = Resource::of::<Secret>();
    let list =
        match actor.list_metadata(&secrets, "", "owner=helm,status notin (superseded,uninstalled)").await {
            Err(error) if error.is_forbidden() => {
                return Ok(vec![Finding::blocker(
                    Check::RemovedApis,
                    format!("cannot read Helm's records: {error}"),
                )]);
            }
            list => list?,
        };
    // Helm's next upgrade starts from the deployed revision, or else from the last.
    let rank = |it: &Value| {
        (it.label("status") == Some("deployed"), it.label("version").and_then(|it| it.parse::<u32>().ok()))
    };
    let mut heads: Vec<_> = list.items("/items").iter().collect();
    heads.sort_by_key(|head| rank(head));
    let current: BTreeMap<_, _> = heads
        .into_iter()
        .map(|it| ((it.namespace(), it.label("name").unwrap_or(it.name())), it.name()))
        .collect();
    let mut findings = Vec::new();
    for ((namespace, name), record) in current {
        let Some(secret) = actor.get(&secrets.at(namespace, record)).await? else { continue };
        let release = format!("the release {namespace}/{name}");
        match Contents::read(actor, &secret).await? {
            Some(contents) => findings.extend(judge(&release, &contents, target)),
            None => findings.push(Finding::warning(Check::RemovedApis, format!("{release} cannot be read"))),
        }
    }
    Ok(findings)
}

fn judge(release: &str, contents: &Contents, target: Version) -> Vec<Finding> {
    let removed = contents.objects.iter().filter_map(|object| {
        let api = object.text("/apiVersion");
        let kind = object.kind();
        let minor = apis::removed_by(target, api, kind)?;
        Some(format!("{release} holds the {kind} {} in {api}, which v1.{minor} removes", object.name()))
    });
    let removed: BTreeSet<_> = removed.collect();
    let mut findings: Vec<_> =
        removed.into_iter().map(|it| Finding::blocker(Check::RemovedApis, it)).collect();
    let Contents { chart, kube_version, .. } = contents;
    let range = semver::Constraints::parse(kube_version).ok().filter(|_| !kube_version.is_empty());
    if range
        .zip(semver::Version::parse(&target.to_string()).ok())
        .is_some_and(|(range, it)| !range.matches(&it))
    {
        let message =
            format!("{release} has the chart {chart}, whose kubeVersion {kube_version:?} excludes {target}");
        findings.push(Finding::blocker(Check::KubeVersion, message));
    }
    findings
}
