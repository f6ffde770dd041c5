//! A Release in the engine's terms.

use async_trait::async_trait;
use kube::ResourceExt;
use windlass_api::release::{Approval, DependencyKind, Executor, Origin, ReleaseStatus};
use windlass_api::{ReconcileError, Release};
use windlass_release::{Content, Inputs, Outcome, Owner, Policy, ReleaseName, Secrets};
use windlass_task::blocking;
use windlass_terms::{DroppedNulls, release as terms, version};

use super::{Common, Installable, Peer, Place, Work};
use crate::Context;
use crate::catalogue::Loaded;
use crate::controller::Kind;

impl Peer for Release {
    fn common(&self) -> Common<'_> {
        Common {
            kind: DependencyKind::Release,
            metadata: &self.metadata,
            service_account_name: self.spec.service_account_name.as_deref(),
            cluster: self.spec.cluster.as_ref(),
            depends_on: &self.spec.depends_on,
            values_from: &self.spec.values_from,
            deletion_policy: self.spec.deletion_policy,
            is_manual: self.spec.approval == Some(Approval::Manual),
            status: self.status.as_ref(),
        }
    }

    fn release_name(&self) -> ReleaseName {
        terms::name(self)
    }
}

#[async_trait]
impl Installable for Release {
    type Status = ReleaseStatus;

    fn status(&self) -> Option<&ReleaseStatus> {
        self.status.as_ref()
    }

    fn policy(&self, usual: Policy) -> Policy {
        terms::policy(self, usual)
    }

    async fn inputs(
        &self,
        context: &Context,
        place: &Place,
        work: &mut Work,
        secrets: &mut Secrets,
    ) -> Result<Inputs, ReconcileError> {
        let spec = &self.spec;
        let catalogue = &context.catalogue;
        // These come first, since a new spec or a retry counts for them even if the chart is not there yet.
        let sources = work.sources.read(self, &place.home).await;
        let origin = if let Some(text) = &spec.manifests {
            catalogue.forget(self);
            Inputs::origin_of_yaml(text)
        } else {
            let installed = installed_chart(self, place, work).await?;
            catalogue.resolve(self, installed.as_ref(), &place.home, &work.wake).await?
        };
        let inputs = terms::inputs(self, origin, &sources?, secrets)?;
        match DroppedNulls::of(self) {
            Some(nulls) => check_nulls(self, context, place, work, nulls, inputs).await,
            None => Ok(inputs),
        }
    }

    async fn load(
        &self,
        context: &Context,
        place: &Place,
        origin: &Origin,
    ) -> Result<Content, ReconcileError> {
        if let Some(text) = &self.spec.manifests {
            return Ok(Content::Yaml(text.clone()));
        }
        Ok(match context.catalogue.load(self, &place.home, origin).await? {
            Loaded::Chart(chart) => Content::Chart(chart),
            Loaded::Yaml(text) => Content::Yaml(text),
        })
    }

    fn describe(&self, context: &Context, _: &Outcome, status: &mut ReleaseStatus) {
        match context.catalogue.caution(self) {
            Some(why) => {
                status.conditions.set("Held", true, why.reason, &why.message, self.metadata.generation);
            }
            None => status.conditions.remove("Held"),
        }
    }

    fn delegating(&self) -> Option<&Release> {
        (self.spec.executor == Some(Executor::Job)).then_some(self)
    }

    fn has_become(&self, context: &Context, new: Option<&Self>) {
        match new {
            Some(new) => context.catalogue.moved_on(self, new),
            None => context.catalogue.forget(self),
        }
    }
}

/// Returns the inputs if the dropped `nulls` make no difference. That takes the chart, so the answer is kept.
async fn check_nulls(
    release: &Release,
    context: &Context,
    place: &Place,
    work: &mut Work,
    nulls: DroppedNulls,
    inputs: Inputs,
) -> Result<Inputs, ReconcileError> {
    let checked = (nulls, inputs.digest(""));
    if work.harmless_nulls.as_ref() == Some(&checked) {
        return Ok(inputs);
    }
    let Content::Chart(chart) = release.load(context, place, &inputs.origin).await? else {
        return Ok(inputs);
    };
    let (checked, inputs) =
        blocking(move || checked.0.check(&chart, &inputs).map(|()| (checked, inputs))).await?;
    work.harmless_nulls = Some(checked);
    Ok(inputs)
}

/// The chart that is installed, if the choice of a version depends on that. A release that is about to be adopted
/// has it only in its record.
async fn installed_chart(
    release: &Release,
    place: &Place,
    work: &mut Work,
) -> Result<Option<Origin>, ReconcileError> {
    let known = version::in_status(release);
    if known.is_some() || !version::is_open(release) {
        return Ok(known.cloned());
    }
    let owner = Owner { address: release.address(), uid: release.uid().unwrap_or_default() };
    place
        .link
        .engine
        .installed_chart(terms::name(release), owner, place.actor.clone(), &mut work.memory)
        .await
}
