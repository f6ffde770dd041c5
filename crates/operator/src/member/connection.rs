//! A connection to one cluster: to the hub, or to a member for as long as it passes its health checks.

use tokio_util::sync::CancellationToken;
use windlass_api::member_cluster::{Impersonation, MemberClusterSpec};
use windlass_api::{Identity, Reason, ReconcileError};
use windlass_cluster::{Client, Cluster, Member, MemberClient};
use windlass_release::{Engine, Writer};
use windlass_task::Workers;

use crate::{Context, Settings};

/// How many reconciles may run at once on one member.
pub(crate) const MEMBER_WORKERS: u16 = 8;

/// Each cluster has its own engine and workers, so that one which hangs holds up no other.
pub(crate) struct ClusterConnection {
    pub(crate) cluster: Cluster,
    pub(crate) engine: Engine,
    pub(crate) workers: Workers,
    closed: CancellationToken,
    remote: Option<MemberDetails>,
}

struct MemberDetails {
    member: Member,
    id: String,
    /// Whether the owner has set `spec.clusterID`, and so has confirmed which cluster this is.
    is_id_in_spec: bool,
    impersonation: Impersonation,
}

impl ClusterConnection {
    pub(crate) fn to_hub(cluster: &Cluster, settings: &Settings) -> Self {
        Self::new(settings, cluster.clone(), settings.workers, None)
    }

    pub(super) fn to_member(
        context: &Context,
        id: &str,
        spec: &MemberClusterSpec,
        credentials: MemberClient,
    ) -> Self {
        let member = Member::new(&context.cluster, credentials);
        let cluster = context.settings.monitor.observe(member.cluster());
        let remote = MemberDetails {
            member,
            id: id.to_owned(),
            is_id_in_spec: spec.cluster_id.is_some(),
            impersonation: spec.impersonation.clone(),
        };
        Self::new(&context.settings, cluster, MEMBER_WORKERS, Some(remote))
    }

    fn new(settings: &Settings, cluster: Cluster, workers: u16, remote: Option<MemberDetails>) -> Self {
        let lease = &settings.lease;
        let writer =
            Writer { lease: format!("{}/{}", lease.namespace, lease.name), holder: lease.holder.clone() };
        let engine = Engine::new(&cluster, writer);
        let workers = Workers::new(workers);
        Self { cluster, engine, workers, closed: CancellationToken::new(), remote }
    }

    /// Switches to new credentials, and returns `true`, if nothing else has changed.
    pub(super) fn rotate(&self, id: &str, spec: &MemberClusterSpec, credentials: &MemberClient) -> bool {
        let is_same = |remote: &&MemberDetails| {
            remote.id == id
                && remote.is_id_in_spec == spec.cluster_id.is_some()
                && remote.impersonation == spec.impersonation
        };
        self.remote.as_ref().filter(is_same).is_some_and(|remote| remote.member.renew(credentials))
    }

    /// A member's cluster ID. The hub has none.
    pub(crate) fn id(&self) -> Option<&str> {
        self.remote.as_ref().map(|remote| &*remote.id)
    }

    /// Fails if a release is installed on another cluster. A MemberCluster that is recreated has lost its pinned ID.
    pub(crate) fn check_id(&self, installed_on: Option<&str>) -> Result<(), ReconcileError> {
        match (&self.remote, installed_on) {
            (Some(MemberDetails { id, is_id_in_spec: false, .. }), Some(other)) if id != other => {
                let message = format!(
                    "it is installed on the cluster {other}, and its MemberCluster now leads to {id}\n\
                     hint: if that is meant, set the MemberCluster's spec.clusterID to {id}"
                );
                Err(ReconcileError::terminal(Reason::ClusterChanged, message))
            }
            _ => Ok(()),
        }
    }

    /// A client that acts on this cluster for an identity of the hub.
    ///
    /// A service account stands for this cluster's of that name.
    pub(crate) fn client(
        &self,
        identity: &Identity,
        is_service_account: bool,
    ) -> Result<Client, ReconcileError> {
        match &self.remote {
            Some(remote) => windlass_convert::member::client(
                &self.cluster,
                &remote.impersonation,
                identity,
                is_service_account,
            ),
            None => Ok(self.cluster.acting_as(identity)),
        }
    }

    /// Drops the work if the connection is closed. That is safe for the same reason as a crash is.
    pub(crate) async fn run_until_closed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.closed.run_until_cancelled(work).await
    }

    pub(super) fn close(&self) {
        self.closed.cancel();
    }
}
