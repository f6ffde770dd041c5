//! Conditions, following kstatus so that `kubectl wait`, Flux and Argo CD understand them.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Reason;

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

/// The overall state of a resource, as kstatus defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The resource matches its spec.
    Ready,
    /// The operator is working on the resource, or will retry.
    Reconciling,
    /// The resource makes no more progress until a person intervenes.
    Stalled,
}

/// A resource's conditions. `Ready` is always present. `Reconciling` and `Stalled` are present only while they are
/// true.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    /// Sets `Ready`, `Reconciling` and `Stalled` together.
    pub fn report(&mut self, progress: Progress, reason: Reason, message: &str, generation: Option<i64>) {
        self.set("Ready", progress == Progress::Ready, reason, message, generation);
        for (kind, when) in [("Reconciling", Progress::Reconciling), ("Stalled", Progress::Stalled)] {
            if progress == when {
                self.set(kind, true, reason, message, generation);
            } else {
                self.remove(kind);
            }
        }
    }

    /// Sets one condition. Its transition time changes only when its status does.
    pub fn set(&mut self, kind: &str, holds: bool, reason: Reason, message: &str, generation: Option<i64>) {
        self.set_status(kind, if holds { "True" } else { "False" }, reason, message, generation);
    }

    /// Says that it is not known whether a condition holds.
    pub fn set_unknown(&mut self, kind: &str, reason: Reason, message: &str, generation: Option<i64>) {
        self.set_status(kind, "Unknown", reason, message, generation);
    }

    /// Lets a condition stand for a newer generation.
    pub fn carry_over(&mut self, kind: &str, generation: Option<i64>) {
        for condition in self.0.iter_mut().filter(|condition| condition.type_ == kind) {
            condition.observed_generation = generation;
        }
    }

    fn set_status(
        &mut self,
        kind: &str,
        status: &str,
        reason: Reason,
        message: &str,
        generation: Option<i64>,
    ) {
        let mut condition = Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_string(),
            message: message.to_owned(),
            observed_generation: generation,
            last_transition_time: Time(Timestamp::now()),
        };
        match self.0.iter_mut().find(|old| old.type_ == kind) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time.clone();
                }
                *old = condition;
            }
            None => self.0.push(condition),
        }
    }

    /// Removes a condition, if it is there.
    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.type_ != kind);
    }

    /// The condition of this type.
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == kind)
    }

    /// Whether the condition is true for this generation of the spec.
    pub fn holds(&self, kind: &str, generation: Option<i64>) -> bool {
        self.get(kind).is_some_and(|found| found.status == "True" && found.observed_generation == generation)
    }

    /// Whether the resource is ready at this generation, and no change to it is waiting.
    pub fn is_ready(&self, generation: Option<i64>) -> bool {
        self.holds("Ready", generation) && self.get("Reconciling").is_none()
    }

    /// Whether the condition `Healthy` is false.
    pub fn is_degraded(&self) -> bool {
        self.get("Healthy").is_some_and(|healthy| healthy.status == "False")
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reporting_the_same_again_changes_nothing() {
        let mut conditions = Conditions::default();
        conditions.report(Progress::Stalled, Reason::RenderFailed, "nil pointer", Some(1));
        let before = conditions.clone();

        conditions.report(Progress::Stalled, Reason::RenderFailed, "nil pointer", Some(1));

        assert_eq!(conditions, before);
    }

    #[test]
    fn becoming_ready_clears_the_abnormal_conditions() {
        let mut conditions = Conditions::default();
        conditions.report(Progress::Reconciling, Reason::Installing, "", Some(1));

        conditions.report(Progress::Ready, Reason::Installed, "", Some(1));

        assert!(conditions.holds("Ready", Some(1)));
        assert!(!conditions.holds("Ready", Some(2)));
        assert_eq!(conditions.get("Reconciling"), None);
    }
}
