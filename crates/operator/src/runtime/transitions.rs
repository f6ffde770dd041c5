//! Which Events a status write causes.

use std::borrow::Cow;

use windlass_api::{Conditions, Reason};
use windlass_cluster::Severity;

use super::Kind;

/// The conditions besides `Ready` for which a new reason is an Event.
const ABNORMAL: [(&str, Severity); 3] =
    [("Suspended", Severity::Normal), ("Drifted", Severity::Warning), ("Held", Severity::Warning)];

/// An object's status before and after one write.
pub(crate) struct Transition<'a, K: Kind> {
    pub(crate) before: Cow<'a, K::Status>,
    pub(crate) after: Cow<'a, K::Status>,
}

impl<'a, K: Kind> Transition<'a, K> {
    pub(super) fn between(before: &'a K, after: &'a K) -> Self {
        let status = |object: &'a K| object.status().map(Cow::Borrowed).unwrap_or_default();
        Self { before: status(before), after: status(after) }
    }

    pub(crate) fn has_new_reason(&self, condition: &str) -> bool {
        reason(&K::conditions(&self.before), condition) != reason(&K::conditions(&self.after), condition)
    }

    /// Whether `Ready` is false, and its reason or its message is new.
    pub(crate) fn has_new_failure(&self) -> bool {
        let failure = |status| {
            let conditions = K::conditions(status);
            let ready = conditions.get("Ready").filter(|ready| ready.status != "True")?;
            Some((ready.reason.clone(), ready.message.clone()))
        };
        failure(&self.after).is_some_and(|after| failure(&self.before) != Some(after))
    }

    /// The reason of `Ready` after the write.
    pub(crate) fn ready_reason(&self) -> Option<Reason> {
        reason(&K::conditions(&self.after), "Ready")
    }

    pub(super) fn events(&self, ready_severity: Severity) -> Vec<(Severity, Reason, String)> {
        let conditions = K::conditions(&self.after);
        let ready = K::is_ready_event(self).then_some(("Ready", ready_severity));
        let abnormal = ABNORMAL.into_iter().filter(|(condition, _)| self.has_new_reason(condition));
        // A release that is not ready has a failure or a wait of its own to report.
        let is_degraded =
            conditions.is_degraded() && conditions.get("Ready").is_some_and(|ready| ready.status == "True");
        let degraded =
            (is_degraded && self.has_new_reason("Healthy")).then_some(("Healthy", Severity::Warning));
        let event = |(condition, severity)| {
            Some((severity, reason(&conditions, condition)?, conditions.get(condition)?.message.clone()))
        };
        let mut events: Vec<_> =
            ready.into_iter().chain(abnormal).chain(degraded).filter_map(event).collect();
        events.dedup_by_key(|(_, reason, _)| *reason);
        events
    }
}

/// Whoever may write a status could make up any number of reasons, so only ours are read.
pub(super) fn reason(conditions: &Conditions, condition: &str) -> Option<Reason> {
    conditions.get(condition)?.reason.parse().ok()
}
