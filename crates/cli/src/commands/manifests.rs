//! `windlass manifests`: what `windlass install` would put in a cluster, for other tools to put there.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use serde_json::Value;
use windlass_api::admission;
use windlass_bundle::Document;
use windlass_cluster::{Cluster, Served};
use windlass_install::{DEFAULT_NAMESPACE, Installation};

use super::install::OperatorFlags;
use super::target::Target;
use super::values::ValueFlags;
use crate::terminal;

#[derive(Args)]
pub(super) struct Manifests {
    /// Print only the admission policies and CRDs, for an operator that runs outside the cluster
    #[arg(long, conflicts_with_all = ["OperatorFlags", "ValueFlags"])]
    api_only: bool,
    /// Write the chart itself to this file, as an archive for Helm
    #[arg(long, value_name = "FILE", exclusive = true)]
    chart: Option<PathBuf>,
    #[command(flatten)]
    operator: OperatorFlags,
    #[command(flatten)]
    values: ValueFlags,
    #[command(flatten)]
    target: Target,
}

impl Manifests {
    pub(super) fn run(self) -> anyhow::Result<()> {
        if let Some(file) = &self.chart {
            let archive = windlass_install::chart()?.pack();
            return std::fs::write(file, archive).with_context(|| format!("cannot write {}", file.display()));
        }
        let values = self.operator.over(&self.values)?;
        let documents = super::online(async {
            let cluster = self.target.connect().await?;
            if self.api_only {
                return Ok(api_objects(&cluster)
                    .await?
                    .iter()
                    .map(|it| Document::from_object("", it))
                    .collect());
            }
            let namespace = self.operator.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
            Ok(windlass_install::manifests(&cluster, &Installation::in_namespace(namespace), &values).await?)
        })?;
        let mut text = String::new();
        documents.iter().try_for_each(|document| writeln!(text, "---\n{}", document.text))?;
        terminal::print_verbatim(&text)
    }
}

/// The policies come first, so that there is no moment in which a resource can be written unguarded.
pub(super) async fn api_objects(cluster: &Cluster) -> anyhow::Result<Vec<Value>> {
    let apis = cluster.discovery().no_older_than(Duration::ZERO).await.context("cannot reach the cluster")?;
    let served = |kind| apis.preferred("admissionregistration.k8s.io", kind);
    anyhow::ensure!(
        served("ValidatingAdmissionPolicy") != Served::No,
        "Kubernetes {} has no ValidatingAdmissionPolicy, which Windlass needs\nhint: it came in 1.30",
        apis.version()
    );
    let mut objects = admission::guard().to_vec();
    objects.extend(windlass_api::orphan::policy());
    if let Served::Yes(resource) = served("MutatingAdmissionPolicy") {
        objects.extend(admission::recorder(&resource.version));
    } else {
        terminal::say(
            "note: this cluster has MutatingAdmissionPolicy off, so each Release must name a service account",
        );
    }
    objects.extend(windlass_api::crds());
    Ok(objects)
}
