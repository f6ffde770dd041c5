//! The annotations on Namespaces that pause the releases of one, or of all, and the Namespaces that are being deleted.

use std::collections::BTreeSet;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::PartialObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use windlass_api::annotations::{PAUSE, PAUSE_ALL, is_on};

use super::kinds::Peer;
use crate::Context;

/// `None` until the Namespaces have been listed.
#[derive(Default)]
pub(crate) struct Pauses(watch::Sender<Option<Paused>>);

#[derive(Clone, Default)]
struct Paused {
    namespaces: BTreeSet<String>,
    /// The operator's own namespace, if that pauses everything.
    by: Option<String>,
    /// The namespaces that are being deleted.
    terminating: BTreeSet<String>,
}

/// The deletion of a namespace is no reason to reconcile every release.
impl PartialEq for Paused {
    fn eq(&self, other: &Self) -> bool {
        self.namespaces == other.namespaces && self.by == other.by
    }
}

impl Paused {
    fn note(&mut self, namespace: &PartialObjectMeta<Namespace>, exists: bool, own: &str) {
        let name = namespace.name_any();
        let is_set = |switch| exists && is_on(namespace.annotations(), switch);
        if name == own {
            self.by = is_set(PAUSE_ALL).then(|| name.clone());
        }
        if exists && namespace.metadata.deletion_timestamp.is_some() {
            self.terminating.insert(name.clone());
        } else {
            self.terminating.remove(&name);
        }
        if is_set(PAUSE) {
            self.namespaces.insert(name);
        } else {
            self.namespaces.remove(&name);
        }
    }
}

impl Pauses {
    pub(crate) async fn are_known(&self) {
        // The sender is `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    pub(crate) fn is_terminating(&self, namespace: &str) -> bool {
        self.0.borrow().as_ref().is_some_and(|paused| paused.terminating.contains(namespace))
    }

    /// Why a release is paused, if it is.
    pub(super) fn of(&self, release: &impl Peer) -> Option<String> {
        let common = release.common();
        // A namespace of a member is not the hub's of that name.
        let target = common.cluster.is_none().then(|| release.release_name().namespace);
        let its: Vec<_> = [common.key().namespace].into_iter().chain(target).collect();
        self.within(&its)
    }

    /// Why a release that has to do with these namespaces is paused, if it is.
    pub(crate) fn within(&self, its: &[String]) -> Option<String> {
        let paused = self.0.borrow();
        let Paused { namespaces, by, .. } = paused.as_ref()?;
        let one =
            its.iter().find(|namespace| namespaces.contains(*namespace)).map(|namespace| (namespace, PAUSE));
        let (namespace, switch) = by.as_ref().map(|own| (own, PAUSE_ALL)).or(one)?;
        Some(format!("Namespace {namespace} has the annotation {switch}"))
    }

    pub(crate) async fn on_change(&self, act: impl Fn()) {
        let mut changes = self.0.subscribe();
        let mut before = changes.borrow().clone();
        while let Ok(now) = changes.wait_for(|now| *now != before).await.map(|now| now.clone()) {
            before = now;
            act();
        }
    }

    pub(super) async fn watch(&self, context: &Context, on_change: impl Fn()) {
        let api = Api::<PartialObjectMeta<Namespace>>::all(context.cluster.own().client());
        let mut events = watcher::watcher(api, watcher::Config::default()).default_backoff().boxed();
        let mut paused = Paused::default();
        let own = &context.settings.lease.namespace;
        while let Some(event) = events.next().await {
            match &event {
                Ok(Event::Init) => paused = Paused::default(),
                Ok(Event::InitApply(namespace) | Event::Apply(namespace)) => {
                    paused.note(namespace, true, own);
                }
                Ok(Event::Delete(namespace)) => paused.note(namespace, false, own),
                Ok(Event::InitDone) => {}
                Err(_) => tracing::warn!(kind = "Namespace", "a watch broke off and will be started again"),
            }
            let is_whole = matches!(event, Ok(Event::InitDone | Event::Apply(_) | Event::Delete(_)));
            if is_whole && self.0.send_replace(Some(paused.clone())).is_some_and(|before| before != paused) {
                on_change();
            }
        }
    }
}
