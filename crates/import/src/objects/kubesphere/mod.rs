//! KubeSphere's ApplicationRelease as a Release. Its kinds have no namespace, so ours go in the one that the user
//! gives, but for a release on this cluster, which goes where it is installed.

mod chart;
mod repository;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::ByteString;
use windlass_api::Release;
use windlass_api::member_cluster::ClusterRef;
use windlass_api::release::{
    Approval, CrdPolicy, Drift, DriftMode, OnFailure, ReleaseSpec, ValuesKind, ValuesSource,
};
use windlass_template::yaml;

pub(super) use self::repository::repository;
use super::{Conversion, Original};
use crate::Remark;
use crate::field::Field;

const CLUSTER: &str = "kubesphere.io/cluster";
const NAMESPACE: &str = "kubesphere.io/namespace";

pub(super) fn release<'a>(conversion: &mut Conversion<'a>, original: &Original<'a>) -> Result<(), Remark> {
    let source = original.spec()?;
    let labels = original.root.at(&["metadata", "labels"]);
    let target =
        labels.as_ref().map(|it| it.namespace_at(NAMESPACE)).transpose()?.flatten().unwrap_or("default");
    let cluster = labels.and_then(|it| it.given(CLUSTER)).filter(|it| it.node.text() != Some("host"));
    let home = || {
        let unknown = "KubeSphere's repositories and clusters are in no namespace, and ours need one\n\
                       hint: give --namespace";
        original.namespace.ok_or_else(|| original.root.remark(unknown))
    };
    let mut spec = ReleaseSpec {
        service_account_name: conversion.options.service_account.clone(),
        on_failure: Some(OnFailure::Keep),
        drift: Some(Drift { mode: Some(DriftMode::Ignore), ignore: Vec::new() }),
        ..ReleaseSpec::default()
    };
    let mut metadata = original.metadata()?;
    metadata.namespace = Some(target.to_owned());
    if let Some(cluster) = cluster {
        let name = cluster.name()?.to_owned();
        cluster
            .warn(format!("make the MemberCluster {name}, or remove spec.cluster if that is this cluster"));
        (spec.cluster, spec.target_namespace) =
            (Some(ClusterRef { name, namespace: None }), Some(target.to_owned()));
        metadata.namespace = Some(home()?.to_owned());
    }
    let text = source.given("values").map(|values| decoded(&values)).transpose()?;
    let application = source.require("appID")?.text()?;
    let version = source.require("appVersionID")?.text()?;
    match source.text_at("appType")? {
        None | Some("helm") => {
            let Some(mut chart) = chart::identify(conversion, original, application, version) else {
                return Ok(());
            };
            chart.namespace = Some(home()?.to_owned()).filter(|it| Some(it) != metadata.namespace.as_ref());
            spec.chart = Some(chart);
            // They were typed into a console, passwords and all.
            if let Some((field, text)) = source.given("values").zip(text) {
                let name = format!("{}-kubesphere-values", original.name);
                let data = [("values.yaml".into(), ByteString(text.into()))];
                conversion.add_secret(&name, metadata.namespace.as_deref(), data.into(), &field)?;
                let kind = ValuesKind::Secret;
                spec.values_from = vec![ValuesSource::new(kind, name)];
            }
            (spec.helm, spec.crds, spec.adopt_only) = (Some(3), Some(CrdPolicy::Create), true);
        }
        Some("yaml" | "edge") => {
            original
                .root
                .warn("plain YAML has no Helm record, so the Release holds its first revision for approval");
            if text.as_ref().is_some_and(|text| text.contains("Secret")) {
                source
                    .require("values")?
                    .warn("whoever may read the Release can read any Secret in its manifests");
            }
            spec.manifests = Some(text.ok_or_else(|| source.remark("values is missing"))?);
            (spec.take_ownership, spec.approval, spec.wait) = (true, Some(Approval::Manual), Some(false));
        }
        Some(_) => return Err(source.require("appType")?.remark("expected helm, yaml or edge")),
    }
    source.report_unread(|_| None);
    conversion.handed_over.push(original.clone());
    conversion.add(&Release { metadata, spec, status: None }, &original.root)
}

/// Go writes bytes as base64.
fn decoded(field: &Field) -> Result<String, Remark> {
    let bytes = BASE64_STANDARD.decode(field.text()?.replace(char::is_whitespace, ""));
    let bytes = bytes.map_err(|_| field.remark("expected base64"))?;
    let text = yaml::decode(&bytes).map_err(|_| field.remark("it is not text"))?;
    Ok(text.replace("\r\n", "\n"))
}
