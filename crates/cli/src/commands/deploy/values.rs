//! The values of the Release that `deploy` applies. As with Helm, the stored values are kept if none are given.

use anyhow::{Context, anyhow, bail};
use clap::Args;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use windlass_chart::{Dialect, UserValues};
use windlass_client::secrets::{StoredSecrets, ValuesEdit, spec_values};
use windlass_client::{ManagedResource, Session};
use windlass_cluster::{Object, Resource};

use crate::flags::ValueFlags;

/// A number of at least this size is rendered with an exponent once it has passed through JSON.
const EXPONENT_THRESHOLD: f64 = 1e6;
const VALUES_HINT: &str = "give them in full with -f or --set, or drop them with --reset-values";

#[derive(Args)]
pub(super) struct DeployValueFlags {
    #[command(flatten)]
    pub(super) flags: ValueFlags,
    /// Also take values from the key values.yaml of this Secret; the other flags override them
    #[arg(long, value_name = "SECRET")]
    values_from_secret: Vec<String>,
    /// Merge the given values into the Release's current values, instead of replacing them
    #[arg(long)]
    reuse_values: bool,
    /// Drop the Release's current values, even if no new ones are given
    #[arg(long, conflicts_with = "reuse_values")]
    reset_values: bool,
}

impl DeployValueFlags {
    fn reuses(&self, given: &UserValues) -> bool {
        !self.reset_values && (given.is_empty() || self.reuse_values)
    }

    /// Decides whether the values that the `stored` Release has in a Secret are kept.
    pub(super) fn edit<'a>(
        &self,
        stored: &'a ManagedResource,
        secrets: &'a StoredSecrets,
        given: &UserValues,
    ) -> anyhow::Result<ValuesEdit<'a>> {
        let reuses = self.reuses(given);
        if reuses && let StoredSecrets::Missing(secret) = secrets {
            bail!(
                "{secret}, which had the secret values of {}, is gone or was replaced\n\
                 hint: restore it; or {VALUES_HINT}",
                stored.address
            );
        }
        Ok(ValuesEdit { stored: &stored.object, secrets, kept: reuses.then(|| secrets.values()) })
    }

    /// Returns the spec's `values`, `valuesFrom` and `integers`. `stored` is null for a new Release. Its fields are
    /// copied as JSON, because they are written back and must lose nothing.
    pub(super) async fn fields(
        &self,
        session: &Session,
        stored: &ManagedResource,
        given: UserValues,
    ) -> anyhow::Result<Value> {
        let old = &stored.object["spec"]["values"];
        let reuses = self.reuses(&given);
        if reuses {
            // The client cuts values that are nested too deeply, and a cut copy must not be written back.
            windlass_api::decode::check(&stored.object).map_err(|error| {
                anyhow!("cannot reuse the values of {}: {error}\nhint: {VALUES_HINT}", stored.address)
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
        // Helm keeps a number from --set as an integer, so the Release needs `integers` to render it the same way.
        let is_large =
            |value: &Value| value.as_f64().is_some_and(|number| number.abs() >= EXPONENT_THRESHOLD);
        let needs_integers = self.flags.has_set() && any_leaf(&given.to_json(), &is_large);
        let mut sources = stored.object.items("/spec/valuesFrom").to_vec();
        for source in self.values_from_secret.iter().map(|name| json!({"kind": "Secret", "name": name})) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        let sources = Some(sources).filter(|sources| !sources.is_empty());
        Ok(json!({"values": values, "valuesFrom": sources, "integers": needs_integers.then_some(true)}))
    }
}

/// Fails if the deployed revision has other values than the spec, since only the spec's values can be reused.
async fn check_are_deployed(session: &Session, stored: &ManagedResource) -> anyhow::Result<()> {
    let address = &stored.address;
    let state = stored.state();
    if stored.object.is_null() {
        let selector = format!("owner=helm,status=deployed,name={}", address.name);
        // Errors are ignored, because a user who may not read release Secrets cannot upgrade a release either.
        let release_secrets = session
            .client()
            .list(&Resource::of::<Secret>(), &address.namespace, &selector)
            .await
            .unwrap_or_default();
        if release_secrets
            .items("/items")
            .iter()
            .filter_map(windlass_release::made_from)
            .any(|(_, values)| !values.is_empty())
        {
            bail!(
                "{} is installed already, with values, which a new Release would lose\n\
                 hint: `windlass adopt` adopts it with its values; or {VALUES_HINT}",
                address.name
            );
        }
    }
    let last_specified = state.history.iter().rfind(|entry| entry.restores.is_none());
    if let Some((rollback, specified)) =
        state.deployed().filter(|entry| entry.restores.is_some()).zip(last_specified)
        && !session
            .compare(stored, Some(specified.revision), Some(rollback.revision))
            .await?
            .values
            .is_empty()
    {
        bail!(
            "{address} was rolled back, so its spec has other values than the deployed revision\nhint: {VALUES_HINT}"
        );
    }
    Ok(())
}

fn any_leaf(value: &Value, predicate: &impl Fn(&Value) -> bool) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|field| any_leaf(field, predicate)),
        Value::Array(items) => items.iter().any(|item| any_leaf(item, predicate)),
        leaf => predicate(leaf),
    }
}
