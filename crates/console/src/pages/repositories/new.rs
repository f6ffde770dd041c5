//! The form that creates a Repository.

use axum::Form;
use axum::extract::State;
use maud::html;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::repository::{RepositorySpec, SecretRef};
use windlass_api::{Duration, Repository};
use windlass_source::Location;

use super::{PATH, TITLE};
use crate::app::Shared;
use crate::pages::Heading;
use crate::pages::form::{address_of, create, namespace_field, non_empty, with_secret};
use crate::reply::{ActionDone, FormProblem, Page, Problem};
use crate::widgets::Field;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct RepositoryForm {
    name: String,
    namespace: String,
    url: String,
    interval: String,
    secret: String,
}

pub(crate) async fn page(State(app): Shared) -> Page {
    let title = "Add a repository";
    let blank = Field::default;
    let body = html! {
        (Heading::new(title).under(TITLE, PATH, "New"))
        form.stack.narrow method="post" action={ (PATH) "/new" } {
            div.card.padded.stack {
                (Field { label: "Address", name: "url", help: "It starts with https://, oci:// or s3://.", ..blank() })
                div.fields {
                    (Field { label: "Name", name: "name", ..blank() })
                    (namespace_field(&app.session, app.session.namespace()).await)
                }
                div.fields {
                    (Field {
                        label: "Sync every", name: "interval", value: "10m", default: Some("On request"), ..blank()
                    })
                    (Field { label: "Secret with its credentials", name: "secret", default: Some("None"), ..blank() })
                }
            }
            div.outcome {}
            div.line { button.primary { "Add" } a.button href=(PATH) { "Cancel" } }
        }
    };
    Page::fixed(title, body)
}

pub(crate) async fn add(
    State(app): Shared,
    Form(fields): Form<RepositoryForm>,
) -> Result<ActionDone, FormProblem> {
    let address = address_of::<Repository>(fields.namespace.trim(), fields.name.trim())?;
    let url = fields.url.trim().to_owned();
    Location::repository(&url)
        .map_err(|error| Problem::invalid("The address cannot be used").cause(error.message))?;
    let interval = non_empty(&fields.interval).map(|text| text.parse::<Duration>()).transpose();
    let interval =
        interval.map_err(|error| Problem::invalid("The interval cannot be read").cause(error.to_string()))?;
    let secret_ref = non_empty(&fields.secret).map(|name| SecretRef { name });
    let spec = RepositorySpec { url, interval, secret_ref, ..RepositorySpec::default() };
    let mut repository = json!(Repository::new(&address.name, spec));
    let session = app.session.in_namespace(&address.namespace);
    let secret = session.separate_url_credentials(&mut repository, &Value::Null).await?;
    with_secret(&session, &address, &Value::Null, secret.as_ref(), create(&session, &address, repository))
        .await??;
    Ok(ActionDone {
        notice: format!("Added {}.", address.name),
        next: format!("{PATH}/{}/{}", address.namespace, address.name),
    })
}
