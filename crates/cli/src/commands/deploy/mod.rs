//! `windlass deploy`: one line to a Release, for hands that are used to `helm upgrade --install`.

mod source;
mod values;

use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};
use windlass_api::{Release, Repository};
use windlass_chart::{Dialect, UserValues};
use windlass_client::files::Document;
use windlass_client::{Applied, Ask, Beside, Demand, Effect, Session, Standing, Subject, Upload};
use windlass_cluster::{Address, Object, Resource};

use self::source::{Source, SourceFlags};
use self::values::ValueChoice;
use super::flags::Reach;
use super::follow::Waiting;
use super::output::Output;
use super::{apply, plan};
use crate::terminal;

const SHORTEST_WAIT: Duration = Duration::from_mins(15);

#[derive(Args)]
pub(super) struct Deploy {
    /// The Release's name
    name: String,
    #[command(flatten)]
    source: SourceFlags,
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
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "server",
        value_parser = ["server", "client", "true", "none", "false"], hide_possible_values = true)]
    dry_run: Option<String>,
    /// Whether a revision succeeds only once its objects are ready [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait: Option<bool>,
    /// Whether a failed upgrade is rolled back [default: true]
    #[arg(long, alias = "atomic", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    rollback_on_failure: Option<bool>,
    /// Return at once; the work goes on
    #[arg(long)]
    no_wait: bool,
    /// Helm's flag for what happens anyway
    #[arg(short, long, hide = true)]
    install: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    values: ValueChoice,
    #[command(flatten)]
    reach: Reach,
}

impl Deploy {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let values = self.values.flags.read(Dialect::Helm4)?;
        let local = self.source.local()?;
        super::online(self.deploy(values, local))
    }

    async fn deploy(self, values: UserValues, local: Option<Upload>) -> anyhow::Result<()> {
        let session = self.reach.enter().await?;
        let namespace = self.missing_namespace(&session).await?;
        let address = Resource::of::<Release>().at(session.namespace(), &self.name);
        let stored = Subject { object: session.get(&address).await?.unwrap_or_default(), address };
        let Source { fields, repository, upload } = self.source.choose(&session, local, &stored).await?;
        let secrets = session.stored_secrets(&stored.object).await?;
        let edit = self.values.edit(&stored, &secrets, &values)?;
        let mut release =
            self.release(&stored, &[fields, self.values.fields(&session, &stored, values).await?]);
        let of_repository = repository.iter().flat_map(|edit| edit.secret.iter().chain([&edit.object]));
        let needed: Vec<_> = namespace.iter().chain(of_repository).cloned().collect();
        let beside = Beside { objects: &needed, upload: upload.as_ref() };
        let separated = session.separate_secrets(&mut release, edit, beside).await?;
        separated.note.into_iter().for_each(terminal::warn);
        let own = separated.secret.iter().cloned().chain([release]);
        let documents: Vec<_> = needed.iter().cloned().chain(own).map(Document::made).collect();
        if self.dry_run.as_deref().is_some_and(|how| !["none", "false"].contains(&how)) {
            return plan::show(&session, &documents, upload.as_ref(), self.output, true).await.map(drop);
        }
        let applied = store(&session, &documents, needed.len(), upload.as_ref()).await;
        clean_up(&session, &stored.address, &stored.object, separated.secret.as_ref()).await;
        if let Some(edit) = &repository {
            let address = Resource::of::<Repository>().at(session.namespace(), edit.object.name());
            clean_up(&session, &address, &edit.before, edit.secret.as_ref()).await;
        }
        let applied = applied?;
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
        waiting
            .follow(&session, errands.into_iter().map(|it| it.demanding(Demand::AsSpecified)).collect())
            .await
    }

    /// An edit of the Release that is stored, or a new one: what the flags say changes, and nothing else.
    fn release(&self, stored: &Subject, fields: &[Value]) -> Value {
        let cluster = self.cluster.as_ref().map(|cluster| match cluster.split_once('/') {
            Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
            None => json!({"name": cluster}),
        });
        let flags = json!({
            "serviceAccountName": self.service_account,
            "cluster": cluster,
            "timeout": self.timeout,
            "wait": self.wait,
            "onFailure": self.rollback_on_failure.map(|rolls_back| if rolls_back { "Rollback" } else { "Keep" }),
        });
        let mut spec = stored.object["spec"].as_object().cloned().unwrap_or_default();
        spec.retain(|key, _| !["chart", "package", "manifests", "values"].contains(&key.as_str()));
        let given = fields.iter().chain([&flags]).filter_map(Value::as_object).flatten();
        spec.extend(
            given.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone())),
        );
        let api_version = stored.address.resource.api_version();
        let metadata = json!({"name": self.name});
        let mut release =
            json!({"apiVersion": api_version, "kind": "Release", "metadata": metadata, "spec": spec});
        if !stored.object.uid().is_empty() {
            release["metadata"]["generation"] = stored.object["metadata"]["generation"].clone();
        }
        release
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

/// Stores the documents and the Package. The first `needed` documents are those that the Package may need.
async fn store(
    session: &Session,
    documents: &[Document],
    needed: usize,
    upload: Option<&Upload>,
) -> anyhow::Result<Vec<Applied>> {
    let Some(upload) = upload else { return apply::store(session, documents).await };
    // The Package needs its namespace, and should not be left behind by a Release that is refused.
    let (needed, release) = documents.split_at(needed);
    apply::store(session, needed).await?;
    session.rehearse_all(release).await?;
    let address = session.push(upload, Duration::from_mins(2)).await?;
    terminal::say(format_args!("{address} pushed"));
    apply::store(session, release).await
}

/// A Secret that is left over does not make the deployment fail.
async fn clean_up(session: &Session, resource: &Address, before: &Value, made: Option<&Value>) {
    if let Err(error) = session.clean_up_secrets(resource, before, made).await {
        terminal::warn(error.within("a Secret may be left behind"));
    }
}
