//! A service's workload, which also says what its step waits for.

use std::collections::{HashSet, VecDeque};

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
            // The group's timeout is the only deadline.
            Workload::Deployment => {
                let strategy = self.strategy(service);
                (
                    "apps/v1",
                    json!({"replicas": service.size(), "strategy": strategy, "progressDeadlineSeconds": i32::MAX}),
                )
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
        let after = Edge::join(self.edges(service));
        workload["metadata"]["labels"] = self.labels(service);
        workload["metadata"]["annotations"] =
            json!({AFTER: after, FACTS: json!(self.endpoint(service)).to_string()});
        workload["spec"] = spec;
        workload
    }

    /// Both are spelt out: the API server's defaults for a rolling update would outlive a change to `Recreate`.
    fn strategy(&self, service: &Service) -> Value {
        let usual =
            if self.needs_storage_to_itself(service) { Strategy::Recreate } else { Strategy::RollingUpdate };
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

    /// A Job's own edges are its dependants' too: they are met by the time that it runs, and they keep the order
    /// of removal when the Job has been deleted.
    fn edges(&self, service: &Service) -> Vec<Edge> {
        let mut awaited: VecDeque<_> = service.depends_on.iter().collect();
        let mut edges = Vec::new();
        let mut seen = HashSet::new();
        while let Some(ServiceDependency { name, condition }) = awaited.pop_front() {
            if !seen.insert(name) {
                continue;
            }
            let job = self.services.get(&**name).filter(|it| it.workload == Workload::Job);
            awaited.extend(job.iter().flat_map(|job| &job.depends_on));
            let until = match condition {
                Some(Awaited::Started) => Milestone::Started,
                _ if job.is_some() => Milestone::Completed,
                _ => Milestone::Healthy,
            };
            edges.push(Edge { step: name.clone(), until });
        }
        edges
    }

    fn endpoint(&self, service: &Service) -> Endpoint {
        Endpoint {
            address: self.host(service),
            ports: service.ports.clone(),
            members: service.members.iter().map(|member| member.name.clone()).collect(),
        }
    }
}
