//! `windlass deploy`: one line to a Release, for hands that are used to `helm upgrade --install`.

mod source;

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};
use windlass_api::Release;
use windlass_chart::{Dialect, UserValues};
use windlass_client::files::Document;
use windlass_client::{Applied, Ask, Effect, Session, Standing, Upload};
use windlass_cluster::Resource;
use windlass_template::yaml;

use self::source::{Source, SourceFlags};
use super::flags::{Output, Reach};
use super::follow::Waiting;
use super::values::ValueFlags;
use super::{apply, plan};
use crate::terminal;

const SHORTEST_WAIT: Duration = Duration::from_mins(15);
/// From here on, a number that has been through JSON prints with an exponent.
const LARGE: f64 = 1e6;

#[derive(Args)]
pub(super) struct Deploy {
    /// The Release's name
    name: String,
    #[command(flatten)]
    source: SourceFlags,
    /// Add these values to those that the Release has, rather than replace them
    #[arg(long)]
    reuse_values: bool,
    /// Create the namespace if it is missing
    #[arg(long)]
    create_namespace: bool,
    /// The service account to act as [default: you]
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,
    /// The MemberCluster to install on, as NAME or NAMESPACE/NAME
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// How long each hook, and the wait for readiness, may take [default: 5m]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<windlass_api::Duration>,
    /// Show the plan, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Return at once; the work goes on
    #[arg(long)]
    no_wait: bool,
    /// Helm's flags for what happens anyway
    #[arg(short, long = "install", aliases = ["wait", "atomic", "rollback-on-failure"], hide = true, action = clap::ArgAction::Count)]
    implied: u8,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    values: ValueFlags,
    #[command(flatten)]
    reach: Reach,
}

impl Deploy {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let (values, local) = (self.values.read(Dialect::Helm4)?, self.source.local()?);
        super::online(self.deploy(values, local))
    }

    async fn deploy(self, values: UserValues, local: Option<Upload>) -> anyhow::Result<()> {
        let session = self.reach.enter().await?;
        let namespace = self.missing_namespace(&session).await?;
        let Source { fields, repository, upload } = self.source.choose(&session, local).await?;
        let release = self.release(&session, &fields, values).await?;
        let mut documents: Vec<_> =
            [namespace, repository, Some(release)].into_iter().flatten().map(Document::made).collect();
        if self.dry_run {
            return plan::show(&session, &documents, upload.as_ref(), self.output, true).await.map(drop);
        }
        if let Some(upload) = &upload {
            // The Package needs its namespace, and should not be left behind by a Release that is refused.
            let release = documents.split_off(documents.len() - 1);
            apply::store(&session, &documents).await?;
            session.rehearse_all(&release).await?;
            let address = session.push(upload, Duration::from_mins(2)).await?;
            terminal::say(format_args!("{address} pushed"));
            documents = release;
        }
        let applied = apply::store(&session, &documents).await?;
        // A revision has hooks before and after its wait, and then perhaps a rollback.
        let patience = self.timeout.map_or(SHORTEST_WAIT, |it| it.0.saturating_mul(4).max(SHORTEST_WAIT));
        let waiting =
            Waiting { no_wait: self.no_wait, timeout: windlass_api::Duration(patience), output: self.output };
        let errands = match &applied[..] {
            // As with Helm, the same line again is another attempt.
            [Applied { subject, effect: Effect::Unchanged, .. }]
                if subject.summary().standing == Standing::Failed =>
            {
                vec![session.ask(subject, &Ask::Retry).await?]
            }
            _ => session.errands_after(&applied).await?,
        };
        waiting.follow(&session, errands).await
    }

    /// The Release as it is stored, or a new one, with what the flags say and nothing else changed.
    async fn release(
        &self,
        session: &Session,
        source: &Value,
        mut values: UserValues,
    ) -> anyhow::Result<Value> {
        let address = Resource::of::<Release>().at(session.namespace(), &self.name);
        let stored = session.get(&address).await?.unwrap_or_default();
        let mut spec = stored["spec"].as_object().cloned().unwrap_or_default();
        if let Some(old) = spec.remove("values").filter(|_| self.reuse_values) {
            let old = old.as_str().map_or_else(
                || UserValues::from_json(&old),
                |text| UserValues::from_yaml(text, Dialect::Helm4),
            );
            let new = std::mem::replace(
                &mut values,
                old.with_context(|| format!("cannot reuse the values of {address}"))?,
            );
            values.merge(new);
        }
        let cluster = self.cluster.as_ref().map(|cluster| match cluster.split_once('/') {
            Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
            None => json!({"name": cluster}),
        });
        let values = values.to_json();
        // Helm keeps a number from --set whole.
        let needs_integers =
            self.values.has_typed() && holds(&values, &|it| it.as_f64().is_some_and(|it| it.abs() >= LARGE));
        spec.retain(|key, _| !["chart", "package", "manifests"].contains(&key.as_str()));
        let flags = json!({
            "serviceAccountName": self.service_account,
            "cluster": cluster,
            "timeout": self.timeout,
            "integers": needs_integers.then_some(true),
            "values": stored_form(values),
        });
        let given = [source, &flags].into_iter().filter_map(Value::as_object).flatten();
        spec.extend(
            given.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone())),
        );
        let mut release =
            json!({"apiVersion": address.resource.api_version(), "kind": "Release", "spec": spec});
        let (labels, annotations) = (&stored["metadata"]["labels"], &stored["metadata"]["annotations"]);
        json_patch::merge(
            &mut release,
            &json!({"metadata": {"name": self.name, "labels": labels, "annotations": annotations}}),
        );
        Ok(release)
    }

    async fn missing_namespace(&self, session: &Session) -> anyhow::Result<Option<Value>> {
        let name = session.namespace();
        // A tenant may not read even their own, and could not create it.
        if !matches!(session.get(&Resource::of::<Namespace>().at("", name)).await, Ok(None)) {
            return Ok(None);
        }
        ensure!(
            self.create_namespace,
            "there is no namespace {name}\nhint: check -n, or add --create-namespace"
        );
        Ok(Some(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})))
    }
}

/// An object, unless it has a null: that lasts through other tools' hands only as text.
fn stored_form(values: Value) -> Option<Value> {
    let has_any = values.as_object().is_some_and(|fields| !fields.is_empty());
    has_any
        .then(|| if holds(&values, &Value::is_null) { yaml::json_to_string(&values).into() } else { values })
}

fn holds(value: &Value, is_it: &impl Fn(&Value) -> bool) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|field| holds(field, is_it)),
        Value::Array(items) => items.iter().any(|item| holds(item, is_it)),
        leaf => is_it(leaf),
    }
}
