//! The way in: an engine for each cluster, a memory for each release.

use std::sync::Arc;
use std::time::Instant;

use windlass_api::ReconcileError;
use windlass_api::release::{Origin, Revision, State};
use windlass_cluster::{Client, Cluster, Subscription, Wake, Watches};
use windlass_task::Clock;

use crate::objects::{ReadinessWait, ReleaseContext, Summary};
use crate::pass::{Pass, RetryState, Rollout, StepTracker, Teardown, UninstallState, Watched};
use crate::record::{ReleaseStorage, just_changed};
use crate::{
    Outcome, Owner, Policy, ReconcileContext, ReleaseName, Request, RevisionPayload, Secrets, Snapshot,
    Writer,
};

/// Looks after any number of releases on one cluster, with one watch for each kind.
pub struct Engine {
    cluster: Cluster,
    writer: Writer,
    clock: Clock,
    objects: Arc<Watches<Summary>>,
    metadata: Arc<Watches<()>>,
}

/// Which of an engine's watches keep to the namespaces that releases use, rather than span the cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct WatchScope {
    /// Those on the releases' objects.
    pub objects_by_namespace: bool,
    /// Those on records, and on other metadata.
    pub records_by_namespace: bool,
}

/// What one release's passes hand to each other. Losing it costs some reads, and restarts the clocks.
pub struct ReleaseCache {
    objects: Arc<Subscription<Summary>>,
    records: Arc<Subscription<()>>,
    pub(crate) storage: ReleaseStorage,
    pub(crate) secrets: Secrets,
    pub(crate) readiness_wait: ReadinessWait,
    pub(crate) rollout: Option<Rollout>,
    pub(crate) watched: Watched,
    pub(crate) board: StepTracker,
    pub(crate) teardown: Teardown,
    pub(crate) retry_state: RetryState,
    pub(crate) farewell: UninstallState,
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

impl ReleaseCache {
    /// Has the next pass read the records anew, since another process writes them and a watch may lag.
    pub fn invalidate_storage(&mut self) {
        self.storage.doubt();
    }

    /// Has the next pass take a revision from this parcel, rather than from its record.
    pub fn receive(&mut self, parcel: RevisionPayload) {
        self.storage.receive(parcel);
    }
}

impl Engine {
    /// An engine that signs its pending revisions as `writer`, and watches with the cluster's own credentials.
    pub fn new(cluster: &Cluster, writer: Writer) -> Self {
        Self::with_reach(cluster, writer, WatchScope::default())
    }

    /// As [`new`](Self::new), for credentials that may not watch the whole cluster.
    pub fn with_reach(cluster: &Cluster, writer: Writer, reach: WatchScope) -> Self {
        let objects = Watches::split(cluster, Summary::of, reach.objects_by_namespace);
        let metadata = Watches::split(cluster, |_| (), reach.records_by_namespace);
        Self { cluster: cluster.clone(), writer, clock: Clock::default(), objects, metadata }
    }

    /// Replaces the clock by which every timeout and back-off is measured. Call this before making any cache.
    #[must_use]
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// A memory for one release. While it lives, `wake` is called whenever another pass is due.
    pub fn memory(&self, wake: &Wake) -> ReleaseCache {
        ReleaseCache {
            objects: Arc::new(self.objects.follower(Arc::clone(wake))),
            records: Arc::new(self.follower(wake)),
            storage: ReleaseStorage::default(),
            secrets: Secrets::default(),
            readiness_wait: ReadinessWait::new(&self.clock),
            rollout: None,
            watched: Watched::default(),
            board: StepTracker::new(&self.clock),
            teardown: Teardown::default(),
            retry_state: RetryState::default(),
            farewell: UninstallState::new(&self.clock),
            failed_inputs: None,
            undo_failed: None,
            foreign: None,
            retained_checked: None,
            crds_changed: None,
        }
    }

    /// A share in the engine's watches on metadata, with which a caller can follow the sources of its inputs.
    pub fn follower(&self, wake: &Wake) -> Subscription<()> {
        self.metadata.follower(Arc::clone(wake))
    }

    /// Brings a release as near to its goal as it can get without waiting. `state` is what the host last saved.
    pub async fn pass(
        &self,
        request: Request,
        state: State,
        memory: &mut ReleaseCache,
        host: &dyn ReconcileContext,
    ) -> Outcome {
        let Request { name, owner, actor, policy, goal, asks } = request;
        let site = self.site(name, owner, policy, actor, memory);
        let site = ReleaseContext { home: host.home().unwrap_or(site.home), ..site };
        Box::pin(Pass::new(site, asks, state, memory, host, &self.writer).run(goal)).await
    }

    /// The revision whose record says that it is deployed, whoever wrote that.
    pub async fn snapshot(
        &self,
        name: ReleaseName,
        owner: Owner,
        actor: Client,
        memory: &mut ReleaseCache,
    ) -> Result<Option<Snapshot>, ReconcileError> {
        let site = self.site(name, owner, Policy::default(), actor, memory);
        Snapshot::of_deployed(&site, &mut memory.storage).await
    }

    /// The chart and version of the revision whose record says that it is deployed, whoever wrote that.
    pub async fn installed_chart(
        &self,
        name: ReleaseName,
        owner: Owner,
        actor: Client,
        memory: &mut ReleaseCache,
    ) -> Result<Option<Origin>, ReconcileError> {
        let site = self.site(name, owner, Policy::default(), actor, memory);
        memory.storage.installed_chart(&site).await
    }

    /// Packs a revision for the process that will roll it out.
    pub async fn parcel(
        &self,
        name: ReleaseName,
        owner: Owner,
        actor: Client,
        entry: &Revision,
    ) -> Result<RevisionPayload, ReconcileError> {
        let mut memory = self.memory(&(Arc::new(|| ()) as Wake));
        let site = self.site(name, owner, Policy::default(), actor, &memory);
        memory.storage.refresh(&site).await?;
        memory.storage.parcel(&site, entry).await?.ok_or_else(|| just_changed(entry.revision))
    }

    pub(crate) fn site(
        &self,
        name: ReleaseName,
        owner: Owner,
        policy: Policy,
        actor: Client,
        memory: &ReleaseCache,
    ) -> ReleaseContext {
        let objects = Arc::clone(&memory.objects);
        let records = Arc::clone(&memory.records);
        ReleaseContext {
            name,
            owner,
            policy,
            home: actor.clone(),
            actor,
            cluster: self.cluster.clone(),
            clock: self.clock.clone(),
            objects,
            records,
        }
    }
}
