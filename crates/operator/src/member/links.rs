//! The members that releases can be installed on just now, and why the others cannot.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::broadcast;
use windlass_api::member_cluster::USE;
use windlass_api::{MemberCluster, Reason, ReconcileError};
use windlass_cluster::{Client, Login, Resource};

use super::{ClusterConnection, Key};
use crate::Context;
use crate::controller::Kind;

type Standing = Result<Arc<ClusterConnection>, ReconcileError>;

pub(crate) struct ClusterConnections {
    members: Mutex<HashMap<Key, Standing>>,
    changes: broadcast::Sender<Key>,
}

impl Default for ClusterConnections {
    fn default() -> Self {
        Self { members: Mutex::default(), changes: broadcast::Sender::new(256) }
    }
}

impl ClusterConnections {
    /// The link to a member, for a `user` of the hub who may use it. `None` until it has had its first check.
    pub(crate) async fn get(
        &self,
        context: &Context,
        key: &Key,
        user: &Client,
    ) -> Result<Option<Arc<ClusterConnection>>, ReconcileError> {
        let namespace = key.namespace.as_deref().unwrap_or_default();
        let address = Resource::of::<MemberCluster>().at(namespace, &key.name);
        // This comes first, so that a stranger does not learn which members there are.
        if !user.may(USE, &address).await? {
            return Err(ReconcileError::transient(
                Reason::Forbidden,
                format!("its identity lacks the verb {USE} on {address}"),
            ));
        }
        let standing = self.members.lock().get(key).cloned();
        if let Some(standing) = standing {
            return standing.map(Some);
        }
        let problem = match &context.settings.watch_namespace {
            Some(watched) if watched != namespace => "is outside the namespace that the operator serves",
            _ if context.cluster.own().get(&address).await?.is_none() => "does not exist",
            _ => return Ok(None),
        };
        Err(ReconcileError::transient(Reason::ClusterNotFound, format!("{address} {problem}")))
    }

    /// Calls `wake` with each member that comes or goes, or with none if any may have. Runs until dropped.
    pub(crate) async fn on_change(&self, wake: impl Fn(Option<&Key>)) {
        let mut changes = self.changes.subscribe();
        loop {
            wake(changes.recv().await.ok().as_ref());
        }
    }

    /// The link to a member that answers, whoever asks.
    pub(crate) fn peek(&self, key: &Key) -> Option<Arc<ClusterConnection>> {
        self.members.lock().get(key)?.as_ref().ok().cloned()
    }

    /// New credentials for the same cluster disturb nothing that is under way.
    pub(super) fn open(&self, context: &Context, resource: &MemberCluster, id: &str, login: Login) {
        let key = Key::from_obj(resource);
        let spec = &resource.spec;
        if !self.peek(&key).is_some_and(|link| link.renew(id, spec, &login)) {
            self.set(&key, Some(Ok(Arc::new(ClusterConnection::to_member(context, id, spec, login)))));
        }
    }

    /// Those who use a member are told less than its owner.
    pub(super) fn close(&self, resource: &MemberCluster, why: &ReconcileError) {
        let (reason, state) = match why.reason {
            Reason::Paused => (Reason::Paused, "is paused".to_owned()),
            Reason::ClusterUnreachable => (Reason::ClusterUnreachable, "does not answer".to_owned()),
            other => (Reason::ClusterUnreachable, format!("is not ready: {other}")),
        };
        let fault = ReconcileError::transient(reason, format!("{} {state}", resource.address()));
        let key = Key::from_obj(resource);
        let is_known = self.members.lock().get(&key).is_some_and(|it| it.as_ref().err() == Some(&fault));
        if !is_known {
            self.set(&key, Some(Err(fault)));
        }
    }

    pub(super) fn forget(&self, key: &Key) {
        self.set(key, None);
    }

    fn set(&self, key: &Key, standing: Option<Standing>) {
        let before = match standing {
            Some(standing) => self.members.lock().insert(key.clone(), standing),
            None => self.members.lock().remove(key),
        };
        if let Some(Ok(link)) = before {
            link.cut();
        }
        // This fails only when nobody listens.
        let _ = self.changes.send(key.clone());
    }
}
