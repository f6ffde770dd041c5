//! The way to one cluster: the hub, or a member for as long as it answers.

use tokio_util::sync::CancellationToken;
use windlass_api::member_cluster::{Impersonation, MemberClusterSpec};
use windlass_api::{Identity, Reason, ReconcileError};
use windlass_cluster::{Client, Cluster, Login, Member};
use windlass_release::{Engine, Writer};

use crate::Context;
use crate::controller::Workers;

/// How many passes may be at work on one member.
pub(crate) const MEMBER_WORKERS: u16 = 8;

/// Each cluster has its own engine and workers, so that one which hangs holds up no other.
pub(crate) struct ClusterConnection {
    pub(crate) cluster: Cluster,
    pub(crate) engine: Engine,
    pub(crate) workers: Workers,
    is_cut: CancellationToken,
    remote: Option<Remote>,
}

struct Remote {
    member: Member,
    id: String,
    /// Whether its owner has named this cluster, rather than found it there.
    is_named: bool,
    impersonation: Impersonation,
}

impl ClusterConnection {
    pub(crate) fn to_hub(context: &Context) -> Self {
        Self::new(context, context.cluster.clone(), context.settings.workers, None)
    }

    pub(super) fn to_member(context: &Context, id: &str, spec: &MemberClusterSpec, login: Login) -> Self {
        let member = Member::new(&context.cluster, login);
        let cluster = context.settings.monitor.observe(member.cluster());
        let remote = Remote {
            member,
            id: id.to_owned(),
            is_named: spec.cluster_id.is_some(),
            impersonation: spec.impersonation.clone(),
        };
        Self::new(context, cluster, MEMBER_WORKERS, Some(remote))
    }

    fn new(context: &Context, cluster: Cluster, workers: u16, remote: Option<Remote>) -> Self {
        let lease = &context.settings.lease;
        let writer =
            Writer { lease: format!("{}/{}", lease.namespace, lease.name), holder: lease.holder.clone() };
        let engine = Engine::new(&cluster, writer);
        let workers = Workers::new(workers);
        Self { cluster, engine, workers, is_cut: CancellationToken::new(), remote }
    }

    /// Takes a new login, if all else is as it was.
    pub(super) fn renew(&self, id: &str, spec: &MemberClusterSpec, login: &Login) -> bool {
        let is_same = |remote: &&Remote| {
            remote.id == id
                && remote.is_named == spec.cluster_id.is_some()
                && remote.impersonation == spec.impersonation
        };
        self.remote.as_ref().filter(is_same).is_some_and(|remote| remote.member.renew(login))
    }

    /// A member's identity. The hub has none.
    pub(crate) fn id(&self) -> Option<&str> {
        self.remote.as_ref().map(|remote| &*remote.id)
    }

    /// Fails if a release is installed on another cluster. A MemberCluster that is made anew has lost its pin.
    pub(crate) fn check_is(&self, installed_on: Option<&str>) -> Result<(), ReconcileError> {
        match (&self.remote, installed_on) {
            (Some(Remote { id, is_named: false, .. }), Some(other)) if id != other => {
                let message = format!(
                    "it is installed on the cluster {other}, and its MemberCluster now leads to {id}\n\
                     hint: if that is meant, set the MemberCluster's spec.clusterID to {id}"
                );
                Err(ReconcileError::terminal(Reason::ClusterChanged, message))
            }
            _ => Ok(()),
        }
    }

    /// Acts here for an identity of the hub. A service account stands for this cluster's of that name.
    pub(crate) fn actor(
        &self,
        identity: &Identity,
        is_service_account: bool,
    ) -> Result<Client, ReconcileError> {
        match &self.remote {
            Some(remote) => windlass_terms::member::actor(
                &self.cluster,
                &remote.impersonation,
                identity,
                is_service_account,
            ),
            None => Ok(self.cluster.acting_as(identity)),
        }
    }

    /// Drops the work where it stands if the link is cut.
    pub(crate) async fn unless_cut<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.is_cut.run_until_cancelled(work).await
    }

    pub(super) fn cut(&self) {
        self.is_cut.cancel();
    }
}
