//! The demo's ChartOperator step. The ChartOperator and its CRD are cluster-scoped, so deleting the namespace does not
//! remove them.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};
use windlass_api::ChartOperator;
use windlass_bundle::Document;
use windlass_cluster::{Address, Object, Propagation, Resource};

use super::environment::{ACCOUNT, DemoEnvironment, MANAGER, NAMESPACE, poll};
use super::steps::{DemoSteps, condition, indented, table};

const GROUP: &str = "windlass-demo.example.com";

fn sites() -> Arc<Resource> {
    let [group, version, kind, plural] = [GROUP, "v1", "Site", "sites"].map(String::from);
    Arc::new(Resource { group, version, kind, plural, namespaced: true })
}

fn definition() -> Address {
    Resource::of::<CustomResourceDefinition>().at("", &format!("sites.{GROUP}"))
}

impl DemoSteps<'_> {
    pub(super) async fn chart_operator(&self) -> anyhow::Result<()> {
        let spec = json!({
            "api": {"group": GROUP, "version": "v1", "kind": "Site"},
            "chart": {"namespace": NAMESPACE, "repository": "examples", "name": "hello"},
            "allowedValues": ["greeting", "replicas"],
            "allowedKinds": ["ConfigMap", "Deployment.apps", "Service"],
            "serviceAccountName": ACCOUNT,
        });
        let operator = self.apply("ChartOperator", NAMESPACE, spec).await?;
        self.wait_until_ready::<ChartOperator>(&operator).await?;
        let crd = self.get(&definition()).await?;
        let fields = crd.pointer("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties");
        let rows = fields.and_then(Value::as_object).into_iter().flatten();
        let rows = rows.map(|(name, field)| [format!("spec.{name}"), field.text("/description").to_owned()]);
        indented(&format!("{}\n", table(["FIELD", "DESCRIPTION"], rows)))?;

        let site = json!({
            "apiVersion": sites().api_version(),
            "kind": "Site",
            "metadata": {"name": "blog"},
            "spec": {"greeting": "Welcome"},
        });
        indented(&format!("{}\n\n", Document::from_object("", &site).text))?;
        let site: Value = self.wait_until_ready(&self.environment.apply(&site).await?).await?;
        indented(&format!("Site blog is ready: {}\n", condition(&site, "Ready").text("/message")))
    }
}

impl DemoEnvironment {
    /// Deletes the Sites, their ChartOperator and their CRD. `force` removes finalizers, which is needed once the
    /// operator has stopped.
    pub(super) async fn delete_chart_operator(&self, force: bool) -> anyhow::Result<()> {
        poll("the demo's ChartOperator to be deleted", async || {
            let listed = self.client.list_metadata(&sites(), NAMESPACE, "").await.unwrap_or_default();
            let sites = listed.items("/items").iter().map(|site| sites().at(NAMESPACE, site.name()));
            for address in sites.chain([Resource::of::<ChartOperator>().at("", NAMESPACE), definition()]) {
                let Some(object) = self.client.get(&address).await? else { continue };
                // Errors are ignored, because the next poll repeats a write that conflicted with the operator's.
                if !object.is_terminating() {
                    let _ = self.client.delete(&address, &object, Propagation::Background).await;
                } else if force && address != definition() {
                    let _ = self
                        .client
                        .patch(&address, &json!({"metadata": {"finalizers": null}}), MANAGER)
                        .await;
                }
                return Ok(Err(format!("{address} remains")));
            }
            Ok(Ok(()))
        })
        .await
    }
}
