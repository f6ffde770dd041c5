//! When a cluster's APIs last changed, from watches on the two kinds that define them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use http::{Method, Request};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::DynamicObject;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;

use crate::{Client, Resource};

const AFTER_ERROR: Duration = Duration::from_secs(30);

/// For each kind, its last change. `None` while its watch is not running.
#[derive(Default)]
pub(crate) struct ApiChanges([Mutex<Option<Instant>>; 2]);

impl ApiChanges {
    /// `None` if a change may have gone unnoticed.
    pub(crate) fn last(&self) -> Option<Instant> {
        let [definitions, services] = &self.0;
        Some((*definitions.lock())?.max((*services.lock())?))
    }

    /// Takes note of a change that this process has made itself.
    pub(crate) fn note(&self) {
        for last in &self.0 {
            if let Some(last) = &mut *last.lock() {
                *last = Instant::now();
            }
        }
    }

    pub(crate) async fn watch(&self, actor: &Client) {
        let [definitions, services] = &self.0;
        tokio::join!(
            note_changes(actor, Resource::of::<CustomResourceDefinition>(), definitions),
            note_changes(actor, Resource::of::<APIService>(), services),
        );
    }
}

pub(crate) fn changes_apis<B>(request: &Request<B>) -> bool {
    let is_of = |group| request.uri().path().starts_with(group);
    request.method() != Method::GET
        && (is_of("/apis/apiextensions.k8s.io/") || is_of("/apis/apiregistration.k8s.io/"))
}

async fn note_changes(actor: &Client, kind: Arc<Resource>, last: &Mutex<Option<Instant>>) {
    let api = kind.api::<PartialObjectMeta<DynamicObject>>(actor.client(), "");
    loop {
        let mut events = watcher::watcher(api.clone(), watcher::Config::default()).boxed();
        // A watch that resumes after an error does not say so. One that lists again does.
        while let Some(Ok(event)) = events.next().await {
            *last.lock() = (!matches!(event, Event::Init | Event::InitApply(_))).then(Instant::now);
        }
        *last.lock() = None;
        tokio::time::sleep(AFTER_ERROR).await;
    }
}
