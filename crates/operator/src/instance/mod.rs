//! Instances: objects of a kind that is known only at run time, each of which stands for one Helm release.
//!
//! The two reconcilers of instances, [`helm_operator`](crate::helm_operator) and
//! [`chart_operator`](crate::chart_operator), differ in where the chart and the policy come from, and in the form of
//! the status. Both call the engine through [`InstanceRelease`].

mod release;

use std::borrow::Cow;
use std::sync::Arc;

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use windlass_api::{Conditions, ReconcileError};
use windlass_cluster::{Object, Severity};

pub(crate) use self::release::{InstanceContext, InstanceRelease, Reconciled};
use crate::runtime::{Decoded, Kind, Patcher, Transition};

/// The field of an instance's status that holds the engine's state.
pub(crate) const STATE_FIELD: &str = "windlass";
/// The conditions that a ChartOperator gives its instances. Others may write conditions of any form beside them.
pub(crate) const OWN_CONDITIONS: [&str; 5] = ["Ready", "Reconciling", "Stalled", "Drifted", "Healthy"];
/// operator-sdk's finalizer, and its name before version 1.4.
pub(crate) const SDK_FINALIZERS: [&str; 2] =
    ["helm.sdk.operatorframework.io/uninstall-release", "uninstall-helm-release"];

#[derive(Deserialize)]
#[serde(from = "Value")]
pub(crate) struct Instance {
    pub(crate) json: Arc<Value>,
    metadata: ObjectMeta,
}

impl From<Value> for Instance {
    fn from(json: Value) -> Self {
        Self {
            metadata: ObjectMeta::deserialize(&json["metadata"]).unwrap_or_default(),
            json: Arc::new(json),
        }
    }
}

impl Serialize for Instance {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl Kind for Instance {
    type Status = Value;

    const IS_SHARED: bool = true;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn status(&self) -> Option<&Value> {
        self.json.get("status")
    }

    fn conditions(status: &Value) -> Cow<'_, Conditions> {
        let own = status
            .items("/conditions")
            .iter()
            .filter(|condition| OWN_CONDITIONS.contains(&condition.text("/type")));
        Cow::Owned(serde_json::from_value(own.cloned().collect()).unwrap_or_default())
    }

    /// A new revision deserves an Event even if it ends with the same reason as the last.
    fn is_ready_event(transition: &Transition<'_, Self>) -> bool {
        let newest = |status: &Value| {
            status[STATE_FIELD].items("/history").last().map(|entry| entry["revision"].clone())
        };
        transition.has_new_reason("Ready") || newest(&transition.before) != newest(&transition.after)
    }

    /// An instance has no type to fit. If it is nested too deeply, its reconciler reports that in its own format.
    fn decode(object: Value) -> Option<Decoded<Self>> {
        Some(Decoded::Whole(Arc::new(object.into())))
    }
}

impl Patcher<Instance> {
    /// As [`patch_status`](Self::patch_status), but `edit` is always given a JSON object.
    pub(crate) async fn patch_status_fields(
        &self,
        severity: Severity,
        edit: impl Fn(&mut Value),
    ) -> Result<(), ReconcileError> {
        let edit_object = |status: &mut Value| {
            if !status.is_object() {
                *status = json!({});
            }
            edit(status);
        };
        self.patch_status(severity, edit_object).await
    }
}
