//! Looking at a release from outside its engine: nothing is written, and nothing is watched.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;
use windlass_api::release::{Origin, State};
use windlass_api::{Reason, ReconcileError};
use windlass_chart::ReleaseInfo;
use windlass_cluster::{Client, Cluster, Severity, Wake};

use crate::objects::{Key, ReleaseContext, diff, objects_in};
use crate::pass::Pass;
use crate::record::{Record, ReleaseStorage};
use crate::secrets::harmless;
use crate::snapshot::mask_values;
use crate::{
    Changes, Content, Engine, FieldChange, Inputs, ObjectReport, Outcome, Owner, Policy, ReconcileContext,
    ReleaseCache, ReleaseName, Requests, Secrets, Snapshot, Writer,
};

/// Reads one release with an actor's rights. All that it returns is masked.
pub struct ReleaseReader {
    site: ReleaseContext,
    memory: ReleaseCache,
    /// The revision whose secrets were last learnt.
    learnt: Option<u32>,
}

/// What the engine would do with some inputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Preview {
    /// What would become of the release.
    pub prospect: PlannedAction,
    /// The revision that it would then be at.
    pub revision: u32,
    /// What would become of its objects.
    pub changes: Changes,
    /// What deserves a look, and would not stop the work.
    pub warnings: Vec<String>,
}

/// What would become of a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum PlannedAction {
    /// Nothing: its newest revision answers the inputs.
    Stay,
    /// Another tool's revision would be taken over as it is.
    TakeOver,
    /// It would be installed.
    Install,
    /// It would be upgraded.
    Upgrade,
}

/// What sets two revisions apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Comparison {
    /// The first revision.
    pub from: u32,
    /// The second.
    pub to: u32,
    /// The chart of each, such as `podinfo 6.9.1`.
    pub charts: [String; 2],
    /// The user's values. A text that the masked manifests do not show may be a password, and is masked too.
    pub values: Vec<FieldChange>,
    /// The objects, hooks among them.
    pub changes: Changes,
}

impl ReleaseReader {
    /// Sends nothing yet.
    pub fn new(cluster: &Cluster, actor: Client, name: ReleaseName, owner: Owner, policy: Policy) -> Self {
        let (engine, wake): (_, Wake) = (Engine::new(cluster, nobody()), Arc::new(|| {}));
        let mut memory = engine.memory(&wake);
        memory.storage = ReleaseStorage::unwatched();
        memory.secrets.make_public(&name.name);
        memory.secrets.make_public(&name.namespace);
        let site = engine.site(name, owner, Policy { watch_objects: false, ..policy }, actor, &memory);
        Self { site, memory, learnt: None }
    }

    /// Renders and dry-runs the change that `inputs` would make, if they would make one. `secrets` are masked too, and
    /// learn those of the release.
    pub async fn preview(
        mut self,
        inputs: Inputs,
        content: Content,
        state: State,
        secrets: &mut Secrets,
    ) -> Result<Preview, ReconcileError> {
        let host = Bystander(content);
        let writer = nobody();
        self.memory.secrets.merge(secrets);
        let pass = Pass::new(self.site, Requests::default(), state, &mut self.memory, &host, &writer);
        let preview = Box::pin(pass.preview(inputs)).await;
        secrets.merge(&self.memory.secrets);
        self.memory.secrets.public_names().for_each(|name| secrets.make_public(name));
        preview
    }

    /// The chart and version of the revision whose record says that it is deployed.
    pub async fn installed_chart(&mut self) -> Result<Option<Origin>, ReconcileError> {
        self.memory.storage.installed_chart(&self.site).await
    }

    /// Those of the `candidates`, which are JSON pointers into the values, that end up in a Secret. It is `None` if the
    /// chart cannot be rendered.
    pub async fn values_in_secrets(
        &self,
        inputs: Inputs,
        content: Content,
        state: &State,
        candidates: BTreeSet<String>,
    ) -> Option<BTreeSet<String>> {
        let Content::Chart(chart) = content else { return Some(BTreeSet::new()) };
        let release = ReleaseInfo {
            name: self.site.name.name.clone(),
            namespace: self.site.name.namespace.clone(),
            revision: state.history.last().map_or(1, |entry| entry.revision.saturating_add(1)),
            is_upgrade: state.deployed().is_some(),
        };
        self.site.values_in_secrets(chart, inputs, release, candidates).await
    }

    /// How the objects of the inventory stand. One that cannot be read says so.
    pub async fn objects(&mut self, state: &State) -> Vec<ObjectReport> {
        let newest = state.history.last().map(|entry| entry.revision);
        // Whoever may not read the records is shown nothing but what they may read in the objects themselves.
        if let Some(revision) = newest.filter(|_| newest != self.learnt)
            && self.read(revision).await.is_ok()
        {
            self.learnt = newest;
        }
        let keys: Vec<_> = state.inventory.iter().filter_map(|entry| Key::parse(entry)).collect();
        self.site.report(&keys, &mut self.memory.secrets).await
    }

    /// A revision's rendered `NOTES.txt`.
    pub async fn notes(&mut self, revision: u32) -> Result<String, ReconcileError> {
        let (record, _) = self.read(revision).await?;
        Ok(harmless(&self.memory.secrets.mask(&record.info.notes)))
    }

    /// What a revision's record says of how it went.
    pub async fn description(&mut self, revision: u32) -> Result<String, ReconcileError> {
        let (record, _) = self.read(revision).await?;
        Ok(self.memory.secrets.message(&record.info.description))
    }

    /// What sets two revisions apart. A secret of either is masked in both.
    pub async fn compare(&mut self, from: u32, to: u32) -> Result<Comparison, ReconcileError> {
        let (old, before) = self.read(from).await?;
        let (new, after) = self.read(to).await?;
        let secrets = &mut self.memory.secrets;
        let changes = Changes::between(&before, &after, &self.site.name.namespace, secrets);
        let shown = [&old, &new].map(|record| Snapshot::of(record.revision, record, secrets).manifest);
        let given = |record: &Record| Value::from(record.config.as_object().cloned().unwrap_or_default());
        let values = diff::changes(&given(&old), &given(&new)).into_iter().map(|mut field| {
            mask_values(&field.path, &mut field.before, &shown[0], secrets);
            mask_values(&field.path, &mut field.after, &shown[1], secrets);
            FieldChange { path: secrets.mask(&field.path), before: field.before, after: field.after }
        });
        let charts = [&old, &new].map(|record| <[&str; 2]>::from(record.chart_name()).join(" "));
        Ok(Comparison { from, to, charts, values: values.collect(), changes })
    }

    /// A record with its objects and hooks, whose secrets are known from then on.
    async fn read(&mut self, revision: u32) -> Result<(Arc<Record>, Vec<Value>), ReconcileError> {
        let ReleaseCache { storage, secrets, .. } = &mut self.memory;
        if storage.head(revision).is_none() {
            storage.refresh(&self.site).await?;
        }
        let mut record = storage.read(&self.site, revision).await;
        if record.as_ref().is_err_and(|fault| fault.reason == Reason::ApiUnavailable) {
            storage.refresh(&self.site).await?;
            record = storage.read(&self.site, revision).await;
        }
        let lost = || {
            ReconcileError::terminal(
                Reason::InvalidManifest,
                format!("the record of revision {revision} is missing or damaged"),
            )
        };
        let record = record?.ok_or_else(lost)?;
        secrets.make_public(record.chart_name().0);
        let objects = objects_in(&record, secrets).await.map_err(|_| lost())?;
        let hooks = record.hook_objects().map_err(|_| lost())?;
        Ok((record, [objects, hooks].concat()))
    }
}

fn nobody() -> Writer {
    Writer { lease: String::new(), holder: String::new() }
}

/// The host of a pass that only plans.
struct Bystander(Content);

#[async_trait]
impl ReconcileContext for Bystander {
    async fn save(&self, _: &State, _: &Outcome) -> Result<(), ReconcileError> {
        Ok(())
    }

    async fn record_event(&self, _: Severity, _: Reason, _: &str) {}

    async fn load(&self, _: &Origin) -> Result<Content, ReconcileError> {
        Ok(self.0.clone())
    }

    async fn hold(&self, _: bool) -> Option<Outcome> {
        None
    }

    fn find_owner(&self, _: &str) -> Option<String> {
        None
    }
}
