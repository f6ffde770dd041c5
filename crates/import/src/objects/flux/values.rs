//! A HelmRelease's values, and their sources.

use serde_json::Value;
use windlass_api::release::{ReleaseSpec, ValuesKind, ValuesSource};
use windlass_template::yaml;

use crate::Remark;
use crate::field::Field;
use crate::objects::Original;

pub(super) fn carry(original: &Original, source: &Field, spec: &mut ReleaseSpec) -> Result<(), Remark> {
    let mut values = original.json["spec"]["values"].clone();
    if let Some(field) = source.get("values") {
        field.mapping()?.pass_over();
        // What a cluster holds has been through that step.
        if original.text("/metadata/uid").is_none() && values.to_string().contains("${") {
            field
                .warn("it holds `${…}`, which stays as it is: fill in what a Kustomization would substitute");
        }
    }
    for entry in source.items_of("valuesFrom") {
        let kind = entry.require("kind")?;
        let values_source = ValuesSource {
            kind: match kind.text()? {
                "Secret" => ValuesKind::Secret,
                "ConfigMap" => ValuesKind::ConfigMap,
                _ => return Err(kind.remark("expected Secret or ConfigMap")),
            },
            name: entry.require("name")?.name()?.to_owned(),
            key: entry.text_at("valuesKey")?.map(str::to_owned),
            target_path: entry.text_at("targetPath")?.map(str::to_owned),
            optional: entry.is_on("optional")?,
            digest: None,
        };
        let is_literal = entry.is_on("literal")?;
        if let Some(path) = entry.given("targetPath") {
            if !is_literal {
                path.warn(
                    "the value is taken as plain text, where Flux reads numbers, booleans, lists and quotes",
                );
            }
            give_way(&mut values, &path, !values_source.optional && !original.is_beta())?;
        }
        spec.values_from.push(values_source);
    }
    spec.values = match values {
        Value::Null => None,
        // Client-side `kubectl apply` would drop the nulls from an object.
        _ if has_null(&values) => Some(yaml::json_to_string(&values).into()),
        _ => Some(values),
    };
    Ok(())
}

/// In a Release the inline values win over all. So they did in early Flux, where now a `targetPath` wins, unless it
/// is a key at the top.
fn give_way(values: &mut Value, path: &Field, is_overridden: bool) -> Result<(), Remark> {
    let text = path.text()?;
    let (plain, is_in_list) = text.split_once('[').map_or((text, false), |(list, _)| (list, true));
    let keys: Vec<_> = plain.replace(r"\.", "\0").split('.').map(|key| key.replace('\0', ".")).collect();
    let Some((last, parents)) = keys.split_last() else { return Ok(()) };
    let parent = parents.iter().try_fold(values, |value, key| value.get_mut(key));
    let Some(parent) = parent.and_then(Value::as_object_mut).filter(|it| it.contains_key(last)) else {
        return Ok(());
    };
    if is_overridden && !is_in_list && !parents.is_empty() {
        parent.remove(last);
        path.warn(
            "what spec.values has at this path is left out: put it back if the take-over finds other values",
        );
    } else {
        path.warn(
            "spec.values sets this too, and wins: take it out there if the take-over finds other values",
        );
    }
    Ok(())
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_null),
        Value::Object(fields) => fields.values().any(has_null),
        other => other.is_null(),
    }
}
