//! The claims that a StatefulSet makes for its pods, and the policies by which Kubernetes deletes them.

use std::ops::Range;

use serde_json::Value;
use windlass_cluster::Object;

use super::owners::Owners;

const POLICY: &str = "persistentVolumeClaimRetentionPolicy";

/// Whether an object is a StatefulSet that makes claims.
pub(crate) fn makes_claims(object: &Value) -> bool {
    (object.group(), object.kind()) == ("apps", "StatefulSet") && !templates(object).is_empty()
}

pub(crate) fn deletes_claims_when_deleted(object: &Value) -> bool {
    makes_claims(object) && object["spec"][POLICY]["whenDeleted"] == "Delete"
}

pub(crate) fn deletes_claims_when_scaled(object: &Value) -> bool {
    makes_claims(object) && object["spec"][POLICY]["whenScaled"] == "Delete"
}

/// The ordinal of the pod that the set made a claim for, if the claim's name says that it did.
pub(crate) fn ordinal_of(claim: &str, set: &Value) -> Option<u64> {
    let (prefix, ordinal) = claim.rsplit_once('-')?;
    let template = prefix.strip_suffix(set.name())?.strip_suffix('-')?;
    templates(set).iter().find(|known| known.name() == template)?;
    ordinal.parse().ok()
}

/// The ordinals of the pods that a set asks for.
pub(crate) fn ordinals(set: &Value) -> Range<u64> {
    let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    start..start.saturating_add(set["spec"]["replicas"].as_u64().unwrap_or(1))
}

/// The same once `body` is applied. Replicas that it leaves out stay if another field manager has set them.
pub(crate) fn ordinals_after(body: &Value, live: &Value) -> Range<u64> {
    let wanted = ordinals(body);
    let is_left_to_others =
        body["spec"]["replicas"].is_null() && Owners::of(live).field("spec").field("replicas").has_others();
    let current = ordinals(live);
    if is_left_to_others { wanted.start..wanted.start + (current.end - current.start) } else { wanted }
}

/// Whether a set still has pods beyond those that it asks for, and keeps their claims.
pub(super) fn is_shrinking(live: &Value) -> bool {
    makes_claims(live)
        && !deletes_claims_when_scaled(live)
        && live["status"]["replicas"].as_u64() > live["spec"]["replicas"].as_u64()
}

/// Rewrites `body` so that the claims of the pods that it removes stay. Taking the owner references off those claims
/// would not do, since the StatefulSet controller puts them back for as long as the pods exist.
pub(super) fn keep_claims_while_shrinking(body: &mut Value, live: &Value) {
    if !deletes_claims_when_scaled(body) && !deletes_claims_when_scaled(live) {
        return;
    }
    let before = ordinals(live);
    let after = ordinals_after(body, live);
    let removes_pods = !before.is_empty() && (after.start > before.start || after.end < before.end);
    if (removes_pods || is_shrinking(live))
        && let Some(spec) = body.get_mut("spec").and_then(Value::as_object_mut)
    {
        let mut policy = spec.get(POLICY).and_then(Value::as_object).cloned().unwrap_or_default();
        policy.insert("whenScaled".into(), "Retain".into());
        spec.insert(POLICY.into(), policy.into());
    }
}

fn templates(set: &Value) -> &[Value] {
    set.items("/spec/volumeClaimTemplates")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(replicas: u32, running: u32, when_scaled: &str) -> Value {
        json!({
            "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
            "spec": {"replicas": replicas, POLICY: {"whenScaled": when_scaled}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]},
            "status": {"replicas": running},
        })
    }

    #[test]
    fn a_claim_is_known_by_its_template_its_set_and_its_ordinal() {
        let ordinal = |claim| ordinal_of(claim, &set(1, 1, "Retain"));
        assert_eq!(
            ["data-db-12", "data-db-0-0", "logs-db-0", "data-xdb-0"].map(ordinal),
            [Some(12), None, None, None]
        );
    }

    #[test]
    fn the_charts_policy_is_suspended_only_until_the_removed_pods_have_gone() {
        let applied = |live: Value| {
            let mut body = set(1, 0, "Delete");
            keep_claims_while_shrinking(&mut body, &live);
            body["spec"][POLICY]["whenScaled"].clone()
        };

        assert_eq!(applied(set(3, 3, "Delete")), "Retain");
        assert_eq!(applied(set(1, 2, "Retain")), "Retain");
        assert_eq!(applied(set(1, 1, "Retain")), "Delete");
    }
}
