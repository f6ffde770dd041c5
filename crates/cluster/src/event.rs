//! Core `v1` Events.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde_json::json;
use windlass_api::Reason;

use crate::{Address, Client, Resource};

/// Whether an Event calls for attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Things went as asked.
    Normal,
    /// They did not.
    Warning,
}

impl Client {
    /// Logs what happened to an object and records it as an Event. `message` must hold no secret. An Event
    /// that cannot be written is dropped: it is never worth failing the work that it reports.
    pub async fn record_event(
        &self,
        about: &Address,
        uid: &str,
        severity: Severity,
        reason: Reason,
        message: &str,
    ) {
        // One line of the log, whatever the message holds.
        let line: String = message.chars().map(|it| if it.is_control() { ' ' } else { it }).collect();
        match severity {
            Severity::Normal => tracing::info!(object = %about, %reason, "{line}"),
            Severity::Warning => tracing::warn!(object = %about, %reason, "{line}"),
        }
        let now = Timestamp::now();
        let second = now.strftime("%FT%TZ").to_string();
        let prefix: String = about.name.chars().take(200).collect();
        let name = format!("{}.{:x}", prefix.trim_end_matches(['-', '.']), now.as_nanosecond());
        let event = json!({
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": about.resource.api_version(),
                "kind": about.resource.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": uid,
            },
            "type": format!("{severity:?}"),
            "reason": reason,
            "message": message,
            "source": {"component": "windlass"},
            "firstTimestamp": second,
            "lastTimestamp": second,
            "count": 1,
        });
        // That is where the API server wants the Events of cluster-scoped objects.
        let namespace = if about.resource.namespaced { &about.namespace } else { "default" };
        if let Err(error) =
            self.create(&Resource::of::<Event>().at(namespace, &name), &event, "windlass").await
        {
            tracing::debug!(object = %about, code = error.code(), "an Event was dropped");
        }
    }
}
