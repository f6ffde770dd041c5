//! Renders a service's workload, whose annotations also list the steps that it waits for.

use std::collections::{HashSet, VecDeque};

use serde_json::{Value, json};
use windlass_api::service_group::{
    DependencyCondition, Endpoint, Service, ServiceDependency, Spread, Strategy, Workload,
};
use windlass_bundle::step::{AFTER, Edge, FACTS, Milestone};

use crate::Group;

/// Rollbacks use the release Secrets, so a workload's own revision history is needed only for `kubectl rollout`.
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
            // Members that form a quorum would wait for each other forever if they started one at a time.
            Workload::StatefulSet => {
                let spec = json!({
                    "replicas": service.size(),
                    "serviceName": self.object_name(service.name()),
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

    /// Both strategies are written out in full. Otherwise the API server's rolling update defaults would remain
    /// after a change to `Recreate`.
    fn strategy(&self, service: &Service) -> Value {
        let usual =
            if self.needs_exclusive_storage(service) { Strategy::Recreate } else { Strategy::RollingUpdate };
        match service.strategy.unwrap_or(usual) {
            Strategy::Recreate => json!({"type": "Recreate"}),
            Strategy::RollingUpdate => {
                // If every node already has one of these pods, an old pod must stop before a new one can be
                // scheduled.
                let unavailable =
                    if service.placement.spread == Some(Spread::Unique) { json!(1) } else { json!("25%") };
                json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": unavailable}})
            }
        }
    }

    /// The steps that a service waits for. It also inherits the dependencies of any Job that it depends on. Those
    /// are met by the time the Job runs, and they preserve the deletion order after the Job has been deleted.
    fn edges(&self, service: &Service) -> Vec<Edge> {
        let mut queue: VecDeque<_> = service.depends_on.iter().collect();
        let mut edges = Vec::new();
        let mut seen = HashSet::new();
        while let Some(ServiceDependency { name, condition }) = queue.pop_front() {
            if !seen.insert(name) {
                continue;
            }
            let job = self.services.get(&**name).filter(|service| service.workload == Workload::Job);
            queue.extend(job.iter().flat_map(|job| &job.depends_on));
            let until = match condition {
                Some(DependencyCondition::Started) => Milestone::Started,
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
