//! Helpers for the forms that create or update a resource.

use axum::http::StatusCode;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::NamespaceResourceScope;
use serde_json::Value;
use windlass_client::{Error, Session};
use windlass_cluster::{Address, Object, Resource};

use crate::reply::{Problem, Result};
use crate::widgets::Field;

/// The field manager of what the console writes.
pub(super) const MANAGER: &str = "windlass-console";

/// Validates a name and a namespace that the user typed, and returns their address.
pub(super) fn address_of<K>(namespace: &str, name: &str) -> Result<Address>
where
    K: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    let is_letter = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    for (what, text) in [("name", name), ("namespace", namespace)] {
        if !(text.starts_with(is_letter)
            && text.chars().all(|character| is_letter(character) || "-.".contains(character)))
        {
            let hint =
                "Use lower-case letters, digits, hyphens and dots, and start with a letter or a digit.";
            return Err(Problem::invalid(format!("{text:?} cannot be a {what}")).hint(hint));
        }
    }
    Ok(Resource::of::<K>().at(namespace, name))
}

/// Creates a resource, with the user as its requester.
pub(super) async fn create(session: &Session, address: &Address, object: Value) -> Result<()> {
    let write = |object: Value| async move {
        match session.client().create(address, &object, MANAGER).await {
            Err(error) if error.is_conflict() => Ok(false),
            created => created.map(|_| true).map_err(Error::from),
        }
    };
    if session.with_requester(object, write).await? { Ok(()) } else { Err(already_exists(address)) }
}

/// Applies the Secret that a resource needs, runs `write` to store the resource, and then deletes the Secrets that are
/// no longer used. `before` is the resource as it was, or null.
pub(super) async fn with_secret<T>(
    session: &Session,
    address: &Address,
    before: &Value,
    secret: Option<&Value>,
    write: impl Future<Output = T>,
) -> Result<T> {
    if let Some(secret) = secret {
        session.apply(secret).await?;
    }
    let written = write.await;
    // A Secret that is left behind does not mean that the change has failed.
    let _ = session.clean_up_secrets(address, before, secret).await;
    Ok(written)
}

pub(super) fn already_exists(address: &Address) -> Problem {
    Problem::new(StatusCode::CONFLICT, format!("{address} exists already")).hint("Choose another name.")
}

/// Trims a field's text, and returns `None` if nothing remains.
pub(super) fn non_empty(text: &str) -> Option<String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(String::from)
}

/// Lists the names of a kind as suggestions. A user who may not list the kind gets none, and types a name instead.
pub(super) async fn names<K: kube::Resource<DynamicType = (), Scope: 'static>>(
    session: &Session,
    namespace: &str,
) -> Vec<String> {
    let list = session.client().list_metadata(&Resource::of::<K>(), namespace, "").await.unwrap_or_default();
    list.items("/items").iter().map(|object| object.name().to_owned()).collect()
}

pub(super) async fn namespace_field<'a>(session: &Session, value: &'a str) -> Field<'a> {
    let suggestions = names::<Namespace>(session, "").await;
    Field { label: "Namespace", name: "namespace", value, suggestions, ..Field::default() }
}
