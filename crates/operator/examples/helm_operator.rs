//! An operator-sdk Helm operator with a step of its own: it keeps a ConfigMap beside each instance that says
//! which revision is deployed.
//!
//! Run it from the folder that holds `watches.yaml`, with `KUBECONFIG` set.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;
use windlass_cluster::{Cluster, Object};
use windlass_operator::helm_operator::{self, Callback, CallbackError, Done, Settings, Watch};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let cluster = Cluster::connect(kube::Config::infer().await?)?;
    let mut settings = Settings::new(Watch::read_all("watches.yaml")?);
    settings.callback = Some(Callback::new(write_receipt));
    Ok(helm_operator::run(&cluster, settings, async { tokio::signal::ctrl_c().await.unwrap_or(()) }).await?)
}

/// An error here shows in the instance's status, and the call is repeated.
async fn write_receipt(Done { step, instance, release, client, .. }: Done) -> Result<(), CallbackError> {
    println!("{step:?} of {}: revision {}", instance.name(), release.revision);
    let name = format!("{}-receipt", instance.name());
    let owner = json!({"apiVersion": instance["apiVersion"], "kind": instance.kind(), "name": instance.name(), "uid": instance.uid()});
    let receipt = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"ownerReferences": [owner]},
        "data": {"revision": release.revision.to_string()},
    });
    let config_maps = Api::<ConfigMap>::namespaced(client, instance.namespace());
    config_maps.patch(&name, &PatchParams::apply("receipts"), &Patch::Apply(receipt)).await?;
    Ok(())
}
