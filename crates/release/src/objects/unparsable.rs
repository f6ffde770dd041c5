//! Finding a value that the API server cannot parse, such as the quantity `512MB`. It refuses to apply such an object
//! with an internal error that names no field.

use std::ops::Range;

use serde_json::Value;
use windlass_cluster::{Address, ApiError, Write};

use super::{MANAGER, ReleaseContext, Target};

impl ReleaseContext {
    /// The error that names a value of the target which cannot be parsed, if it has one. The value is found by bisection.
    pub(super) async fn find_unparsable(&self, Target { address, body, .. }: &Target) -> Option<ApiError> {
        let mut leaves = Vec::new();
        part(body, "", &(0..0), &mut leaves);
        let mut suspects = 0..leaves.len();
        let mut cause = self.parse_error(address, body, &suspects).await?;
        while suspects.len() > 1 {
            let middle = suspects.start + suspects.len() / 2;
            match self.parse_error(address, body, &(suspects.start..middle)).await {
                Some(found) => (suspects.end, cause) = (middle, found),
                None => suspects.start = middle,
            }
        }
        Some(ApiError::invalid(&format!("{}: {cause}", leaves.get(suspects.start)?.trim_start_matches('.'))))
    }

    /// Why some leaves of an object cannot be parsed. A creation parses them before it checks anything else.
    async fn parse_error(&self, address: &Address, body: &Value, leaves: &Range<usize>) -> Option<String> {
        let mut object = part(body, "", leaves, &mut Vec::new())?;
        for key in ["apiVersion", "kind"] {
            object[key] = body[key].clone();
        }
        let how = Write { manager: MANAGER, dry_run: true, is_strict: false };
        let refusal = self.client.create_with(address, &object, how).await.err()?.to_string();
        Some(refusal.split_once(" cannot be handled as a ")?.1.split_once(": ")?.1.to_owned())
    }
}

/// The part of a value that holds the leaves with these numbers. `paths` gets the path of every leaf.
fn part(value: &Value, path: &str, wanted: &Range<usize>, paths: &mut Vec<String>) -> Option<Value> {
    match value {
        Value::Object(fields) => {
            let inner = |(key, field): (&String, _)| {
                Some((key.clone(), part(field, &format!("{path}.{key}"), wanted, paths)?))
            };
            let kept: Vec<_> = fields.iter().filter_map(inner).collect();
            (!kept.is_empty()).then(|| kept.into_iter().collect())
        }
        Value::Array(items) => {
            let inner = |(index, item)| part(item, &format!("{path}[{index}]"), wanted, paths);
            let kept: Vec<_> = items.iter().enumerate().filter_map(inner).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        leaf => {
            paths.push(path.to_owned());
            wanted.contains(&(paths.len() - 1)).then(|| leaf.clone())
        }
    }
}
