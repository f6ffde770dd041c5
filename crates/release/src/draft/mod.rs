//! From inputs to the content of a revision.

mod lookup;
mod patch;
mod trace;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_api::release::CrdPolicy;
use windlass_api::{Reason, ReconcileError};
use windlass_bundle::Bundle;
use windlass_chart::{Capabilities, Chart, ErrorKind, ReleaseInfo, RenderRequest};
use windlass_task::blocking;

pub(crate) use self::lookup::Answer;
use self::lookup::Lookups;
pub use self::patch::patch;
pub(crate) use self::patch::shows_patches;
use crate::objects::{Key, ReleaseContext, defined_by};
use crate::record::{Info, Marks, Record, StoredHook, invalid_manifest, objects_of};
use crate::{Content, Inputs, Secrets};

/// A revision that has been rendered and not yet started.
#[derive(Serialize, Deserialize)]
pub(crate) struct Draft {
    pub(crate) record: Arc<Record>,
    /// The objects of `crds/`, which no record lists.
    pub(crate) crds: Vec<Value>,
    pub(crate) warnings: Vec<String>,
    /// What the render depends on in the cluster.
    lookups: Vec<Answer>,
}

impl Draft {
    /// The draft of a revision that copies an earlier one.
    pub(crate) fn copy_of(record: Arc<Record>) -> Self {
        Self { record, crds: Vec::new(), warnings: Vec::new(), lookups: Vec::new() }
    }

    /// Whether a `lookup` has found something that an `earlier` render neither knew nor has `written`.
    pub(crate) fn has_learnt_since(&self, earlier: &Record, written: &BTreeSet<Key>) -> bool {
        let known = earlier.marks.as_ref().map_or(&[][..], |marks| &marks.lookups);
        self.lookups.iter().any(|answer| !answer.is_known_to(known, written))
    }
}

impl ReleaseContext {
    /// Renders and patches. `secrets` learns what the templates look up, even if they then fail.
    pub(crate) async fn draft(
        &self,
        content: Content,
        inputs: &Arc<Inputs>,
        release: ReleaseInfo,
        secrets: &mut Secrets,
    ) -> Result<Draft, ReconcileError> {
        secrets.add_credentials(&inputs.values.to_json());
        // A chart may ask for an API that its dependency installed a moment ago.
        let apis = match content {
            Content::Chart(_) => self.cluster.discovery().current().await?,
            _ => self.apis(|_| true).await?,
        };
        let lookups = Lookups::new(self, apis);
        let drafter = Drafter { inputs: Arc::clone(inputs), release, lookups, crds: self.policy.crds };
        let (draft, looked_up) = blocking(move || (drafter.draft(&content), drafter.lookups.secrets())).await;
        secrets.merge(&looked_up);
        draft
    }

    /// Those of the `candidates`, which are JSON pointers into the values, that end up in a Secret of the chart.
    pub(crate) async fn values_in_secrets(
        &self,
        chart: Arc<Chart>,
        inputs: Inputs,
        release: ReleaseInfo,
        candidates: BTreeSet<String>,
    ) -> Option<BTreeSet<String>> {
        let lookups = Lookups::new(self, self.cluster.discovery().current().await.ok()?);
        let drafter = Drafter { inputs: Arc::new(inputs), release, lookups, crds: self.policy.crds };
        blocking(move || drafter.values_in_secrets(&chart, &candidates)).await
    }

    /// Whether every `lookup` of a draft would get the same answer now.
    pub(crate) async fn lookups_stand(&self, draft: &Draft) -> Result<bool, ReconcileError> {
        let apis = self.cluster.discovery().current().await?;
        for answer in &draft.lookups {
            if !answer.stands(&self.actor, &apis).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

struct Drafter {
    inputs: Arc<Inputs>,
    release: ReleaseInfo,
    lookups: Lookups,
    crds: CrdPolicy,
}

impl Drafter {
    fn draft(&self, content: &Content) -> Result<Draft, ReconcileError> {
        let Inputs { origin, values, patches, .. } = &*self.inputs;
        let mut crds = Vec::new();
        let mut warnings = Vec::new();
        let no_chart =
            || json!({"metadata": {"apiVersion": "v2", "name": origin.chart, "version": origin.version}});
        let (mut bundle, chart) = match content {
            Content::Chart(chart) => (self.render(chart, &mut crds, &mut warnings)?, chart.record()),
            Content::Yaml(text) => (
                Bundle::from_yaml(&origin.chart, text).map_err(|error| invalid_manifest(&error))?,
                no_chart(),
            ),
            Content::Bundle(bundle) => (bundle.clone(), no_chart()),
        };
        warnings.extend(patch(&mut bundle, patches, &self.release.namespace)?);

        let manifest = bundle.manifest_text();
        let hooks: Vec<_> = bundle.hooks.iter().map(StoredHook::from).collect();
        let mut secrets = self.lookups.secrets();
        secrets.merge(&self.inputs.secrets);
        let texts: Vec<_> =
            hooks.iter().map(|hook| &*hook.manifest).chain([&*manifest, &bundle.notes]).collect();
        let lookups = self.lookups.answers();
        let marks =
            Some(Marks { secrets: secrets.found_in(&texts), lookups: lookups.clone(), ..Marks::default() });
        let record = Record {
            name: self.release.name.clone(),
            namespace: self.release.namespace.clone(),
            revision: self.release.revision,
            info: Info { notes: bundle.notes, ..Info::default() },
            chart: chart.into(),
            config: values.to_json(),
            marks,
            manifest,
            hooks,
            ..Record::default()
        };
        Ok(Draft { record: Arc::new(record), crds, warnings, lookups })
    }

    fn render(
        &self,
        chart: &Chart,
        crds: &mut Vec<Value>,
        warnings: &mut Vec<String>,
    ) -> Result<Bundle, ReconcileError> {
        let capabilities = self.capabilities(chart, crds)?;
        let rendered =
            chart.render(&self.request(&capabilities)).map_err(|error| self.fault(&error, chart))?;
        warnings
            .extend(rendered.warnings.iter().map(|warning| self.inputs.secrets.without_keys(warning, chart)));
        Ok(rendered.bundle)
    }

    /// A chart may make a Secret only when it is installed, or may prefer a password that it looks up to the one that
    /// it is given. So it is also rendered for the other operation, and without lookups.
    fn values_in_secrets(&self, chart: &Chart, candidates: &BTreeSet<String>) -> Option<BTreeSet<String>> {
        let capabilities = self.capabilities(chart, &mut Vec::new()).ok()?;
        let request = self.request(&capabilities);
        let release = ReleaseInfo { is_upgrade: !self.release.is_upgrade, ..self.release.clone() };
        let other = RenderRequest { release, lookup: None, ..request.clone() };
        let mut found = None;
        for request in [request, other] {
            let is_open = |pointer: &&String| {
                !found.as_ref().is_some_and(|found: &BTreeSet<_>| found.contains(*pointer))
            };
            let open: Vec<_> = candidates.iter().filter(is_open).map(String::as_str).collect();
            if let Some(more) = trace::values_in_secrets(chart, &request, &open) {
                found.get_or_insert_default().extend(more);
            }
        }
        found
    }

    /// What the chart is told of the cluster. `crds` gets the objects of its `crds/`.
    fn capabilities(&self, chart: &Chart, crds: &mut Vec<Value>) -> Result<Capabilities, ReconcileError> {
        let Inputs { values, dialect, .. } = &*self.inputs;
        let failed = |error| self.fault(&error, chart);
        let read_crds = || objects_of(&chart.crds(values, *dialect).map_err(failed)?);
        let installs_crds = self.crds != CrdPolicy::Skip;
        if installs_crds {
            *crds = read_crds()?;
        } else if self.release.is_upgrade {
            // They are not applied, and an upgrade must still know not to prune them.
            *crds = read_crds().unwrap_or_default();
        }
        // Helm installs a chart's CRDs before it renders, so the templates expect to see them.
        let mut names = self.lookups.apis.names();
        for resource in crds.iter().filter(|_| installs_crds).flat_map(defined_by) {
            names.extend([format!("{}/{}", resource.api_version(), resource.kind), resource.api_version()]);
        }
        Capabilities::new(self.lookups.apis.version(), names).map_err(failed)
    }

    fn request<'a>(&'a self, capabilities: &'a Capabilities) -> RenderRequest<'a> {
        RenderRequest {
            dialect: self.inputs.dialect,
            integers: self.inputs.integers,
            lookup: Some(&self.lookups),
            ..RenderRequest::new(self.release.clone(), &self.inputs.values, capabilities)
        }
    }

    fn fault(&self, error: &windlass_chart::Error, chart: &Chart) -> ReconcileError {
        let reason = match error.kind() {
            ErrorKind::Chart => Reason::InvalidChart,
            ErrorKind::Values | ErrorKind::Schema => Reason::InvalidValues,
            ErrorKind::Manifest => Reason::InvalidManifest,
            _ => self.lookups.refusal().unwrap_or(Reason::RenderFailed),
        };
        // What depends on the cluster can come right without new input.
        let transient = error.kind() == ErrorKind::KubeVersion || self.lookups.were_made();
        ReconcileError {
            reason,
            message: self.inputs.secrets.without_keys(&error.to_string(), chart),
            transient,
        }
    }
}
