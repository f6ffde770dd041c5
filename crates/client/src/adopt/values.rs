//! Carries over the values of a Helm release, which may hold passwords.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_api::Release;
use windlass_api::release::{ValuesKind, ValuesSource};
use windlass_cluster::Resource;
use windlass_release::StoredContents;
use windlass_template::yaml;

use crate::{Error, ErrorKind, Session};

/// Gives the Release the values of the Helm release, and returns the Secret that the Release then needs.
pub(super) async fn carry_over_values(
    session: &Session,
    release: &mut Release,
    contents: &StoredContents,
    revision: u32,
    inline: bool,
) -> Result<Option<Value>, Error> {
    if contents.values.as_object().is_none_or(serde_json::Map::is_empty) {
        return Ok(None);
    }
    // The values are kept as text, since client-side `kubectl apply` would drop the nulls from an object.
    let text = yaml::json_to_string(&contents.values);
    if inline {
        release.spec.values = Some(text.into());
        return Ok(None);
    }
    let data = json!({"values.yaml": BASE64_STANDARD.encode(text)});
    let default_name = format!("{}-values", release.name_any());
    for name in [default_name.clone(), format!("{default_name}-{revision}")] {
        let live = session.get(&Resource::of::<Secret>().at(session.namespace(), &name)).await?;
        if live.is_none_or(|live| live["data"] == data) {
            let metadata = json!({"name": name, "namespace": session.namespace()});
            release.spec.values_from = vec![ValuesSource::new(ValuesKind::Secret, name)];
            return Ok(Some(
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}),
            ));
        }
    }
    let message =
        format!("the Secrets {default_name} and {default_name}-{revision} both hold something else");
    Err(Error::new(ErrorKind::Conflict, message).hint("remove one, or give --print-values"))
}
