//! The steps of one node.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_api::cluster_upgrade::{Kubeadm, NodePhase, NodeProgress, Role, Step};
use windlass_cluster::Object;

use super::{Pass, age};
use crate::host::Job;
use crate::order::{self, Outcome};
use crate::{Version, api, drain, some_of};

const DRAIN_TIMEOUT: Duration = Duration::from_mins(30);
/// A Node stays Ready for up to 50 seconds after its kubelet has died.
const SETTLE_TIME: Duration = Duration::from_mins(1);

impl Pass<'_> {
    /// Once another node `has_failed`, this one goes no further than it must.
    pub(super) async fn move_node(&self, node: &NodeProgress, has_failed: bool) -> NodeProgress {
        let (mut node, step) = (node.clone(), node.step.unwrap_or(Step::Stage));
        let mut moved = if self.is_cancelled() && order::may_stop_at(step) {
            order::after(&node, Outcome::Withdrawn, None, Timestamp::now())
        } else if has_failed && order::may_stop_at(step) {
            order::requeue(&node)
        } else {
            let outcome = self.take(step, &mut node).await.unwrap_or_else(|fault| {
                if fault.transient {
                    Outcome::Waiting(fault.message)
                } else {
                    Outcome::Refused(fault.message)
                }
            });
            order::after(&node, outcome, self.lapsed(step, &node), Timestamp::now())
        };
        // Its kubelet is untouched, so it can go back to work.
        if moved.phase != NodePhase::Running
            && step == Step::Drain
            && let Err(fault) = self.lift_cordon(&node.name).await
        {
            moved = NodeProgress { message: format!("cannot lift the cordon: {fault}"), ..node };
        }
        if moved.phase != NodePhase::Running {
            self.memory.connections.close(&moved.name);
        }
        moved
    }

    /// A step's time limit, if it has passed.
    fn lapsed(&self, step: Step, node: &NodeProgress) -> Option<Duration> {
        let limit = match step {
            Step::Drain => match self.upgrade.spec.drain.timeout {
                Some(given) => given.0,
                None => DRAIN_TIMEOUT + node.drain_limit.unwrap_or_default().0,
            },
            Step::Verify => self.step_timeout() + self.settle_time(),
            _ => self.step_timeout(),
        };
        self.is_overdue(node.since.as_ref(), limit).then_some(limit)
    }

    fn settle_time(&self) -> Duration {
        self.upgrade.spec.settle_time.map_or(SETTLE_TIME, |it| it.0)
    }

    async fn take(&self, step: Step, progress: &mut NodeProgress) -> Result<Outcome, ReconcileError> {
        let healthy_since = progress.healthy_since.take();
        let node = self.site.target.get(&api::node(&progress.name)).await?;
        let Some(node) = node.filter(|node| !node.is_terminating()) else { return Ok(Outcome::Gone) };
        if step <= Step::Kubelet
            && let Some(why) = self.overtaken(step, &node).await?
        {
            return Ok(Outcome::Refused(why));
        }
        match step {
            Step::Stage => self.stage(&node).await,
            Step::Kubeadm => {
                let arguments = kubeadm_arguments(&self.upgrade.spec.kubeadm, progress.role, self.version);
                self.run_job(&node, progress, "kubeadm", &arguments).await
            }
            Step::Drain => self.drain(&node, progress).await,
            Step::Kubelet => self.run_job(&node, progress, "kubelet", &[]).await,
            Step::Verify => {
                if let Some(why) = api::shortfall(&node, self.version) {
                    return Ok(Outcome::Waiting(why));
                }
                if let Some(why) = self.trouble_around(progress).await? {
                    return Ok(Outcome::Waiting(why));
                }
                progress.healthy_since = healthy_since.or_else(|| Some(MicroTime(Timestamp::now())));
                let has_settled = age(progress.healthy_since.as_ref()) >= self.settle_time();
                Ok(if has_settled {
                    Outcome::Finished
                } else {
                    Outcome::Waiting("seeing that it stays healthy".into())
                })
            }
            Step::Uncordon => {
                drain::uncordon(&self.site.target, &node, &self.holder).await?;
                Ok(Outcome::Finished)
            }
        }
    }

    /// The plan may be days old, and someone may have changed the cluster's versions since.
    async fn overtaken(&self, step: Step, node: &Value) -> Result<Option<String>, ReconcileError> {
        let refusal = |what: &str, version: &str| {
            Some(format!("{what} {}", self.version.refuses_upgrade_from(Version::reported(version)?)?))
        };
        let mut why = refusal("its kubelet", api::kubelet_version(node));
        if why.is_none() && step <= Step::Kubeadm {
            why = refusal("the API server", &api::server_version(&self.site.target).await?);
        }
        Ok(why)
    }

    async fn stage(&self, node: &Value) -> Result<Outcome, ReconcileError> {
        let host = self.host(node).await?;
        for (name, binary) in host.needs(&self.memory.depot).await? {
            host.stage(name, binary).await?;
        }
        // Preflight may have been days ago.
        let trouble = api::control_plane_trouble(&self.site.target).await?;
        let trouble = trouble.or_else(|| (!api::is_ready(node)).then(|| "it is not Ready".into()));
        Ok(trouble.map_or(Outcome::Finished, Outcome::Waiting))
    }

    async fn run_job(
        &self,
        node: &Value,
        progress: &mut NodeProgress,
        verb: &str,
        arguments: &[String],
    ) -> Result<Outcome, ReconcileError> {
        let command: Vec<_> = [verb].into_iter().chain(arguments.iter().map(String::as_str)).collect();
        // After a cancel kubeadm is only watched. A kubelet's swap goes on, since the node is drained for it.
        let only_looks = self.is_cancelled() && progress.step == Some(Step::Kubeadm);
        let command = if only_looks { &[] } else { &command[..] };
        let job = self.host(node).await?.job(&format!("{verb}-{}", progress.attempt), command).await?;
        progress.busy = matches!(job, Job::Running | Job::Overtaken);
        Ok(match job {
            Job::Running | Job::Overtaken => Outcome::Waiting("it is running on the host".into()),
            Job::Succeeded(_) => Outcome::Finished,
            Job::Unstarted => {
                // Only an earlier attempt can have run kubeadm here.
                progress.touched &= progress.attempt > 0;
                Outcome::Withdrawn
            }
            Job::Failed(why) if only_looks => Outcome::Refused(why),
            Job::Failed(why) => Outcome::Failed(why),
        })
    }

    async fn drain(&self, node: &Value, progress: &NodeProgress) -> Result<Outcome, ReconcileError> {
        drain::cordon(&self.site.target, node, &self.holder).await?;
        let is_excused = progress.drain_limit.is_some_and(|limit| age(progress.since.as_ref()) >= limit.0);
        if !self.upgrade.spec.drain.disabled && !is_excused {
            let since = progress.since.as_ref().map_or(Timestamp::MAX, |since| since.0);
            let remaining = drain::evict(self.site, node.name(), since).await?;
            if !remaining.is_empty() {
                return Ok(Outcome::Waiting(some_of(&remaining, ", ")));
            }
        }
        // A new kubelet may restart this node's etcd, which with another member down would lose the quorum.
        Ok(self.trouble_around(progress).await?.map_or(Outcome::Finished, Outcome::Waiting))
    }

    /// What is wrong with the control plane, if this node is part of that.
    async fn trouble_around(&self, progress: &NodeProgress) -> Result<Option<String>, ReconcileError> {
        if progress.role == Role::Worker {
            return Ok(None);
        }
        Ok(api::control_plane_trouble(&self.site.target).await?)
    }

    pub(super) async fn lift_cordon(&self, name: &str) -> Result<(), ReconcileError> {
        if let Some(node) = self.site.target.get(&api::node(name)).await? {
            drain::uncordon(&self.site.target, &node, &self.holder).await?;
        }
        Ok(())
    }
}

/// What follows `kubeadm upgrade`. Its own checks, and its upgrade of etcd, stay on unless they are turned off.
fn kubeadm_arguments(options: &Kubeadm, role: Role, version: Version) -> Vec<String> {
    let mut arguments = match role {
        Role::FirstControlPlane => vec!["apply".into(), version.to_string(), "--yes".into()],
        Role::ControlPlane | Role::Worker => vec!["node".into()],
    };
    if !options.ignore_preflight_errors.is_empty() {
        arguments.push(format!("--ignore-preflight-errors={}", options.ignore_preflight_errors.join(",")));
    }
    arguments.extend(options.skip_etcd_upgrade.then(|| "--etcd-upgrade=false".into()));
    arguments.extend(options.patches.iter().map(|folder| format!("--patches={folder}")));
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubeadm_is_given_only_the_options_that_were_asked_for() {
        let line = |options: &Kubeadm, role| {
            kubeadm_arguments(options, role, Version::target("1.34.3").unwrap()).join(" ")
        };
        let all = Kubeadm {
            ignore_preflight_errors: vec!["Swap".into(), "Mem".into()],
            skip_etcd_upgrade: true,
            patches: Some("/patches".into()),
        };

        assert_eq!(line(&Kubeadm::default(), Role::FirstControlPlane), "apply v1.34.3 --yes");
        assert_eq!(
            line(&all, Role::ControlPlane),
            "node --ignore-preflight-errors=Swap,Mem --etcd-upgrade=false --patches=/patches"
        );
    }
}
