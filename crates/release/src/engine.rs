//! The way in: an engine for each cluster, a memory for each release.

use std::sync::Arc;
use std::time::Instant;

use windlass_api::Fault;
use windlass_api::release::{Origin, Revision, State};
use windlass_cluster::{Actor, Cluster, Follower, Wake, Watches};

use crate::objects::{Site, Summary, Vigil};
use crate::pass::{Board, Farewell, Pass, Rollout, Stumbles, Teardown, Watched};
use crate::record::{Ledger, just_changed};
use crate::{Host, Outcome, Owner, Parcel, Policy, ReleaseName, Request, Secrets, Snapshot, Writer};

/// Looks after any number of releases on one cluster, with one watch for each kind.
pub struct Engine {
    cluster: Cluster,
    writer: Writer,
    objects: Arc<Watches<Summary>>,
    metadata: Arc<Watches<()>>,
}

/// Which of an engine's watches keep to the namespaces that releases use, rather than span the cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    /// Those on the releases' objects.
    pub objects_by_namespace: bool,
    /// Those on records, and on other metadata.
    pub records_by_namespace: bool,
}

/// What one release's passes hand to each other. Losing it costs some reads, and restarts the clocks.
pub struct Memory {
    objects: Arc<Follower<Summary>>,
    records: Arc<Follower<()>>,
    pub(crate) ledger: Ledger,
    pub(crate) secrets: Secrets,
    pub(crate) vigil: Vigil,
    pub(crate) rollout: Option<Rollout>,
    pub(crate) watched: Watched,
    pub(crate) board: Board,
    pub(crate) teardown: Teardown,
    pub(crate) stumbles: Stumbles,
    pub(crate) farewell: Farewell,
    /// The digest of the inputs that last failed before they made a revision.
    pub(crate) failed_inputs: Option<String>,
    /// The failed install that could not be cleared away.
    pub(crate) undo_failed: Option<u32>,
    /// The last revision of another writer's that was noticed.
    pub(crate) foreign: Option<u32>,
    /// When the retained objects were last looked at.
    pub(crate) retained_checked: Option<Instant>,
    /// When a CRD was last applied.
    pub(crate) crds_changed: Option<Instant>,
}

impl Memory {
    /// Has the next pass read the records anew, since another process writes them and a watch may lag.
    pub fn doubt_records(&mut self) {
        self.ledger.doubt();
    }

    /// Has the next pass take a revision from this parcel, rather than from its record.
    pub fn receive(&mut self, parcel: Parcel) {
        self.ledger.receive(parcel);
    }
}

impl Engine {
    /// An engine that signs its pending revisions as `writer`, and watches with the cluster's own credentials.
    pub fn new(cluster: &Cluster, writer: Writer) -> Self {
        Self::with_reach(cluster, writer, Reach::default())
    }

    /// As [`new`](Self::new), for credentials that may not watch the whole cluster.
    pub fn with_reach(cluster: &Cluster, writer: Writer, reach: Reach) -> Self {
        let objects = Watches::split(cluster, Summary::of, reach.objects_by_namespace);
        let metadata = Watches::split(cluster, |_| (), reach.records_by_namespace);
        Self { cluster: cluster.clone(), writer, objects, metadata }
    }

    /// A memory for one release. While it lives, `wake` is called whenever another pass is due.
    pub fn memory(&self, wake: &Wake) -> Memory {
        Memory {
            objects: Arc::new(self.objects.follower(Arc::clone(wake))),
            records: Arc::new(self.follower(wake)),
            ledger: Ledger::default(),
            secrets: Secrets::default(),
            vigil: Vigil::default(),
            rollout: None,
            watched: Watched::default(),
            board: Board::default(),
            teardown: Teardown::default(),
            stumbles: Stumbles::default(),
            farewell: Farewell::default(),
            failed_inputs: None,
            undo_failed: None,
            foreign: None,
            retained_checked: None,
            crds_changed: None,
        }
    }

    /// A share in the engine's watches on metadata, with which a caller can follow the sources of its inputs.
    pub fn follower(&self, wake: &Wake) -> Follower<()> {
        self.metadata.follower(Arc::clone(wake))
    }

    /// Brings a release as near to its goal as it can get without waiting. `state` is what the host last saved.
    pub async fn pass(
        &self,
        request: Request,
        state: State,
        memory: &mut Memory,
        host: &dyn Host,
    ) -> Outcome {
        let Request { name, owner, actor, policy, goal, asks } = request;
        let site = self.site(name, owner, policy, actor, memory);
        let site = Site { home: host.home().unwrap_or(site.home), ..site };
        Box::pin(Pass::new(site, asks, state, memory, host, &self.writer).run(goal)).await
    }

    /// The revision whose record says that it is deployed, whoever wrote that.
    pub async fn snapshot(
        &self,
        name: ReleaseName,
        owner: Owner,
        actor: Actor,
        memory: &mut Memory,
    ) -> Result<Option<Snapshot>, Fault> {
        let site = self.site(name, owner, Policy::default(), actor, memory);
        Snapshot::of_deployed(&site, &mut memory.ledger).await
    }

    /// The chart and version of the revision whose record says that it is deployed, whoever wrote that.
    pub async fn installed_chart(
        &self,
        name: ReleaseName,
        owner: Owner,
        actor: Actor,
        memory: &mut Memory,
    ) -> Result<Option<Origin>, Fault> {
        let site = self.site(name, owner, Policy::default(), actor, memory);
        memory.ledger.installed_chart(&site).await
    }

    /// Packs a revision for the process that will roll it out.
    pub async fn parcel(
        &self,
        name: ReleaseName,
        owner: Owner,
        actor: Actor,
        entry: &Revision,
    ) -> Result<Parcel, Fault> {
        let mut memory = self.memory(&(Arc::new(|| ()) as Wake));
        let site = self.site(name, owner, Policy::default(), actor, &memory);
        memory.ledger.refresh(&site).await?;
        memory.ledger.parcel(&site, entry).await?.ok_or_else(|| just_changed(entry.revision))
    }

    pub(crate) fn site(
        &self,
        name: ReleaseName,
        owner: Owner,
        policy: Policy,
        actor: Actor,
        memory: &Memory,
    ) -> Site {
        let (objects, records) = (Arc::clone(&memory.objects), Arc::clone(&memory.records));
        Site {
            name,
            owner,
            policy,
            home: actor.clone(),
            actor,
            cluster: self.cluster.clone(),
            objects,
            records,
        }
    }
}
