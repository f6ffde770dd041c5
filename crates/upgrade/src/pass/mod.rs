//! One move of an upgrade, from the phase that its status is in.

mod node;
mod nodes;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;
use tokio::sync::OnceCell;
use windlass_api::annotations::{RETRY, SUSPEND, is_on};
use windlass_api::cluster_upgrade::{
    CANCEL, ClusterUpgrade, ClusterUpgradeStatus as Status, EtcdSnapshot, FIRST_UID, NodePhase, NodeProgress,
    Phase, Role, Step,
};
use windlass_api::{Fault, Progress, Reason};

use crate::binaries::Depot;
use crate::cluster_api::Family;
use crate::host::{Connections, Credentials, Host, Job};
use crate::{Site, Version, api, lock, order, preflight, some_of, window};

const SOON: Duration = Duration::from_secs(2);
const LATER: Duration = Duration::from_mins(1);

/// What is kept between moves. Losing it costs only time.
pub struct Memory {
    pub(crate) depot: Depot,
    connections: Connections,
    since: Instant,
}

impl Default for Memory {
    fn default() -> Self {
        Self { depot: Depot::default(), connections: Connections::default(), since: Instant::now() }
    }
}

/// Where an upgrade stands after a move.
#[derive(Debug)]
pub struct Report {
    /// Whether it is done, on its way, or waiting for someone.
    pub progress: Progress,
    /// Why, in a word.
    pub reason: Reason,
    /// Why, in full.
    pub message: String,
    /// When to make the next move, if nothing is changed before.
    pub again: Option<Duration>,
}

impl Report {
    fn waiting(reason: Reason, message: impl Into<String>, pause: Duration) -> Self {
        Self { progress: Progress::Reconciling, reason, message: message.into(), again: Some(pause) }
    }

    fn moved(message: impl Into<String>) -> Self {
        Self::waiting(Reason::Upgrading, message, Duration::ZERO)
    }

    /// It will get no further until someone acts.
    pub fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Self { progress: Progress::Stalled, reason, message: message.into(), again: None }
    }

    fn halted(why: &str) -> Self {
        Self::stalled(
            Reason::Halted,
            format!("{why}\nhint: put that right, then give the annotation {RETRY} a new value"),
        )
    }
}

impl From<Fault> for Report {
    fn from(Fault { reason, message, passing }: Fault) -> Self {
        if passing { Self::waiting(reason, message, SOON) } else { Self::stalled(reason, message) }
    }
}

/// Makes one move, and records it in `status`, which must be saved before the next.
pub async fn advance(site: &Site, upgrade: &ClusterUpgrade, status: &mut Status, memory: &Memory) -> Report {
    let version = match Version::target(&upgrade.spec.version) {
        Ok(version) => version,
        Err(fault) => return fault.into(),
    };
    let first_uid = upgrade.annotations().get(FIRST_UID).cloned().unwrap_or_default();
    let name = || format!("{}/{}/{first_uid}", site.namespace, upgrade.name_any());
    let pass = Pass {
        site,
        upgrade,
        version,
        memory,
        holder: status.holder.clone().unwrap_or_else(name),
        run: status.run.clone().unwrap_or_default(),
        credentials: OnceCell::new(),
    };
    memory.depot.forget_failures().await;
    let report = pass.make(status).await.unwrap_or_else(Report::from);
    let settled = status.nodes.iter().filter(|node| order::is_settled(node)).count();
    status.progress = (!status.nodes.is_empty()).then(|| format!("{settled}/{}", status.nodes.len()));
    report
}

struct Pass<'a> {
    site: &'a Site,
    upgrade: &'a ClusterUpgrade,
    version: Version,
    memory: &'a Memory,
    holder: String,
    run: String,
    credentials: OnceCell<Result<Credentials, Fault>>,
}

impl Pass<'_> {
    async fn make(&self, status: &mut Status) -> Result<Report, Fault> {
        let asked = self.upgrade.annotations().get(RETRY);
        if self.is_cancelled() {
            return self.cancel(status).await;
        }
        if asked.is_some() && asked != status.last_retry.as_ref() {
            // Trying again starts a node, unless all that is left of it is to be handed back.
            let restarts =
                |it: &NodeProgress| it.phase == NodePhase::Failed && it.step <= Some(Step::Kubelet);
            let hindrance =
                if status.nodes.iter().any(restarts) { self.hindrance(status).await } else { None };
            match hindrance {
                None => {
                    self.retry(status).await?;
                    status.last_retry = asked.cloned();
                    return Ok(Report::moved("trying again"));
                }
                Some(_) if status.nodes.iter().any(|node| node.phase == NodePhase::Running) => {}
                Some(report) => return Ok(report),
            }
        }
        if status.phase == Phase::Preflight && status.observed_generation != self.upgrade.metadata.generation
        {
            status.halt = None;
        }
        if let Some(why) = &status.halt {
            let reason =
                if status.phase == Phase::Preflight { Reason::PreflightFailed } else { Reason::Halted };
            return Ok(Report { reason, ..Report::halted(why) });
        }
        if matches!(status.phase, Phase::Snapshot | Phase::Nodes) && !self.has_lock().await? {
            return Ok(halt(status, format!("the lock, {}, was taken from this upgrade", lock::address())));
        }
        match status.phase {
            Phase::Restored => {
                let message = format!(
                    "this is a copy from a backup: to go ahead, give the annotation {RETRY} a new value"
                );
                Ok(Report::stalled(Reason::Restored, message))
            }
            Phase::Preflight => self.plan(status).await,
            Phase::Preparing => self.prepare(status).await,
            Phase::Snapshot => self.snapshot(status).await,
            Phase::Nodes => self.upgrade_nodes(status).await,
            Phase::Finishing | Phase::Succeeded => self.finish(status).await,
            Phase::Cancelled => self.cancel(status).await,
        }
    }

    fn is_cancelled(&self) -> bool {
        self.upgrade.metadata.deletion_timestamp.is_some() || is_on(self.upgrade.annotations(), CANCEL)
    }

    async fn has_lock(&self) -> Result<bool, Fault> {
        Ok(lock::holder(&self.site.target).await?.as_ref() == Some(&self.holder))
    }

    /// Why nothing new may begin just now.
    fn restraint(&self) -> Result<Option<Report>, Fault> {
        if is_on(self.upgrade.annotations(), SUSPEND) {
            return Ok(Some(Report::waiting(
                Reason::Suspended,
                format!("the annotation {SUSPEND} is set"),
                LATER,
            )));
        }
        let is_open = window::is_open(self.upgrade.spec.window.as_ref(), Timestamp::now())?;
        Ok((!is_open)
            .then(|| Report::waiting(Reason::OutsideWindow, "waiting for the maintenance window", LATER)))
    }

    async fn retry(&self, status: &mut Status) -> Result<(), Fault> {
        match status.phase {
            Phase::Restored => status.phase = Phase::Preflight,
            Phase::Snapshot if status.halt.is_some() => status.phase = Phase::Preflight,
            // If another upgrade has it by now, this one halts again.
            Phase::Nodes => drop(lock::take(&self.site.target, &self.holder).await?),
            _ => {}
        }
        for node in status.nodes.iter_mut().filter(|node| node.phase == NodePhase::Failed) {
            // If someone has uncordoned it meanwhile, it has pods again.
            let live = self.site.target.get(&api::node(&node.name)).await?;
            if node.step == Some(Step::Kubelet) && live.is_some_and(|it| it["spec"]["unschedulable"] != true)
            {
                node.step = Some(Step::Drain);
            }
            *node = order::retry(node, Timestamp::now());
        }
        status.halt = None;
        Ok(())
    }

    /// Pauses Cluster API, again if someone has let it go, and says what has yet to notice.
    async fn keep_paused(&self, status: &Status) -> Result<Option<Report>, Fault> {
        let Some(owner) = &status.cluster_api else { return Ok(None) };
        let busy = Family::read(self.site, owner).await?.pause(self.site, &self.holder).await?;
        Ok(busy.map(|busy| Report::waiting(Reason::Upgrading, format!("waiting for {busy} to pause"), SOON)))
    }

    async fn plan(&self, status: &mut Status) -> Result<Report, Fault> {
        if let Some(other) = lock::holder(&self.site.target).await?.filter(|other| *other != self.holder) {
            let message = format!("the upgrade {other} holds {}", lock::address());
            return Ok(Report::waiting(Reason::Locked, message, 5 * SOON));
        }
        // The checks run once ahead of a wait, to tell of trouble early, and again when it is over.
        let restraint = self.restraint()?;
        let was_checked = |it: &Report| {
            let ready = status.conditions.get("Ready").filter(|ready| ready.reason == it.reason.to_string());
            ready.is_some_and(|ready| ready.observed_generation == self.upgrade.metadata.generation)
        };
        let restraint = match restraint {
            Some(report) if report.reason == Reason::Suspended || was_checked(&report) => return Ok(report),
            other => other,
        };
        let plan = preflight(self.site, &self.upgrade.spec, self.memory).await?;
        let blockers = plan.messages(true);
        status.warnings = plan.messages(false).into_iter().take(100).collect();
        if !blockers.is_empty() {
            // What was refused now must not start by itself at some later hour.
            let why = status.halt.insert(some_of(&blockers, "\n"));
            return Ok(Report { reason: Reason::PreflightFailed, ..Report::halted(why) });
        }
        (status.nodes, status.cluster_api) = (plan.nodes, plan.cluster_api);
        if let Some(report) = restraint {
            return Ok(report);
        }
        status.holder = Some(self.holder.clone());
        status.run = Some(format!("{}-{}", self.version, Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ")));
        status.phase = Phase::Preparing;
        Ok(Report::moved("preflight has passed"))
    }

    async fn prepare(&self, status: &mut Status) -> Result<Report, Fault> {
        if !lock::take(&self.site.target, &self.holder).await? {
            status.phase = Phase::Preflight;
            return Ok(Report::moved("another upgrade took the lock first"));
        }
        if let Some(report) = self.keep_paused(status).await? {
            return Ok(report);
        }
        status.phase = Phase::Snapshot;
        Ok(Report::moved("the cluster is locked"))
    }

    async fn snapshot(&self, status: &mut Status) -> Result<Report, Fault> {
        let first =
            status.nodes.iter().find(|node| node.phase == NodePhase::Pending && node.role != Role::Worker);
        let Some(name) = first.map(|node| node.name.clone()) else {
            status.phase = Phase::Nodes;
            return Ok(Report::moved("the control plane is at the version already"));
        };
        let node = self.site.target.fetch(&api::node(&name)).await?;
        let output = match self.host(&node).await?.job("snapshot", &["snapshot"]).await {
            Ok(Job::Succeeded(output)) => output,
            Ok(Job::Running) => {
                return Ok(Report::waiting(Reason::Upgrading, format!("saving etcd on {name}"), SOON));
            }
            // The snapshot holds this very phase, so this is what a cluster that was restored from it finds.
            Ok(Job::Overtaken) => {
                return Ok(halt(status, "etcd was restored to a time before kubeadm ran".into()));
            }
            Err(fault) if fault.passing => return Err(fault.within(format_args!("saving etcd on {name}"))),
            Ok(Job::Failed(why)) | Err(Fault { message: why, .. }) => {
                return Ok(halt(status, format!("cannot save etcd on {name}: {why}")));
            }
        };
        let message = match output.lines().last().unwrap_or_default().split(' ').collect::<Vec<_>>()[..] {
            [size, sha256, path] => {
                let (size, message) =
                    (size.parse().unwrap_or_default(), format!("etcd is saved in {path} on {name}"));
                status.snapshot =
                    Some(EtcdSnapshot { node: name, path: path.into(), size, sha256: sha256.into() });
                message
            }
            ["external"] => {
                status.warnings.push("etcd is external, so no snapshot was taken".into());
                "etcd is external".into()
            }
            _ => return Ok(halt(status, format!("cannot tell whether etcd was saved on {name}: {output}"))),
        };
        status.phase = Phase::Nodes;
        Ok(Report::moved(message))
    }

    async fn finish(&self, status: &mut Status) -> Result<Report, Fault> {
        if let Some(owner) = &status.cluster_api {
            let family = Family::read(self.site, owner).await?;
            if !family.is_aligned(self.version) {
                if let Some(report) = self.keep_paused(status).await? {
                    return Ok(report);
                }
                family.align(self.site, self.version).await?;
                return Ok(Report::waiting(Reason::Upgrading, "reading back Cluster API's versions", SOON));
            }
            family.unpause(self.site, &self.holder, owner.paused).await?;
        }
        lock::release(&self.site.target, &self.holder).await?;
        status.phase = Phase::Succeeded;
        let count = status.nodes.iter().filter(|node| node.phase == NodePhase::Done).count();
        let message = format!("every selected node is Ready at {} ({count} in all)", self.version);
        Ok(Report { progress: Progress::Ready, reason: Reason::Upgraded, message, again: None })
    }

    async fn cancel(&self, status: &mut Status) -> Result<Report, Fault> {
        if status.nodes.iter().any(|node| node.phase == NodePhase::Running) && self.has_lock().await? {
            return self.move_nodes(status).await;
        }
        let mut lines = vec!["it was cancelled".to_owned()];
        let half_done = status.nodes.iter().filter(|node| !order::is_settled(node) && node.touched);
        lines.extend(half_done.map(|node| match node.step {
            Some(Step::Kubeadm | Step::Drain) => {
                format!("{} has had kubeadm run, and keeps its old kubelet", node.name)
            }
            _ => format!("{} is half upgraded, and stays cordoned", node.name),
        }));
        if let Some(owner) = status.cluster_api.as_ref().filter(|_| status.holder.is_some()) {
            if status.nodes.iter().any(|node| node.touched) {
                lines.push(format!("the Cluster {} stays paused, or it would replace machines", owner.name));
            } else {
                Family::read(self.site, owner).await?.unpause(self.site, &self.holder, owner.paused).await?;
            }
        }
        if status.holder.is_some() {
            lock::release(&self.site.target, &self.holder).await?;
        }
        status.phase = Phase::Cancelled;
        Ok(Report::stalled(Reason::Cancelled, some_of(&lines, "; ")))
    }

    async fn host<'a>(&'a self, node: &'a Value) -> Result<Host<'a>, Fault> {
        let spec = &self.upgrade.spec;
        let credentials =
            self.credentials.get_or_init(|| Credentials::read(self.site, &spec.ssh.secret_name)).await;
        let credentials = credentials.as_ref().map_err(Fault::clone)?;
        Ok(Host {
            node,
            spec,
            version: self.version,
            run: &self.run,
            credentials,
            connections: &self.memory.connections,
        })
    }
}

fn halt(status: &mut Status, why: String) -> Report {
    Report::halted(status.halt.insert(why))
}
