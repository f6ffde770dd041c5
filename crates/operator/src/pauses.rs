//! The annotations on Namespaces that pause releases, and the Namespaces that are being deleted.

use std::collections::BTreeSet;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ObjectMeta;
use serde::Deserialize;
use tokio::sync::watch;
use windlass_api::annotations::{PAUSE, PAUSE_ALL, is_on};
use windlass_cluster::{Resource, WatchEvent};

use crate::Context;

/// `None` until the Namespaces have been listed.
#[derive(Default)]
pub(crate) struct Pauses(watch::Sender<Option<Namespaces>>);

#[derive(Clone, Default)]
struct Namespaces {
    paused: BTreeSet<String>,
    /// The operator's own namespace, if its annotation pauses all releases.
    pausing_all: Option<String>,
    terminating: BTreeSet<String>,
}

impl Namespaces {
    fn update(&mut self, namespace: ObjectMeta, exists: bool, own_namespace: &str) {
        let name = namespace.name.unwrap_or_default();
        let annotations = namespace.annotations.unwrap_or_default();
        if name == own_namespace {
            self.pausing_all = (exists && is_on(&annotations, PAUSE_ALL)).then(|| name.clone());
        }
        for (names, is_member) in [
            (&mut self.paused, is_on(&annotations, PAUSE)),
            (&mut self.terminating, namespace.deletion_timestamp.is_some()),
        ] {
            if exists && is_member {
                names.insert(name.clone())
            } else {
                names.remove(&name)
            };
        }
    }

    fn pauses(&self) -> (BTreeSet<String>, Option<String>) {
        (self.paused.clone(), self.pausing_all.clone())
    }
}

impl Pauses {
    /// Waits for the first list of Namespaces.
    pub(crate) async fn synced(&self) {
        // The sender is `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    pub(crate) fn is_terminating(&self, namespace: &str) -> bool {
        self.0.borrow().as_ref().is_some_and(|namespaces| namespaces.terminating.contains(namespace))
    }

    /// Why a release that uses these namespaces is paused, if it is.
    pub(crate) fn reason(&self, used: &[String]) -> Option<String> {
        let namespaces = self.0.borrow();
        let Namespaces { paused, pausing_all, .. } = namespaces.as_ref()?;
        let by_own =
            used.iter().find(|namespace| paused.contains(*namespace)).map(|namespace| (namespace, PAUSE));
        let (namespace, annotation) =
            pausing_all.as_ref().map(|namespace| (namespace, PAUSE_ALL)).or(by_own)?;
        Some(format!("Namespace {namespace} has the annotation {annotation}"))
    }

    /// Calls `enqueue` whenever a pause begins or ends, until dropped.
    pub(crate) async fn on_change(&self, enqueue: impl Fn()) {
        let mut changes = self.0.subscribe();
        while changes.changed().await.is_ok() {
            enqueue();
        }
    }

    /// Keeps this current, until dropped.
    pub(crate) async fn watch(&self, context: &Context) {
        let watch = context.cluster.watch(&Resource::of::<Namespace>()).metadata_only();
        let mut events = watch.stream(|namespace| ObjectMeta::deserialize(&namespace["metadata"]).ok());
        let own_namespace = &context.settings.lease.namespace;
        while let Some(event) = events.next().await {
            let (changed, exists, is_list) = match event {
                WatchEvent::Listed(all) => (all, true, true),
                WatchEvent::Applied(namespace) => (vec![namespace], true, false),
                WatchEvent::Deleted(namespace) => (vec![namespace], false, false),
                WatchEvent::Failed(_) | WatchEvent::Resumed => continue,
            };
            // Only a change to the pauses notifies the receivers, since it enqueues every release.
            self.0.send_if_modified(|known| {
                let before = known.as_ref().map(Namespaces::pauses);
                known.take_if(|_| is_list);
                let namespaces = known.get_or_insert_default();
                for namespace in changed {
                    namespaces.update(namespace, exists, own_namespace);
                }
                before != Some(namespaces.pauses())
            });
        }
    }
}
