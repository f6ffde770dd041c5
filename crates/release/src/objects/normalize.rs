//! Turning an object as a chart wrote it into one that server-side apply accepts. The release Secret keeps the chart's
//! text.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Object;

use super::{Kinds, ReleaseContext, Target, is_built_in};
use crate::secrets::is_secret;

/// What the API server sets, and `kubectl get -o yaml` leaves in a pasted manifest.
const SET_BY_SERVER: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];

/// The objects of a manifest, with the release's ownership labels and annotations. Of two with one name, the later
/// wins.
pub(crate) fn manifest(
    objects: Vec<Value>,
    kinds: &Kinds,
    context: &ReleaseContext,
    warnings: &mut Vec<String>,
) -> Result<Vec<Target>, ReconcileError> {
    let mut targets = Vec::<Target>::new();
    let mut places = HashMap::new();
    for object in objects {
        let mut target = context.target(object, kinds, warnings)?;
        if !context.is_shared(&target.body) {
            context.name.set_ownership(&mut target.body);
        }
        let place = *places.entry(super::Key::of(&target.address)).or_insert(targets.len());
        if let Some(earlier) = targets.get_mut(place) {
            warnings.push(format!("{} is given twice, and the later one is used", target.address));
            *earlier = target;
        } else {
            targets.push(target);
        }
    }
    Ok(targets)
}

/// Prepares an object, without adding any ownership labels or annotations.
pub(super) fn normalize(
    mut body: Value,
    kinds: &Kinds,
    namespace: &str,
    warnings: &mut Vec<String>,
) -> Result<Target, ReconcileError> {
    let invalid = |problem: String| ReconcileError::terminal(Reason::InvalidManifest, problem);
    check(&body).map_err(|problem| invalid(format!("{} {:?}: {problem}", body.kind(), body.name())))?;
    let namespace = Some(body.namespace()).filter(|own| !own.is_empty()).unwrap_or(namespace);
    let address = kinds.resource_of(&body)?.at(namespace, body.name());

    simplify(&mut body).map_err(|problem| invalid(format!("{address}: {problem}")))?;
    if address.resource.namespaced {
        body["metadata"]["namespace"] = address.namespace.as_str().into();
    }
    drop_repeated_variables(&mut body, &mut |name| {
        warnings.push(format!("{address} sets the variable {name} twice, and the last value is used"));
    });
    Ok(Target::new(address, body))
}

/// Removes the namespace and the fields that the API server sets, and moves a Secret's `stringData` to its `data`.
pub(crate) fn simplify(body: &mut Value) -> Result<(), String> {
    if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| key != "namespace" && !SET_BY_SERVER.contains(&&**key));
    }
    if is_built_in(body.group()) {
        body.as_object_mut().map(|fields| fields.remove("status"));
    }
    if is_secret(body) { fold_string_data(body) } else { Ok(()) }
}

fn check(object: &Value) -> Result<(), String> {
    let name = object.name();
    if name.is_empty() {
        return Err("metadata.name is missing or is not text".into());
    }
    if [name, object.namespace()].iter().any(|part| matches!(*part, "." | "..") || part.contains(['/', '%']))
    {
        return Err("no name or namespace can be . or .., or hold / or %".into());
    }
    let is_map = |field: &&str| matches!(object["metadata"][*field], Value::Null | Value::Object(_));
    ["labels", "annotations"]
        .into_iter()
        .find(|field| !is_map(field))
        .map_or(Ok(()), |field| Err(format!("metadata.{field} is not a map")))
}

/// `stringData` is never stored, so a key that was applied there could not be removed again. The checks are
/// made here because the API server's refusal would quote the value, and not always name the key.
fn fold_string_data(secret: &mut Value) -> Result<(), String> {
    let mut data = Map::new();
    for field in ["data", "stringData"] {
        let entries = match secret.as_object_mut().and_then(|fields| fields.remove(field)) {
            None | Some(Value::Null) => continue,
            Some(Value::Object(entries)) => entries,
            Some(_) => return Err(format!("{field} is not a map")),
        };
        for (key, value) in entries {
            let bytes = match (value, field) {
                (Value::Null, _) => Vec::new(),
                (Value::String(text), "data") => decode(&text).ok_or(format!("data.{key} is not base64"))?,
                (Value::String(text), _) => text.into_bytes(),
                _ => return Err(format!("{field}.{key} is not text: quote it")),
            };
            data.insert(key, BASE64_STANDARD.encode(bytes).into());
        }
    }
    if !data.is_empty() {
        secret["data"] = data.into();
    }
    Ok(())
}

/// Decodes as Go does, ignoring line breaks and stray final bits.
fn decode(text: &str) -> Option<Vec<u8>> {
    use base64::engine::general_purpose::{GeneralPurpose, PAD};
    const AS_GO: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
    AS_GO.decode(text.replace(['\r', '\n'], "")).ok()
}

/// A kubelet takes the last of a container's variables that share a name; server-side apply refuses them.
fn drop_repeated_variables(value: &mut Value, repeated: &mut impl FnMut(&str)) {
    let Value::Object(fields) = value else { return };
    for (key, field) in fields {
        let containers = field.as_array_mut().filter(|_| matches!(&**key, "containers" | "initContainers"));
        let Some(containers) = containers else {
            drop_repeated_variables(field, repeated);
            continue;
        };
        for variables in
            containers.iter_mut().filter_map(|container| container.get_mut("env")?.as_array_mut())
        {
            for variable in std::mem::take(variables) {
                let Some(earlier) = variables.iter().position(|earlier| earlier["name"] == variable["name"])
                else {
                    variables.push(variable);
                    continue;
                };
                repeated(variable.text("/name"));
                // `$(NAME)` sees only the variables before it. The value keeps the earlier position so that others can
                // refer to it, unless it refers to others itself.
                if variable.text("/value").contains("$(") {
                    variables.remove(earlier);
                    variables.push(variable);
                } else {
                    variables[earlier] = variable;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_value_of_a_variable_wins_and_references_still_resolve() {
        let variable = |name, value| json!({"name": name, "value": value});
        let env = [
            variable("A", "1"),
            variable("C", "1"),
            variable("B", "$(A)"),
            variable("A", "2"),
            variable("C", "$(B)"),
        ];
        let mut pod = json!({"spec": {"containers": [{"env": env}]}});

        drop_repeated_variables(&mut pod, &mut |_| {});

        let expected = json!([variable("A", "2"), variable("B", "$(A)"), variable("C", "$(B)")]);
        assert_eq!(pod["spec"]["containers"][0]["env"], expected);
    }

    #[test]
    fn string_data_wins_over_data() {
        let mut secret = json!({"data": {"a": "MQ==", "b": "M\nQ==", "c": null}, "stringData": {"a": "2"}});
        fold_string_data(&mut secret).unwrap();
        assert_eq!(secret, json!({"data": {"a": "Mg==", "b": "MQ==", "c": ""}}));
    }

    #[test]
    fn a_mistyped_secret_is_refused_by_key_and_not_by_value() {
        let refusal = |mut secret| fold_string_data(&mut secret).unwrap_err();
        assert_eq!(refusal(json!({"data": {"pin": "hunter2!"}})), "data.pin is not base64");
        assert_eq!(refusal(json!({"stringData": {"pin": 1234}})), "stringData.pin is not text: quote it");
    }

    #[test]
    fn metadata_of_the_wrong_shape_is_refused() {
        for metadata in
            [json!("web"), json!({"name": 7}), json!({"name": ".."}), json!({"name": "a", "labels": []})]
        {
            assert!(check(&json!({"metadata": metadata})).is_err(), "{metadata}");
        }
    }
}
