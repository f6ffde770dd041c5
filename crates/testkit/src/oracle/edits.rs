//! Random edits to the fields that a manifest sets, as `kubectl edit` would make them. Each must be repaired.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use windlass_cluster::{Address, Object};

use super::compare::first_difference;
use super::is_autoscaled;
use crate::NamespaceClient;

const TIME_TO_REPAIR: Duration = Duration::from_secs(40);
/// The operator stops repairing an object that is edited much more often than this.
const MAX_EDITS_OF_AN_OBJECT: usize = 6;

/// Makes up to `count` edits, one at a time. Returns how many were made, and those that were not repaired.
pub(super) async fn edit_at_random(
    client: &NamespaceClient,
    manifest: &[(Address, Value)],
    count: usize,
    seed: u64,
) -> (usize, Vec<String>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut fields = Vec::new();
    // A Job runs once and is never repaired, and a CRD keeps the fields that someone has added.
    for (address, object) in
        manifest.iter().filter(|(_, object)| !matches!(object.kind(), "Job" | "CustomResourceDefinition"))
    {
        let mut pointers = Vec::new();
        collect_fields(object, "", &mut pointers);
        random.shuffle(&mut pointers);
        fields.extend(pointers.into_iter().take(MAX_EDITS_OF_AN_OBJECT).map(|pointer| (address, pointer)));
    }
    random.shuffle(&mut fields);
    let mut made = 0;
    let mut faults = Vec::new();
    for (address, pointer) in fields {
        if made == count || !faults.is_empty() {
            break;
        }
        let before = client.client.fetch(address).await.unwrap();
        let Some(edit) = before.pointer(&pointer).map(|value| edit_of(&pointer, value, &mut random)) else {
            continue;
        };
        // The API server refuses many random edits, as it would a person's.
        if client.client.patch(address, &json!([edit]), "kubectl-edit").await.is_err() {
            continue;
        }
        made += 1;
        let started = Instant::now();
        let is_scaled = is_autoscaled(address, manifest);
        while let Some(path) =
            first_difference(&client.client.fetch(address).await.unwrap(), &before, is_scaled)
        {
            if started.elapsed() > TIME_TO_REPAIR {
                faults
                    .push(format!("with the seed {seed}, {address} is not repaired at {path} after {edit}"));
                break;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
    (made, faults)
}

/// The JSON Pointers of the fields and the items that an object sets to something.
fn collect_fields(value: &Value, pointer: &str, found: &mut Vec<String>) {
    let children: Vec<_> = match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.replace('~', "~0").replace('/', "~1"), field)).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    };
    for (segment, child) in children.into_iter().filter(|(_, child)| !child.is_null() && **child != "") {
        let pointer = format!("{pointer}/{segment}");
        let is_fixed =
            ["/apiVersion", "/kind", "/status", "/metadata/name", "/metadata/namespace", "/immutable"];
        if !is_fixed.contains(&&*pointer) {
            collect_fields(child, &pointer, found);
            found.push(pointer);
        }
    }
}

fn edit_of(pointer: &str, value: &Value, random: &mut fastrand::Rng) -> Value {
    let changed = match value {
        Value::Bool(flag) => Some(json!(!flag)),
        Value::Number(number) => number.as_i64().map(|number| json!(number + 1)),
        Value::String(text) => Some(json!(format!("edit{text}"))),
        _ => None,
    };
    match changed.filter(|_| random.u8(..4) > 0) {
        Some(value) => json!({"op": "replace", "path": pointer, "value": value}),
        None => json!({"op": "remove", "path": pointer}),
    }
}
