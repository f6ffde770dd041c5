//! Taking the secrets out of a release's values, and the Secret that then holds them.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};
use windlass_chart::{Dialect, UserValues};
use windlass_template::yaml;

use super::credentials::{Position, leaves, push_key};
use super::rendered::decoded;
use crate::digest::{new_salt, sha256};

const TYPE: &str = "windlass.dev/values.v1";
const VALUES_KEY: &str = "values.yaml";
const SECRETS_KEY: &str = "secrets.json";
const UNCHECKED_KEY: &str = "unchecked.json";

/// The part of a release's values that is kept in a Secret. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretValues {
    /// The values. A list is here whole, since Helm does not merge lists.
    pub values: Value,
    /// JSON pointers to those that are known to be secrets.
    pub secrets: BTreeSet<String>,
    /// JSON pointers to those that may be secrets, which are masked until a render shows that they are not.
    pub unchecked: BTreeSet<String>,
}

impl SecretValues {
    /// JSON pointers to the values that are credentials by their keys, or that have one in their text.
    pub fn credentials_in(values: &Value) -> BTreeSet<String> {
        let mut pointers = BTreeSet::new();
        leaves(values, Position::Ordinary, &mut |leaf| {
            pointers.extend(leaf.holds_credential().then(|| leaf.pointer.to_owned()));
        });
        pointers
    }

    /// JSON pointers to the values that could be secrets: the numbers, and the texts that are not empty.
    pub fn candidates_in(values: &Value) -> BTreeSet<String> {
        let mut pointers = BTreeSet::new();
        leaves(values, Position::Ordinary, &mut |leaf| {
            if leaf.value.is_number() || leaf.value.as_str().is_some_and(|text| !text.is_empty()) {
                pointers.insert(leaf.pointer.to_owned());
            }
        });
        pointers
    }

    /// Takes `secrets` out of `values`, and also `unchecked`, which may be secrets. Merging the remaining values over
    /// those that were taken gives the original values again.
    pub fn take(values: &mut Value, secrets: BTreeSet<String>, unchecked: BTreeSet<String>) -> Option<Self> {
        let taken = take_from(values.as_object_mut()?, "", &(&secrets | &unchecked));
        (!taken.is_empty()).then(|| Self { values: taken.into(), secrets, unchecked })
    }

    /// Reads a Secret that [`to_secret`](Self::to_secret) made.
    pub fn from_secret(secret: &Value) -> Option<Self> {
        let entry = |key: &str| decoded(&secret["data"][key]).filter(|_| secret["type"] == TYPE);
        let values = UserValues::from_yaml(entry(VALUES_KEY)?, Dialect::Helm4).ok()?.to_json();
        let pointers = |key: &str| serde_json::from_str(&entry(key)?).ok();
        Some(Self { values, secrets: pointers(SECRETS_KEY)?, unchecked: pointers(UNCHECKED_KEY)? })
    }

    /// A Secret that can be a source of values, and that [`from_secret`](Self::from_secret) reads. A salt keeps its
    /// values from being guessed from its digest.
    pub fn to_secret(&self, metadata: &Value) -> Value {
        let mut secret =
            secret(metadata, &format!("# {}\n{}", new_salt(), yaml::json_to_string(&self.values)));
        secret["type"] = TYPE.into();
        secret["immutable"] = true.into();
        for (key, pointers) in [(SECRETS_KEY, &self.secrets), (UNCHECKED_KEY, &self.unchecked)] {
            secret["data"][key] = BASE64_STANDARD.encode(json!(pointers).to_string()).into();
        }
        secret
    }

    /// A Secret with only the values, for a user to maintain.
    pub fn to_plain_secret(&self, metadata: &Value) -> Value {
        secret(metadata, &yaml::json_to_string(&self.values))
    }

    /// The `digest` of a source of values whose key has this content.
    pub fn digest_of(content: &[u8]) -> String {
        format!("sha256:{}", sha256(content))
    }

    /// The entry of `valuesFrom` for exactly this content of a Secret.
    pub fn source_for(secret: &Value) -> Value {
        let digest = Self::digest_of(decoded(&secret["data"][VALUES_KEY]).unwrap_or_default().as_bytes());
        json!({"kind": "Secret", "name": secret["metadata"]["name"], "digest": digest})
    }
}

fn secret(metadata: &Value, values: &str) -> Value {
    let data = json!({VALUES_KEY: BASE64_STANDARD.encode(values)});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
}

fn take_from(
    fields: &mut Map<String, Value>,
    parent: &str,
    pointers: &BTreeSet<String>,
) -> Map<String, Value> {
    let mut taken = Map::new();
    fields.retain(|key, value| {
        let mut pointer = parent.to_owned();
        push_key(&mut pointer, key);
        let inside = format!("{pointer}/");
        let has_any = pointers.contains(&pointer)
            || pointers.range(inside.clone()..).next().is_some_and(|next| next.starts_with(&inside));
        match value {
            _ if !has_any => true,
            Value::Object(inner) => {
                taken.insert(key.clone(), take_from(inner, &pointer, pointers).into());
                !inner.is_empty()
            }
            _ => {
                taken.insert(key.clone(), value.take());
                false
            }
        }
    });
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_parts_merge_to_the_same_values_over_any_earlier_source() {
        let all = json!({
            "auth": {"password": "1e3", "user": "ada", "gone": null, "empty": {}},
            "auth-proxy": "on",
            "db": {"token": 12_345_678, "apiKey": " two\n lines \n"},
            "env": [{"name": "A", "value": null}, {"name": "TOKEN", "value": "0123"}],
        });
        let mut readable = all.clone();

        let taken = SecretValues::take(&mut readable, SecretValues::credentials_in(&all), BTreeSet::new());

        let stored = SecretValues::from_secret(&taken.unwrap().to_secret(&json!({}))).unwrap();
        assert_eq!(readable, json!({"auth": {"user": "ada", "gone": null, "empty": {}}, "auth-proxy": "on"}));
        for earlier in
            [json!({}), json!({"auth": 1, "db": {"host": "db", "token": {"a": 1}}, "env": [1, 2, 3]})]
        {
            let merged = |layers: &[&Value]| {
                let mut values = UserValues::from_json(&earlier).unwrap();
                for layer in layers {
                    values.merge(UserValues::from_json(layer).unwrap());
                }
                values.to_json()
            };
            assert_eq!(merged(&[&stored.values, &readable]), merged(&[&all]));
        }
    }
}
