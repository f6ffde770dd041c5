//! `windlass manifests`: what a cluster needs before the operator can serve it.

use std::io::Write;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use serde_json::Value;
use windlass_api::admission;
use windlass_bundle::Document;
use windlass_cluster::{Cluster, Served};

use super::target::Target;

#[derive(Args)]
pub(super) struct Manifests {
    /// Print only the admission policies and CRDs, for an operator that runs outside the cluster
    #[arg(long, required = true)]
    api_only: bool,
    #[command(flatten)]
    target: Target,
}

impl Manifests {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let objects = api_objects(&self.target.connect().await?).await?;
        let mut out = std::io::stdout().lock();
        for object in &objects {
            writeln!(out, "---\n{}", Document::from_object("", object).text)?;
        }
        Ok(())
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
    if let Served::Yes(resource) = served("MutatingAdmissionPolicy") {
        objects.extend(admission::recorder(&resource.version));
    } else {
        eprintln!(
            "note: this cluster has MutatingAdmissionPolicy off, so each Release must name a service account"
        );
    }
    objects.extend(windlass_api::crds());
    Ok(objects)
}
