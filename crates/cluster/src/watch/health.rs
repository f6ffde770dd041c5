//! Which of a process's watches are failing, for its log, its metrics and `windlass doctor`.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{ApiError, Resource};

/// The annotation in which the leader lists its failing watches on its Lease, one on each line.
pub const FAILED_WATCHES: &str = "windlass.dev/failed-watches";
/// How many failing watches that annotation names.
const MAX_LISTED: usize = 10;
/// A server may accept a watch and fail it at once, so a watch has recovered only when it has lasted this long.
const RECOVERED_AFTER: Duration = Duration::from_secs(1);
const MAX_CAUSE_CHARS: usize = 300;

/// The health of all running watches, on a cluster and on its members. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct WatchHealth(Arc<Mutex<Vec<Weak<Mutex<WatchStatus>>>>>);

/// The state of one watch.
#[derive(Clone, Debug)]
pub struct WatchStatus {
    /// The kind that it watches.
    pub kind: String,
    /// The server of the member cluster that it runs on, if it does not run on the hub.
    member: Option<String>,
    /// Why its last attempt failed, if it did.
    cause: Option<String>,
    failures_in_a_row: u32,
    /// When the current attempt was accepted.
    opened: Option<Instant>,
}

/// Reports on one watch. The watch is forgotten when this is dropped.
pub(crate) struct WatchTracker(Arc<Mutex<WatchStatus>>);

impl WatchHealth {
    pub(crate) fn track(&self, resource: &Resource, member: Option<String>) -> WatchTracker {
        let status = WatchStatus {
            kind: resource.kind.clone(),
            member,
            cause: None,
            failures_in_a_row: 0,
            opened: None,
        };
        let status = Arc::new(Mutex::new(status));
        let mut watches = self.0.lock();
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&status));
        WatchTracker(status)
    }

    /// The state of each running watch.
    pub fn statuses(&self) -> Vec<WatchStatus> {
        self.0.lock().iter().filter_map(|watch| Some(watch.upgrade()?.lock().clone())).collect()
    }

    /// The value for [`FAILED_WATCHES`], if any watch is failing.
    pub(crate) fn summary(&self) -> Option<String> {
        let failing = self.statuses().into_iter().filter(WatchStatus::is_failing);
        let lines: BTreeSet<_> = failing
            .map(|WatchStatus { kind, member, cause, .. }| {
                let location = member.map(|server| format!(" on {server}")).unwrap_or_default();
                format!("{kind}{location}: {}", cause.unwrap_or_default())
            })
            .collect();
        (!lines.is_empty()).then(|| lines.into_iter().take(MAX_LISTED).collect::<Vec<_>>().join("\n"))
    }
}

impl WatchStatus {
    /// Whether a retry has failed too. A connection that breaks once is routine.
    pub fn is_failing(&self) -> bool {
        self.failures_in_a_row > 1 && !self.has_recovered()
    }

    fn has_recovered(&self) -> bool {
        self.opened.is_some_and(|opened| opened.elapsed() >= RECOVERED_AFTER)
    }
}

impl WatchTracker {
    /// Logs the failure, unless the attempt before it failed for the same cause.
    pub(crate) fn failed(&self, error: &ApiError) {
        let cause = describe(error);
        let mut status = self.0.lock();
        if status.has_recovered() {
            status.cause = None;
            status.failures_in_a_row = 0;
        }
        status.opened = None;
        if status.cause.as_ref() != Some(&cause) {
            tracing::warn!(
                kind = status.kind,
                member = status.member,
                cause,
                "a watch failed and will be retried"
            );
        }
        status.cause = Some(cause);
        status.failures_in_a_row = status.failures_in_a_row.saturating_add(1);
    }

    pub(crate) fn opened(&self) {
        self.0.lock().opened = Some(Instant::now());
    }
}

/// Only a refusal of the request itself is quoted. The message of any other error may quote a stored object.
fn describe(error: &ApiError) -> String {
    let cause = match error {
        ApiError::Refused(status) if status.message.contains("conversion webhook") => {
            "the kind's conversion webhook failed".to_owned()
        }
        ApiError::Refused(status) if !matches!(status.code, 401 | 403 | 404 | 410 | 429) => {
            format!("the API server answered {} {}", status.code, status.reason)
        }
        other => other.to_string(),
    };
    cause.trim().chars().filter(|character| !character.is_control()).take(MAX_CAUSE_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use kube::core::Status;

    use super::*;

    fn refusal(code: u16, message: &str) -> ApiError {
        ApiError::Refused(Status::failure(message, "InternalError").with_code(code).boxed())
    }

    #[test]
    fn a_watch_is_listed_from_its_second_failure_until_it_recovers_or_ends() {
        let health = WatchHealth::default();
        let watch = health.track(&Resource::of::<Secret>(), None);

        watch.failed(&refusal(500, "cannot decode hunter2"));
        assert_eq!(health.summary(), None);
        watch.failed(&refusal(500, "cannot decode hunter2"));
        assert_eq!(health.summary().unwrap(), "Secret: the API server answered 500 InternalError");
        watch.failed(&refusal(403, "secrets is forbidden"));
        assert_eq!(health.summary().unwrap(), "Secret: secrets is forbidden");
        watch.opened();
        assert!(health.summary().is_some());
        watch.0.lock().opened = Instant::now().checked_sub(RECOVERED_AFTER);
        assert_eq!(health.summary(), None);
        drop(watch);
        assert!(health.statuses().is_empty());
    }
}
