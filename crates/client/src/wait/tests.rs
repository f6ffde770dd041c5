use serde_json::json;
use windlass_api::annotations::PAUSE;

use super::outcome::{has_synced, is_yet_to_resume};
use super::*;
use crate::Kind;

fn resource(kind: Kind, reason: &str, more: &Value) -> ManagedResource {
    let status = if reason == "Synced" { "True" } else { "False" };
    let ready = json!({
        "type": "Ready", "status": status, "reason": reason, "observedGeneration": 1,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let mut object = json!({"metadata": {"generation": 1}, "status": {"conditions": [ready]}});
    json_patch::merge(&mut object, more);
    ManagedResource { address: kind.resource().unwrap().at("shop", "web"), object }
}

#[test]
fn a_resumption_is_awaited_until_the_operator_has_seen_it() {
    let awaits = |kind, reason, annotations: Value| {
        is_yet_to_resume(&resource(kind, reason, &json!({"metadata": {"annotations": annotations}})))
    };

    assert!(awaits(Kind::Repository, "Suspended", json!({})));
    assert!(awaits(Kind::MemberCluster, "Paused", json!({})));
    assert!(!awaits(Kind::Repository, "Synced", json!({})));
    assert!(!awaits(Kind::Release, "Paused", json!({})));
    assert!(!awaits(Kind::MemberCluster, "Paused", json!({PAUSE: "true"})));
    assert!(!awaits(Kind::Release, "Suspended", json!({"windlass.dev/suspend": "true"})));
}

#[test]
fn a_sync_ends_with_its_charts_written_or_with_its_failure() {
    let has_ended = |reason, request: &str, listed: bool| {
        let status = json!({"lastAttempt": {"request": request}, "catalogue": {"listed": listed}});
        has_synced(
            &resource(
                Kind::Repository,
                reason,
                &json!({"spec": {"url": "https://charts.test"}, "status": status}),
            ),
            "ours",
        )
    };

    assert!(has_ended("Synced", "ours", true));
    assert!(has_ended("Unreachable", "ours", false));
    assert!(!has_ended("Synced", "ours", false));
    assert!(!has_ended("Synced", "earlier", true));
}

#[test]
fn a_revision_that_ended_before_the_request_was_stored_still_counts_as_new() {
    let upgrade = json!({
        "revision": 2, "operation": "Upgrade", "phase": "Deployed", "chart": "store", "version": "1.1.0",
        "digest": "", "recordDigest": "", "time": "2026-01-01T00:00:00Z",
    });
    let more = json!({"apiVersion": "windlass.dev/v1alpha1", "status": {"history": [upgrade]}});
    let waiter = |before| Waiter::settle(resource(Kind::Release, "Upgraded", &more)).since(Some(before));

    assert!(waiter(1).has_new_revision());
    assert!(!waiter(2).has_new_revision());
}
