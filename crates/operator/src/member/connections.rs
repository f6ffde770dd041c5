//! The member clusters that releases can be installed on just now, and why the others cannot be used.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::broadcast;
use windlass_api::member_cluster::USE;
use windlass_api::{MemberCluster, Reason, ReconcileError};
use windlass_cluster::{ApiError, Client, MemberClient, Resource};

use super::ClusterConnection;
use crate::Context;
use crate::runtime::{Kind, ObjectKey};

pub(crate) struct MemberConnections {
    members: Mutex<HashMap<ObjectKey, MemberState>>,
    changes: broadcast::Sender<ObjectKey>,
}

#[derive(Clone)]
enum MemberState {
    Connected(Arc<ClusterConnection>),
    Disconnected(Disconnected),
}

/// Why a member has no connection. Its users are told less than its owner, who reads its status.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Disconnected {
    Paused,
    /// Its `Ready` condition is false with this reason.
    NotReady(Reason),
}

/// Why a user gets no connection to a member.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectionError {
    #[error(transparent)]
    Hub(#[from] ApiError),
    #[error(transparent)]
    Forbidden(ReconcileError),
    #[error(transparent)]
    Paused(ReconcileError),
    #[error(transparent)]
    Unavailable(ReconcileError),
    #[error("its MemberCluster has not been checked yet")]
    Unchecked,
}

impl From<ConnectionError> for ReconcileError {
    fn from(error: ConnectionError) -> Self {
        match error {
            ConnectionError::Hub(error) => error.into(),
            ConnectionError::Forbidden(error)
            | ConnectionError::Paused(error)
            | ConnectionError::Unavailable(error) => error,
            ConnectionError::Unchecked => Self::transient(Reason::ClusterUnreachable, error.to_string()),
        }
    }
}

impl Default for MemberConnections {
    fn default() -> Self {
        Self { members: Mutex::default(), changes: broadcast::Sender::new(256) }
    }
}

impl MemberConnections {
    /// The connection to a member, for a `user` of the hub who may use it.
    pub(crate) async fn get(
        &self,
        context: &Context,
        key: &ObjectKey,
        user: &Client,
    ) -> Result<Arc<ClusterConnection>, ConnectionError> {
        let address = Resource::of::<MemberCluster>().at(&key.namespace, &key.name);
        // This comes first, so that a user without the right does not learn which members there are.
        if !user.may(USE, &address).await? {
            let message = format!("its identity lacks the verb {USE} on {address}");
            return Err(ConnectionError::Forbidden(ReconcileError::transient(Reason::Forbidden, message)));
        }
        let error = |reason, problem: &str| ReconcileError::transient(reason, format!("{address} {problem}"));
        let unavailable = |reason, problem: &str| Err(ConnectionError::Unavailable(error(reason, problem)));
        let state = self.members.lock().get(key).cloned();
        match state {
            Some(MemberState::Connected(connection)) => Ok(connection),
            Some(MemberState::Disconnected(Disconnected::Paused)) => {
                Err(ConnectionError::Paused(error(Reason::Paused, "is paused")))
            }
            Some(MemberState::Disconnected(Disconnected::NotReady(reason))) => match reason {
                Reason::ClusterUnreachable => unavailable(reason, "does not answer"),
                _ => unavailable(Reason::ClusterUnreachable, &format!("is not ready: {reason}")),
            },
            None if context
                .settings
                .watch_namespace
                .as_ref()
                .is_some_and(|served| *served != key.namespace) =>
            {
                unavailable(Reason::ClusterNotFound, "is outside the namespace that the operator serves")
            }
            None if context.cluster.own().get(&address).await?.is_none() => {
                unavailable(Reason::ClusterNotFound, "does not exist")
            }
            None => Err(ConnectionError::Unchecked),
        }
    }

    /// The connection to a member, if it has one. The caller's rights are not checked.
    pub(crate) fn connected(&self, key: &ObjectKey) -> Option<Arc<ClusterConnection>> {
        match self.members.lock().get(key)? {
            MemberState::Connected(connection) => Some(Arc::clone(connection)),
            MemberState::Disconnected(_) => None,
        }
    }

    /// Calls `enqueue` with each member that connects or disconnects, or with `None` if any may have. Runs until dropped.
    pub(crate) async fn on_change(&self, enqueue: impl Fn(Option<&ObjectKey>)) {
        let mut changes = self.changes.subscribe();
        loop {
            enqueue(changes.recv().await.ok().as_ref());
        }
    }

    /// New credentials for the same cluster keep the connection, so that they disturb no rollout.
    pub(super) fn connect(
        &self,
        context: &Context,
        member: &MemberCluster,
        id: &str,
        credentials: MemberClient,
    ) {
        let key = member.key();
        if !self.connected(&key).is_some_and(|connection| connection.rotate(id, &member.spec, &credentials)) {
            let connection = ClusterConnection::to_member(context, id, &member.spec, credentials);
            self.set(&key, Some(MemberState::Connected(Arc::new(connection))));
        }
    }

    pub(super) fn disconnect(&self, key: &ObjectKey, why: Disconnected) {
        let is_known =
            matches!(self.members.lock().get(key), Some(MemberState::Disconnected(known)) if *known == why);
        if !is_known {
            self.set(key, Some(MemberState::Disconnected(why)));
        }
    }

    pub(super) fn remove(&self, key: &ObjectKey) {
        self.set(key, None);
    }

    fn set(&self, key: &ObjectKey, state: Option<MemberState>) {
        let before = match state {
            Some(state) => self.members.lock().insert(key.clone(), state),
            None => self.members.lock().remove(key),
        };
        if let Some(MemberState::Connected(connection)) = before {
            connection.close();
        }
        // This fails only when nobody listens.
        let _ = self.changes.send(key.clone());
    }
}
