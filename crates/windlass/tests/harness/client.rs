//! Reading, writing and waiting in one namespace, with objects named by kind and name.

use std::time::Duration;

use serde_json::{Value, json};
use windlass_api::{Reason, admission};
use windlass_cluster::{Address, ApiError, Apply, Cluster, Object, Propagation, Served};

use super::{eventually, resource};

const MANAGER: &str = "tester";

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) namespace: String,
    pub(crate) actor: windlass_cluster::Client,
    cluster: Cluster,
}

/// The `Ready` condition, or null unless it is about the current spec.
pub(crate) fn ready_condition(object: &Value) -> &Value {
    let is_current =
        |it: &&Value| it["type"] == "Ready" && it["observedGeneration"] == object["metadata"]["generation"];
    object.items("/status/conditions").iter().find(is_current).unwrap_or(&Value::Null)
}

impl Client {
    pub(crate) fn new(config: kube::Config, namespace: &str) -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let cluster = Cluster::connect(config).unwrap();
        Self { namespace: namespace.to_owned(), actor: cluster.own(), cluster }
    }

    /// The same user in another namespace.
    pub(crate) fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// Where an object lives, once its kind is served.
    pub(crate) async fn address(&self, kind: &str, name: &str) -> Address {
        let mut age = Duration::from_hours(1);
        eventually(async || {
            let apis = self.cluster.discovery().no_older_than(std::mem::take(&mut age)).await.unwrap();
            let names = apis.names();
            let suffix = format!("/{kind}");
            // The core group sorts last, and wins for Event.
            let api_version = names.iter().rev().find_map(|name| name.strip_suffix(&suffix));
            let group = api_version.and_then(|it| it.rsplit_once('/')).map_or("", |(group, _)| group);
            match apis.preferred(group, kind) {
                Served::Yes(resource) => Ok(resource.at(&self.namespace, name)),
                _ => Err(format!("{kind} is not served")),
            }
        })
        .await
    }

    pub(crate) async fn try_apply(&self, object: Value) -> Result<Value, ApiError> {
        let address = self.address(object.kind(), object.name()).await;
        Ok(self.actor.apply(&address, &object, Apply { manager: MANAGER, dry_run: false }).await?.object)
    }

    pub(crate) async fn apply(&self, object: Value) -> Value {
        self.try_apply(object).await.unwrap()
    }

    /// Sends a JSON merge patch, or a JSON Patch if given a list.
    pub(crate) async fn try_patch(&self, kind: &str, name: &str, patch: Value) -> Result<Value, ApiError> {
        self.actor.patch(&self.address(kind, name).await, &patch, "editor").await
    }

    pub(crate) async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.try_patch(kind, name, patch).await.unwrap()
    }

    pub(crate) async fn annotate(&self, kind: &str, name: &str, key: &str, value: &str) {
        self.patch(kind, name, json!({"metadata": {"annotations": {key: value}}})).await;
    }

    pub(crate) async fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.actor.get(&self.address(kind, name).await).await.unwrap()
    }

    pub(crate) async fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).await.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    /// The objects that match a label selector, which may be empty.
    pub(crate) async fn list(&self, kind: &str, labels: &str) -> Vec<Value> {
        let resource = self.address(kind, "").await.resource;
        self.actor.list(&resource, &self.namespace, labels).await.unwrap().items("/items").to_vec()
    }

    /// Asks for an object to be deleted, if it exists.
    pub(crate) async fn delete(&self, kind: &str, name: &str) {
        let address = self.address(kind, name).await;
        eventually(async || {
            let Some(live) = self.find(kind, name).await else { return Ok(()) };
            self.actor
                .delete(&address, &live, Propagation::Background)
                .await
                .map_err(|error| error.to_string())
        })
        .await;
    }

    /// Waits until an object exists and is as `wanted`.
    pub(crate) async fn wait(&self, kind: &str, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(async || match self.find(kind, name).await {
            Some(object) if wanted(&object) => Ok(object),
            Some(object) => {
                Err(format!("{kind} {}/{name} has the status {:#}", self.namespace, object["status"]))
            }
            None => Err(format!("there is no {kind} {}/{name}", self.namespace)),
        })
        .await
    }

    pub(crate) async fn gone(&self, kind: &str, name: &str) {
        eventually(async || match self.find(kind, name).await {
            Some(object) => Err(format!("{kind} {name} remains, with the status {:#}", object["status"])),
            None => Ok(()),
        })
        .await;
    }

    /// Waits until one of our resources is ready at its current spec.
    pub(crate) async fn ready(&self, kind: &str, name: &str) -> Value {
        self.wait(kind, name, |object| ready_condition(object)["status"] == "True").await
    }

    /// Waits until one of our resources gives this reason for its current spec, and returns the message.
    pub(crate) async fn reason(&self, kind: &str, name: &str, reason: Reason) -> String {
        let object = self.wait(kind, name, |object| ready_condition(object)["reason"] == json!(reason)).await;
        ready_condition(&object).text("/message").to_owned()
    }

    /// Waits for an Event with this reason, and returns its message.
    pub(crate) async fn event(&self, reason: Reason) -> String {
        eventually(async || {
            let events = self.list("Event", "").await;
            let found = events.iter().rfind(|event| event["reason"] == json!(reason));
            found.map(|event| event.text("/message").to_owned()).ok_or(format!("no Event says {reason}"))
        })
        .await
    }

    /// Waits until the newest Event with this reason has a message that is as `wanted`.
    pub(crate) async fn newest_event(&self, reason: Reason, wanted: impl Fn(&str) -> bool) {
        eventually(async || {
            let message = self.event(reason).await;
            if wanted(&message) { Ok(()) } else { Err(format!("the newest Event says {message:?}")) }
        })
        .await;
    }

    /// Policies come into force a moment after they are applied.
    pub(super) async fn admission_is_in_force(&self) {
        let address = self.address("Release", "probe").await;
        let records = self.cluster.discovery().no_older_than(Duration::from_hours(1)).await.unwrap();
        let records =
            records.preferred("admissionregistration.k8s.io", "MutatingAdmissionPolicy") != Served::No;
        let mut plain = resource("Release", "probe", json!({"manifests": ""}));
        let mut probe = plain.clone();
        probe["metadata"]["annotations"] = json!({admission::PROBE: ""});
        if !records {
            plain["spec"]["serviceAccountName"] = json!("default");
        }
        let repository = resource("Repository", "probe", json!({"url": "http://127.0.0.1:1"}));
        let repositories = self.address("Repository", "probe").await;
        let dry_run = Apply { manager: MANAGER, dry_run: true };
        eventually(async || {
            if !self.actor.apply(&address, &probe, dry_run).await.is_err_and(|error| error.is_forbidden()) {
                return Err("the guard is not in force".to_owned());
            }
            // Only now does an admitted Release show that its requester has been recorded.
            for (address, object) in [(&address, &plain), (&repositories, &repository)] {
                self.actor.apply(address, object, dry_run).await.map_err(|error| error.to_string())?;
            }
            Ok(())
        })
        .await;
    }
}
