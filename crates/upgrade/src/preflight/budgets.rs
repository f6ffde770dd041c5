//! Finds PodDisruptionBudgets that would block a drain.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use windlass_cluster::{ApiError, Client, Object, Resource};

use super::{Check, Findings};

pub(super) async fn check(client: &Client, findings: &mut Findings<'_>) -> Result<(), ApiError> {
    let budgets = client.list(&Resource::of::<PodDisruptionBudget>(), "", "").await?;
    for budget in budgets.items("/items") {
        let count = |field: &str| budget["status"][field].as_u64().unwrap_or_default();
        if count("disruptionsAllowed") == 0 && count("expectedPods") > 0 {
            let message = format!(
                "the PodDisruptionBudget {}/{} allows no eviction",
                budget.namespace(),
                budget.name()
            );
            findings.block(Check::DisruptionBudgets, message);
        }
    }
    Ok(())
}
