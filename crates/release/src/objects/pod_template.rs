//! The fields of a pod template that the API server derives from other fields, and then keeps when those change.

use serde_json::Value;
use windlass_cluster::Object;

use super::diff::counterpart;
use super::ignored_fields::Purpose;
use super::owners::Field;
use super::{Target, is_built_in};

/// Where workloads, CronJobs and PodTemplates have a pod's spec.
const POD_SPECS: [&str; 3] =
    ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec", "/template/spec"];
/// Two names of one field. The first wins, and the API server copies either to the other.
const ACCOUNT: [&str; 2] = ["serviceAccountName", "serviceAccount"];

/// Rewrites a target so that the derived fields of its pod template become what a fresh install would give them.
pub(super) fn update_derived_fields(target: &mut Target, live: &Value, purpose: Purpose) {
    let previous = target.previous.clone();
    for pointer in POD_SPECS.into_iter().filter(|_| is_built_in(live.group())) {
        let Some(pod) = target.body.pointer_mut(pointer).filter(|pod| pod.is_object()) else { continue };
        let root = Target::root_with(previous.as_deref(), live);
        let field = pointer.split('/').skip(1).fold(root, |field, name| field.field(name));
        align_account(pod, &field, purpose);
        for list in ["containers", "initContainers"].into_iter().filter(|_| purpose == Purpose::Change) {
            let containers = pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for (index, container) in containers.enumerate() {
                if let Some(live) = counterpart(container, index, &field.live[list]) {
                    update_pull_policy(container, live);
                }
            }
        }
    }
}

fn align_account(pod: &mut Value, live: &Field<'_>, purpose: Purpose) {
    let named = ACCOUNT.iter().filter_map(|name| pod[name].as_str());
    let is_dropped = || {
        let [name, alias] = ACCOUNT.map(|name| live.field(name));
        purpose == Purpose::Change && (name.was_set() || alias.was_set() || !name.owners.has_others())
    };
    let wanted = named.reduce(|name, alias| if name.is_empty() { alias } else { name });
    let Some(wanted) = wanted.or_else(|| is_dropped().then_some("")).map(String::from) else { return };
    if live.live[ACCOUNT[0]].as_str().unwrap_or_default() != wanted {
        for name in ACCOUNT {
            pod[name] = wanted.as_str().into();
        }
    }
}

/// A container that names no pull policy has the default for the image that it was created with.
fn update_pull_policy(container: &mut Value, live: &Value) {
    let default = |container: &Value| {
        let name = container.text("/image").rsplit('/').next().unwrap_or_default();
        let tag = name.split('@').next().and_then(|name| name.split_once(':')).map(|(_, tag)| tag);
        if tag == Some("latest") || (tag.is_none() && !name.contains('@')) {
            "Always"
        } else {
            "IfNotPresent"
        }
    };
    let wanted = default(container);
    if container.text("/imagePullPolicy").is_empty()
        && container.is_object()
        && live["imagePullPolicy"] == default(live)
        && wanted != default(live)
    {
        container["imagePullPolicy"] = wanted.into();
    }
}
