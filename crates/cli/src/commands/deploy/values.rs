//! The values of the Release that `deploy` writes. As with Helm, none given means those that it has.

use anyhow::{Context, anyhow, bail};
use clap::Args;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use windlass_chart::{Dialect, UserValues};
use windlass_client::secrets::{StoredSecrets, ValuesEdit, spec_values};
use windlass_client::{Session, Subject};
use windlass_cluster::{Object, Resource};

use crate::commands::values::ValueFlags;

/// From here on, a number that has been through JSON prints with an exponent.
const LARGE: f64 = 1e6;
const IN_FULL: &str = "give them in full with -f or --set, or drop them with --reset-values";

#[derive(Args)]
pub(super) struct ValueChoice {
    #[command(flatten)]
    pub(super) flags: ValueFlags,
    /// A Secret whose key values.yaml has more values. Those of the other flags win over them
    #[arg(long, value_name = "SECRET")]
    values_from_secret: Vec<String>,
    /// Add the values that are given to those that the Release has, rather than replace them
    #[arg(long)]
    reuse_values: bool,
    /// Drop the values that the Release has, even if none are given
    #[arg(long, conflicts_with = "reuse_values")]
    reset_values: bool,
}

impl ValueChoice {
    fn reuses(&self, given: &UserValues) -> bool {
        !self.reset_values && (given.is_empty() || self.reuse_values)
    }

    /// What becomes of the values that the `stored` Release has in a Secret.
    pub(super) fn edit<'a>(
        &self,
        stored: &'a Subject,
        secrets: &'a StoredSecrets,
        given: &UserValues,
    ) -> anyhow::Result<ValuesEdit<'a>> {
        let reuses = self.reuses(given);
        if reuses && let StoredSecrets::Missing(secret) = secrets {
            bail!(
                "{secret}, which had the secret values of {}, is gone or was replaced\nhint: restore it; or {IN_FULL}",
                stored.address
            );
        }
        Ok(ValuesEdit { stored: &stored.object, secrets, kept: reuses.then(|| secrets.values()) })
    }

    /// The fields of the spec that have to do with values. `stored` is null for a new Release.
    pub(super) async fn fields(
        &self,
        session: &Session,
        stored: &Subject,
        given: UserValues,
    ) -> anyhow::Result<Value> {
        let old = &stored.object["spec"]["values"];
        let reuses = self.reuses(&given);
        if reuses {
            // What is nested too deeply has been cut from this copy.
            windlass_api::decode::check(&stored.object).map_err(|error| {
                anyhow!("cannot reuse the values of {}: {error}\nhint: {IN_FULL}", stored.address)
            })?;
            check_are_deployed(session, stored).await?;
        }
        let values = if !reuses {
            spec_values(given.to_json())
        } else if given.is_empty() {
            Some(old.clone())
        } else {
            let read = match old {
                Value::Null => Ok(UserValues::default()),
                Value::String(text) => UserValues::from_yaml(text, Dialect::Helm4),
                object => UserValues::from_json(object),
            };
            let mut all = read.with_context(|| format!("cannot reuse the values of {}", stored.address))?;
            all.merge(given.clone());
            spec_values(all.to_json())
        };
        // Helm keeps a number from --set whole.
        let is_large = |value: &Value| value.as_f64().is_some_and(|number| number.abs() >= LARGE);
        let needs_integers = self.flags.has_typed() && holds(&given.to_json(), &is_large);
        let mut sources = stored.object.items("/spec/valuesFrom").to_vec();
        for source in self.values_from_secret.iter().map(|name| json!({"kind": "Secret", "name": name})) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        let sources = Some(sources).filter(|it| !it.is_empty());
        Ok(json!({"values": values, "valuesFrom": sources, "integers": needs_integers.then_some(true)}))
    }
}

/// Fails if what runs has other values than the spec, which are the only ones that could be reused.
async fn check_are_deployed(session: &Session, stored: &Subject) -> anyhow::Result<()> {
    let address = &stored.address;
    let state = stored.state();
    if stored.object.is_null() {
        let selector = format!("owner=helm,status=deployed,name={}", address.name);
        // Whoever may not read records cannot upgrade a release either.
        let records = session
            .actor()
            .list(&Resource::of::<Secret>(), &address.namespace, &selector)
            .await
            .unwrap_or_default();
        if records
            .items("/items")
            .iter()
            .filter_map(windlass_release::made_from)
            .any(|(_, values)| !values.is_empty())
        {
            bail!(
                "{} is installed already, with values, which a new Release would lose\nhint: `windlass adopt` takes it over with them; or {IN_FULL}",
                address.name
            );
        }
    }
    let last_specified = state.history.iter().rfind(|entry| entry.restores.is_none());
    if let Some((rollback, specified)) =
        state.deployed().filter(|it| it.restores.is_some()).zip(last_specified)
        && !session
            .compare(stored, Some(specified.revision), Some(rollback.revision))
            .await?
            .values
            .is_empty()
    {
        bail!("{address} was rolled back, so its spec has other values than those that run\nhint: {IN_FULL}");
    }
    Ok(())
}

fn holds(value: &Value, is_it: &impl Fn(&Value) -> bool) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|field| holds(field, is_it)),
        Value::Array(items) => items.iter().any(|item| holds(item, is_it)),
        leaf => is_it(leaf),
    }
}
