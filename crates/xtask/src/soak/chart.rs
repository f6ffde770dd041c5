//! The chart that the soak's Releases and instances install, and the resources that serve it.

use serde_json::json;
use windlass_testkit::{ChartServer, pack_chart};

use super::NAMESPACE;
use crate::admin::{Admin, default_account_as_admin, resource};

/// The label on passwords, on sources of values, and on the evidence of half-applied inputs.
pub(super) const ROLE: &str = "soak.example.com/role";

pub(super) async fn publish(admin: &Admin, charts: &ChartServer) -> anyhow::Result<()> {
    charts.add(pack_chart(&[
        ("Chart.yaml", "apiVersion: v2\nname: parts\nversion: 1.0.0\n"),
        ("values.yaml", include_str!("chart/values.yaml")),
        ("templates/database.yaml", include_str!("chart/database.yaml")),
        ("templates/hooks.yaml", include_str!("chart/hooks.yaml")),
        ("templates/parts.yaml", include_str!("chart/parts.yaml")),
    ])?)?;
    let sites = json!({
        "api": {"group": "soak.example.com", "version": "v1", "kind": "Site"},
        "chart": {"namespace": NAMESPACE, "repository": "charts", "name": "parts"},
        "allowedValues": ["*"],
        "allowedKinds": ["Deployment.apps", "StatefulSet.apps", "Service", "ConfigMap", "Secret", "PersistentVolumeClaim"],
        "serviceAccountName": "default",
    });
    for object in [
        default_account_as_admin(NAMESPACE),
        resource("Repository", NAMESPACE, "charts", &json!({"url": charts.url()})),
        resource("ChartOperator", "", "sites", &sites),
    ] {
        admin.apply_soon(&object).await?;
    }
    Ok(())
}
