//! A service's workload, which also says what its step waits for.

use serde_json::{Value, json};
use windlass_api::service_group::{
    Awaited, Endpoint, Service, ServiceDependency, Spread, Strategy, Workload,
};
use windlass_bundle::step::{AFTER, Edge, FACTS, Milestone};

use crate::Group;

/// Rollbacks use the release's records, so a workload's own history serves only `kubectl rollout`.
const OWN_REVISIONS: u8 = 3;

impl Group<'_> {
    pub(super) fn workload(&self, service: &Service) -> Value {
        let (api_version, mut spec) = match service.workload {
            Workload::Job => ("batch/v1", json!({"backoffLimit": 0})),
            Workload::DaemonSet => ("apps/v1", json!({})),
            Workload::Deployment => {
                ("apps/v1", json!({"replicas": service.size(), "strategy": self.strategy(service)}))
            }
            // Members that form a quorum would wait for ever for each other if they started one by one.
            Workload::StatefulSet => {
                let spec = json!({
                    "replicas": service.size(),
                    "serviceName": self.own(service.name()),
                    "podManagementPolicy": "Parallel",
                    "volumeClaimTemplates": self.claim_templates(service),
                });
                ("apps/v1", spec)
            }
        };
        if service.workload != Workload::Job {
            spec["selector"] = json!({"matchLabels": self.selector(service)});
            spec["revisionHistoryLimit"] = OWN_REVISIONS.into();
        }
        spec["template"] = self.pod_template(service);

        let mut workload =
            self.object(api_version, &format!("{:?}", service.workload), &self.workload_name(service));
        let after = Edge::join(service.depends_on.iter().map(|dependency| self.edge(dependency)));
        workload["metadata"]["labels"] = self.labels(service);
        workload["metadata"]["annotations"] =
            json!({AFTER: after, FACTS: json!(self.endpoint(service)).to_string()});
        workload["spec"] = spec;
        workload
    }

    /// Both are spelt out: the API server's defaults for a rolling update would outlive a change to `Recreate`.
    fn strategy(&self, service: &Service) -> Value {
        let usual =
            if self.is_tied_to_one_node(service) { Strategy::Recreate } else { Strategy::RollingUpdate };
        match service.strategy.unwrap_or(usual) {
            Strategy::Recreate => json!({"type": "Recreate"}),
            Strategy::RollingUpdate => {
                // With no node to spare, the old pod must go before the new one has anywhere to run.
                let unavailable =
                    if service.placement.spread == Some(Spread::Unique) { json!(1) } else { json!("25%") };
                json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": unavailable}})
            }
        }
    }

    fn edge(&self, dependency: &ServiceDependency) -> Edge {
        let is_job = self.services.get(&*dependency.name).is_some_and(|it| it.workload == Workload::Job);
        let until = match dependency.condition {
            Some(Awaited::Started) => Milestone::Started,
            _ if is_job => Milestone::Completed,
            _ => Milestone::Healthy,
        };
        Edge { step: dependency.name.clone(), until }
    }

    fn endpoint(&self, service: &Service) -> Endpoint {
        Endpoint {
            address: self.host(service),
            ports: service.ports.clone(),
            members: service.members.iter().map(|member| member.name.clone()).collect(),
        }
    }
}
