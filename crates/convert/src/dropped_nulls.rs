//! Detects the nulls in a Release's values that client-side `kubectl apply` has dropped.
//!
//! A null removes a chart's default, so without it the release would differ from its file. kubectl's last-applied
//! annotation still has the nulls. They are not restored from there, because anyone could then change the values by
//! editing an annotation, which does not change the identity that the Release acts as.

use kube::ResourceExt;
use serde_json::Value;
use windlass_api::annotations::LAST_APPLIED;
use windlass_api::{Reason, ReconcileError, Release};
use windlass_chart::Chart;
use windlass_release::Inputs;

/// The paths of the dropped nulls.
#[derive(Clone, PartialEq, Eq)]
pub struct DroppedNulls(Vec<Vec<String>>);

impl DroppedNulls {
    /// Returns `None` if no null was dropped, or if another tool has written the values since kubectl did.
    pub fn of(release: &Release) -> Option<Self> {
        let stored = release.spec.values.as_ref().filter(|values| values.is_object())?;
        let mut file: Value = serde_json::from_str(release.annotations().get(LAST_APPLIED)?).ok()?;
        let values = file.pointer_mut("/spec/values").filter(|values| *values != stored)?;
        let paths = take_nulls(values);
        (values == stored).then_some(Self(paths))
    }

    /// Fails if one of the dropped nulls would have removed a value.
    pub fn check(&self, chart: &Chart, inputs: &Inputs) -> Result<(), ReconcileError> {
        // The render reports values that cannot be merged.
        let Ok(computed) = chart.computed_values(&inputs.values, inputs.dialect) else { return Ok(()) };
        let has_value =
            |path: &&Vec<String>| !is_empty(path.iter().fold(&computed, |value, key| &value[key]));
        let Some(path) = self.0.iter().find(has_value) else { return Ok(()) };
        let message = format!(
            "spec.values.{} is null in {LAST_APPLIED}, but client-side `kubectl apply` has dropped that null, so it \
             would remove nothing; write `values: |` as text, or apply with --server-side; to keep the value, \
             remove that annotation",
            path.join(".")
        );
        Err(ReconcileError::terminal(Reason::InvalidValues, message))
    }
}

/// Removes the nulls from a map and the maps within it, and returns their paths.
fn take_nulls(values: &mut Value) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    let Some(fields) = values.as_object_mut() else { return paths };
    fields.retain(|key, field| {
        let within = if field.is_null() { vec![Vec::new()] } else { take_nulls(field) };
        paths.extend(within.into_iter().map(|rest| [vec![key.clone()], rest].concat()));
        !field.is_null()
    });
    paths
}

/// Files often have a key with no value, such as `resources:`. That is harmless where the default is empty too.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(_) | Value::Number(_) => false,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}
