//! What forms that store a resource share.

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

/// The address for names that someone typed.
pub(super) fn address_of<K>(namespace: &str, name: &str) -> Result<Address>
where
    K: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    let is_letter = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    for (what, text) in [("name", name), ("namespace", namespace)] {
        if !(text.starts_with(is_letter) && text.chars().all(|it| is_letter(it) || "-.".contains(it))) {
            let hint =
                "Use lower-case letters, digits, hyphens and dots, and start with a letter or a digit.";
            return Err(Problem::invalid(format!("{text:?} cannot be a {what}")).hint(hint));
        }
    }
    Ok(Resource::of::<K>().at(namespace, name))
}

/// Stores a new resource, with the user as its requester.
pub(super) async fn create(session: &Session, address: &Address, object: Value) -> Result<()> {
    let write = |object: Value| async move {
        match session.actor().create(address, &object, MANAGER).await {
            Err(error) if error.is_conflict() => Ok(false),
            created => created.map(|_| true).map_err(Error::from),
        }
    };
    if session.with_requester(object, write).await? { Ok(()) } else { Err(taken(address)) }
}

/// Stores a Secret that was made for a resource, and then has `write` store the resource, which was `before`.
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
    // A Secret that is left over is no reason to say that the change has failed.
    let _ = session.clean_up_secrets(address, before, secret).await;
    Ok(written)
}

pub(super) fn taken(address: &Address) -> Problem {
    Problem::new(StatusCode::CONFLICT, format!("{address} exists already")).hint("Choose another name.")
}

/// Text with the blanks around it removed, unless that is all there is.
pub(super) fn given(text: &str) -> Option<String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(String::from)
}

/// The names of a kind, to suggest. A user who may not list them types one.
pub(super) async fn names<K: kube::Resource<DynamicType = (), Scope: 'static>>(
    session: &Session,
    namespace: &str,
) -> Vec<String> {
    let list = session.actor().list_metadata(&Resource::of::<K>(), namespace, "").await.unwrap_or_default();
    list.items("/items").iter().map(|object| object.name().to_owned()).collect()
}

pub(super) async fn namespace_field<'a>(session: &Session, value: &'a str) -> Field<'a> {
    let suggestions = names::<Namespace>(session, "").await;
    Field { label: "Namespace", name: "namespace", value, suggestions, ..Field::default() }
}
