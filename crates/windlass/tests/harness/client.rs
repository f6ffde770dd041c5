//! Waiting on our own resources in one namespace.

use std::ops::Deref;
use std::time::Duration;

use serde_json::{Value, json};
use windlass_api::{Reason, admission};
use windlass_cluster::{Apply, Cluster, EVENT_LAST_SEEN, Object, Served};
use windlass_testkit::NamespaceClient;

use super::{eventually, resource};

/// A [`NamespaceClient`] that also knows our resources' conditions and Events.
#[derive(Clone)]
pub(crate) struct Client {
    objects: NamespaceClient,
    cluster: Cluster,
}

impl Deref for Client {
    type Target = NamespaceClient;

    fn deref(&self) -> &NamespaceClient {
        &self.objects
    }
}

/// The `Ready` condition, or null unless it is about the current spec.
pub(crate) fn ready_condition(object: &Value) -> &Value {
    let is_current = |condition: &&Value| {
        condition["type"] == "Ready" && condition["observedGeneration"] == object["metadata"]["generation"]
    };
    object.items("/status/conditions").iter().find(is_current).unwrap_or(&Value::Null)
}

impl Client {
    pub(crate) fn new(config: kube::Config, namespace: &str) -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let cluster = Cluster::connect(config).unwrap();
        Self { objects: NamespaceClient::new(&cluster, namespace), cluster }
    }

    /// The same user in another namespace.
    pub(crate) fn within(&self, namespace: &str) -> Self {
        Self { objects: self.objects.within(namespace), ..self.clone() }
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
            let found = events
                .iter()
                .filter(|event| event["reason"] == json!(reason))
                .max_by_key(|event| event.annotation(EVENT_LAST_SEEN));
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
        let apis = self.cluster.discovery().no_older_than(Duration::from_hours(1)).await.unwrap();
        let records_requester =
            apis.preferred("admissionregistration.k8s.io", "MutatingAdmissionPolicy") != Served::No;
        let mut plain = resource("Release", "probe", json!({"manifests": ""}));
        let mut probe = plain.clone();
        probe["metadata"]["annotations"] = json!({admission::PROBE: ""});
        if !records_requester {
            plain["spec"]["serviceAccountName"] = json!("default");
        }
        let repository = resource("Repository", "probe", json!({"url": "http://127.0.0.1:1"}));
        let repositories = self.address("Repository", "probe").await;
        let dry_run = Apply { manager: "tester", dry_run: true };
        eventually(async || {
            if !self.client.apply(&address, &probe, dry_run).await.is_err_and(|error| error.is_forbidden()) {
                return Err("the validating admission policy is not in force".to_owned());
            }
            // Only now does an admitted Release show that its requester has been recorded.
            for (address, object) in [(&address, &plain), (&repositories, &repository)] {
                self.client.apply(address, object, dry_run).await.map_err(|error| error.to_string())?;
            }
            Ok(())
        })
        .await;
    }
}
