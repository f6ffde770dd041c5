//! A Release in the engine's terms.

use async_trait::async_trait;
use kube::ResourceExt;
use windlass_api::release::{DependencyKind, Executor, Origin, ReleaseStatus};
use windlass_api::{Fault, Release};
use windlass_chart::Dialect;
use windlass_cluster::Actor;
use windlass_release::{Content, Inputs, Outcome, Policy, ReleaseName, Secrets};

use super::values::values;
use super::{Common, Installable, Peer, Place, Work};
use crate::Context;
use crate::catalogue::Loaded;

impl Peer for Release {
    fn common(&self) -> Common<'_> {
        Common {
            kind: DependencyKind::Release,
            metadata: &self.metadata,
            service_account_name: self.spec.service_account_name.as_deref(),
            cluster: self.spec.cluster.as_ref(),
            depends_on: &self.spec.depends_on,
            deletion_policy: self.spec.deletion_policy,
            status: self.status.as_ref(),
        }
    }

    fn release_name(&self) -> ReleaseName {
        let spec = &self.spec;
        let namespace = spec.target_namespace.clone().or_else(|| self.namespace()).unwrap_or_default();
        ReleaseName {
            name: spec.release_name.clone().unwrap_or_else(|| ReleaseName::shorten(&self.name_any())),
            storage_namespace: spec.storage_namespace.clone().unwrap_or_else(|| namespace.clone()),
            namespace,
        }
    }
}

#[async_trait]
impl Installable for Release {
    type Status = ReleaseStatus;

    fn status(&self) -> Option<&ReleaseStatus> {
        self.status.as_ref()
    }

    fn policy(&self, usual: Policy) -> Policy {
        let spec = &self.spec;
        let drift = spec.drift.clone().unwrap_or_default();
        Policy {
            approval: spec.approval.unwrap_or(usual.approval),
            wait: spec.wait.unwrap_or(usual.wait),
            timeout: spec.timeout.map_or(usual.timeout, |it| it.0),
            skip_hooks: spec.skip_hooks,
            on_failure: spec.on_failure.unwrap_or(usual.on_failure),
            crds: spec.crds.unwrap_or(usual.crds),
            recreate: spec.recreate.clone(),
            create_namespace: spec.create_namespace,
            take_ownership: spec.take_ownership,
            adopt_only: spec.adopt_only,
            drift: drift.mode.unwrap_or(usual.drift),
            ignore: drift.ignore,
            history_limit: spec.history_limit.map_or(usual.history_limit, usize::from),
            abandon_after: spec.abandon_after.map_or(usual.abandon_after, |it| it.0),
            ..usual
        }
    }

    async fn inputs(
        &self,
        context: &Context,
        actor: &Actor,
        work: &Work,
        secrets: &mut Secrets,
    ) -> Result<Inputs, Fault> {
        let (spec, catalogue) = (&self.spec, &context.catalogue);
        let origin = match &spec.manifests {
            Some(text) => {
                catalogue.forget(self);
                Inputs::origin_of_yaml(text)
            }
            None => catalogue.resolve(self, actor, &work.wake).await?,
        };
        let dialect = if spec.helm == Some(3) { Dialect::Helm3 } else { Dialect::Helm4 };
        let values = values(self, actor, &work.sources, dialect, secrets).await?;
        let (patches, secrets) = (spec.patches.clone(), std::mem::take(secrets));
        Ok(Inputs { origin, values, patches, dialect, integers: spec.integers, secrets })
    }

    async fn load(&self, context: &Context, place: &Place, origin: &Origin) -> Result<Content, Fault> {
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
