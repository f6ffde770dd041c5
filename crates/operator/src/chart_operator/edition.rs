//! Editions: choosing the current one, keeping those in use, and getting their charts.
//!
//! The catalogue answers Releases, so it is asked on behalf of one that stands in for the ChartOperator.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;
use windlass_api::chart_operator::OperatorRevision;
use windlass_api::release::{ChartRef, Deployed, ReleaseSpec, ReleaseStatus};
use windlass_api::{ChartOperator, Reason, ReconcileError, Release};
use windlass_chart::Chart;
use windlass_cluster::Wake;
use windlass_source::Digest;

use super::values;
use crate::Context;
use crate::catalogue::{Catalogue, Loaded};

/// The catalogue wakes the ChartOperator for as long as this lives.
pub(super) struct Subscription {
    catalogue: Arc<Catalogue>,
    stand_in: Release,
}

impl Subscription {
    /// The edition that the spec names now.
    pub(super) async fn resolve(
        slot: &mut Option<Self>,
        context: &Context,
        operator: &ChartOperator,
        wake: &Wake,
    ) -> Result<OperatorRevision, ReconcileError> {
        let spec = &operator.spec;
        let package = operator.spec.package.as_ref().map(|it| it.name.clone());
        let mut stand_in =
            stand_in(&operator.name_any(), spec.source_namespace(), spec.chart.clone(), package.clone());
        stand_in.metadata.annotations.clone_from(&operator.metadata.annotations);
        let current = operator.status.as_ref().and_then(|status| status.editions.first());
        let deployed = current.map(|edition| Deployed { revision: 1, origin: edition.origin.clone() });
        stand_in.status = Some(ReleaseStatus { deployed, ..ReleaseStatus::default() });
        slot.take_if(|old| old.stand_in.namespace() != stand_in.namespace());
        slot.get_or_insert_with(|| Self {
            catalogue: Arc::clone(&context.catalogue),
            stand_in: stand_in.clone(),
        });

        let installed = current.map(|edition| &edition.origin);
        let origin = context.catalogue.resolve(&stand_in, installed, &context.cluster.own(), wake).await?;
        let mut edition = OperatorRevision {
            id: String::new(),
            origin,
            namespace: spec.source_namespace().to_owned(),
            repository: spec.chart.as_ref().map(|chart| chart.repository.clone()),
            package,
            values: spec.values.clone(),
            helm: spec.helm.filter(|major| *major == 3),
        };
        let essence = json!([edition.origin.digest, values::pinned(&edition)?.to_json(), edition.helm]);
        edition.id = format!("{:.12}", Digest::of(essence.to_string()).hex());
        Ok(edition)
    }

    /// Why the edition is not what its source offers, if someone should know.
    pub(super) fn caution(&self) -> Option<ReconcileError> {
        self.catalogue.caution(&self.stand_in)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.catalogue.forget(&self.stand_in);
    }
}

/// The list for status: the current edition first. While it is not known which are `in_use`, all stay.
pub(super) fn updated(
    before: &[OperatorRevision],
    current: Option<&OperatorRevision>,
    in_use: Option<&BTreeSet<String>>,
) -> Vec<OperatorRevision> {
    let Some(current) = current.or(before.first()) else { return Vec::new() };
    let stays =
        |old: &&OperatorRevision| old.id != current.id && in_use.is_none_or(|ids| ids.contains(&old.id));
    [current].into_iter().chain(before.iter().filter(stays)).cloned().collect()
}

pub(super) async fn load(
    context: &Context,
    edition: &OperatorRevision,
) -> Result<Arc<Chart>, ReconcileError> {
    let chart = edition.repository.clone().map(|repository| ChartRef { repository, ..ChartRef::default() });
    let stand_in = stand_in("", &edition.namespace, chart, edition.package.clone());
    match context.catalogue.load(&stand_in, &context.cluster.own(), &edition.origin).await? {
        Loaded::Chart(chart) => Ok(chart),
        Loaded::Yaml(_) => Err(ReconcileError::terminal(
            Reason::InvalidChart,
            "the Package is plain YAML, which takes no values",
        )),
    }
}

/// It is in the source's namespace: the admission policy has checked that the author may read that. No real
/// Release can have its name.
fn stand_in(operator: &str, namespace: &str, chart: Option<ChartRef>, package: Option<String>) -> Release {
    let spec = ReleaseSpec { chart, package, ..ReleaseSpec::default() };
    let mut release = Release::new(&format!("ChartOperator/{operator}"), spec);
    release.metadata.namespace = Some(namespace.to_owned());
    release
}
