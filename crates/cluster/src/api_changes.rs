//! When a cluster's APIs last changed, from watches on the two kinds that define them.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use http::{Method, Request};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use parking_lot::Mutex;

use crate::{Cluster, Resource, WatchEvent};

/// The time of the last change to each of the two kinds. It is `None` while that kind's watch is not running.
#[derive(Default)]
pub(crate) struct ApiChanges([Mutex<Option<Instant>>; 2]);

impl ApiChanges {
    /// `None` if a change may have gone unnoticed.
    pub(crate) fn last(&self) -> Option<Instant> {
        let [definitions, services] = &self.0;
        Some((*definitions.lock())?.max((*services.lock())?))
    }

    /// Records a change that this process has made itself.
    pub(crate) fn record_own_change(&self) {
        for last in &self.0 {
            if let Some(last) = &mut *last.lock() {
                *last = Instant::now();
            }
        }
    }

    pub(crate) async fn watch(&self, cluster: &Cluster) {
        let [definitions, services] = &self.0;
        tokio::join!(
            record_changes(cluster, Resource::of::<CustomResourceDefinition>(), definitions),
            record_changes(cluster, Resource::of::<APIService>(), services),
        );
    }
}

pub(crate) fn changes_apis<B>(request: &Request<B>) -> bool {
    let is_of = |group| request.uri().path().starts_with(group);
    request.method() != Method::GET
        && (is_of("/apis/apiextensions.k8s.io/") || is_of("/apis/apiregistration.k8s.io/"))
}

async fn record_changes(cluster: &Cluster, kind: Arc<Resource>, last: &Mutex<Option<Instant>>) {
    let mut events = cluster.watch(&kind).metadata_only().stream(|_| Some(()));
    while let Some(event) = events.next().await {
        *last.lock() = (!matches!(event, WatchEvent::Failed(_))).then(Instant::now);
    }
}
