//! Finding the fields of a live object that make a valid manifest invalid, such as the default `rollingUpdate` of a
//! Deployment that is to have the strategy `Recreate`. The API server judges each guess in a dry run.

use std::collections::BTreeSet;

use serde_json::Value;
use windlass_cluster::ApiError;

use super::diff::includes;

/// Each field that is cleared for a try costs another dry run, which shows whether it can stay after all.
const MAX_SUSPECTS: usize = 64;
/// Clearing one of these would lose data, or pods.
const NEVER_CLEARED: [&[&str]; 5] =
    [&["metadata"], &["status"], &["data"], &["binaryData"], &["spec", "replicas"]];

/// The keys and the indices that lead to a field.
type Path = Vec<String>;

/// Returns `merged` without the fewest fields, of those that `manifest` does not set, that make it pass a dry run.
/// Fields near those that the `refusal` names are tried first.
pub(super) async fn resolve<F: Future<Output = Result<Value, ApiError>>>(
    merged: &Value,
    manifest: &Value,
    refusal: &ApiError,
    dry_run: impl Fn(Value) -> F,
) -> Result<Option<Value>, ApiError> {
    let mut additions = Vec::new();
    collect_additions(merged, manifest, &mut Path::new(), &mut additions);
    let distances: Vec<_> = additions.iter().map(|path| distance(path, refusal)).collect();
    let without = |cleared: &BTreeSet<usize>| {
        let mut object = merged.clone();
        // Removing a later item first keeps the indices of the earlier ones right.
        cleared.iter().rev().for_each(|&index| remove(&mut object, &additions[index]));
        object
    };
    let is_valid = |answer: Result<Value, ApiError>| match answer {
        Err(error) if !error.is_invalid() => Err(error),
        answer => Ok(answer.is_ok()),
    };
    for limit in distances.iter().flatten().copied().collect::<BTreeSet<_>>() {
        let mut cleared: BTreeSet<_> =
            (0..additions.len()).filter(|&index| distances[index].is_some_and(|own| own <= limit)).collect();
        if cleared.len() > MAX_SUSPECTS {
            break;
        }
        if !is_valid(dry_run(without(&cleared)).await)? {
            continue;
        }
        for suspect in cleared.clone() {
            cleared.remove(&suspect);
            if cleared.is_empty() || !is_valid(dry_run(without(&cleared)).await)? {
                cleared.insert(suspect);
            }
        }
        return Ok(Some(without(&cleared)));
    }
    Ok(None)
}

/// Collects the outermost fields and items of `merged` that `manifest` does not have.
fn collect_additions(merged: &Value, manifest: &Value, path: &mut Path, found: &mut Vec<Path>) {
    if NEVER_CLEARED.iter().any(|never| path == never) {
        return;
    }
    let children: Vec<(String, &Value, &Value)> = match (merged, manifest) {
        (_, Value::Null) => return found.push(path.clone()),
        (Value::Object(fields), _) => {
            fields.iter().map(|(key, field)| (key.clone(), field, &manifest[key])).collect()
        }
        (Value::Array(items), Value::Array(own)) => {
            let mut own = own.iter().peekable();
            let mut origin = |item| own.next_if(|own| includes(item, own)).unwrap_or_default();
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item, origin(item))).collect()
        }
        _ => return,
    };
    for (segment, merged, manifest) in children {
        path.push(segment);
        collect_additions(merged, manifest, path, found);
        path.pop();
    }
}

/// How many levels up from a refused field its nearest common parent with `path` is. An object that is merely too large
/// is no reason to clear anything.
fn distance(path: &Path, refusal: &ApiError) -> Option<usize> {
    let from = |(field, _): (&str, &str)| {
        let segments: Vec<_> = field.split(['.', '[', ']']).filter(|segment| !segment.is_empty()).collect();
        segments.len() - segments.iter().zip(path).take_while(|(one, other)| *one == other).count()
    };
    refusal.causes().filter(|(_, why)| !why.starts_with("Too ")).map(from).min()
}

fn remove(value: &mut Value, path: &[String]) {
    match (value, path) {
        (Value::Object(fields), [key]) => drop(fields.remove(key)),
        (Value::Object(fields), [key, rest @ ..]) => {
            fields.get_mut(key).into_iter().for_each(|field| remove(field, rest));
        }
        (Value::Array(items), [index, rest @ ..]) => match index.parse() {
            Ok(index) if rest.is_empty() => drop(items.remove(index)),
            Ok(index) => remove(&mut items[index], rest),
            Err(_) => {}
        },
        _ => {}
    }
}
