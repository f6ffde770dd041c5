//! Which values are the author's, and which an instance may set.

use serde_json::Value;
use windlass_api::chart_operator::OperatorRevision;
use windlass_api::{Reason, ReconcileError};
use windlass_chart::{Dialect, UserValues};

/// How many refused values a message names.
const NAMED: usize = 10;

pub(super) fn dialect(revision: &OperatorRevision) -> Dialect {
    if revision.helm == Some(3) { Dialect::Helm3 } else { Dialect::Helm4 }
}

pub(super) fn pinned(revision: &OperatorRevision) -> Result<UserValues, ReconcileError> {
    let read = match &revision.values {
        Some(Value::String(text)) => UserValues::from_yaml(text, dialect(revision)),
        other => UserValues::from_json(other.as_ref().unwrap_or(&Value::Null)),
    };
    read.map_err(|error| ReconcileError::terminal(Reason::InvalidValues, format!("spec.values: {error}")))
}

/// The paths below one place in the values that may be set. An empty path stands for all that is there.
pub(super) struct AllowedValues(Vec<Vec<String>>);

impl AllowedValues {
    pub(super) fn new(paths: &[String]) -> Self {
        Self(paths.iter().map(|path| keys(path)).collect())
    }

    /// An instance's values: its `spec`, with the pinned ones on top.
    pub(super) fn admit(&self, spec: &Value, pinned: UserValues) -> Result<UserValues, ReconcileError> {
        let mut values = UserValues::from_json(spec)
            .map_err(|error| ReconcileError::terminal(Reason::InvalidValues, format!("spec: {error}")))?;
        let mut refused = Vec::new();
        self.check("spec", &values.to_json(), Some(&pinned.to_json()), &mut refused);
        if !refused.is_empty() {
            refused.truncate(NAMED);
            return Err(ReconcileError::terminal(Reason::NotAllowed, refused.join("; ")));
        }
        values.merge(pinned);
        Ok(values)
    }

    /// Takes out of a schema the properties that cannot be set, so that nothing documents them.
    pub(super) fn trim(&self, schema: &mut Value, pinned: Option<&Value>) {
        let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) else { return };
        properties.retain(|key, property| {
            let below = self.below(key);
            let pinned = pinned.and_then(|pinned| pinned.get(key));
            below.trim(property, pinned);
            !below.0.is_empty() && pinned.is_none_or(Value::is_object)
        });
    }

    fn check(&self, path: &str, value: &Value, pinned: Option<&Value>, refused: &mut Vec<String>) {
        // Even an empty mapping is refused where nothing is allowed or pinned: a template can tell it from none.
        let is_declared = !self.0.is_empty() || pinned.is_some();
        match value {
            Value::Object(fields)
                if pinned.is_none_or(Value::is_object) && (is_declared || !fields.is_empty()) =>
            {
                for (key, field) in fields {
                    self.below(key).check(
                        &format!("{path}.{key}"),
                        field,
                        pinned.and_then(|pinned| pinned.get(key)),
                        refused,
                    );
                }
            }
            _ if pinned == Some(value) => {}
            _ if pinned.is_some_and(|pinned| pinned.as_object().is_none_or(|fields| !fields.is_empty())) => {
                refused.push(format!("{path} is pinned by the ChartOperator"));
            }
            _ if self.0.iter().any(Vec::is_empty) => {}
            _ => refused.push(format!("{path} is not among the ChartOperator's allowed values")),
        }
    }

    fn below(&self, key: &str) -> Self {
        let rests = self.0.iter().filter_map(|path| match path.split_first() {
            Some((first, rest)) => (first == key).then(|| rest.to_vec()),
            None => Some(Vec::new()),
        });
        Self(rests.collect())
    }
}

/// Splits at dots, unless a backslash comes before. A last key of `*` adds nothing to its path.
fn keys(path: &str) -> Vec<String> {
    let mut keys: Vec<_> =
        path.trim().replace(r"\.", "\0").split('.').map(|key| key.replace('\0', ".")).collect();
    keys.pop_if(|last| last == "*");
    keys
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn admit(paths: &[&str], spec: &Value) -> Result<Value, String> {
        let pinned = UserValues::from_json(&json!({"image": {"name": "app"}})).unwrap();
        let allowed = AllowedValues::new(&paths.iter().map(ToString::to_string).collect::<Vec<_>>());
        allowed.admit(spec, pinned).map(|values| values.to_json()).map_err(|error| error.message)
    }

    #[test]
    fn a_path_allows_all_below_it_and_nothing_beside_or_above_it() {
        let paths = ["db.auth", r"labels.a\.io/b"];

        assert!(admit(&paths, &json!({"db": {"auth": {"user": null}}, "labels": {"a.io/b": 1}})).is_ok());
        for spec in
            [json!({"db": {"host": "x"}}), json!({"db": null}), json!({"db.auth": 1}), json!({"other": {}})]
        {
            assert!(admit(&paths, &spec).unwrap_err().contains("is not among"), "{spec}");
        }
    }

    #[test]
    fn a_pinned_value_can_be_repeated_but_not_changed_or_removed() {
        let merged = json!({"image": {"name": "app", "tag": "2"}});

        assert_eq!(admit(&["*"], &merged), Ok(merged.clone()));
        assert_eq!(admit(&["image.tag"], &json!({"image": {"tag": "2"}})), Ok(merged));
        for spec in
            [json!({"image": {"name": "mine"}}), json!({"image": {"name": {}}}), json!({"image": null})]
        {
            assert!(admit(&["*"], &spec).unwrap_err().contains("is pinned"), "{spec}");
        }
    }
}
