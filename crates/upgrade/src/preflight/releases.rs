//! Finds Helm releases, from any tool, that could no longer be upgraded on the target version.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_cluster::{Client, Object, Resource};
use windlass_release::StoredContents;
use windlass_template::semver;

use super::{Check, Finding, apis};
use crate::Version;

pub(super) async fn check(client: &Client, target: Version) -> Result<Vec<Finding>, ReconcileError> {
    let secrets = Resource::of::<Secret>();
    let list =
        match client.list_metadata(&secrets, "", "owner=helm,status notin (superseded,uninstalled)").await {
            Err(error) if error.is_forbidden() => {
                return Ok(vec![Finding::blocker(
                    Check::RemovedApis,
                    format!("cannot read Helm's release Secrets: {error}"),
                )]);
            }
            list => list?,
        };
    // Helm's next upgrade starts from the deployed revision, or from the latest one if none is deployed.
    let rank = |secret: &Value| {
        (
            secret.label("status") == Some("deployed"),
            secret.label("version").and_then(|number| number.parse::<u32>().ok()),
        )
    };
    let mut revisions: Vec<_> = list.items("/items").iter().collect();
    revisions.sort_by_key(|secret| rank(secret));
    let current: BTreeMap<_, _> = revisions
        .into_iter()
        .map(|secret| ((secret.namespace(), secret.label("name").unwrap_or(secret.name())), secret.name()))
        .collect();
    let mut findings = Vec::new();
    for ((namespace, name), secret_name) in current {
        let Some(secret) = client.get(&secrets.at(namespace, secret_name)).await? else { continue };
        let release = format!("the release {namespace}/{name}");
        match StoredContents::read(client, &secret).await? {
            Some(contents) => findings.extend(check_release(&release, &contents, target)),
            None => findings.push(Finding::warning(Check::RemovedApis, format!("{release} cannot be read"))),
        }
    }
    Ok(findings)
}

fn check_release(release: &str, contents: &StoredContents, target: Version) -> Vec<Finding> {
    let removed = contents.objects.iter().filter_map(|object| {
        let api = object.text("/apiVersion");
        let kind = object.kind();
        let minor = apis::removed_by(target, api, kind)?;
        Some(format!("{release} holds the {kind} {} in {api}, which v1.{minor} removes", object.name()))
    });
    let removed: BTreeSet<_> = removed.collect();
    let mut findings: Vec<_> =
        removed.into_iter().map(|message| Finding::blocker(Check::RemovedApis, message)).collect();
    let StoredContents { chart, kube_version, .. } = contents;
    let range = semver::Constraints::parse(kube_version).ok().filter(|_| !kube_version.is_empty());
    if range
        .zip(semver::Version::parse(&target.to_string()).ok())
        .is_some_and(|(range, version)| !range.matches(&version))
    {
        let message =
            format!("{release} has the chart {chart}, whose kubeVersion {kube_version:?} excludes {target}");
        findings.push(Finding::blocker(Check::KubeVersion, message));
    }
    findings
}
