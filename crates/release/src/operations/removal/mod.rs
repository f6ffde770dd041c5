//! Deleting objects of the inventory and waiting for them to go, for an uninstall or a release that has steps.

pub(crate) mod order;

use std::collections::BTreeSet;

use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_bundle::uninstall_rank;
use windlass_cluster::{Address, Object};

use self::order::RemovalOrder;
use super::retained;
use crate::managed_release::ManagedRelease;
use crate::objects::{DeleteResult, Key, ReadinessWait, ReleaseContext, Waiting};
use crate::outcome::some_of;
use crate::together;

/// What a removal keeps from one reconcile to the next.
#[derive(Default)]
pub(crate) struct RemovalState {
    pub(crate) order: RemovalOrder,
    /// The deleted objects that their finalizers have held for longer than the timeout.
    pub(crate) stuck: Vec<Key>,
    /// The objects of the deployed revision's hooks. They keep no Namespace and no CRD from being deleted.
    pub(crate) hooks: BTreeSet<Key>,
    /// Whether data stays, because the deployed release Secret is not trusted and may have had a backup hook.
    pub(crate) keeps_data: bool,
}

/// How far the removal of one object has got.
enum ObjectRemoval {
    Done,
    /// The object is deleted, and has not gone yet.
    Terminating,
    /// The object stays, since deleting it could cost data that nobody has asked to lose.
    Refused {
        uid: String,
    },
}

/// Removes objects, and times the wait for them.
pub(crate) struct Remover<'a> {
    pub(crate) state: &'a mut RemovalState,
    pub(crate) readiness_wait: &'a mut ReadinessWait,
}

impl Remover<'_> {
    /// Removes the `chosen` objects in the reverse order of their steps, as far as that needs no wait.
    pub(crate) async fn remove_in_order(
        &mut self,
        release: &mut ManagedRelease<'_>,
        chosen: impl Fn(&Key) -> bool + Send + Sync,
    ) -> Result<Option<Waiting>, ReconcileError> {
        loop {
            let leaving: Vec<_> = release.inventory().into_iter().filter(&chosen).collect();
            if leaving.is_empty() {
                self.state.forget_order();
                self.readiness_wait.reset();
                return Ok(None);
            }
            self.state.order.load(release.context, &leaving).await?;
            let wave = self.state.order.next_wave(&leaving);
            // The timeout starts again whenever an object has gone.
            let waiting = self.remove_all(release, wave, format!("removal/{}", leaving.len())).await?;
            if waiting.is_some()
                && release.inventory().iter().filter(|key| chosen(key)).count() == leaving.len()
            {
                return Ok(waiting);
            }
        }
    }

    /// Deletes objects in Helm's uninstall order, and waits for them to go. `subject` names that wait.
    pub(crate) async fn remove_all(
        &mut self,
        release: &mut ManagedRelease<'_>,
        mut keys: Vec<Key>,
        subject: String,
    ) -> Result<Option<Waiting>, ReconcileError> {
        keys.sort_by(|one, other| uninstall_rank(&one.kind).cmp(&uninstall_rank(&other.kind)));
        let revision = release.newest_revision();
        let mut terminating = Vec::new();
        let mut first_error = None;
        for keys in keys.chunk_by(|one, other| one.kind == other.kind) {
            // In a Namespace or of a CRD, an object that could not be deleted would be mistaken for someone else's.
            if first_error.is_some() && keys[0].holds_data() {
                continue;
            }
            let removals = together(keys.iter().map(|key| self.state.remove(release, key)).collect()).await;
            let mut removed = Vec::new();
            for (key, removal) in keys.iter().zip(removals) {
                match removal {
                    Ok(ObjectRemoval::Terminating) => terminating.push(key.clone()),
                    Ok(ObjectRemoval::Done) => removed.push(key),
                    Ok(ObjectRemoval::Refused { uid }) => {
                        retained::insert(&mut release.state, key, &uid, revision, None);
                        removed.push(key);
                    }
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
            release.remove_from_inventory(removed);
        }
        if let Some(error) = first_error {
            return Err(error);
        }
        if terminating.is_empty() {
            return Ok(None);
        }
        let policy = &release.context.policy;
        let what = format!("{} to go", some_of(&terminating, 3, ", "));
        let timeout = policy.removal_timeout.unwrap_or(policy.timeout);
        let waiting = self.readiness_wait.start(subject).wait(&what, timeout).ok();
        if waiting.is_none() {
            release.remove_from_inventory(&terminating);
            self.state.stuck.extend(terminating);
        }
        Ok(waiting)
    }
}

impl RemovalState {
    pub(crate) fn forget_order(&mut self) {
        self.order = RemovalOrder::default();
    }

    /// An object whose namespace is being deleted goes with the namespace, whatever rights the identity has left.
    async fn remove(&self, release: &ManagedRelease<'_>, key: &Key) -> Result<ObjectRemoval, ReconcileError> {
        match self.try_to_remove(release, key).await {
            Err(_)
                if !key.namespace.is_empty()
                    && !release.context.namespace_is_alive(&key.namespace).await? =>
            {
                Ok(ObjectRemoval::Done)
            }
            removal => removal,
        }
    }

    async fn try_to_remove(
        &self,
        release: &ManagedRelease<'_>,
        key: &Key,
    ) -> Result<ObjectRemoval, ReconcileError> {
        let context = release.context;
        let planned = context.plan_removal(key, &[]).await?;
        if let DeleteResult::Deleted(address, live) = &planned
            && let Some(why) = self.reason_to_leave(context, address, live).await?
        {
            context.disown(address).await?;
            release.warn(&format!("{key} is left in place: {why}")).await;
            return Ok(ObjectRemoval::Refused { uid: live.uid().to_owned() });
        }
        match context.remove(key, planned, &[]).await? {
            // A namespace is not waited for, since it may contain the release's own resource.
            DeleteResult::Deleted(address, live) if key.kind != "Namespace" => {
                // Another release may have created a shared object again in the meantime.
                let found = context.get_and_watch(&address, context.scope_of(&live)).await?;
                let exists = found.is_some_and(|(current, _)| current.uid() == live.uid());
                Ok(if exists { ObjectRemoval::Terminating } else { ObjectRemoval::Done })
            }
            DeleteResult::Kept(_, live) if key.holds_data() => {
                Ok(ObjectRemoval::Refused { uid: live.uid().to_owned() })
            }
            DeleteResult::KindGone => {
                release.warn(&format!("{key} needs no removal: the cluster no longer serves its kind")).await;
                Ok(ObjectRemoval::Done)
            }
            _ => Ok(ObjectRemoval::Done),
        }
    }

    async fn reason_to_leave(
        &self,
        context: &ReleaseContext,
        address: &Address,
        live: &Value,
    ) -> Result<Option<String>, ReconcileError> {
        if self.keeps_data && !live.is_terminating() && context.has_data(address, live).await? {
            return Ok(Some("the release Secret is missing or changed, so no backup hook could run".into()));
        }
        context.reason_to_leave(live, &self.hooks).await
    }
}
