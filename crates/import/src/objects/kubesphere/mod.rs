//! Converts KubeSphere's ApplicationRelease to a Release.
//!
//! KubeSphere's kinds are cluster-scoped, so the converted resources go in the namespace that the user gives. The
//! exception is a release on this cluster, which goes in the namespace where it is installed.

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
use super::{Conversion, SourceObject};
use crate::Diagnostic;
use crate::field::Field;

const CLUSTER: &str = "kubesphere.io/cluster";
const NAMESPACE: &str = "kubesphere.io/namespace";

pub(super) fn release<'a>(
    conversion: &mut Conversion<'a>,
    object: &SourceObject<'a>,
) -> Result<(), Diagnostic> {
    let source = object.spec()?;
    let labels = object.root.at(&["metadata", "labels"]);
    let target = labels
        .as_ref()
        .map(|field| field.namespace_at(NAMESPACE))
        .transpose()?
        .flatten()
        .unwrap_or("default");
    let cluster =
        labels.and_then(|field| field.given(CLUSTER)).filter(|field| field.node.text() != Some("host"));
    let given_namespace = || {
        let unknown = "KubeSphere's repositories and clusters are in no namespace, and ours need one\n\
                       hint: give --namespace";
        object.namespace.ok_or_else(|| object.root.diagnostic(unknown))
    };
    let mut spec = ReleaseSpec {
        service_account_name: conversion.options.service_account.clone(),
        on_failure: Some(OnFailure::Keep),
        drift: Some(Drift { mode: Some(DriftMode::Ignore), ignore: Vec::new() }),
        ..ReleaseSpec::default()
    };
    let mut metadata = object.metadata()?;
    metadata.namespace = Some(target.to_owned());
    if let Some(cluster) = cluster {
        let name = cluster.name()?.to_owned();
        cluster
            .warn(format!("make the MemberCluster {name}, or remove spec.cluster if that is this cluster"));
        spec.cluster = Some(ClusterRef { name, namespace: None });
        spec.target_namespace = Some(target.to_owned());
        metadata.namespace = Some(given_namespace()?.to_owned());
    }
    let text = source.given("values").map(|values| decoded(&values)).transpose()?;
    let application = source.require("appID")?.text()?;
    let version = source.require("appVersionID")?.text()?;
    match source.text_at("appType")? {
        None | Some("helm") => {
            let Some(mut chart) = chart::identify(conversion, object, application, version) else {
                return Ok(());
            };
            chart.namespace = Some(given_namespace()?.to_owned())
                .filter(|namespace| Some(namespace) != metadata.namespace.as_ref());
            spec.chart = Some(chart);
            // The values go in a Secret, because they were typed into a console and may contain passwords.
            if let Some((field, text)) = source.given("values").zip(text) {
                let name = format!("{}-kubesphere-values", object.name);
                let data = [("values.yaml".into(), ByteString(text.into()))];
                conversion.add_secret(&name, metadata.namespace.as_deref(), data.into(), &field)?;
                let kind = ValuesKind::Secret;
                spec.values_from = vec![ValuesSource::new(kind, name)];
            }
            spec.helm = Some(3);
            spec.crds = Some(CrdPolicy::Create);
            spec.adopt_only = true;
        }
        Some("yaml" | "edge") => {
            object.root.warn(
                "plain YAML has no Helm release to adopt, so the Release's first revision needs approval",
            );
            if text.as_ref().is_some_and(|text| text.contains("Secret")) {
                source
                    .require("values")?
                    .warn("whoever may read the Release can read any Secret in its manifests");
            }
            spec.manifests = Some(text.ok_or_else(|| source.diagnostic("values is missing"))?);
            spec.take_ownership = true;
            spec.approval = Some(Approval::Manual);
            spec.wait = Some(false);
        }
        Some(_) => return Err(source.require("appType")?.diagnostic("expected helm, yaml or edge")),
    }
    source.report_unread(|_| None);
    conversion.adopted.push(object.clone());
    conversion.add(&Release { metadata, spec, status: None }, &object.root)
}

/// Decodes a Go `[]byte` field, which is serialized as base64.
fn decoded(field: &Field) -> Result<String, Diagnostic> {
    let bytes = BASE64_STANDARD.decode(field.text()?.replace(char::is_whitespace, ""));
    let bytes = bytes.map_err(|_| field.diagnostic("expected base64"))?;
    let text = yaml::decode(&bytes).map_err(|_| field.diagnostic("it is not text"))?;
    Ok(text.replace("\r\n", "\n"))
}
