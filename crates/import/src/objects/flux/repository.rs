//! HelmRepository and OCIRepository as a Repository.

use std::time::Duration;

use windlass_api::Repository;
use windlass_api::repository::{RepositorySpec, SecretRef};

use super::advice;
use crate::Remark;
use crate::field::Field;
use crate::objects::{Conversion, Kind, Original, repository_url};

/// Flux goes on polling a source that gives no interval, and a Repository would not.
const USUAL_INTERVAL: Duration = Duration::from_mins(10);
const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

pub(in crate::objects) fn repository(conversion: &mut Conversion, original: &Original) -> Result<(), Remark> {
    let source = original.spec()?;
    if original.kind == Kind::OciRepository && !is_chart(conversion, original) {
        original.skip("no HelmRelease here uses it, and it may hold something other than a chart");
        return Ok(());
    }
    let url = repository_url(&source.require("url")?)?;
    let secret_ref = secret(&source)?;
    let spec = RepositorySpec {
        interval: source
            .duration_at("interval")?
            .filter(|it| !it.0.is_zero())
            .or(Some(windlass_api::Duration(USUAL_INTERVAL))),
        service_account_name: conversion.options.service_account.clone().filter(|_| secret_ref.is_some()),
        plain_http: source.is_on("insecure")? && url.starts_with("oci://"),
        pass_credentials: source.is_on("passCredentials")?,
        secret_ref,
        url,
        ..RepositorySpec::default()
    };
    if let Some(provider) = source.given("provider").filter(|it| it.node.text() != Some("generic")) {
        provider.leave_out(
            "the operator lends no cloud identity: keep a token in a Secret, and name it in secretRef",
        );
    }
    if let Some(account) = source.given("serviceAccountName") {
        account.leave_out("name its image pull Secret in secretRef");
    }
    // The API server fills this in.
    if let Some(timeout) =
        source.get("timeout").filter(|it| !matches!(it.node.text(), Some("60s" | "1m0s" | "1m")))
    {
        timeout.leave_out("a request may take 5m");
    }
    // The URL has the type, the Release has the version, and the layer is the chart.
    ["type", "ref", "layerSelector"]
        .into_iter()
        .filter_map(|key| source.get(key))
        .for_each(|it| it.pass_over());

    let mut metadata = original.metadata()?;
    metadata.name = Some(name_of(conversion, original));
    source.report_unread(advice);
    conversion.add(&Repository { metadata, spec, status: None }, &original.root)
}

/// The source's own, unless both kinds have it.
pub(super) fn name_of(conversion: &Conversion, source: &Original) -> String {
    let is_namesake = |it: &Original| {
        (it.kind, it.namespace, it.name) == (Kind::HelmRepository, source.namespace, source.name)
    };
    let is_taken = source.kind == Kind::OciRepository && conversion.originals.values().any(is_namesake);
    format!("{}{}", source.name, if is_taken { "-oci" } else { "" })
}

/// An OCIRepository may also serve a Kustomization.
fn is_chart(conversion: &Conversion, source: &Original) -> bool {
    let uses_it = |release: &Original| {
        release.text("/spec/chartRef/kind") == Some("OCIRepository")
            && release.text("/spec/chartRef/name") == Some(source.name)
            && release.text("/spec/chartRef/namespace").or(release.namespace) == source.namespace
    };
    source.text("/spec/layerSelector/mediaType") == Some(CHART_LAYER)
        || conversion.originals.values().any(uses_it)
}

/// A Repository has one Secret, for the login and the certificates alike.
fn secret(source: &Field) -> Result<Option<SecretRef>, Remark> {
    let name = |key| source.read(key, |reference| Ok(reference.require("name")?.name()?.to_owned()));
    let login = name("secretRef")?;
    let certificates = name("certSecretRef")?;
    if let (Some(login), Some(certificates), Some(field)) =
        (&login, &certificates, source.get("certSecretRef"))
        && login != certificates
    {
        field.leave_out(format!(
            "a Repository has one Secret, so copy the keys of {certificates} into {login}"
        ));
    }
    Ok(login.or(certificates).map(|name| SecretRef { name }))
}
